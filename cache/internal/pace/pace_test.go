package pace

import (
	"runtime"
	"testing"
	"time"
)

func TestWritersLeaveACoreOnlyWhileClientsRead(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for helping, want := range []bool{true, true, false, false} {
		if NoteRead(); MayHelp(helping) != want {
			t.Errorf("on 4 cores with readers and %d helping, one more may help: %v", helping, !want)
		}
	}
	time.Sleep(lull)
	if !MayHelp(100) {
		t.Error("writers are held back after the reads have ended")
	}
}
