//go:build cgo

package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"tideline/internal/apptest"
)

const markup = `<img src=x onerror=alert(1)></td></textarea><script>alert(2)</script>`

// writeSales has a sale on each of the last 20 days, and the late ones given in days ago.
func writeSales(s *apptest.Server, today time.Time, late ...int) {
	lines := []string{"day,note,amount"}
	for ago := range 20 {
		late = append(late, ago)
	}
	for _, ago := range late {
		lines = append(lines, fmt.Sprintf("%s,%s,10", today.AddDate(0, 0, -ago).Format(time.DateOnly), markup))
	}
	s.WriteFile("sales.csv", lines...)
}

func signInByLink(t *testing.T, s *apptest.Server) browser {
	t.Helper()
	b := openBrowser(t)
	b.value(fmt.Sprintf("setTimeout(() => location.assign(%q))", s.URL+"/login#token="+s.Token)) // Navigate would wait for a page that leaves before it has loaded
	b.sees("h1", "APIs")
	return b
}

func TestFromAnEmptyServerToATunedAPI(t *testing.T) {
	s, today := apptest.Start(t), time.Now().UTC()
	writeSales(s, today)
	b := signInByLink(t, s)
	history, err := chromedp.Run(b.ctx, chromedp.NavigationEntries())
	for _, entry := range history.Entries {
		if strings.Contains(entry.URL, s.Token) {
			t.Errorf("the token stayed in the history: %s", entry.URL)
		}
	}
	if cookies := b.value("document.cookie"); cookies != "" || err != nil {
		t.Errorf("script can read the cookies %q (%v)", cookies, err)
	}
	b.sees("main", "No APIs yet")
	b.press(`a[href="/console/new"]`)

	// An SQL error is shown at its line, and what was typed stays.
	const sql = "SELECT day, max(note) AS \"<b>note</b>\",\n  sum(amount) AS total -- </textarea>\nFROM sales GROUP BY day"
	wrong := strings.Replace(sql, "amount", "amuont", 1)
	b.fill("#backfill_sql", wrong)
	b.fill("#description", markup)
	b.press("[value=preview]")
	b.sees("#backfill_sql-help pre", "2 │   sum(amuont)")
	b.until(`document.activeElement.id === "backfill_sql" && backfill_sql.value.slice(backfill_sql.selectionStart).startsWith("  sum(amuont)")`)
	if got := b.value("backfill_sql.value + description.value"); got != wrong+markup {
		t.Errorf("the form came back with %q", got)
	}

	b.fill("#backfill_sql", sql)
	b.press("[value=preview]")
	b.sees("#preview tbody", markup)
	b.click("[name=primary_key][value=day]")
	b.fill("#time_column", "day")
	b.click("[name=mode][value=own]")
	b.until("incremental_sql.value === backfill_sql.value")
	b.click("[name=mode][value=derived]")
	b.fill("#lookback", "soon")
	b.press("[value=render]")
	b.sees("#lookback-help", "soon")
	b.fill("#lookback", "1d")
	b.press("[value=render]")
	b.sees("#step-check details[open] pre", `"day" >= DATE`)
	b.press("[value=compare]")
	b.sees("#comparison", "CU")
	b.do(chromedp.SendKeys(chromedp.CSS("#name"), "sales"))
	b.press("[value=yaml]")
	b.sees("#yaml pre", "lookback: 1d")
	b.press("[value=publish]")

	// The page follows the backfill by itself.
	b.sees(".grid tbody", markup)
	b.sees(".grid thead", "<b>note</b>")
	b.sees(".lead", markup)
	if n := b.value(`document.querySelectorAll("main img, main script, .grid b").length`); n != "0" {
		t.Errorf("%s elements came from the user's text", n)
	}
	b.fill("[name=_column]", "day")
	b.do(chromedp.SendKeys(chromedp.CSS("[name=_value]"), today.Format(time.DateOnly)+kb.Enter))
	b.sees(".foot", "Rows 1 to 1 of 1")
	csv := b.value(`fetch(` + element(`a[href*="format=csv"]`) + `.href).then(r => r.text())`)
	if want := "day,<b>note</b>,total " + today.Format(time.DateOnly); !strings.HasPrefix(strings.Join(strings.Fields(csv), " "), want) {
		t.Errorf("the download is %q", csv)
	}

	// A sale arrives 6 days late. A refresh misses it, a verify finds it, and the advice covers it.
	writeSales(s, today, 6)
	b.press("[value=refresh]")
	b.sees("#outcome", "Succeeded")
	b.press(`.tabs a[href$=lookback]`)
	b.press("[value=verify]")
	b.sees("main", "1 changed")
	b.press(`.tabs a[href$=timeline]`)
	b.until(element(".plot rect.alarm"))
	b.press(`.tabs a[href$=lookback]`)
	advised := s.Call("GET /v1/apis/sales/lookback", "").Field("recommended")
	b.press("#apply")
	b.sees("[role=status]", "The lookback is now "+advised)
	b.press(`.tabs a[href$=runs]`)
	b.press("[value=repair]")
	b.sees("#outcome", "Succeeded")
	if got := s.Call("GET /v1/apis/sales", ""); got.Field("lookback") != advised || advised == "1d" || got.Field("drift_rows") != "0" {
		t.Errorf("after advice of %s, the API is %s", advised, got.Body)
	}

	// A change of meaning says what it costs before anything is changed.
	b.press(`a[href$=edit]`)
	b.fill("#backfill_sql", strings.Replace(sql, "sum(amount)", "sum(amount) * 2", 1))
	b.press("[value=publish]")
	b.sees("#rebuild", "The last backfill cost")
	b.press("[value=rebuild]")
	b.sees(".grid tbody", "40")

	b.do(chromedp.EmulateViewport(360, 700))
	for _, path := range []string{"", "/cost", "/timeline", "/lookback", "/runs", "/lineage", "/settings", "/edit", "/../../tokens", "/../../.."} {
		b.do(chromedp.Navigate(s.URL + "/console/apis/sales" + path))
		if over := b.value("document.documentElement.scrollWidth > innerWidth"); over != "false" {
			t.Errorf("%s is wider than a phone", b.value("location.pathname"))
		}
	}
	b.until(`(r => r.right <= innerWidth && r.width > r.height)(` + element("#logout button") + `.getBoundingClientRect())`)
}

