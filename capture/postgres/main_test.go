package postgres

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/trailgate/trailgate/capture/internal/sourcetest"
	"github.com/trailgate/trailgate/internal/expect"
	"github.com/trailgate/trailgate/internal/pgtest"
)

// shared has no test that keeps a transaction open, since creating a slot waits for those of every database.
var shared *pgtest.Server

func TestMain(m *testing.M) { pgtest.Share(m, &shared) }

func TestConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Run(t, sourcetest.Engine{
		Open: Open, BytesType: "bytea", BytesLiteral: `'\x%s'`,
		Create: func(t *testing.T) sourcetest.Database {
			db := shared.Fresh(t, "")
			return sourcetest.Database{URL: db.Login(), Exec: func(sql string) { db.Do(sql) }, Objects: func() []string {
				return db.List(`SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
					UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT relname FROM pg_class WHERE oid >= 16384 ORDER BY 1`)
			}}
		},
	})
}

const oneTable = "CREATE TABLE t (id int PRIMARY KEY, v text);"

// rig is an Extract and a session of the application.
type rig struct {
	*sourcetest.Extract
	db *pgtest.Session
	t  *testing.T
}

func newRig(t *testing.T, server *pgtest.Server, schema, parameters string) rig {
	t.Helper()
	db := server.Fresh(t, schema)
	return rig{Extract: sourcetest.NewExtract(t, Open, db.Login(), parameters), db: db, t: t}
}

func registered(t *testing.T, server *pgtest.Server, schema, parameters string) rig {
	t.Helper()
	r := newRig(t, server, schema, parameters)
	r.Register()
	return r
}

// slot reports whether a condition holds for the Extract's row of pg_replication_slots.
func (r rig) slot(condition string) bool {
	r.t.Helper()
	return r.db.Holds(fmt.Sprintf("SELECT %s FROM pg_replication_slots WHERE slot_name = '%s'", condition, r.Name))
}

// streams is the condition that the slot is held by a stream, of whose row in pg_stat_replication another holds.
func streams(condition string) string {
	return fmt.Sprintf("EXISTS (SELECT FROM pg_stat_replication WHERE pid = active_pid AND application_name = '%s' AND %s)", streamName, condition)
}

func (r rig) awaitSlot(condition string) {
	r.t.Helper()
	expect.OK(r.t, r.Until("the slot has "+condition, func() bool { return r.slot(condition) }))
}

// halt stops the Extract and waits until the server has noticed.
func (r rig) halt() {
	r.t.Helper()
	r.Stop()
	expect.Eventually(r.t, "the slot is free", func() bool { return r.slot("NOT active") })
}

// pad writes log that holds nothing for any Extract, and has it flushed. Only the commit of a transaction that has written does that.
func (r rig) pad(bytes int) {
	r.t.Helper()
	r.db.Do(fmt.Sprintf("SELECT pg_logical_emit_message(false, 'padding', repeat('x', 1000000)) FROM generate_series(0, %d)", bytes/1_000_000),
		"SELECT pg_logical_emit_message(true, 'padding', '')")
}

// obey runs the SQL that ends a message.
func (r rig) obey(abend error) {
	r.t.Helper()
	r.db.Do(regexp.MustCompile(`ALTER PUBLICATION .*;$`).FindString(abend.Error()))
}

// bothWays runs a test twice. Its start begins capture at once, or else after so much log that the backlog is read through SQL.
func bothWays(t *testing.T, test func(t *testing.T, start func(rig))) {
	t.Parallel()
	t.Run("stream", func(t *testing.T) { test(t, func(r rig) { r.Start() }) })
	t.Run("catch-up", func(t *testing.T) {
		test(t, func(r rig) {
			r.pad(behind)
			r.Start()
		})
	})
}
