package faulttest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"tideline/internal/api"
)

const projectSize = 12

// projectAt updates most APIs from one generation to the next, creates one and prunes one.
func projectAt(generation int) string {
	r := api.ProjectRequest{Project: "p", Prune: true, Run: new(false)}
	for n := range projectSize {
		definition := fmt.Sprintf(`{"description": "%d", "policy": "full", "backfill_sql": "SELECT 1 AS n"}`, generation)
		r.Definitions = append(r.Definitions, api.ProjectDefinition{Name: fmt.Sprint("api", generation+n), Definition: json.RawMessage(definition)})
	}
	body, _ := json.Marshal(r)
	return string(body)
}

// projectGeneration fails the test unless the server has exactly one generation's definitions.
func (p *server) projectGeneration() int {
	p.t.Helper()
	var all struct{ Data []api.API }
	p.Call("GET /v1/apis", "").Want(http.StatusOK).Decode(&all)
	generation, err := strconv.Atoi(all.Data[0].Description)
	must(p.t, err)
	var got, want []string
	for _, a := range all.Data {
		got = append(got, a.Name+" of "+a.Description)
	}
	for n := range projectSize {
		want = append(want, fmt.Sprintf("api%d of %d", generation+n, generation))
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		p.t.Fatalf("the definitions are mixed: %q", got)
	}
	return generation
}

func TestAKillDuringAnApplyLeavesAllOldDefinitionsOrAllNew(t *testing.T) {
	t.Parallel()
	s, random := newSite(t), rand.New(rand.NewPCG(3, 4))
	p := s.serve()
	began := time.Now()
	p.Call("POST /v1/apply", projectAt(0)).Want(http.StatusOK)
	duration, generation, kept := time.Since(began), 0, 0
	for kill := range *kills {
		answered := make(chan int, 1)
		go func() {
			status, _, _ := p.try("POST /v1/apply", projectAt(generation+1))
			answered <- status
		}()
		if kill%2 == 0 {
			time.Sleep(time.Duration(random.Float64() * float64(duration)))
		} else { // at the first sign of any change, where separate commits would be cut short
			for len(answered) == 0 && p.projectGeneration() == generation {
				runtime.Gosched()
			}
		}
		p.kill()
		status := <-answered
		p = s.serve()
		switch after := p.projectGeneration(); {
		case after == generation && status == 0 && kill%2 == 0:
			kept++
		case after == generation+1:
			generation = after
		default:
			t.Fatalf("kill %d: the apply got status %d, and generation %d became %d", kill, status, generation, after)
		}
	}
	t.Logf("%d kills left the old definitions, and %d the new", kept, generation)
}
