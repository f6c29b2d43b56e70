package sqlite

import (
	"context"
	"fmt"
	"strings"

	"github.com/trailgate/trailgate/internal/names"
	"github.com/trailgate/trailgate/internal/version"
)

const (
	// Signals is a view, whose new rows go to the change table of every Extract. AUTOCDR's triggers write to it, and so need not know of those.
	// A row has the text of version.ParseToken, the table's name, and the values of its primary key. For a change of key, one
	// with a comma at the end of its text comes first.
	Signals = Prefix + "signal"
	// SignalWidth counts its columns.
	SignalWidth = 24
	// Peers has a row for each Replicat that settles conflicts. Their lowest site is the database's number.
	Peers = Prefix + "peer"
	// SidePrefix and an id name a side table. That name and a suffix are those of its triggers.
	SidePrefix = Prefix + "version_"
	// ChangesSuffix ends the name of an Extract's change table, in which a row of the kind 0 stands for no change.
	ChangesSuffix = "changes"
	// TablesSuffix ends that of its table of layouts, each with the name of a table that it captures.
	TablesSuffix = "tables"
)

// Slots lists the first n columns for values, of Signals and of a change table, each after a qualifier.
func Slots(qualifier string, n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint(qualifier, "v", i)
	}
	return strings.Join(list, ", ")
}

// WireSignals, in a transaction, leads Signals to each Extract, if there is such a view.
func (c *Conn) WireSignals(ctx context.Context) error {
	if n, err := c.Int(ctx, "SELECT count(*) FROM sqlite_schema WHERE name = '"+Signals+"'"); n == 0 {
		return err
	}
	extracts, err := c.Extracts(ctx)
	for i := 0; err == nil && i < len(extracts); i++ {
		prefix := extracts[i].Prefix
		err = c.Script(ctx, fmt.Sprintf("CREATE TRIGGER IF NOT EXISTS %s INSTEAD OF INSERT ON %s BEGIN INSERT INTO %s (kind, %s) VALUES (0, %s); END",
			names.Quote(prefix+"signal"), Signals, names.Quote(prefix+ChangesSuffix), Slots("", SignalWidth), Slots("NEW.", SignalWidth)))
	}
	return err
}

// Side returns the name of the side table that the table's triggers write to, or "".
func (t *Table) Side() string {
	for _, trigger := range t.triggers {
		if end := strings.LastIndexByte(trigger.Name, '_'); end > len(SidePrefix) && strings.HasPrefix(trigger.Name, SidePrefix) {
			return trigger.Name[:end]
		}
	}
	return ""
}

// Primary returns the terms of the primary key, if there is one.
func (t *Table) Primary() []Term {
	if len(t.Uniques) == 0 || !t.Uniques[0].Primary {
		return nil
	}
	return t.Uniques[0].Terms
}

// Tie returns the condition that a side table's row is for one of the table. Each is given by what comes before its columns.
func (t *Table) Tie(side, row string) string {
	var tests []string
	for i, term := range t.Primary() {
		tests = append(tests, fmt.Sprintf("%sk%d = %s%s", side, i+1, row, names.Quote(t.Columns[term.Column].Name)))
	}
	return strings.Join(tests, " AND ")
}

// versionOf returns the SQL for the version of a row that is being read, or "" if it has none.
func (t *Table) versionOf() string {
	if t.Side() == "" || t.Primary() == nil {
		return ""
	}
	return fmt.Sprintf("(SELECT %s FROM main.%s AS trailgate_v WHERE %s)",
		version.Listed(version.Stored, "trailgate_v.", " || ' ' || "), t.Side(), t.Tie("trailgate_v.", names.Quote(t.Name)+"."))
}
