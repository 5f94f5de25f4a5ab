package cache

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

const victimFolder = "TIDELINE_TEST_VICTIM"

func newestNumber(t *testing.T, s *Store) uint64 {
	text, _, err := s.Get("newest")
	check(t, err)
	number, _ := strconv.ParseUint(string(text), 10, 64)
	return number
}

// refreshForEver prints the number of each version once it is published.
func refreshForEver(t *testing.T, dir string) {
	s := openStore(t, dir, Options{})
	for number := newestNumber(t, s); ; {
		number = load(t, s, 1, number, timed, filled(0, 5000, int(number+1)))
		fmt.Println(number)
		check(t, s.Collect(t.Context(), 1, nil, later))
		check(t, s.Tidy(t.Context()))
	}
}

func TestAKillLosesNoPublishedVersion(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	if dir := os.Getenv(victimFolder); dir != "" {
		refreshForEver(t, dir)
	}
	dir := t.TempDir()
	for round := range 16 {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		victim.Env = append(os.Environ(), victimFolder+"="+dir)
		out, err := victim.StdoutPipe()
		check(t, err)
		check(t, victim.Start())
		var told uint64
		for lines, first := bufio.NewScanner(out), true; lines.Scan(); first = false {
			if told, err = strconv.ParseUint(lines.Text(), 10, 64); err != nil {
				t.Fatalf("the process said %q", lines.Text())
			}
			if first { // any moment must do; these only spread the kills over the steps
				time.AfterFunc(time.Duration(round*round)*200*time.Microsecond, func() { _ = victim.Process.Kill() })
			}
		}
		_ = victim.Wait() // it was killed
		s := openStore(t, dir, Options{})
		check(t, s.Tidy(t.Context()))
		number := newestNumber(t, s)
		if told == 0 || number < told {
			t.Fatalf("version %d was published, but the newest is %d", told, number)
		}
		filled(0, 5000, int(number)).expect(t, s, 1, number)
		check(t, s.Close())
	}
}
