package refresh

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tideline/cache"
	"tideline/internal/display"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
)

// Tally is what the pieces so far have returned.
type Tally struct {
	Read     int64     `json:"read"`
	Kept     int64     `json:"kept"`
	Future   int64     `json:"future,omitempty"`
	Timeless int64     `json:"timeless,omitempty"`
	Unkeyed  int64     `json:"unkeyed,omitempty"` // rows with no time that were left out for their key
	Oldest   time.Time `json:"oldest,omitzero"`
	Spacing  Spacing   `json:"spacing"`
	// Digest sums the rows of an API without a key, in any order.
	Digest uint64 `json:"digest,omitempty"`
}

// ErrCannotResume means that the finished pieces are gone; run the job afresh.
var ErrCannotResume = errors.New("the finished pieces of the backfill are gone")

func (r *run) open() error {
	columns, mark := r.Columns, int64(0)
	if r.Resume != nil {
		columns, mark, r.tally, r.Result.Probes = r.Resume.Columns, r.Resume.Mark, r.Resume.Tally, r.Resume.Probes
	}
	var err error
	if r.shape, err = Bind(r.Spec, columns); err != nil {
		return err
	}
	if r.spool, err = r.Store.Spool(r.Spool, mark); errors.Is(err, cache.ErrNoSpool) {
		return ErrCannotResume
	}
	return err
}

// closeSpools leaves a named spool to the caller, who knows whether the run can be resumed.
func (r *run) closeSpools() {
	r.discardTemps(0)
	if r.Spool == "" {
		_ = r.spool.Discard()
	} else {
		_ = r.spool.Close()
	}
}

func (r *run) fetch(ctx context.Context) error {
	pieces, done, mark := r.Plan.Pieces(r.Read), 0, int64(0)
	r.pieces = pieces
	if err := r.refuseIfKnown(); err != nil {
		return err
	}
	if r.Resume != nil {
		done, mark = r.Resume.Pieces, r.Resume.Mark
	}
	for ; done < len(pieces); done++ {
		sql, err := r.Plan.Render(pieces[done])
		if err != nil {
			return err
		}
		in := &fetchSink{run: r, piece: pieces[done], seen: r.Plan.Seen(pieces[done]), mark: mark, before: r.tally, adopt: done == 0 && r.Plan.AdoptColumns,
			progress: Progress{Phase: "fetch", PiecesDone: done, Pieces: len(pieces)}}
		r.report(in.progress)
		if err := r.Source.Query(ctx, Query{Purpose: Fetch, Field: r.Plan.SQL.Field, SQL: sql, Window: pieces[done]}, in); err != nil {
			return err
		}
		if done == len(pieces)-1 && r.Spool == "" {
			break
		}
		if mark, err = r.spool.Mark(); err != nil {
			return err
		}
		if r.Spool != "" {
			err := r.Checkpoint(Checkpoint{Pieces: done + 1, Mark: mark, Columns: r.shape.Returned(), Tally: r.tally, Probes: r.Result.Probes})
			if err != nil {
				return err
			}
		}
	}
	if n := r.tally.Future; n > 0 && r.Plan.WarnOfFutureRows {
		r.warn("future_rows", "The result has %s at or after the window's end, %s, left to a later run. To serve such rows now, set lookahead.",
			display.Plural(n, "row"), r.when(r.Plan.Window.End))
	}
	if r.Plan.FromScratch && r.tally.Read == 0 && len(pieces) > 0 {
		r.warn("empty_backfill", "%s returned no rows. Check that the source is loaded, and that the SQL's filter has its start and end the right way round.", r.Plan.SQL.Field)
	}
	r.warnOfGrain()
	return nil
}

// fetchSink checks the rows of one piece and puts them in the spool.
type fetchSink struct {
	*run
	piece    period.Range
	seen     period.Range // by the SQL: the piece and its margin
	mark     int64
	before   Tally
	adopt    bool // the result's columns become the API's
	progress Progress

	arranger arranger
	started  bool
	key      []byte
	lastTime table.Value
	lastAt   time.Time
}

func (in *fetchSink) Columns(got []table.Column) error {
	if in.started {
		in.tally = in.before
		if err := in.spool.Rewind(in.mark); err != nil {
			return err
		}
	}
	in.started, in.lastTime = true, nil
	want := in.shape.Returned()
	if in.adopt {
		want = got
	}
	wide, from, err := Match(want, got, in.Plan.SQL.Field)
	if err != nil {
		return err
	}
	shape, err := Bind(in.Spec, wide)
	if err != nil {
		mismatch := *fault.From(err)
		if mismatch.Code == fault.InvalidDefinition {
			mismatch.Code = fault.SchemaMismatch
		}
		return &mismatch
	}
	in.shape, in.arranger = shape, newArranger(wide, got, from, shape.numbered)
	return nil
}

