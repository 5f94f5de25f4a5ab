package screen

import "strings"

// Bar draws a share of width columns. Any share above nothing shows.
func Bar(share float64, width int) string {
	if !(share > 0) {
		return ""
	}
	return strings.Repeat("█", max(1, int(min(share, 1)*float64(width))))
}
