package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
)

// How a Replicat marks its target transactions. echo.go says why, and reads the marks.

const (
	// These keep a mark within change.MaxMark. Past maxNamed, a Replicat names schemas in place of tables, and then its whole source.
	maxHops  = 16
	maxNamed = 8

	defaultTag = "00"
)

// sighting stands for some tables of an origin. A * is any schema or name.
func sighting(origin, schema, name string) uint64 {
	return xxhash.Sum64String(origin+"\x00"+strings.ToLower(schema+"\x00"+name)) >> 16
}

// named returns the sightings of the tables that the MAPs take from an origin.
func (cfg *Config) named(origin string, source names.Rules) (list []uint64) {
	spell := func(id names.Ident) string {
		if id.Wild() {
			return "*"
		}
		return id.Text
	}
	for _, bySchema := range []bool{false, true} {
		list = list[:0]
		for i := range cfg.Maps.Rules {
			p := cfg.Maps.Rules[i].Source
			schema, name := cmp.Or(spell(p.Schema), source.Schema), spell(p.Name)
			if bySchema {
				name = "*"
			}
			list = append(list, sighting(origin, schema, name))
		}
		if slices.Sort(list); len(slices.Compact(slices.Clone(list))) <= maxNamed {
			return slices.Compact(list)
		}
	}
	return []uint64{sighting(origin, "*", "*")}
}

// ownMark is that of a transaction without changes.
func (cfg *Config) ownMark() change.Mark {
	mark := change.Mark{Tag: cmp.Or(cfg.Loops.Tag, defaultTag), User: cfg.User, Rules: cfg.Maps.Contested(), Auto: cfg.Maps.Versioned()}
	if mark.Tag == "NULL" {
		mark.Tag = ""
	}
	return mark
}

// markFor returns the mark for changes that have one already, or nil. It is "" if they are to pass for an application's.
func (cfg *Config) markFor(origin string, earlier *change.Mark, source names.Rules) (string, error) {
	mark := cfg.ownMark()
	if mark.Tag == "" && !mark.Rules {
		return "", nil
	}
	if mark.Origin, mark.Hops, mark.Seen = origin, 1, cfg.named(origin, source); earlier != nil {
		mark.Origin, mark.Hops, mark.Seen = cmp.Or(earlier.Origin, origin), max(0, min(earlier.Hops, maxHops))+1, slices.Concat(earlier.Seen, mark.Seen)
	}
	if text := mark.String(); mark.Hops <= maxHops && len(text) <= change.MaxMark {
		return text, nil
	}
	return "", fmt.Errorf("it has been through %d Replicats, so it is going round in a circle, as when an Extract's TABLE gives it another name; put EXCLUDETAG + in this Replicat's file", maxHops)
}

// provenance is all of a source transaction that its mark depends on.
type provenance struct{ origin, mark string }

// enter is called before a record is planned. A target transaction has one mark, so it ends if the record needs another.
func (b *batcher) enter(ctx context.Context, txn *change.Txn, table *change.Table) (err error) {
	if from := (provenance{txn.Origin, txn.Mark}); b.from == nil || *b.from != from {
		if b.wanted, err = b.cfg.markFor(txn.Origin, b.echoes.marks.Of(txn), table.Rules); err != nil {
			return err
		}
		b.from = new(from)
	}
	if b.mark != nil && *b.mark != b.wanted && !b.entered {
		// Where nobody reads the mark, it need not cut the batch.
		if _, err = b.echoes.meet(ctx, txn); err == nil && len(b.echoes.origins) > 0 {
			err = b.endBatch(ctx)
		}
	}
	if b.entered = true; b.mark == nil {
		b.mark = new(b.wanted)
	}
	return err
}
