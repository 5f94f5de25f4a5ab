package faulttest

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tideline/internal/api"
	"tideline/internal/fault"
)

var kills = flag.Int("kills", 10, "how many times to kill the server")

// phases is what the log says that a server is in the middle of.
type phases struct {
	run      string
	cleaning bool // and has begun to delete
	tidying  bool
}

var everyPhase = []string{"backfill", "merge", "compaction", "chain publish", "clean-up"}

func (p *phases) see(e event) {
	switch {
	case e.Msg == "clean-up started" || e.Msg == "clean-up ended":
		p.tidying, p.cleaning = e.Msg == "clean-up started", false
	case e.Step == "collection":
		p.cleaning = p.tidying
	case e.Msg == "run ended":
		p.run = ""
	case e.Msg == "run started":
		p.run = map[string]string{"loaded": "backfill", "merged": "query", "child": "chain", "grandchild": "last link"}[e.API]
	case p.run == "query" && e.Step == "chunk write", p.run == "compaction" && e.Step == "manifest":
		p.run = "merge"
	case (p.run == "query" || p.run == "merge") && e.Step == "compaction":
		p.run = "compaction"
	case p.run == "last link" && e.Step == "manifest":
		p.run = "chain publish"
	}
}

func (p *phases) in(phase string) bool { return p.run == phase || (phase == "clean-up" && p.cleaning) }

// series is an API that is moved on one generation at a time.
type series struct {
	name, body   string
	step         int
	acknowledged atomic.Int64
}

// killedFolder is one data folder through all its kills.
type killedFolder struct {
	*site
	series []*series
	runs   []string // acknowledged since the last start
	reads  atomic.Int64
}

const killRows = 3000

func TestAKillAtAnyMomentLosesNothingAndMixesNothing(t *testing.T) {
	t.Parallel()
	o := &killedFolder{site: newSite(t), series: []*series{
		{name: "merged", step: stride},
		{name: "loaded", step: 1, body: `{"kind": "rebuild", "as_of": "` + asOf + `"}`},
	}}
	o.env = []string{"TIDELINE_KEEP_VERSIONS=100ms"}
	o.setGeneration(stride)
	p := o.serve()
	p.Publish("merged", merged(killRows))
	p.Publish("child", newest("merged"))
	p.Publish("grandchild", newest("child"))
	p.register("loaded", loaded(killRows))
	p.Refresh("loaded", o.series[1].body)
	for _, tr := range o.series {
		tr.acknowledged.Store(stride)
	}

	random, landed, acknowledged := rand.New(rand.NewPCG(1, 2)), map[string]int{}, 0
	fewest := func() string {
		return slices.MinFunc(everyPhase, func(a, b string) int { return cmp.Compare(landed[a], landed[b]) })
	}
	count := 0
	for ; (count < *kills || landed[fewest()] == 0) && !t.Failed(); count++ {
		if count > *kills+200 {
			t.Fatalf("no kill lands in %s: %v", fewest(), landed)
		}
		// Most phases last a few milliseconds, and a backfill some hundreds.
		aim, delay := fewest(), time.Duration(random.ExpFloat64()*float64(time.Millisecond))
		if aim == "backfill" {
			delay *= 50
		} else if aim == "clean-up" && random.IntN(2) == 0 {
			delay *= 20 // to reach Badger's own compaction, which follows the deletes
		}
		at := o.killIn(p, aim, delay, random.IntN(2))
		if at.cleaning {
			landed["clean-up"]++
		}
		if slices.Contains(everyPhase, at.run) {
			landed[at.run]++
		} else if !at.cleaning {
			landed["elsewhere"]++
		}
		acknowledged += len(o.runs)
		p = o.serve()
		if o.checkRecovery(p); count%100 == 99 {
			t.Logf("%d kills so far", count+1)
		}
	}
	t.Logf("%d kills landed in %v, among %d acknowledged runs and %d whole reads", count, landed, acknowledged, o.reads.Load())
	if o.reads.Load() == 0 {
		t.Error("no reader got a reply")
	}
}

