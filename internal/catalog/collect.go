package catalog

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"tideline/cache"
)

// Collector frees the versions that no cursor or snapshot can reach any more.
type Collector struct {
	catalog *Catalog
	keep    time.Duration // after a version is superseded, for cursors
	log     *slog.Logger

	mu sync.Mutex
	// changed holds the tables that may have versions to free, each with the time of its last change.
	changed map[cache.TableID]time.Time
}

// NewCollector subscribes a collector to the catalog.
func NewCollector(c *Catalog, keep time.Duration, log *slog.Logger) *Collector {
	col := &Collector{catalog: c, keep: keep, log: log, changed: map[cache.TableID]time.Time{}}
	for _, e := range c.View().All() {
		col.changed[e.Table] = c.now()
	}
	c.Subscribe(col.onCommit)
	return col
}

func (c *Collector) onCommit(e Event) {
	was, now := e.Before, e.After
	if was != nil && now != nil && (was.Version != now.Version || was.LastSnapshot != now.LastSnapshot || was.Revision != now.Revision) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.changed[now.Table] = c.catalog.now()
	}
}

// Run collects about once a minute, until ctx ends.
func (c *Collector) Run(ctx context.Context) {
	tick := time.NewTicker(min(time.Minute, max(c.keep, 100*time.Millisecond)))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if err := c.Collect(ctx); err != nil && ctx.Err() == nil {
			c.log.Warn("old versions could not be freed", "error", err)
		}
	}
}

// Collect makes one pass.
func (c *Collector) Collect(ctx context.Context) error {
	c.log.Debug("clean-up started")
	defer c.log.Debug("clean-up ended")
	store, since := c.catalog.store, c.catalog.now().Add(-c.keep)
	c.mu.Lock()
	tables := maps.Clone(c.changed)
	c.mu.Unlock()
	var failures []error
	for t := range tables {
		if e := c.catalog.View().ByTable(t); e != nil && e.Version > 0 {
			if err := store.Collect(ctx, t, e.keptVersions(since), since); err != nil {
				failures = append(failures, err)
				continue
			}
		}
		c.mu.Lock()
		if c.changed[t].Before(since) {
			delete(c.changed, t)
		}
		c.mu.Unlock()
	}
	return errors.Join(append(failures, store.Tidy(ctx))...)
}
