package sqlite

// An entry of kindPoint that has values is a signal. With one, it is a Replicat's mark, or an empty one that ends its transaction.
// With more, it is a row of sqlite.Signals.

import (
	"context"
	"slices"
	"strings"

	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/version"
)

// stretch is a part of the change table that becomes one transaction.
type stretch struct {
	end  point
	mark string
}

// maxStretches are found at once.
const maxStretches = 1000

// stretches cuts what lies between two points at the marks, or as much of it as makes maxStretches.
func (s store) stretches(ctx context.Context, from, to point) (list []stretch, err error) {
	mark, last := "", from.id
	err = s.conn.Each(ctx, "SELECT c.id, c.nonce, "+microsOf("c")+", m.v0 FROM "+s.changes+" m JOIN "+s.changes+" c ON c.id = m.id - (m.v0 <> '')"+
		" WHERE m.id > ? AND m.id <= ? AND m.kind = 0 AND m.v0 IS NOT NULL AND m.v1 IS NULL ORDER BY m.id LIMIT ?",
		[]change.Value{change.Int(from.id), change.Int(to.id), change.Int(maxStretches)}, func(row []change.Value) error {
			if row[0].Number > last {
				last, list = row[0].Number, append(list, stretch{point{Origin: to.Origin, id: row[0].Number, Nonce: row[1].Number, time: row[2].Number}, mark})
			}
			mark = row[3].Data
			return nil
		})
	if len(list) == 0 {
		list = append(list, stretch{end: to})
	}
	return list, err
}

// soleMark returns the mark that all rows of a layout have been written under since an id, or "" if there is no one such.
func (s store) soleMark(ctx context.Context, layout, since int64) (sole string, err error) {
	mark, written := "", false
	err = s.conn.Each(ctx, "SELECT kind, iif(kind = 0, v0, '') FROM "+s.changes+" WHERE id > ? AND (kind = 0 AND v0 IS NOT NULL AND v1 IS NULL OR kind = ? AND layout = ?) ORDER BY id",
		[]change.Value{change.Int(since), change.Int(int64(kindResult)), change.Int(layout)}, func(row []change.Value) error {
			switch {
			case kind(row[0].Number) == kindPoint:
				mark = row[1].Data
			case !written:
				sole, written = mark, true
			case mark != sole:
				sole = ""
			}
			return nil
		})
	return sole, err
}

// marked has what log adds to the change table be a Replicat's transaction, unless the mark is "".
func (s store) marked(ctx context.Context, mark string, log func() error) error {
	if mark == "" {
		return log()
	}
	if err := s.note(ctx, kindPoint, mark); err != nil {
		return err
	}
	if err := log(); err != nil {
		return err
	}
	return s.note(ctx, kindPoint, "")
}

func (s store) note(ctx context.Context, k kind, text string) error {
	return s.conn.Exec(ctx, "INSERT INTO "+s.changes+" (kind, v0) VALUES (?, ?)", change.Int(int64(k)), change.Text(text))
}

// versioned returns the names of the tables that have versions between two ids.
func (s store) versioned(ctx context.Context, from, to int64) (tables map[string]bool, err error) {
	tables = map[string]bool{}
	err = s.conn.Each(ctx, "SELECT DISTINCT v1 FROM "+s.changes+" WHERE id > ? AND id <= ? AND kind = 0 AND v1 IS NOT NULL",
		[]change.Value{change.Int(from), change.Int(to)}, func(row []change.Value) error {
			tables[row[0].Data] = true
			return nil
		})
	return tables, err
}

func versionKey(table string, key []change.Value) string {
	b := change.Text(table).AppendKey(nil)
	for _, v := range key {
		b = v.AppendKey(b)
	}
	return string(b)
}

// keyOf returns that under which the version of a row will come, or "" if none will.
func (d *decoder) keyOf(l *layout, row []change.Value) string {
	indexes := l.Definition.Indexes
	if !d.versioned[l.Table.Name.Name] || len(indexes) == 0 || !indexes[0].Primary {
		return ""
	}
	var key []change.Value
	for _, part := range indexes[0].Parts {
		i := slices.IndexFunc(l.Table.Columns, func(c change.Column) bool { return c.Name == part.Column })
		if i < 0 || row[i].Kind == change.KindNull {
			return ""
		}
		key = append(key, row[i])
	}
	return versionKey(l.Table.Name.Name, key)
}

func (d *decoder) signal(values []change.Value) error {
	if len(values) < 3 {
		return nil
	}
	text := d.former + values[0].Data
	if d.former = ""; strings.HasSuffix(text, ",") {
		d.former = values[0].Data
		return nil
	}
	token, err := version.ParseToken(text)
	if err != nil {
		return nil //nolint:nilerr // it is nothing that the triggers have written
	}
	return d.queue.Stamp(versionKey(values[1].Data, values[2:]), token)
}
