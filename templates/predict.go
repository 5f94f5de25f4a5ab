package templates

import (
	"math"
	"reflect"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
)

// predict bounds the bytes that a call will make and the work that it will do,
// for the functions where either can far exceed the size of the arguments. The
// arguments have passed sizeOf and have the types that the function declares.
// It counts in floats, which do not overflow.
func predict(name string, args []any) (bytes, work float64) {
	text := func(i int) string { s, _ := args[i].(string); return s }
	length := func(i int) float64 { return float64(len(text(i))) }
	count := func(i int) float64 { n, _ := args[i].(int); return float64(n) }

	switch name = strings.ToLower(strings.TrimPrefix(name, "must")); name {
	case "repeat":
		return count(0) * length(1), 0
	case "indent", "nindent":
		return count(0) * float64(1+strings.Count(text(1), "\n")), 0
	case "until":
		return sequence(0, count(0), 1), 0
	case "untilstep":
		return sequence(count(0), count(1), count(2)), 0
	case "seq":
		switch len(args) {
		case 1:
			return sequence(1, count(0), 1), 0
		case 2:
			return sequence(count(0), count(1), 1), 0
		case 3:
			return sequence(count(0), count(2), count(1)), 0
		}
	case "replace":
		return float64(strings.Count(text(2), text(0))) * length(1), 0
	case "join":
		return items(args[1]) * length(0), 0
	case "split", "splitlist", "splitn":
		return float64(strings.Count(text(len(args)-1), text(0))) * itemBytes, 0
	case "wrapwith":
		return 2 * length(2) / max(count(0), 1) * length(1), 0
	case "printf":
		return formatted(text(0), args[1:]), 0
	case "fromjson":
		return length(0) * itemBytes / 2, 0
	case "uniq", "without":
		size, _ := sizeOf(args)
		return 0, float64(size) * (items(args[0]) + float64(len(args)))
	case "trimall":
		return 0, length(0) * length(1)
	case "semver", "semvercompare":
		return 0, length(0) * length(0)
	case "addf", "subf", "mulf", "divf": // exact decimals, which grow with each term
		return 0, float64(len(args)*len(args)) * 1000
	case "regexmatch", "regexfind":
		return 0, matching(text(0)) * (length(1) + compiling)
	case "regexfindall", "regexsplit":
		return 0, matching(text(0))*(length(1)+compiling) + length(1)*length(1)
	case "regexreplaceall", "regexreplaceallliteral":
		// The matches do not overlap, so each $1 adds the text once at most.
		return (length(1) + 1) * length(2), matching(text(0)) * (length(1)*(1+length(1)/8) + compiling)
	}
	return 0, 0
}

func sequence(from, to, step float64) float64 {
	const largest = 1 << 53 // Sprig's loop never ends if its counter wraps around
	if max(math.Abs(from), math.Abs(to), math.Abs(step)) > largest {
		return math.Inf(1)
	}
	return math.Abs(to-from) / max(math.Abs(step), 1) * itemBytes
}

func items(list any) float64 {
	if v := reflect.ValueOf(list); v.Kind() == reflect.Slice {
		return float64(v.Len())
	}
	return 1
}

// compiling is the work of compiling one instruction of a pattern, in bytes matched.
const compiling = 200

// matching bounds the work of a pattern on one byte.
func matching(pattern string) float64 {
	const longest = 2000
	if len(pattern) > longest {
		return math.Inf(1)
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0 // the call will say what is wrong
	}
	return instructions(parsed)
}

func instructions(re *syntax.Regexp) float64 {
	n := 1.0
	if re.Op == syntax.OpLiteral {
		n = float64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		n += instructions(sub)
	}
	return n * float64(max(1, re.Min, re.Max))
}

var (
	verbFlags = regexp.MustCompile(`%[^a-zA-Z%]*`)
	digits    = regexp.MustCompile(`\d+`)
)

// formatted bounds the result of printf, whose widths pad each item of a list,
// and whose verbs can name one argument many times.
func formatted(format string, args []any) float64 {
	verbs := float64(strings.Count(format, "%"))
	if verbs > maxArguments {
		return math.Inf(1)
	}
	var largest, maxItems, star, bytes float64
	for _, arg := range args {
		size, _ := sizeOf(arg)
		largest = max(largest, float64(size))
		switch v := reflect.ValueOf(arg); {
		case v.CanInt():
			star = max(star, math.Abs(float64(v.Int())))
		case v.CanUint():
			star = max(star, float64(v.Uint()))
		case v.Kind() == reflect.Struct || v.Kind() == reflect.Pointer:
			maxItems = max(maxItems, 1000) // a time shows its zone's whole table to a wrong verb
		case v.Kind() == reflect.Slice || v.Kind() == reflect.Map:
			maxItems = max(maxItems, float64(size)/itemBytes)
		}
	}
	for _, flags := range verbFlags.FindAllString(format, -1) {
		width := star * float64(strings.Count(flags, "*"))
		for _, written := range digits.FindAllString(flags, -1) {
			n, _ := strconv.ParseFloat(written, 64)
			width += n
		}
		bytes += width * (1 + maxItems)
	}
	if strings.Contains(format, "[") {
		bytes += verbs * largest
	}
	return bytes
}
