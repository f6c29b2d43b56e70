package sqlite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
	"github.com/trailgate/trailgate/internal/sqlite"
)

// reconcile, under the write lock, makes the triggers right for the schema.
func (s *source) reconcile(ctx context.Context, reg *registration) error {
	p, err := s.plan(ctx, reg, false)
	if err != nil {
		return err
	}
	if err := s.carryOut(ctx, p); err != nil {
		return err
	}
	return s.adopt(ctx)
}

// adopt notes that the triggers are right for the schema that the open transaction sees.
func (s *source) adopt(ctx context.Context) error {
	list, err := s.store.layouts(ctx)
	if err != nil {
		return err
	}
	layouts := make(map[int64]*layout, len(list))
	for _, l := range list {
		// Pointers key the caches downstream, so a layout keeps its own.
		if known := s.layouts[l.id]; known != nil && known.Table != nil && l.Table != nil && known.equal(l) {
			l.Table = known.Table
		}
		layouts[l.id] = l
	}
	s.layouts = layouts
	s.version, err = s.conn.SchemaVersion(ctx)
	return err
}

func (s *source) carryOut(ctx context.Context, p *plan) error {
	if p.empty() {
		return nil
	}
	if err := s.store.dropTriggers(ctx, p.keep); err != nil {
		return err
	}
	for id, to := range p.states {
		if err := s.conn.Exec(ctx, "UPDATE "+s.store.tables+" SET state = ? WHERE id = ?", change.Text(string(to)), change.Int(id)); err != nil {
			return err
		}
	}
	for id, to := range p.names {
		if err := s.conn.Exec(ctx, "UPDATE "+s.store.tables+" SET name = ? WHERE id = ?", change.Text(to), change.Int(id)); err != nil {
			return err
		}
	}
	if err := s.store.logAlterations(ctx, p.alterations, s.at.id); err != nil {
		return err
	}
	if err := s.store.install(ctx, p.install); err != nil {
		return err
	}
	for _, t := range p.install {
		if err := s.store.logAdded(ctx, t, s.at.id); err != nil {
			return err
		}
	}
	// The transaction ends here, so that none of those updates takes the version of a later write.
	if slices.ContainsFunc(p.install, func(t installation) bool { return t.added > 0 && t.Side() != "" }) {
		if err := s.store.note(ctx, kindPoint, ""); err != nil {
			return err
		}
	}
	if err := s.store.seal(ctx); err != nil {
		return err
	}
	if err := s.conn.Exec(ctx, "DELETE FROM "+s.store.tables+" WHERE layout IS NULL"); err != nil {
		return err
	}
	for _, notice := range p.notices {
		s.cfg.Log.Info(notice)
	}
	return s.conn.Exec(ctx, "UPDATE "+s.store.extract+" SET selection = ?, settled = (SELECT schema_version FROM pragma_schema_version), others = ?",
		change.Text(s.cfg.Tables.Fingerprint()), change.Text(p.others))
}

// logAdded logs an update of each row whose added columns no longer hold their defaults,
// which is what they hold on the target, since no trigger has seen them.
// If only a Replicat has written the table since an id, they are its work, and must not go back to where it has come from.
func (s store) logAdded(ctx context.Context, t installation, since int64) error {
	if t.added == 0 {
		return nil
	}
	mark, err := s.soleMark(ctx, t.former, since)
	if err != nil {
		return err
	}
	if mark != "" {
		return s.marked(ctx, mark, func() error { return s.logValues(ctx, t) })
	}
	local, err := s.writtenHere(ctx, t.Table, since)
	if err != nil {
		return err
	} else if local == "" {
		return s.logValues(ctx, t)
	}
	// Those go even with the defaults, to which the application may have set them back.
	if err := s.logValues(ctx, t, fmt.Sprintf("EXISTS (SELECT 1 FROM %s AS v WHERE %s)", sqlite.Name(t.Side()).SQL(), local)); err != nil {
		return err
	}
	return s.versionAgain(ctx, t.Table, local)
}

// logValues also takes the rows that meet any of some tests.
func (s store) logValues(ctx context.Context, t installation, tests ...string) error {
	added := t.stored[len(t.stored)-t.added:]
	defaults, err := s.defaults(ctx, added)
	if err != nil {
		return err
	}
	for i, c := range added {
		tests = append(tests, fmt.Sprintf("+%[1]s IS NOT ?%[2]d COLLATE BINARY OR typeof(%[1]s) <> typeof(?%[2]d)", alias+"."+names.Quote(c.Name), i+1))
	}
	query := fmt.Sprintf("SELECT %s FROM %s AS %s WHERE %s", strings.Join(t.image(alias), ", "), sqlite.Name(t.Name).SQL(), alias, strings.Join(tests, " OR "))
	last, err := s.conn.Int(ctx, "SELECT max(id) FROM "+s.changes)
	if err != nil {
		return err
	}
	rows := int64((t.layout.width() + rowWidth - 1) / rowWidth)
	return s.conn.Each(ctx, query, defaults, func(after []change.Value) error {
		before := slices.Concat(after[:len(after)-t.added], defaults)
		result := last + rows + 1
		last += 2 * rows
		if err := s.appendEntry(ctx, kindUpdate, t.layout, change.Int(result), before); err != nil {
			return err
		}
		return s.appendEntry(ctx, kindResult, t.layout, change.Null(), after)
	})
}

// defaults returns the values that the columns store by default, after their affinity has acted.
func (s store) defaults(ctx context.Context, columns []sqlite.Column) ([]change.Value, error) {
	const scratch = "temp." + sqlite.Prefix + "defaults"
	var definitions []string
	for i, c := range columns {
		declared := names.Quote(c.Declared)
		if c.Untyped() {
			declared = ""
		}
		definitions = append(definitions, fmt.Sprintf("c%d %s DEFAULT (%s)", i, declared, c.DefaultSQL()))
	}
	if err := s.conn.Script(ctx, "CREATE TABLE "+scratch+" ("+strings.Join(definitions, ", ")+")", "INSERT INTO "+scratch+" DEFAULT VALUES"); err != nil {
		return nil, err
	}
	rows, err := s.conn.Rows(ctx, "SELECT * FROM "+scratch)
	if err != nil {
		return nil, err
	}
	return rows[0], s.conn.Script(ctx, "DROP TABLE "+scratch)
}

func (s store) appendEntry(ctx context.Context, k kind, l *layout, link change.Value, image []change.Value) error {
	for part := range slices.Chunk(image, rowWidth) {
		sql := "INSERT INTO " + s.changes + " (kind, layout, link, " + slots(len(part)) + ") VALUES (?, ?, ?" + strings.Repeat(", ?", len(part)) + ")"
		if err := s.conn.Exec(ctx, sql, append([]change.Value{change.Int(int64(k)), change.Int(l.id), link}, part...)...); err != nil {
			return err
		}
		k, link = kindMore, change.Null()
	}
	return nil
}