func TestAnEditInTheBrowserChangesOnlyWhatWasEditedAndARunCanBeCancelled(t *testing.T) {
	s := apptest.Start(t)
	writeSales(s, time.Now().UTC())
	const definition = `
labels: ["a, b"]
source: default
primary_key: [NOTE, day]
time_column: Day
grain: day
lookback: auto
max_lookback: 9d
policy: replace_window
retention: 1y
retries: 0
snapshots: {every: day, keep: 3}
indexes: [[amount]]
access: token
vars: {least: 1}
backfill_sql: "\nSELECT * FROM sales WHERE amount >= {{ .Vars.least }}  \n"
incremental_sql: SELECT * FROM sales WHERE {{ window "day" }}
probe_sql: |
  SELECT day, count(*) AS n FROM sales
  WHERE {{ window "day" }} GROUP BY day
`
	s.Publish("sales", definition)
	want := s.Call("PUT /v1/apis/sales", definition+"description: after").Want(http.StatusOK).Field("definition")
	s.Call("PUT /v1/apis/sales", definition+"description: before").Want(http.StatusOK)
	b := signInByLink(t, s)
	b.do(chromedp.Navigate(s.URL + "/console/apis/sales/edit"))
	b.fill("#description", "after")
	b.press("[value=preview]")
	b.press("[value=publish]")
	b.sees("[role=status]", "Published sales")
	if got := s.Call("GET /v1/apis/sales", "").Field("definition"); got != want {
		t.Errorf("the definition is\n%s, not\n%s", got, want)
	}

	s.Call("PUT /v1/apis/slow?run=false", "policy: full\nbackfill_sql: SELECT sum(range % 7) AS n FROM range(1000000000000000)").Want(http.StatusCreated)
	b.do(chromedp.Navigate(s.URL + "/console/apis/slow/runs"))
	b.press("[value=refresh]")
	b.sees("[data-progress]", "Reading the source")
	b.until(fmt.Sprintf("%s.textContent !== %q", element("[data-progress]"), b.value(element("[data-progress]")+".textContent")))
	b.press("[value=cancel]")
	b.sees("#outcome", "Cancelled")
}
