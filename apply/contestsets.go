package apply

import (
	"cmp"
	"maps"
	"slices"

	"github.com/trailgate/trailgate/apply/internal/fold"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/rowset"
	"github.com/trailgate/trailgate/internal/version"
)

// batches gathers rows into sets of one shape each.
type batches struct {
	// most is the size of a set. Inserts are sorted by the column order, unless that is negative. There are no more rows than keys.
	most, order, keys int
	sets              map[string]*rowset.Set
}

// add calls shape only for the first row under a name. The sets run in the order of their names.
func (b *batches) add(name []byte, row rowset.Row, shape func() rowset.Set) {
	set := b.sets[string(name)]
	if set == nil {
		set = new(shape())
		if b.sets[string(name)] = set; len(b.sets) <= 2 { // those have nearly all
			set.Rows = make([]rowset.Row, 0, b.keys)
		}
	}
	set.Rows = append(set.Rows, row)
}

func (b *batches) list() (list []rowset.Set) {
	for _, name := range slices.Sorted(maps.Keys(b.sets)) {
		set := *b.sets[name]
		if set.Op != change.Insert {
			fold.SortByKey(set.Rows, set.Match[0])
		} else if b.order >= 0 {
			fold.SortByKey(set.Rows, b.order)
		}
		for set.Rows = range slices.Chunk(b.sets[name].Rows, cmp.Or(b.most, len(set.Rows))) {
			list = append(list, set)
		}
	}
	return list
}

// rowSets turns the rows that were found into those that there are now.
func (r *round) rowSets() []rowset.Set {
	b, to, key := batches{r.most, -1, len(r.keys), map[string]*rowset.Set{}}, r.route.Target, r.route.Key
	match := key
	if r.guessed { // a difference that has lost changes no version
		match = slices.Concat(key, r.route.Contest.Deltas)
	}
	var name []byte
	for n, image := range r.written {
		row, op := rowset.Row{Before: r.keys[n].Before, After: image}, change.Update
		switch was := r.found[n].Values; {
		case was != nil && r.now[n].Values == nil:
			b.add([]byte{0}, rowset.Row{Before: row.Before}, func() rowset.Set { return rowset.Set{Op: change.Delete, Table: to, Match: key} })
			continue
		case r.now[n].Values == nil || image == nil:
			continue
		case was == nil:
			name, row.Before, op = append(name[:0], 2), nil, change.Insert
		default:
			name = append(name[:0], 1)
		}
		for i := range image {
			sets := image[i].Present()
			if sets && op == change.Update && slices.Contains(key, i) {
				sets = image[i] != row.Before[i] || !to.Columns[i].ByteEqual && image[i] != r.found[n].Values[i]
			}
			name = append(name, byte(change.Bool(sets).Number))
		}
		b.add(name, row, func() rowset.Set {
			set := rowset.Set{Op: op, Table: to, Assign: slices.DeleteFunc(span(0, len(image)), func(i int) bool { return name[i+1] == 0 })}
			if op == change.Update {
				set.Match = match
			}
			return set
		})
	}
	return b.list()
}

// sideSets write each version only over the one that was found.
func (r *round) sideSets() []rowset.Set {
	b := batches{r.most, len(version.Columns), len(r.keys), map[string]*rowset.Set{}}
	update := func(checked ...int) func() rowset.Set {
		return func() rowset.Set {
			return rowset.Set{Op: change.Update, Table: r.side, Match: append(r.sideKey(), checked...), Assign: span(0, len(version.Columns))}
		}
	}
	overRow, overTombstone := update(version.Changed, version.Site, version.Born, version.Deleted), update(version.Changed, version.Site)
	for n := range r.now {
		switch was, is := r.found[n].Version, r.now[n].Version; {
		case was == is:
		case was == version.Version{}:
			b.add([]byte{2}, rowset.Row{After: r.sideRow(n, is)}, func() rowset.Set {
				return rowset.Set{Op: change.Insert, Table: r.side, Assign: span(0, len(r.side.Columns))}
			})
		case was.Deleted:
			b.add([]byte{1}, rowset.Row{Before: r.sideRow(n, was), After: r.sideRow(n, is)}, overTombstone)
		default:
			b.add([]byte{0}, rowset.Row{Before: r.sideRow(n, was), After: r.sideRow(n, is)}, overRow)
		}
	}
	return b.list()
}
