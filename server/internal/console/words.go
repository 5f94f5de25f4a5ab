package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/period"
)

// noFigure stands where nothing has been measured.
const noFigure = "–"

// compact writes a number with three significant digits: 950, 1.2K, 87.2M.
func compact(n float64) string {
	const units = "KMBTP"
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'e', 2, 64), 64) // first, so that 999,999 is 1M
	unit := ""
	for i := 0; math.Abs(n) >= 1000 && i < len(units); i++ {
		n, unit = n/1000, units[i:i+1]
	}
	return strconv.FormatFloat(n, 'g', 6, 64) + unit
}

// cu takes a pointer so that a template may pass it either kind of field.
func cu(n *float64) string {
	if n == nil {
		return noFigure
	}
	return compact(*n) + "\u00a0CU"
}

func costCU(c costing.Cost) string {
	switch figure := c.Figure(); {
	case figure == nil:
		return "unknown"
	case c.Unknown:
		return "≥\u00a0" + cu(figure)
	default:
		return cu(figure)
	}
}

// count writes every digit, in groups.
func count(n int64) string { return humanize.Comma(n) }

func plural(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return count(n) + " " + many
}

// percent never rounds up to 100%, which would claim that nothing was missed or spent.
func percent(share *float64) string {
	switch {
	case share == nil:
		return noFigure
	case *share > 0.999 && *share < 1:
		return ">99.9%"
	}
	return strconv.FormatFloat(math.Round(*share*1000)/10+0, 'f', -1, 64) + "%" // +0 turns -0 into 0
}

func money(amount float64, currency string) string {
	if math.Abs(amount) >= 1000 {
		return count(int64(math.Round(amount))) + "\u00a0" + currency
	}
	if amount != 0 && math.Abs(amount) < 0.01 {
		return strconv.FormatFloat(amount, 'f', 4, 64) + "\u00a0" + currency
	}
	return strconv.FormatFloat(amount, 'f', 2, 64) + "\u00a0" + currency
}

const (
	dayLayout    = "2 Jan 2006"
	minuteLayout = "2 Jan 2006, 15:04"
)

func moment(t time.Time) string { return t.UTC().Format(minuteLayout) + " UTC" }

func relative(t time.Time) string {
	const day = 24 * time.Hour
	var length string
	switch gap := time.Since(t).Abs(); {
	case gap < time.Minute && t.Before(time.Now()):
		return "just now"
	case gap < time.Hour:
		length = fmt.Sprintf("%d min", max(1, gap/time.Minute))
	case gap < 2*day:
		length = fmt.Sprintf("%d h", gap/time.Hour)
	default:
		length = fmt.Sprintf("%d days", gap.Round(day)/day)
	}
	if t.After(time.Now()) {
		return "in " + length
	}
	return length + " ago"
}

// took is the time from start to end, or to the present.
func took(start, end *time.Time) string {
	if start == nil {
		return noFigure
	}
	length := time.Since(*start)
	if end != nil {
		length = end.Sub(*start)
	}
	switch {
	case length < time.Second:
		return fmt.Sprintf("%d\u00a0ms", length.Milliseconds())
	case length < time.Minute:
		return fmt.Sprintf("%.1f\u00a0s", length.Seconds())
	}
	return length.Round(time.Second).String()
}

// span words a half-open range. Whole days are named by their first and last, as people name them.
func span(r period.Range, zone *time.Location) string {
	r = r.In(zone)
	layout, end, until := minuteLayout, r.End, " up to "
	if period.Day.Floor(r.Start).Equal(r.Start) && period.Day.Floor(r.End).Equal(r.End) {
		layout, end, until = dayLayout, r.End.AddDate(0, 0, -1), " – "
	}
	first, last := r.Start.Format(layout), end.Format(layout)
	switch {
	case r.Start.IsZero() && r.End.IsZero():
		return "all history"
	case r.Start.IsZero():
		return "all history to " + last
	case r.End.IsZero():
		return "from " + first
	case r.Empty():
		return "no period"
	case first == last:
		return first
	case layout == dayLayout && r.Start.Year() == end.Year():
		first = r.Start.Format("2 Jan")
	}
	return first + until + last
}

func progressText(run api.Run) string {
	p := run.Progress
	switch {
	case run.Status == api.Queued:
		return "Waiting for its turn"
	case p == nil:
		return sentence(string(run.Status))
	}
	doing := map[string]string{"probe": "Probing for changes", "fetch": "Reading the source", "store": "Storing the rows"}[p.Phase]
	if p.Pieces > 1 {
		doing += fmt.Sprintf(", %d of %d pieces done", p.PiecesDone, p.Pieces)
	}
	return strings.TrimPrefix(fmt.Sprintf("%s · %s · %s", doing, plural(p.Rows, "row", "rows"), took(run.StartedAt, nil)), " · ")
}

// tone is the class of a badge. Each has its own sign as well as its colour.
type tone string

const (
	good  tone = "good"
	busy  tone = "busy"
	quiet tone = "quiet"
	warn  tone = "warn"
	bad   tone = "bad"
)

func toneOf(s api.Status) tone {
	switch s {
	case api.Succeeded:
		return good
	case api.Failed:
		return bad
	case api.Cancelled:
		return quiet
	}
	return busy
}

// sentence begins a text of the console's own with a capital.
func sentence(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return strings.ToUpper(text[:size]) + text[size:]
}

// object puts each field of a row on its own line.
func object(row json.RawMessage) string {
	var text bytes.Buffer
	if json.Indent(&text, row, "", "") != nil {
		return shorten(string(row), longestCell)
	}
	return shorten(strings.TrimSuffix(strings.TrimPrefix(text.String(), "{\n"), "\n}"), longestCell)
}

// longestCell is how many characters of a value a page shows.
const longestCell = 500

func shorten(text string, most int) string {
	for at := range text {
		if most--; most < 0 {
			return text[:at] + "…"
		}
	}
	return text
}
