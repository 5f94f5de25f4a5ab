package textfile

import (
	"strings"
	"testing"
)

func TestEachSavedFormGivesTheSameText(t *testing.T) {
	const want = "a\né"
	for _, saved := range []string{
		want, "\ufeff" + want, "\ufeff\ufeff" + want,
		"\xff\xfea\x00\n\x00\xe9\x00", "\xfe\xff\x00a\x00\n\x00\xe9", "a\x00\n\x00\xe9\x00", "\x00a\x00\n\x00\xe9",
	} {
		if text, line := Decode([]byte(saved)); string(text) != want || line != 0 {
			t.Errorf("%q gave %q and the line %d", saved, text, line)
		}
		if _, converted := NewReader(strings.NewReader(saved)); converted != (saved != want) {
			t.Errorf("%q is converted: %v", saved, converted)
		}
	}
}

func TestWhatIsNotTextIsRefusedAtItsLine(t *testing.T) {
	for saved, want := range map[string]int{
		"ab\n\xe9": 2, "\ufeffab\n\xe9": 2, "ab\n\nc\x00": 3, "\x00\x00\x00a": 1, "\xff\xfea\x00\n\x00b": 2, "": 0, "a": 0,
	} {
		if _, line := Decode([]byte(saved)); line != want {
			t.Errorf("%q gave the line %d, want %d", saved, line, want)
		}
	}
}
