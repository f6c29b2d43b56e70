// Package fold turns changes in source order into few, large sets that leave the target as the changes would.
// It does no I/O.
//
// A plan keeps each key's precondition, so a row that is missing or in the way shows as a wrong count or
// an error, as it would one change at a time. The reverse does not hold: a plan can fail where source order
// would not, as when two rows trade a secondary unique value. Then the changes are planned again in order.
package fold

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trailgate/trailgate/apply/internal/route"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
	"github.com/trailgate/trailgate/internal/rowset"
)

// Change is one record on one route. One that is deferred may not have been mapped.
type Change struct {
	route.Mapped
	Route  *route.Route
	Record *change.Record
	Header *change.Txn
	// At is the record's position, and Txn that of its transaction.
	At, Txn change.Position
	// Cascades, if set, are all that the change stands for. It is then deferred, and its Route has only a Source.
	Cascades []route.Cascade
}

// Plan is sets to run in order.
type Plan struct {
	Sets []rowset.Set
	// Want has the count that each set must give.
	Want []Want
	// Causes has the change behind each set, in a plan that is in source order. Otherwise it is nil.
	Causes   []Change
	Deferred []Deferred
}

// Deferred is a change that the caller deals with itself, just before the set with the index Before.
type Deferred struct {
	Change
	Before int
	// Contested, if set, are changes on one route whose conflicts are to be settled together, in place of the one.
	Contested []Change
}

// Want is the count that a set must give.
type Want struct {
	Route *route.Route
	Rule  Rule
	Rows  int
}

// Rule is how a count is held to Want.Rows.
type Rule uint8

// The rules.
const (
	Exactly Rule = iota
	Anything
	// MayMiss and MayFind allow fewer. Each row that the one misses, or the other finds, is a collision.
	MayMiss
	MayFind
	// TheRest is for the insert of the rows that the set before it did not find.
	TheRest
)

// Met reports whether the last of the counts, which is this set's, is right.
func (w Want) Met(counts []int) bool {
	switch count := counts[len(counts)-1]; w.Rule {
	case Exactly:
		return count == w.Rows
	case TheRest:
		return count+counts[len(counts)-2] == w.Rows
	default:
		return w.Rule == Anything || count <= w.Rows
	}
}

// Planner gathers changes. The zero Planner folds, and does not limit the size of a set.
type Planner struct {
	// InOrder makes one set of each change. It may be changed only while the Planner is empty.
	InOrder bool
	// MaxRows, if not 0, is the most rows in a set.
	MaxRows int

	plan    Plan
	pending []*table
	byName  map[names.Table]*table
	last    *table
	// contested has the latest count of such changes, for each table that has had more than a few.
	contested map[names.Table]int
}

const fewChanges = 128

// Singly reports whether each change on a route is planned by itself.
func (p *Planner) Singly(r *route.Route) bool { return p.InOrder || r.Target.Observed }

// Add takes the next change. One whose route has a Contest must be deferred instead if that goes Singly.
func (p *Planner) Add(c *Change) error {
	if c.Op == change.Truncate {
		p.truncate(c)
		return nil
	}
	if c.Route.Contest != nil {
		t := p.tableFor(c.Route)
		if n := len(t.contested); n == cap(t.contested) && n >= fewChanges { // append would copy them several times over
			t.contested = slices.Grow(t.contested, max(n, p.contested[c.Route.Target.Name]*9/8-n))
		}
		t.contested = append(t.contested, *c)
		return nil
	}
	lookup, err := lookupOf(c)
	if err != nil {
		return err
	}
	if c.Op == change.Update && c.Route.SkipsNoOps && !Moves(c) && len(presentColumns(c.Row.After, c.Route.Key)) == 0 {
		return nil
	}
	if p.Singly(c.Route) {
		p.settle()
		e := newEntry(c, lookup)
		p.emitSet(c.Route, &e, e.shape(c.Op, c.Route), []rowset.Row{c.Row}, c)
		return nil
	}
	p.tableFor(c.Route).add(c, lookup)
	return nil
}

// Defer takes the next change without planning it. Nothing passes it, in either direction.
func (p *Planner) Defer(c *Change) {
	p.settle()
	p.plan.Deferred = append(p.plan.Deferred, Deferred{Change: *c, Before: len(p.plan.Sets)})
}

// Check returns the error that Add would.
func Check(c *Change) error {
	_, err := lookupOf(c)
	return err
}

