package apply

// The changes to a table that has conflict rules are settled in memory against its rows, and what comes of them is written as sets.
// With versions, the rows are first taken to be those that the changes were made to, and each write checks that. Only if
// one fails, and for a while after, are they read and locked. Rows are locked before their versions, as an application's triggers do.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trailgate/trailgate/apply/internal/conflict"
	"github.com/trailgate/trailgate/apply/internal/fold"
	"github.com/trailgate/trailgate/apply/internal/route"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/fault"
	"github.com/trailgate/trailgate/internal/mapping"
	"github.com/trailgate/trailgate/internal/names"
	"github.com/trailgate/trailgate/internal/rowset"
	"github.com/trailgate/trailgate/internal/version"
)

const (
	// horizon is how far ahead of this machine's clock a version may be. No local write could win against one that is further.
	horizon = 24 * time.Hour
	// waryBatches is how many of a table's batches must have no conflict before its rows are guessed again.
	waryBatches = 8
	// A row that is missing cannot be locked. So a failure counts only once it has come this often, with the same rows read before.
	steadyFailures = 3
)

// step is what a change does to one key.
type step struct {
	conflict.Change
	of    *fold.Change
	stamp version.Stamp
	// key is its place among those of the round.
	key int
}

// round settles some steps on one route. One that makes a draft has no executor.
type round struct {
	*executor
	route *route.Route
	versioning
	// most is the size of a set.
	most  int
	steps []step
	// keys has an image for each, and places finds it by its spelling.
	keys   []rowset.Row
	places map[string]int
	spelt  []byte
	// found has what the target has under each key, now what the steps have made of that, and written the columns that they have set.
	found, now []conflict.Row
	written    [][]change.Value
	met        []*clash
	// guessed says that found has not been read, and unstamped that some change lacks a version which it should have.
	guessed, unstamped bool
}

// versioning is a table's side table, and the number of the target's site.
type versioning struct {
	side *rowset.Table
	site int64
}

// settlement is what comes of a round. The first of its sets, so many as rows says, are for the table itself.
type settlement struct {
	sets []rowset.Set
	rows int
	met  []*clash
}

// waiting is the error of a change that may succeed once another Replicat has applied more.
type waiting struct {
	error
	txn change.Position
}

func (w *waiting) Unwrap() error { return w.error }

// contest applies changes on one route that has a Contest. Their draft may be nil.
func (e *executor) contest(ctx context.Context, changes []fold.Change, d *draft) (err error) {
	r := round{executor: e, route: changes[0].Route, most: e.Batch.OpsPerBatch}
	if table := r.route.Target.Name; r.route.Contest.Auto {
		if r.side, err = e.peers.sideOf(ctx, r.route.Target); err != nil {
			return err
		}
		r.site = e.peers.site
		defer func() { e.drafter.expect(table, r.versioning, e.wary[table] == 0) }()
		if e.wary[table] > 0 {
			d = nil
		} else if d == nil || d.versioning != r.versioning {
			d = new(round).draft(changes, r.versioning, r.most)
		}
		if d != nil {
			if err := r.write(ctx, d.settlement); decides(ctx, err) {
				return err
			}
			e.wary[table] = waryBatches
		}
	}
	steps, latest := make([]step, 0, len(changes)), latestVersion()
	for i := 0; i < len(changes) && err == nil; i++ {
		steps, err = r.unfold(steps, &changes[i], latest)
	}
	if r.unstamped && !e.peers.warned {
		e.peers.warned = true
		e.Log.Warn("a change has no version, so it loses any conflict; if that goes on, see that a Replicat with AUTOCDR runs into the source too", "table", r.route.Source.Name)
	}
	if errors.Is(err, errTwin) {
		err = mapping.Fatal(fmt.Errorf("%w; on the copy, stop the Replicats, run DELETE FROM %s; and start them", err, e.peers.table.SQL()))
	}
	// A row that moves to another key as it is goes alone, and so does each half of a single change, whose keys may be one to the target.
	alone := func(s step) bool { return len(changes) == 1 || r.side == nil && fold.Moves(s.of) }
	for err == nil && len(steps) > 0 {
		size := slices.IndexFunc(steps, alone)
		if size < 0 {
			size = len(steps)
		}
		r.steps, steps = steps[:max(1, size)], steps[max(1, size):]
		err = r.run(ctx)
	}
	return err
}

// decides reports whether the outcome of an attempt stands, where another might have a different one.
func decides(ctx context.Context, err error) bool {
	return err == nil || passing(ctx, err) || errors.Is(err, mapping.ErrFatal)
}

