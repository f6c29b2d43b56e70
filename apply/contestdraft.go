package apply

// Settling changes against guessed rows needs nothing of the target, so the batcher does it while the executor runs the chunk before.

import (
	"slices"
	"sync"

	"github.com/trailgate/trailgate/apply/internal/conflict"
	"github.com/trailgate/trailgate/apply/internal/fold"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
)

// draft is the settlement of some changes, if the table is still versioned in that way and its rows are as guessed.
type draft struct {
	versioning
	settlement
}

// drafter has the tables whose rows the executor is likely to guess.
type drafter struct {
	mu     sync.Mutex
	tables map[names.Table]versioning
	// round belongs to the batcher.
	round round
}

func (d *drafter) expect(table names.Table, v versioning, guesses bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if delete(d.tables, table); guesses {
		d.tables[table] = v
	}
}

// drafts returns them by their places among a plan's deferred changes. Whatever is in the way of one, the executor meets again and deals with.
func (d *drafter) drafts(plan *fold.Plan, most int) map[int]*draft {
	drafts := map[int]*draft{}
	for i := range plan.Deferred {
		changes := plan.Deferred[i].Contested
		if changes == nil || !changes[0].Route.Contest.Auto {
			continue
		}
		to := changes[0].Route.Target
		d.mu.Lock()
		v := d.tables[to.Name]
		d.mu.Unlock()
		if fits(v.side, to) {
			drafts[i] = d.round.draft(changes, v, most)
		}
	}
	return drafts
}

// draft returns nil unless the changes tell what each key has, and the writes can check it. It keeps its lists for the next.
func (r *round) draft(changes []fold.Change, v versioning, most int) *draft {
	r.route, r.versioning, r.most, r.places, r.guessed = changes[0].Route, v, most, map[string]int{}, true
	defer func() {
		*r = round{steps: emptied(r.steps), keys: emptied(r.keys), found: emptied(r.found), now: emptied(r.now), written: emptied(r.written)}
	}()
	latest := latestVersion()
	for i := range changes {
		var err error
		if r.steps, err = r.unfold(emptied(r.steps), &changes[i], latest); err != nil {
			return nil
		}
		for n := range r.steps {
			s := &r.steps[n]
			if r.place(s) != nil || s.key == len(r.found) && !r.guess(s) {
				return nil
			}
			effect, err := r.route.Contest.Settle(r.now[s.key], &s.Change)
			if err != nil || effect.Conflict != 0 || r.unstamped {
				return nil
			}
			r.undergo(s.key, &effect)
		}
	}
	return &draft{v, r.settlement()}
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// guess takes the first step on a key.
func (r *round) guess(s *step) bool {
	row, ok := conflict.Guess(&s.Change)
	r.found, r.now, r.written = append(r.found, row), append(r.now, row), append(r.written, nil)
	return ok && (s.Stamp != nil || s.of.Header.Load != "") &&
		(row.Values == nil || !slices.ContainsFunc(r.route.Contest.Deltas, func(i int) bool { return row.Values[i].Kind <= change.KindNull }))
}
