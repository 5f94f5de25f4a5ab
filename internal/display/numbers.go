// Package display writes numbers, plurals and times as people read them, so that
// the command line, the console, the demo and messages all agree. It returns
// plain text, reads no clock, and knows nothing of terminals or HTML.
package display

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// None stands for a figure or a time that is not known.
const None = "-"

// Count writes a whole number in groups of three digits.
func Count(n int64) string { return grouped(strconv.FormatInt(n, 10)) }

func grouped(number string) string {
	whole, _, _ := strings.Cut(number, ".")
	for i := len(whole) - 3; i > 0 && number[i-1] != '-'; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}

// Plural writes a number with a regular noun: "1 row", "2 queries", "3 refreshes".
func Plural[N int | int64](n N, noun string) string {
	stem, endsInY := strings.CutSuffix(noun, "y")
	switch {
	case n == 1:
	case endsInY && strings.TrimRight(stem, "aeiou") == stem:
		noun = stem + "ies"
	case strings.HasSuffix(noun, "sh"), strings.HasSuffix(noun, "ch"), strings.HasSuffix(noun, "s"), strings.HasSuffix(noun, "x"):
		noun += "es"
	default:
		noun += "s"
	}
	return Count(int64(n)) + " " + noun
}

// Units writes compute units without the unit's name: in full below a million,
// and then as 1.25M, 1.25B or 1.25T.
func Units(cu *float64) string {
	if cu == nil {
		return None
	}
	size := math.Abs(*cu)
	if size < 100 && size != math.Trunc(size) {
		return strconv.FormatFloat(*cu, 'g', 3, 64)
	}
	if math.Round(size) < 1e6 {
		return Count(int64(math.Round(*cu)))
	}
	scaled, suffixes := *cu/1e6, "MBT"
	for math.Abs(scaled) >= 999.995 && len(suffixes) > 1 {
		scaled, suffixes = scaled/1000, suffixes[1:]
	}
	return grouped(strconv.FormatFloat(scaled, 'f', 2, 64)) + suffixes[:1]
}

// Percent writes a share. One that falls short of 1 is never rounded up to 100%,
// which would claim that nothing was missed or spent.
func Percent(share *float64) string {
	if share == nil {
		return None
	}
	percent := *share * 100
	switch {
	case percent >= 99.95 && percent < 100:
		return fmt.Sprintf("%.3f%%", math.Floor(percent*1000)/1000)
	case math.Abs(percent) < 0.05:
		percent = 0 // not "-0.0%"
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

// Bytes writes a size in binary units.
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
