package app

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"time"

	"tideline/internal/config"
	"tideline/internal/fault"
)

// closeTimeout is how long closing the data folder may take, after shutdown_timeout.
const closeTimeout = 5 * time.Second

// Run is a whole server process: it serves until ctx ends, and logs to stderr.
// If the disk keeps it from closing in time, it returns with work still going,
// and the caller must exit.
func Run(ctx context.Context, load func() (config.Config, error), stderr io.Writer) error {
	c, err := load()
	if err != nil {
		return err
	}
	a, err := Open(c, Logger(c, stderr))
	if err != nil {
		return err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(a.memory.goLimit())
	}
	a.log.Info("memory", a.memory.logAttrs()...)
	listener, err := a.Listen()
	if err != nil {
		return errors.Join(err, a.Close())
	}
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(a.Serve(ctx, listener), a.Close()) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(c.ShutdownTimeout + closeTimeout):
		return fault.New(fault.StorageError, "the data folder did not close in time").
			WithHint("Check its disk. As after a crash, the next start has every change that was acknowledged.")
	}
}
