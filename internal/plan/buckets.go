package plan

import (
	"time"

	"tideline/internal/period"
)

// BucketStart gives where a derived refresh has to open, so that it includes a
// bucket whose label is before start and whose data may be after it. The labels
// are cached times near start, in order. Their spacing shows the bucket's length.
func (p Plan) BucketStart(start time.Time, labels []time.Time) time.Time {
	if start.IsZero() {
		return start
	}
	zone, computed := p.spec.Zone, p.SQL.Traits.Buckets
	start = start.In(zone)
	var months, seconds int
	sameDay := true
	for i := 1; i < len(labels); i++ {
		a, b := period.Wall(labels[i-1].In(zone)), period.Wall(labels[i].In(zone))
		apart := (b.Year()-a.Year())*12 + int(b.Month()-a.Month())
		sameDay = sameDay && a.AddDate(0, apart, 0).Equal(b)
		months, seconds = gcd(months, apart), gcd(seconds, int(b.Unix()-a.Unix()))
	}
	if !sameDay {
		months = 0
	}
	// Days with gaps between them are no buckets. Without a sign in the SQL, it takes a run of labels at a usual distance.
	const hour, week = 60 * 60, 7 * day
	common := months > 0 || seconds%week == 0 || p.spec.Grain == period.Hour && seconds > hour && seconds < day && day%seconds == 0
	if !computed && (len(labels) < 4 || !common) {
		return start
	}
	label, wall := start.AddDate(-1, 0, 0), period.Wall(start)
	switch {
	case months > 0:
		at := period.Wall(labels[0].In(zone))
		apart := (wall.Year()-at.Year())*12 + int(wall.Month()-at.Month())
		at = at.AddDate(0, apart-mod(apart, months), 0)
		if at.After(wall) {
			at = at.AddDate(0, -months, 0)
		}
		label = period.FromWall(at, zone)
	case seconds > 0:
		past := mod(int(wall.Unix()-period.Wall(labels[0].In(zone)).Unix()), seconds)
		label = period.FromWall(wall.Add(-time.Duration(past)*time.Second), zone)
	case len(labels) > 0 && !labels[0].After(start):
		label = period.Later(label, labels[0].In(zone))
	}
	return period.Earlier(start, period.Later(p.floor(label), p.Next.Kept()))
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

// mod is never negative.
func mod(a, b int) int { return (a%b + b) % b }