// lookupOf says how the change finds its row. A key with a NULL in it names no row, whatever the index says.
func lookupOf(c *Change) (rowset.Lookup, error) {
	r, image := c.Route, c.Row.Before
	if c.Op == change.Insert {
		image = c.Row.After
	}
	lookup := r.Lookup
	for _, column := range r.Key {
		switch {
		case image[column].Kind > change.KindNull:
		case !image[column].Present() && c.Op != change.Insert:
			return 0, fmt.Errorf("the trail lacks the key column %s", names.Show(r.Target.Columns[column].Name))
		case r.Source.FullImages:
			lookup = rowset.ByImage
		default:
			lookup = rowset.ByColumns
		}
	}
	if lookup == rowset.ByImage && !r.Source.FullImages && c.Op != change.Insert {
		return 0, fmt.Errorf("the source logged neither a key nor the whole row of %s", r.Source.Name)
	}
	return lookup, nil
}

func (p *Planner) tableFor(r *route.Route) *table {
	if p.last != nil && p.last.route == r {
		return p.last
	}
	t := p.byName[r.Target.Name]
	if t == nil {
		if p.byName == nil {
			p.byName = map[names.Table]*table{}
		}
		t = &table{route: r}
		p.byName[r.Target.Name], p.pending = t, append(p.pending, t)
	} else if t.route.Target != r.Target || t.route.KeyShape != r.KeyShape || t.route.Lookup != r.Lookup {
		p.emitTable(t)
		*t = table{}
	}
	t.route, p.last = r, t
	return t
}

// truncate joins adjacent truncations, since tables tied by foreign keys can only be emptied together.
func (p *Planner) truncate(c *Change) {
	p.settle()
	deferred := len(p.plan.Deferred) > 0 && p.plan.Deferred[len(p.plan.Deferred)-1].Before == len(p.plan.Sets)
	if last := len(p.plan.Sets) - 1; last < 0 || deferred || p.plan.Sets[last].Op != change.Truncate || p.InOrder && p.plan.Causes[last].Txn != c.Txn {
		p.emit(rowset.Set{Op: change.Truncate}, Want{Rule: Anything}, c)
	}
	set := &p.plan.Sets[len(p.plan.Sets)-1]
	if !slices.Contains(set.Truncated, c.Route.Target) {
		set.Truncated = append(set.Truncated, c.Route.Target)
	}
}

// settle ends all folding so far: later changes run after it.
func (p *Planner) settle() {
	for _, t := range p.pending {
		p.emitTable(t)
	}
	p.pending, p.byName, p.last = nil, nil, nil
}

func (p *Planner) emitTable(t *table) {
	if t.contested != nil {
		p.plan.Deferred = append(p.plan.Deferred, Deferred{Contested: t.contested, Before: len(p.plan.Sets)})
	}
	if len(t.contested) > fewChanges {
		if p.contested == nil {
			p.contested = map[names.Table]int{}
		}
		p.contested[t.contested[0].Route.Target.Name] = len(t.contested)
	}
	t.sets(func(like *entry, set rowset.Set) {
		for rows := range slices.Chunk(set.Rows, cmp.Or(p.MaxRows, len(set.Rows))) {
			p.emitSet(t.route, like, set, rows, nil)
		}
	})
}

// emitSet plans rows that are like an entry. Where a row may be there or not, that takes an update and then an insert.
func (p *Planner) emitSet(r *route.Route, like *entry, set rowset.Set, rows []rowset.Row, cause *Change) {
	want := Want{Route: r, Rows: len(rows)}
	switch set.Rows = rows; {
	case like.state == vanished && r.Collisions:
		want.Rule = MayFind
	case like.state == vanished:
		want.Rows = 0
	case set.Op == change.Insert && like.state == inserted && r.Collisions && like.lookup == rowset.ByKey:
		update := set
		for i := range rows {
			rows[i].Before = rows[i].After
		}
		update.Op, update.Match, update.Rows, set.Match = change.Update, r.Key, slices.Clone(rows), r.Key
		if SortByKey(update.Rows, r.Key[0]); r.Foldable {
			update.Assign = presentColumns(rows[0].After, r.Key)
		}
		p.emit(update, Want{Route: r, Rule: MayFind, Rows: len(rows)}, cause)
		want.Rule = TheRest
	case set.Op == change.Update && like.upsert:
		p.emit(set, Want{Route: r, Rule: MayMiss, Rows: len(rows)}, cause)
		set.Op, set.Assign, want.Rule = change.Insert, presentColumns(rows[0].After, nil), TheRest
	case set.Op != change.Insert && r.Collisions && like.state != moved && !like.mustFind:
		want.Rule = MayMiss
	}
	p.emit(set, want, cause)
}

func (p *Planner) emit(set rowset.Set, want Want, cause *Change) {
	p.plan.Sets, p.plan.Want = append(p.plan.Sets, set), append(p.plan.Want, want)
	if p.InOrder {
		p.plan.Causes = append(p.plan.Causes, *cause)
	}
}

// Take returns the plan for all that was added, and empties the Planner.
func (p *Planner) Take() Plan {
	p.settle()
	plan := p.plan
	p.plan = Plan{}
	return plan
}