// killIn keeps the server writing and reading, kills it so long after it enters a
// phase (having let skip of them pass), and gives the phases in which it died.
func (o *killedFolder) killIn(p *server, aim string, delay time.Duration, skip int) (at phases) {
	p.onEvent(func(e event) {
		was := at.in(aim)
		if at.see(e); !was && at.in(aim) {
			if skip--; skip == -1 {
				time.AfterFunc(delay, p.kill)
			}
		}
	})
	var readers sync.WaitGroup
	defer readers.Wait()
	defer p.kill()
	readers.Go(func() { o.keepReading(p, o.readChain) })
	readers.Go(func() { o.keepReading(p, o.readSeries) })
	for deadline := time.Now().Add(waitLimit); o.advance(p, aim); {
		if time.Now().After(deadline) {
			o.t.Fatalf("the server never reached %s", aim)
		}
	}
	<-p.ended
	if state := p.cmd.ProcessState.String(); state != "signal: killed" {
		o.t.Fatalf("the server died by itself: %s", state)
	}
	return at
}

// advance runs one more generation, and reports whether the server lived to say so.
func (o *killedFolder) advance(p *server, aim string) bool {
	tr := o.series[0]
	if aim == "backfill" {
		tr = o.series[1]
	}
	o.setGeneration(int(tr.acknowledged.Load()) + 1)
	run, answered := p.tryRun(tr.name, tr.body)
	if !answered {
		return false
	}
	if run.Status != api.Succeeded {
		o.t.Fatalf("a run of %s failed: %v", tr.name, run.Error)
	}
	tr.acknowledged.Add(1)
	o.runs = append(o.runs, run.ID)
	return true
}

// read gives the generation of an export; 0 if the server died first.
func (o *killedFolder) read(p *server, name, query string, rows, step int) (int, error) {
	status, body, err := p.try("GET /v1/apis/"+name+"/export?format=csv&select=id,value"+query, "")
	if err != nil {
		return 0, nil //nolint:nilerr // a reply that is cut short is no reply
	}
	if status != http.StatusOK {
		return 0, fmt.Errorf("%s gave %d %s", name, status, body)
	}
	o.reads.Add(1)
	return generationOf(string(body), rows, step)
}

func (o *killedFolder) keepReading(p *server, read func(*server) error) {
	for p.alive() {
		began := time.Now()
		if err := read(p); err != nil {
			o.t.Errorf("a reader: %v", err)
			return
		}
		// Reading a tenth of the time keeps a kill cheap, however busy the machine is.
		select {
		case <-time.After(9 * time.Since(began)):
		case <-p.ended:
		}
	}
}

// readChain goes down the chain and up again. Published as one, it can never seem to go back.
func (o *killedFolder) readChain(p *server) error {
	last := int(o.series[0].acknowledged.Load())
	for _, name := range []string{"merged", "grandchild", "child", "merged"} {
		rows, step := 1, 1
		if name == "merged" {
			rows, step = killRows, stride
		}
		g, err := o.read(p, name, "", rows, step)
		if err != nil || g == 0 {
			return err
		}
		if g < last {
			return fmt.Errorf("%s is at generation %d, after %d was seen", name, g, last)
		}
		last = g
	}
	return nil
}

// readSeries reads "merged" through its index.
func (o *killedFolder) readSeries(p *server) error {
	for _, tr := range o.series {
		least := int(tr.acknowledged.Load())
		if g, err := o.read(p, tr.name, "&order=value", killRows, tr.step); err != nil || g == 0 {
			return err
		} else if g < least {
			return fmt.Errorf("%s is at generation %d, after %d was acknowledged", tr.name, g, least)
		}
	}
	return nil
}

func (o *killedFolder) checkRecovery(p *server) {
	t := o.t
	for _, id := range o.runs {
		if run := p.runNow(id, ""); run.Status != api.Succeeded {
			t.Fatalf("the acknowledged run %s is now %s", id, run.Status)
		}
	}
	o.runs = nil
	for _, tr := range o.series {
		// The run under way may have been published without being acknowledged.
		g, least := int64(p.generation(tr.name, killRows, tr.step)), tr.acknowledged.Load()
		if g != least && g != least+1 {
			t.Fatalf("%s is at generation %d, but %d was acknowledged", tr.name, g, least)
		}
		tr.acknowledged.Store(g)
		var last api.Run
		must(t, json.Unmarshal([]byte(p.Call("GET /v1/apis/"+tr.name+"/runs?limit=1", "").Field("data.0")), &last))
		if last.Status != api.Succeeded && (g > least || last.Error == nil || last.Error.Code != fault.Interrupted) {
			t.Fatalf("the last run of %s is %s with %v", tr.name, last.Status, last.Error)
		}
	}
	for _, name := range []string{"child", "grandchild"} {
		if g, want := p.generation(name, 1, 1), int(o.series[0].acknowledged.Load()); g != want {
			t.Fatalf("%s is at generation %d, and the head of its chain at %d", name, g, want)
		}
	}
}
