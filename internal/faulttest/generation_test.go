package faulttest

import (
	"fmt"
	"strconv"
	"strings"
)

// The source of these tests is one number, the generation, from which every row
// follows. So any reply can be judged alone: it is one generation, or a mix.
const (
	// stride is how many generations it takes for every row of "merged" to change.
	stride = 8
	// asOf fixes the window of "loaded" at three pieces.
	asOf = "2025-01-06T12:00:00Z"
)

func (s *site) setGeneration(g int) { s.write("files/state.csv", "g", strconv.Itoa(g)) }

// merged changes in a thin spread of rows at each generation, which makes delta runs and then compactions.
func merged(rows int) string {
	all := fmt.Sprintf("SELECT id, g - (g + %[1]d - id %% %[1]d) %% %[1]d AS value, md5(CAST(id AS VARCHAR)) AS filler FROM state, range(%[2]d) AS r(id)", stride, rows)
	return fmt.Sprintf("primary_key: id\nlookback: 1d\nindexes: [[value]]\nbackfill_sql: %s\nincremental_sql: %[1]s WHERE value = g", all)
}

// loaded changes in every row, and is rebuilt in pieces.
func loaded(rows int) string {
	return fmt.Sprintf(`{primary_key: id, time_column: day, lookback: 1d, start: 2025-01-01, batch: 2d, backfill_sql: "
  SELECT id, g AS value, md5(concat(id, g)) AS filler, DATE '2025-01-01' + CAST(id %% 6 AS INTEGER) AS day FROM state, range(%d) AS r(id)"}`, rows)
}

// newest is an API of one row, with the generation of its parent.
func newest(parent string) string {
	return fmt.Sprintf("primary_key: id\nbackfill_sql: SELECT 0 AS id, max(value) AS value FROM {{ ref %q }}", parent)
}

// generationOf judges CSV whose columns begin id,value. With a step of 1 all rows hold the generation itself.
func generationOf(csv string, rows, step int) (int, error) {
	lines := strings.Split(strings.TrimSpace(csv), "\n")[1:]
	values, g := make(map[int]int, len(lines)), 0
	for _, line := range lines {
		cells := strings.SplitN(strings.TrimSpace(line), ",", 3)
		id, err := strconv.Atoi(cells[0])
		if err == nil {
			values[id], err = strconv.Atoi(cells[1])
		}
		if err != nil {
			return 0, err
		}
		g = max(g, values[id])
	}
	if len(lines) != rows {
		return g, fmt.Errorf("there are %d rows, not %d", len(lines), rows)
	}
	for id := range rows {
		if want := g - (g+step-id%step)%step; values[id] != want {
			return g, fmt.Errorf("row %d has %d, but in generation %d it has %d", id, values[id], g, want)
		}
	}
	return g, nil
}

// generation is that of an API's rows, which must be whole.
func (p *server) generation(api string, rows, step int) int {
	p.t.Helper()
	g, err := generationOf(p.export(api), rows, step)
	if err != nil {
		p.t.Fatalf("%s: %v", api, err)
	}
	return g
}