func (in *fetchSink) Row(row table.Row) error {
	const reportEvery = 1 << 14
	in.tally.Read++
	if in.tally.Read%reportEvery == 0 {
		in.report(in.progress)
	}
	row = in.arranger.apply(row, in.Plan.Next.LastID+in.tally.Kept+1)
	if len(row) > table.MaxRowBytes {
		return fault.New(fault.TooLarge, "the row with %s has %d bytes, and the limit for a row is 4 MiB", in.shape.keyText(row), len(row)).
			WithHint("Leave out or shorten the large column in the SQL.")
	}
	if keep, err := in.accept(row); !keep || err != nil {
		return err
	}
	if err := in.makeKey(row); err != nil {
		return err
	}
	in.tally.Kept++
	return in.spool.Add(in.key, row)
}

// accept reports whether the row's time makes it one to keep.
func (in *fetchSink) accept(row table.Row) (bool, error) {
	axis := in.shape.Axis
	if axis == nil {
		return true, nil
	}
	v := row.At(in.shape.time)
	if v == nil {
		if !in.Plan.KeepNullTime {
			return false, nil
		}
		if in.Plan.ReadsNullTime(in.piece) && in.shape.hasNullKey(row) {
			in.tally.Unkeyed++
			return false, nil
		}
		in.tally.Timeless++
		return true, nil
	}
	if !table.Identical(v, in.lastTime) {
		at, err := axis.Of(v)
		if err != nil {
			return false, err
		}
		in.lastTime, in.lastAt = append(in.lastTime[:0], v...), at
		in.tally.Spacing.see(at, in.Spec.Grain)
	}
	at := in.lastAt
	if in.Plan.Wrap && !in.piece.Contains(at) {
		// The filter around plain SQL let a neighbour through, which is no part of the result.
		in.tally.Read--
		return false, nil
	}
	if in.Plan.Bounded && !in.seen.Start.IsZero() && at.Before(in.seen.Start) {
		return false, in.outsideWindow(v)
	}
	if !in.piece.Contains(at) && in.seen.Contains(at) {
		// A row of the margin may lack some of its inputs, and is no part of the result.
		in.tally.Read--
		return false, nil
	}
	if in.tally.Oldest.IsZero() || at.Before(in.tally.Oldest) {
		in.tally.Oldest = at
	}
	if end := in.Plan.Keep.End; !end.IsZero() && !at.Before(end) {
		in.tally.Future++
		return false, nil
	}
	return in.Plan.Keep.Contains(at) && (!in.Plan.Bounded || in.piece.Contains(at)), nil
}

func (in *fetchSink) outsideWindow(v table.Value) error {
	column := in.shape.Axis.Column
	return fault.New(fault.OutsideWindow, "%s returned a row with %s = %s, before its window starts at %s; it could be half a period that would overwrite a whole one",
		in.Plan.SQL.Field, column.Name, in.shape.style.Text(column.Type, v), in.when(in.seen.Start)).WithField("grain").
		WithHint("Nothing was changed. If the SQL groups by a longer period than a %s, set grain to that period. Otherwise apply the window to the column that time_column comes from, and check timezone and time_format.", in.Spec.Grain)
}

func (in *fetchSink) makeKey(row table.Row) error {
	shape := in.shape
	if shape.numbered && in.Plan.Numbering == plan.NumberByContent {
		in.key = shape.contentKey(in.key[:0], row)
		return nil
	}
	if shape.numbered && in.Plan.Numbering == plan.NumberIfChanged {
		in.tally.Digest += shape.digest(row, true)
	}
	in.key = in.key[:0]
	size := 0
	for _, i := range shape.Layout.Key {
		column, v := shape.Layout.Columns[i], row.At(i)
		if v == nil {
			return fault.New(fault.NullKey, "%s returned a row whose key column %q is NULL: %.300s",
				in.Plan.SQL.Field, column.Name, shape.style.AppendObject(nil, shape.Layout.Columns, row)).WithField("primary_key").
				WithHint("Nothing was changed. Filter such rows out, or give them a value with coalesce.")
		}
		size += len(v)
		in.key = table.AppendKey(in.key, column.Type, v)
	}
	if size > table.MaxKeyBytes {
		return fault.New(fault.TooLarge, "the key %s has %d bytes, and the limit for a key is 4 KiB", shape.keyText(row), size).
			WithField("primary_key").WithHint("Use a hash of the long value as the key.")
	}
	return nil
}

// warnOfNullTimes tells of the rows that no window holds. Of those fetched, duplicates were left out by the merge.
func (r *run) warnOfNullTimes(duplicates int64) {
	kept, omitted := r.tally.Timeless-duplicates, r.tally.Unkeyed+duplicates
	if omitted == 0 && (kept == 0 || r.Plan.Watch || r.Spec.Incremental == nil || !r.Spec.Incremental.Windowed) {
		return
	}
	note := ""
	if omitted > 0 {
		note = fmt.Sprintf(" Of those, %d would have a NULL or duplicate key and were left out.", omitted)
	}
	r.warn("null_time", "The time column %s is NULL in %s.%s No window holds such rows, so only a whole verify or repair is sure to check them.",
		r.shape.Axis, display.Plural(kept+omitted, "row"), note)
}
