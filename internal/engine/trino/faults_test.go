package trino

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	driver "github.com/trinodb/trino-go-client/trino"

	"tideline/internal/engine"
	"tideline/internal/engine/enginetest"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/fault"
	"tideline/internal/table"
)

var errEnough = errors.New("enough rows")

// counter counts rows, and calls first at the first one.
type counter struct {
	rows  int
	first func() error
}

func (*counter) Columns([]table.Column) error { return nil }

func (c *counter) Row(table.Row) error {
	if c.rows++; c.rows == 1 && c.first != nil {
		return c.first()
	}
	return nil
}

const manyRows = 60175

// runMany reads a result of many pages.
func runMany(t *testing.T, c Config, atFirstRow func() error) (engine.Stats, int, error) {
	sink := &counter{first: atFirstRow}
	stats, err := open(t, c).Run(t.Context(), enginetest.Query("SELECT *, comment, comment, comment FROM tpch.tiny.lineitem"), sink)
	return stats, sink.rows, err
}

// mishap answers a request in Trino's place, or returns false to let it through.
type mishap func(w http.ResponseWriter, r *http.Request, trino http.Handler) bool

// runInto reads many pages through a proxy that meets with a mishap from the first row on.
func runInto(t *testing.T, stall time.Duration, m mishap) (engine.Stats, int, error) {
	var begun atomic.Bool
	trino := toTrino(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !begun.Load() || !m(w, r, trino) {
			trino.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	return runMany(t, Config{URL: sourceAt(proxy), StallTimeout: stall}, func() error {
		begun.Store(true)
		return nil
	})
}

func isPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/v1/statement/")
}

// sendHalf gets the page from Trino, and passes on only a part of it.
func sendHalf(w http.ResponseWriter, r *http.Request, trino http.Handler) {
	page := httptest.NewRecorder()
	trino.ServeHTTP(page, r)
	_, _ = w.Write(page.Body.Bytes()[:page.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
}

func wantTransient(t *testing.T, err error, names string) {
	t.Helper()
	if f := fault.From(err); f == nil || f.Code != fault.SourceUnavailable || !f.Transient || !strings.Contains(f.Message, names) {
		t.Errorf("got %#v, want a transient error about %q", f, names)
	}
}

func wantTrinosFigures(t *testing.T, stats engine.Stats) {
	t.Helper()
	if own := trinotest.Figures(t, stats.ID); !stats.Known || stats.Rows != own.Rows || stats.Bytes != own.Bytes {
		t.Errorf("the statistics are %+v, but Trino's are %+v", stats, own)
	}
}

func TestABriefFaultLosesAndRepeatsNoRow(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	stats, rows, err := runInto(t, 0, func(w http.ResponseWriter, r *http.Request, trino http.Handler) bool {
		switch requests.Add(1) {
		case 1:
			sendHalf(w, r, trino)
			panic(http.ErrAbortHandler)
		case 2:
			sendHalf(w, r, trino) // as if it were whole
			return true
		case 4:
			w.WriteHeader(http.StatusBadGateway)
			return true
		}
		return false
	})
	if err != nil || rows != manyRows || requests.Load() < 5 {
		t.Fatalf("got %d rows in %d requests, %v", rows, requests.Load(), err)
	}
	wantTrinosFigures(t, stats)
}

func TestALastingCutStopsTheQueryAndCountsItsCost(t *testing.T) {
	t.Parallel()
	stats, _, err := runInto(t, 5*time.Second, func(w http.ResponseWriter, r *http.Request, trino http.Handler) bool {
		if isPage(r) {
			sendHalf(w, r, trino)
			panic(http.ErrAbortHandler)
		}
		return false
	})
	wantTransient(t, err, "EOF")
	wantTrinosFigures(t, stats)
}

func TestAStalledConnectionFailsWithItsCostUnknown(t *testing.T) {
	t.Parallel()
	stats, _, err := runInto(t, 5*time.Second, func(w http.ResponseWriter, r *http.Request, trino http.Handler) bool {
		switch {
		case isPage(r):
			sendHalf(w, r, trino)
			<-r.Context().Done()
		case r.Method == http.MethodGet:
			w.WriteHeader(http.StatusForbidden) // no figures for this user
		default:
			return false
		}
		return true
	})
	if wantTransient(t, err, "stalled"); stats.Known || stats.ID == "" {
		t.Fatalf("got %+v", stats)
	}
	trinotest.Figures(t, stats.ID) // fails if the query was left running
}

func TestAnAbsentTrinoCostsNothingAndMayComeBack(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		requests.Add(1)
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	stats, _, err := runMany(t, Config{URL: sourceAt(server)}, nil)
	if wantTransient(t, err, server.Listener.Addr().String()); stats != (engine.Stats{Known: true}) || requests.Load() != 1 {
		t.Errorf("got %+v after %d requests", stats, requests.Load())
	}
}

func TestAServerThatIsNoTrinoIsNotAnEmptyResult(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"<html>Sign in</html>", "{}", "", `{"id": "1", "data": [[1`, `{"id": "1", "data": {"segments": []}}`} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		isRefused(t, Config{URL: sourceAt(server)}, "host, port")
		server.Close()
	}
}

func TestOnlyFailuresThatMayPassAreTransient(t *testing.T) {
	for failure, want := range map[string]string{
		"USER_ERROR DIVISION_BY_ZERO":                         "sql_error false",
		"USER_ERROR ABANDONED_QUERY":                          "source_unavailable true",
		"INTERNAL_ERROR SERVER_STARTING_UP":                   "source_unavailable true",
		"INTERNAL_ERROR REMOTE_TASK_ERROR":                    "source_unavailable true",
		"INTERNAL_ERROR COMPILER_ERROR":                       "sql_error false",
		"INSUFFICIENT_RESOURCES QUERY_QUEUE_FULL":             "source_unavailable true",
		"INSUFFICIENT_RESOURCES EXCEEDED_GLOBAL_MEMORY_LIMIT": "sql_error false",
		"EXTERNAL HIVE_METASTORE_ERROR":                       "source_unavailable true",
		"EXTERNAL ICEBERG_BAD_DATA":                           "sql_error false",
	} {
		kind, name, _ := strings.Cut(failure, " ")
		f := queryFault(&driver.ErrTrino{ErrorType: kind, ErrorName: name}, statement{})
		if got := fmt.Sprint(f.Code, " ", f.Transient); got != want {
			t.Errorf("%s is %s", failure, got)
		}
	}
}
