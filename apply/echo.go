package apply

// A Replicat marks each target transaction with the tables that its changes have come through. An Extract of that database keeps the
// mark, and so the next Replicat can tell a change that is coming back, or that a peer gets from elsewhere, from one that goes on.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/trailgate/trailgate/apply/internal/route"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
	"github.com/trailgate/trailgate/internal/params"
	"github.com/trailgate/trailgate/internal/rowset"
)

const (
	// originsLife is how long the list of the target's Extracts is trusted for marks that are not new.
	originsLife = 2 * time.Second
	maxJudged   = 1 << 16
	maxStale    = 1000
)

// echoes tells the changes that are not for this target. It belongs to the batcher.
type echoes struct {
	*Config
	marks change.Marks
	// origins are all that the target has been seen to have, last at some time after each mark that has been judged was first met.
	origins []string
	// captured has the tables that are known to be captured by one of them.
	captured map[capturing]bool
	read     time.Time
	judged   map[judgement]bool
	// latest is the last route that has been asked about, as a transaction's records mostly come table by table.
	latest struct {
		txn   *change.Txn
		route *route.Route
		echo  bool
	}
	warn func(string)
}

type capturing struct {
	origin string
	table  names.Table
}

// judgement is about the changes with a mark on a route or, with none, only says that the mark has been met.
type judgement struct {
	mark  string
	route *route.Route
}

// meet brings origins up to date, and returns the mark of a transaction.
func (e *echoes) meet(ctx context.Context, txn *change.Txn) (_ *change.Mark, err error) {
	if time.Since(e.read) > originsLife || len(e.judged) > maxJudged {
		e.judged, e.read = map[judgement]bool{}, time.Now()
	}
	if !e.judged[judgement{mark: txn.Mark}] {
		var present []string
		present, err = e.Target.Origins(ctx)
		e.origins, e.judged[judgement{mark: txn.Mark}] = slices.Compact(slices.Sorted(slices.Values(append(present, e.origins...)))), err == nil
	}
	return e.marks.Of(txn), err
}

// onRoute is of for the changes to a route's target.
func (e *echoes) onRoute(ctx context.Context, txn *change.Txn, r *route.Route) (bool, error) {
	if txn.Mark == "" || r.Target == nil {
		return false, nil
	}
	if e.latest.txn == txn && e.latest.route == r {
		return e.latest.echo, nil
	}
	mark, err := e.meet(ctx, txn)
	is, known := e.judged[judgement{txn.Mark, r}]
	if !known && err == nil {
		var origins []string
		if origins, err = e.capturers(ctx, mark, r.Target); err == nil {
			is = e.of(mark, r.Rule.Rule, r.Target, origins)
			e.judged[judgement{txn.Mark, r}] = is
		}
	}
	if err == nil {
		e.latest.txn, e.latest.route, e.latest.echo = txn, r, is
	}
	return is, err
}

// capturers returns the origins by which a mark says that it has come through a table, unless that is only for a wildcard's sake.
func (e *echoes) capturers(ctx context.Context, mark *change.Mark, to *rowset.Table) (list []string, err error) {
	for _, origin := range e.origins {
		if c := (capturing{origin, to.Name}); err == nil && sighted(mark, origin, to) {
			if !e.captured[c] {
				e.captured[c], err = e.Target.Captures(ctx, origin, to.Name)
			}
			if e.captured[c] {
				list = append(list, origin)
			}
		}
	}
	return list, err
}

func sighted(mark *change.Mark, origin string, to *rowset.Table) bool {
	for _, t := range append([]names.Table{to.Name}, to.Parents...) {
		for _, seen := range [...][2]string{{t.Schema, t.Name}, {t.Schema, "*"}, {"*", t.Name}, {"*", "*"}} {
			if slices.Contains(mark.Seen, sighting(origin, seen[0], seen[1])) {
				return true
			}
		}
	}
	return false
}

// everywhere reports whether a record is an echo wherever its table goes. The target's need not exist any more, nor suit it.
func (e *echoes) everywhere(ctx context.Context, router *route.Router, txn *change.Txn, table *change.Table) (bool, error) {
	if txn.Mark == "" {
		return false, nil
	}
	mark, err := e.meet(ctx, txn)
	if err != nil {
		return false, err
	}
	places, err := router.Places(ctx, table)
	for _, p := range places {
		origins := e.origins
		if !p.Missing() && err == nil {
			origins, err = e.capturers(ctx, mark, p.Table)
		}
		if err != nil || !e.of(mark, p.Rule, cmp.Or(p.Table, &rowset.Table{Name: p.Name}), origins) {
			return false, err
		}
	}
	return places != nil, err
}

// of reports whether changes with a mark are not for a table, which some origins capture.
func (e *echoes) of(mark *change.Mark, rule *params.Rule, to *rowset.Table, origins []string) bool {
	if slices.ContainsFunc(origins, func(origin string) bool { return sighted(mark, origin, to) }) {
		e.warn(fmt.Sprintf("changes that have come from %s are not applied to it again", to.Name))
		return true
	}
	// A database that nothing is captured from is nobody's peer.
	if mark.Auto && rule.Conflicts.Auto || mark.Rules && rule.Conflicts.On() && len(e.origins) > 0 {
		e.warn(fmt.Sprintf("what the source has from its other peers is not applied to %s, so each of those needs a Replicat of its own into this database", to.Name))
		return true
	}
	return false
}

// staleEcho stands for echoes that have no route.
type staleEcho struct {
	table *change.Table
	mark  string
}

// routesOf returns those that a record is to take.
func (b *batcher) routesOf(ctx context.Context, table *change.Table, txn *change.Txn) ([]*route.Route, error) {
	if txn.Mark != "" && b.stale[staleEcho{table, txn.Mark}] {
		return nil, nil
	}
	routes, err := b.router.Routes(ctx, table)
	if err == nil {
		return b.keptRoutes(ctx, routes, txn)
	}
	// The target's table may have been altered since the change left it.
	if echo, _ := b.echoes.everywhere(ctx, b.router, txn, table); echo && !passing(ctx, err) {
		if len(b.stale) >= maxStale {
			clear(b.stale)
		}
		b.stale[staleEcho{table, txn.Mark}], err = true, nil
	}
	return nil, err
}

// keptRoutes returns the routes on which a record is neither an echo nor excluded by its tag, and counts it on the others.
func (b *batcher) keptRoutes(ctx context.Context, routes []*route.Route, txn *change.Txn) ([]*route.Route, error) {
	if txn.Mark == "" && b.cfg.Loops.Tags == nil {
		return routes, nil
	}
	b.kept = b.kept[:0]
	for _, r := range routes {
		switch echo, err := b.echoes.onRoute(ctx, txn, r); {
		case err != nil:
			return nil, err
		case b.excluded(txn):
			b.counts.Of(r, flowOf).Filtered++
		case echo:
			b.counts.Of(r, flowOf).Echoes++
		default:
			b.kept = append(b.kept, r)
		}
	}
	return b.kept, nil
}

func (b *batcher) excluded(txn *change.Txn) bool {
	return txn.Load == "" && b.cfg.Loops.ExcludesTag(b.echoes.marks.Of(txn))
}