var errTwin = errors.New("its site has the same number as this one, so one database is a copy of the other")

func latestVersion() int64 { return time.Now().Add(horizon).UnixMicro() }

// unfold appends the steps of a change. With versions, a change of key is a delete and an insert.
func (r *round) unfold(steps []step, c *fold.Change, latest int64) ([]step, error) {
	s := step{Change: conflict.Change{Op: c.Op, Before: c.Row.Before, After: c.Row.After}, of: c}
	if r.side == nil {
		return append(steps, s), nil
	}
	stamps, count, err := version.Stamps(c.Record.Tokens)
	for i := 0; i < count && err == nil; i++ {
		if last := stamps[i].Last; last.Time > latest || stamps[i].Birth.Time > latest {
			err = fmt.Errorf("its version is of %s, over a day ahead of this machine's clock; set right whichever clock is wrong and, if that was the source's, see docs/active-active.md",
				time.UnixMicro(last.Time).UTC().Format(time.DateTime))
		} else if last.Site == r.site && c.Header.Load == "" {
			err = errTwin
		}
	}
	r.unstamped = r.unstamped || count == 0 && c.Header.Load == ""
	if s.stamp = stamps[0]; c.Op == change.Update && (count == 2 || fold.Moves(c)) {
		steps = append(steps, step{Change: conflict.Change{Op: change.Delete, Before: s.Before}, of: c, stamp: s.stamp})
		if s.Op, s.Before, s.stamp = change.Insert, nil, stamps[1]; !c.Whole {
			err = cmp.Or(err, r.route.Partial(c.Record))
		}
	}
	return append(steps, s), err
}

func (r *round) run(ctx context.Context) error {
	r.keys, r.places, r.found = make([]rowset.Row, 0, len(r.steps)), make(map[string]int, len(r.steps)), nil
	for i := range r.steps {
		if err := r.place(&r.steps[i]); err != nil {
			return err
		}
	}
	for failures := 0; ; {
		earlier := r.found
		if err := r.read(ctx); err != nil {
			return err
		}
		if !slices.EqualFunc(earlier, r.found, func(a, b conflict.Row) bool { return a.Version == b.Version && slices.Equal(a.Values, b.Values) }) {
			failures = 0
		}
		err := r.attempt(ctx)
		if failures++; failures == steadyFailures || decides(ctx, err) {
			return err
		}
	}
}

// place finds a step's key, which it adds if that is new.
func (r *round) place(s *step) error {
	if s.stamp != (version.Stamp{}) {
		s.Stamp = &s.stamp
	}
	image := rowset.Row{Before: s.Before, After: s.After}.Finder()
	spelt := r.spelt[:0]
	for _, column := range r.route.Key {
		if spelt = image[column].AppendKey(spelt); image[column].Kind <= change.KindNull {
			return fmt.Errorf("its key has no value for %s, so it names no row that a conflict could be found in", names.Show(r.route.Target.Columns[column].Name))
		}
	}
	var known bool
	if s.key, known = r.places[string(spelt)]; !known {
		s.key, r.places[string(spelt)], r.keys, r.spelt = len(r.keys), len(r.keys), append(r.keys, rowset.Row{Before: image}), spelt
	}
	return nil
}

// read goes on while a row may have been inserted between the look at the rows and that at their versions.
func (r *round) read(ctx context.Context) error {
	for {
		earlier := r.found
		if err := r.readOnce(ctx); err != nil {
			return err
		}
		torn := false
		for n, row := range r.found {
			torn = torn || row.Values == nil && !row.Version.Deleted && row.Version != version.Version{} && (earlier == nil || earlier[n].Values != nil || earlier[n].Version != row.Version)
		}
		if !torn {
			return nil
		}
	}
}

func (r *round) readOnce(ctx context.Context) error {
	r.found = make([]conflict.Row, len(r.keys))
	to := r.route.Target
	search := &rowset.Search{Set: rowset.Set{Table: to, Match: r.route.Key, Rows: r.keys}, Lock: true}
	for i, c := range to.Columns {
		if !c.Generated || slices.Contains(r.route.Key, i) {
			search.Columns = append(search.Columns, i)
		}
	}
	err := r.Target.Look(ctx, search, func(n int, row []change.Value) {
		r.found[n].Values = make([]change.Value, len(to.Columns))
		for i, column := range search.Columns {
			r.found[n].Values[column] = row[i]
		}
	})
	if err != nil || r.side == nil {
		return err
	}
	search = &rowset.Search{Set: rowset.Set{Table: r.side, Match: r.sideKey(), Rows: make([]rowset.Row, len(r.keys))}, Columns: span(0, version.Stored)}
	for n := range r.keys {
		search.Rows[n].Before = r.sideRow(n, version.Version{})
	}
	return r.Target.Look(ctx, search, func(n int, row []change.Value) { r.found[n].Version = version.Of(row).Version })
}

