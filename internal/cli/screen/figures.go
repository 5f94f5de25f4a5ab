package screen

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// None stands for a figure or a time that there is not.
const None = "-"

// Count writes a whole number in groups of three digits.
func Count(n int64) string { return grouped(strconv.FormatInt(n, 10)) }

// Counted writes a number with its noun: "1 row", "2 rows".
func Counted(n int64, noun string) string {
	switch {
	case n == 1:
	case noun == "query":
		noun = "queries"
	case strings.HasSuffix(noun, "sh"):
		noun += "es"
	default:
		noun += "s"
	}
	return Count(n) + " " + noun
}

func grouped(number string) string {
	whole, _, _ := strings.Cut(number, ".")
	for i := len(whole) - 3; i > 0 && number[i-1] != '-'; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}

// Units writes compute units: in full below a million, and from there in millions.
func Units(cu *float64) string {
	const million = 1e6
	switch {
	case cu == nil:
		return None
	case math.Abs(*cu) >= million:
		return grouped(fmt.Sprintf("%.2f", *cu/million)) + "M"
	case math.Abs(*cu) < 100 && *cu != math.Trunc(*cu):
		return fmt.Sprintf("%.3g", *cu)
	}
	return grouped(fmt.Sprintf("%.0f", *cu))
}

// Percent writes a share, and never rounds one that falls short up to 100%.
func Percent(share *float64) string {
	if share == nil {
		return None
	}
	percent := *share * 100
	if percent >= 99.95 && percent < 100 {
		return fmt.Sprintf("%.3f%%", math.Floor(percent*1000)/1000)
	}
	return fmt.Sprintf("%.1f%%", percent)
}

// Money writes an amount, with more digits if it is under a cent.
func Money(amount float64, currency string) string {
	digits := 2
	if size := math.Abs(amount); size > 0 && size < 0.01 {
		digits = 1 - int(math.Floor(math.Log10(size)))
	}
	return strings.TrimSpace(grouped(strconv.FormatFloat(amount, 'f', digits, 64)) + " " + currency)
}

// Bytes writes a size.
func Bytes(n int64) string {
	const step = 1024
	if n < step {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/step, "KMGTPE"
	for size >= step {
		size, units = size/step, units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}

// Bar draws a share of width columns. Any share above nothing shows.
func Bar(share float64, width int) string {
	if !(share > 0) {
		return ""
	}
	return strings.Repeat("█", max(1, int(min(share, 1)*float64(width))))
}
