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
	long := strings.Repeat("x", maxCellWidth+1)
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

func TestABarShowsAnyShareAboveNothing(t *testing.T) {
	if Bar(0.001, 10) != "█" || Bar(0, 10) != "" || Bar(2, 3) != "███" {
		t.Errorf("got %q, %q and %q", Bar(0.001, 10), Bar(0, 10), Bar(2, 3))
	}
}
