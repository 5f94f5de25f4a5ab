// Package service is Tideline without HTTP: the registry of APIs, the queue of
// runs, the scheduler and chains. Every method takes the Caller and checks its
// rights, so that the routes and the console cannot differ. Errors are *fault.Error.
package service

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/engine"
	"tideline/internal/engine/duckdb"
	"tideline/internal/fault"
)

// Source is a warehouse that definitions may name.
type Source struct {
	Engine  engine.Engine
	Kind    string // trino or duckdb
	Weights costing.Weights
	// MaxQueries bounds the queries that run at once; 2 if 0.
	MaxQueries int
	// Editors, if not empty, are the only editors who may use the source.
	Editors []string
}

// Config is what a service is started with. Zero values are the defaults.
type Config struct {
	DataDir string
	Sources map[string]Source // closed by their owner, after the service
	// Local is the embedded DuckDB that reads cached rows, for refs and ad hoc SQL.
	Local           duckdb.Config
	Logger          *slog.Logger
	ChunkCacheBytes int64
	MinFreeBytes    int64
	KeepRuns        int           // of each API's history; 1,000
	KeepVersions    time.Duration // after they are superseded, for cursors; 15 minutes
	RetryDelay      time.Duration // before a first retry, and doubled for each; 1 second
	SQLTimeout      time.Duration // of ad hoc SQL and previews; 30 seconds
	Webhook         Webhook
	Now             func() time.Time
	// Fault, if set, may fail each durable step, for tests.
	Fault func(step string) error
}

func (c *Config) fillDefaults() {
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.KeepRuns <= 0 {
		c.KeepRuns = 1000
	}
	if c.KeepVersions <= 0 {
		c.KeepVersions = 15 * time.Minute
	}
	if c.RetryDelay <= 0 {
		c.RetryDelay = time.Second
	}
	if c.SQLTimeout <= 0 {
		c.SQLTimeout = 30 * time.Second
	}
}

// Service is one data folder at work. It is safe for concurrent use.
type Service struct {
	config  Config
	log     *slog.Logger
	store   *cache.Store
	sources map[string]*source
	local   slots // for the APIs on refs
	adHoc   slots // for SQL on cached rows, which must not hold up a chain
	secret  []byte
	hooks   chan event
	tokens  tokenSet

	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	wake    chan struct{}
	started sync.Once
	closed  func() error

	// editing lets one definition change at a time. Take it before mu.
	editing sync.Mutex
	// mu guards all below, and is held while a change is stored.
	mu      sync.Mutex
	apis    map[string]*api
	waiting []*task          // oldest first
	steps   map[string]*step // of the runs that have not ended, by run id
	untidy  map[cache.TableID]time.Time

	// byName mirrors apis for readers of rows, who take no lock.
	byName sync.Map
}

type source struct {
	Source
	slots slots
}

// slots bounds how many things happen at once.
type slots chan struct{}

func (s slots) acquire(ctx context.Context) (release func(), err error) {
	select {
	case s <- struct{}{}:
		return func() { <-s }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

var errShutdown = fault.New(fault.Interrupted, "the server stopped before the run ended").
	WithHint("No row was changed. Run it again; a backfill with batch goes on from its finished pieces.")

// Open starts a service on the data folder. Schedules wait for StartScheduler.
func Open(config Config) (*Service, error) {
	const defaultQueries, hookBacklog = 2, 256
	config.fillDefaults()
	store, err := cache.Open(config.DataDir, cache.Options{
		ChunkCacheBytes: config.ChunkCacheBytes, MinFreeBytes: config.MinFreeBytes, Logger: config.Logger, Fault: config.Fault,
	})
	if err != nil {
		return nil, err
	}
	s := &Service{
		config: config, log: config.Logger, store: store, sources: map[string]*source{},
		local: make(slots, defaultQueries), adHoc: make(slots, defaultQueries),
		hooks: make(chan event, hookBacklog), wake: make(chan struct{}, 1),
		apis: map[string]*api{}, steps: map[string]*step{}, untidy: map[cache.TableID]time.Time{},
	}
	for name, src := range config.Sources {
		if src.MaxQueries <= 0 {
			src.MaxQueries = defaultQueries
		}
		s.sources[name] = &source{Source: src, slots: make(slots, src.MaxQueries)}
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.closed = sync.OnceValue(s.close)
	for _, load := range []func() error{s.loadSecret, s.loadTokens, s.loadAPIs, s.recoverRuns} {
		if err := load(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	s.workers.Go(s.tidyLoop)
	s.workers.Go(s.webhookLoop)
	return s, nil
}

// Interrupt stops the runs, so that requests that wait for them are answered.
// Reads go on until Close.
func (s *Service) Interrupt() {
	// Under the lock, so that no run starts after Close has begun to wait.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(errShutdown)
}

// Close interrupts the runs, records them, and closes the data folder.
func (s *Service) Close() error { return s.closed() }

func (s *Service) close() error {
	s.Interrupt()
	s.workers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.apis {
		a.dropView()
	}
	return s.store.Close()
}

// loadSecret reads the key that signs cursors. It is stored, so that they survive a restart.
func (s *Service) loadSecret() error {
	secret, found, err := s.store.Get(secretKey)
	if err == nil && !found {
		secret = []byte(rand.Text() + rand.Text())
		err = s.store.Update(func(tx *cache.Tx) error { tx.Put(secretKey, secret); return nil })
	}
	s.secret = secret
	return err
}

// now is cut to milliseconds, so that a time that was shown can be given back.
func (s *Service) now() time.Time { return s.config.Now().UTC().Truncate(time.Millisecond) }

// Sources lists the sources that the caller may use.
func (s *Service) Sources(c Caller) ([]SourceInfo, error) {
	if err := need(c, Editor); err != nil {
		return nil, err
	}
	infos := []SourceInfo{}
	for _, name := range slices.Sorted(maps.Keys(s.sources)) {
		if s.sources[name].admits(c) {
			infos = append(infos, SourceInfo{Name: name, Kind: s.sources[name].Kind})
		}
	}
	return infos, nil
}

// Backup writes a consistent copy of all that is stored, while runs go on.
func (s *Service) Backup(ctx context.Context, c Caller, w io.Writer) error {
	if err := need(c, Admin); err != nil {
		return err
	}
	if err := s.nameDamage(ctx); err != nil {
		return err
	}
	return s.store.Backup(ctx, w)
}
