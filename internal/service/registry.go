package service

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"tideline/cache"
	"tideline/queries"
)

// api is a registered API. All but name and view is guarded by Service.mu.
type api struct {
	name string
	rec  record
	spec func() (*queries.Spec, error) // compiled at first use
	view atomic.Pointer[view]          // built at first use

	own     *task // its own run, queued or running
	heldBy  *task // the running task that may publish it: its own, or an ancestor's
	editing bool
}

func compileLater(def queries.Definition) func() (*queries.Spec, error) {
	return sync.OnceValues(func() (*queries.Spec, error) { return queries.Compile(def) })
}

// loadAPIs decodes the records on all cores, since with many APIs that is most of a start.
func (s *Service) loadAPIs() error {
	const backlog = 256
	type stored struct {
		key  string
		data []byte
	}
	records, failures := make(chan stored, backlog), make([]error, runtime.GOMAXPROCS(0))
	var decoders sync.WaitGroup
	for i := range failures {
		decoders.Go(func() {
			for r := range records {
				failures[i] = cmp.Or(failures[i], s.loadAPI(r.key, r.data))
			}
		})
	}
	err := s.store.Scan(cache.Span{Prefix: apiPrefix}, func(key string, data []byte) (bool, error) {
		records <- stored{key, data}
		return true, nil
	})
	close(records)
	decoders.Wait()
	return cmp.Or(err, cmp.Or(failures...))
}

func (s *Service) loadAPI(key string, data []byte) error {
	rec, err := decode[record](key, data)
	if err != nil {
		return err
	}
	a := &api{name: rec.Name, rec: *rec, spec: compileLater(rec.Definition)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.register(a)
	s.untidy[rec.Table] = s.now()
	return nil
}

func (s *Service) register(a *api) {
	s.apis[a.rec.Name] = a
	s.byName.Store(a.rec.Name, a)
}

// change is the next record of an API.
type change struct {
	api *api
	rec record
}

// commit stores, in one transaction, what write puts and then the records as
// write left them. Only then do they become current. s.mu is held.
func (s *Service) commit(write func(*cache.Tx) error, changes ...*change) error {
	err := s.store.Update(func(tx *cache.Tx) error {
		if write != nil {
			if err := write(tx); err != nil {
				return err
			}
		}
		for _, c := range changes {
			if err := put(tx, apiPrefix+c.rec.Name, c.rec); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		for _, c := range changes {
			c.api.rec = c.rec
		}
	}
	return err
}

// edit begins a change of a.
func (a *api) edit() *change { return &change{api: a, rec: a.rec} }

// announce makes readers and the scheduler see a's record, and so do those of
// its descendants, which inherit sensitivity and staleness. s.mu is held.
func (s *Service) announce(a *api) {
	for _, member := range s.chain(a) {
		member.dropView()
	}
	s.nudge()
}

// parents are the APIs that rec refs. s.mu is held.
func (s *Service) parents(rec *record) []*api {
	var parents []*api
	for _, ref := range rec.Refs {
		if parent := s.apis[ref.Name]; parent != nil && !slices.Contains(parents, parent) {
			parents = append(parents, parent)
		}
	}
	return parents
}

// children maps each API's name to those that ref it, in order. s.mu is held.
func (s *Service) children() map[string][]string {
	children := map[string][]string{}
	for name, a := range s.apis {
		for _, parent := range s.parents(&a.rec) {
			children[parent.rec.Name] = append(children[parent.rec.Name], name)
		}
	}
	for names := range maps.Values(children) {
		slices.Sort(names)
	}
	return children
}

// chain lists root and all that depend on it, each after its parents. s.mu is held.
func (s *Service) chain(root *api) []*api {
	children := s.children()
	var order []*api
	seen := map[*api]bool{}
	var visit func(a *api)
	visit = func(a *api) {
		if seen[a] {
			return
		}
		seen[a] = true
		for _, name := range slices.Backward(children[a.rec.Name]) {
			visit(s.apis[name])
		}
		order = append(order, a)
	}
	visit(root)
	slices.Reverse(order)
	return order
}

// ancestors lists all the APIs that rec depends on. s.mu is held.
func (s *Service) ancestors(rec *record) []*api {
	found := s.parents(rec)
	for i := 0; i < len(found); i++ {
		for _, parent := range s.parents(&found[i].rec) {
			if !slices.Contains(found, parent) {
				found = append(found, parent)
			}
		}
	}
	return found
}

// inherited is the greatest sensitivity of the data that rec draws on. s.mu is held.
func (s *Service) inherited(rec *record) queries.Sensitivity {
	level := rec.Inherited
	for _, a := range s.ancestors(rec) {
		level = max(level, a.rec.Sensitivity, a.rec.Inherited)
	}
	return level
}

func (s *Service) sensitivity(rec *record) queries.Sensitivity {
	return max(rec.Sensitivity, s.inherited(rec))
}