func span(from, to int) (list []int) {
	for i := from; i < to; i++ {
		list = append(list, i)
	}
	return list
}

func (r *round) sideKey() []int { return span(len(version.Columns), len(r.side.Columns)) }

func (r *round) sideRow(key int, v version.Version) []change.Value {
	row := slices.Repeat([]change.Value{change.Int(0)}, len(r.side.Columns))
	for i, column := range r.route.Target.Keys[0] {
		row[len(version.Columns)+i] = r.keys[key].Before[column]
	}
	v.Put(row)
	return row
}

// attempt settles the steps against what has been found. Unless its error is fatal, a failure leaves the target as it was.
func (r *round) attempt(ctx context.Context) error {
	r.now, r.written, r.met = slices.Clone(r.found), make([][]change.Value, len(r.keys)), nil
	for i := range r.steps {
		s := &r.steps[i]
		effect, err := r.route.Contest.Settle(r.now[s.key], &s.Change)
		if err != nil {
			return r.refusal(err, &clash{s, r.now[s.key], effect})
		}
		if effect.Conflict != 0 {
			r.met = append(r.met, &clash{s, r.now[s.key], effect})
			r.checkWidth(s, effect)
		}
		r.undergo(s.key, &effect)
	}
	return r.write(ctx, r.settlement())
}

func (r *round) undergo(key int, effect *conflict.Effect) {
	was := r.now[key].Values
	if r.now[key] = effect.After(r.now[key]); effect.Set != nil && was != nil && r.written[key] != nil {
		r.written[key] = change.Overlay(r.written[key], effect.Set)
	} else if effect.Set != nil {
		r.written[key] = effect.Set
	}
}

func (r *round) settlement() settlement {
	rows := r.rowSets()
	return settlement{append(rows, r.sideSets()...), len(rows), r.met}
}

func (r *round) write(ctx context.Context, s settlement) error {
	sets, rows, met := s.sets, s.sets[:s.rows], s.met
	err := r.Target.Savepoint(ctx, func() error {
		counts, err := r.timedApply(ctx, sets)
		for i := 0; i < len(counts) && err == nil; i++ {
			if counts[i] != len(sets[i].Rows) {
				err = fmt.Errorf("%s on %s matched %d rows, not %d", sets[i].Op, sets[i].Table.Name, counts[i], len(sets[i].Rows))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if table := r.route.Target.Name; met != nil {
		r.wary[table] = waryBatches
	} else if r.wary[table] > 0 {
		r.wary[table]--
	}
	if err = r.record(ctx, met); err == nil {
		err = r.ledger.overtake(ctx, rows, slices.Repeat([]fold.Want{{Route: r.route}}, len(rows)))
	}
	if err != nil && !passing(ctx, err) {
		return mapping.Fatal(err)
	}
	return err
}

// checkWidth warns, once for a table, of a winner that leaves some columns with the loser's values.
func (r *round) checkWidth(s *step, effect conflict.Effect) {
	to := r.route.Target
	if r.side == nil || effect.Outcome != conflict.Applied || s.Op == change.Delete || r.peers.narrow[to.Name] {
		return
	}
	for i, c := range to.Columns {
		if !c.Generated && !s.After[i].Present() {
			r.peers.narrow[to.Name] = true
			r.Log.Warn("a change has won a conflict, but has no value for a column; if its site has got that column since, the two may differ in it, so run `trailgate verify`", "table", to.Name, "column", c.Name)
			return
		}
	}
}

func (r *round) refusal(err error, c *clash) error {
	switch {
	case errors.Is(err, conflict.ErrUnborn):
		const fix = "see that the Replicats from all other sites are running; if that insert was discarded here, start this one with SKIPTRANSACTION"
		return &waiting{fault.Transient(fault.Fix(explain(c.of, err), fix)), c.of.Txn}
	case errors.Is(err, conflict.ErrPartial):
		err = fault.Fix(err, mapping.LogWholeRows(r.route.Source))
	}
	if c.effect.Conflict == 0 {
		return err
	}
	return &unresolved{err, c}
}
