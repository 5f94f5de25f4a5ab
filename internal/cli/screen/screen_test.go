package screen

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestControlCharactersAreShownAndNotObeyed(t *testing.T) {
	const hostile = "a\x1b[2J\u009b1m\a\r\u202e\x7f é\xff\n"
	if got, want := Line(hostile), `a\x1b[2J\u009b1m\a\r\u202e\x7f é\xff\n`; got != want {
		t.Errorf("got %s", got)
	}
	var out strings.Builder
	guarded := Guard(&out)
	for _, b := range []byte(hostile) { // so that characters are split between writes
		_, _ = guarded.Write([]byte{b})
	}
	if out.String() != Text(hostile) || !strings.HasSuffix(out.String(), `é\xff`+"\n") {
		t.Errorf("got %q", out.String())
	}
	value := strings.ToValidUTF8(hostile, "")
	encoded, _ := json.Marshal(value)
	var back string
	if safe := JSON(encoded); json.Unmarshal([]byte(safe), &back) != nil || back != value || safe != Text(safe) {
		t.Errorf("got %q", safe)
	}
}

func TestATableAlignsByWidthAndIsCutOnlyOnATerminal(t *testing.T) {
	long := strings.Repeat("x", widest+1)
	for width, cut := range map[int]bool{0: false, 80: true} {
		var out strings.Builder
		page := &Page{out: &out, width: width}
		table := page.Table("name", "n").Right(1)
		table.Row("日本語", "100")
		if table.Flush(); out.String() != "name      n\n日本語  100\n" {
			t.Errorf("got\n%s", &out)
		}
		table.Row(long, "1")
		if table.Flush(); strings.Contains(out.String(), long) == cut || table.Shortened() != cut {
			t.Errorf("at width %d got\n%s", width, &out)
		}
	}
}

func TestFiguresAreRoundedWithoutMisleading(t *testing.T) {
	for _, c := range [][2]string{
		{Count(-123456), "-123,456"}, {Count(1000), "1,000"}, {Counted(2, "refresh"), "2 refreshes"},
		{Units(new(904_970_000.0)), "904.97M"}, {Units(new(-1.5e9)), "-1,500.00M"}, {Units(new(0.004)), "0.004"}, {Units(nil), None},
		{Percent(new(0.9037)), "90.4%"}, {Percent(new(0.9999999)), "99.999%"}, {Percent(new(1.0)), "100.0%"},
		{Money(1234.5, "EUR"), "1,234.50 EUR"}, {Money(-0.000735, ""), "-0.00073"}, {Bytes(1536), "1.5 KiB"},
		{Bar(0.001, 10), "█"}, {Bar(0, 10), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
