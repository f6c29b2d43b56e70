package sqlite

// An application's write to a column that the triggers do not log yet has a version, but lacks that value. The update that brings
// the value gets the next version, and so wins where the write has won. With none, it would lose to a write that its row has beaten.

import (
	"context"
	"fmt"
	"strings"

	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
	"github.com/trailgate/trailgate/internal/sqlite"
	"github.com/trailgate/trailgate/internal/version"
)

// writtenHere returns the condition that v, of the side table, has the version of a row that an application has written since an id.
// It is "" if there are no versions, or another Extract, whose peers would not hear of a new one.
func (s store) writtenHere(ctx context.Context, t *sqlite.Table, since int64) (string, error) {
	if t.Side() == "" || t.Primary() == nil {
		return "", nil
	}
	if extracts, err := s.conn.Extracts(ctx); len(extracts) != 1 {
		return "", err
	}
	if found, err := s.conn.HasTable(ctx, sqlite.Peers); !found {
		return "", err
	}
	const rounding = 1000 // both clocks count milliseconds
	first, err := s.conn.Rows(ctx, "SELECT min("+microsOf("c")+") FROM "+s.changes+" c WHERE id > ?", change.Int(since))
	if err != nil || first[0][0].Kind == change.KindNull {
		return "", err
	}
	return fmt.Sprintf("%s AND v.deleted = 0 AND v.site = (SELECT min(site) FROM %s) AND v.changed >= %d", t.Tie("v.", alias+"."), sqlite.Peers, first[0][0].Number-rounding), nil
}

// versionAgain raises the versions that meet a condition of writtenHere, and logs them.
func (s store) versionAgain(ctx context.Context, t *sqlite.Table, condition string) error {
	var key []string
	for _, term := range t.Primary() {
		key = append(key, alias+"."+names.Quote(t.Columns[term.Column].Name))
	}
	side, rows := sqlite.Name(t.Side()).SQL()+" AS v", sqlite.Name(t.Name).SQL()+" AS "+alias
	return s.conn.Script(ctx,
		"UPDATE "+side+" SET prior_changed = v.changed, prior_site = v.site, changed = v.changed + 1 FROM "+rows+" WHERE "+condition,
		fmt.Sprintf("INSERT INTO %s (kind, %s) SELECT 0, %s, %s, %s FROM %s CROSS JOIN %s WHERE %s", s.changes, slots(2+len(key)),
			version.Listed(len(version.Columns), "v.", " || ' ' || "), sqlite.Literal(t.Name), strings.Join(key, ", "), rows, side, condition))
}
