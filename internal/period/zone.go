package period

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	// zoneName leaves out the other files of a host's zone folder, such as
	// localtime and posix/…, and the abbreviations that engines disagree on.
	zoneName  = regexp.MustCompile(`^(UTC|GMT|CET|EET|WET|EST5EDT|CST6CDT|MST7MDT|PST8PDT|GB|NZ|PRC|ROC|ROK|[A-Z][a-z]+|[A-Z][A-Za-z]+(/[A-Z][\w+-]*){1,2})$`)
	notPlaces = []string{"Local", "Localtime", "Factory"}
	zoneWord  = regexp.MustCompile(`[a-z]+`)
)

// LoadZone finds an IANA zone, never the host's own. It forgives letter case
// and a space for an underscore; the result's String is the right spelling.
func LoadZone(name string) (*time.Location, error) {
	typed := strings.ReplaceAll(strings.TrimSpace(name), " ", "_")
	titled := zoneWord.ReplaceAllStringFunc(strings.ToLower(typed), func(word string) string {
		if word == "utc" || word == "gmt" || word == "us" {
			return strings.ToUpper(word)
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
	for _, spelling := range []string{typed, titled, strings.ToUpper(typed)} {
		if zoneName.MatchString(spelling) && !slices.Contains(notPlaces, spelling) {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, fmt.Errorf("%.60q is not an IANA time zone such as UTC or Europe/Paris", name)
}
