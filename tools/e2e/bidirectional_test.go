package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

// both is a sync in both directions.
type both struct {
	*node
	a, b anyDatabase
	args []string
}

func newBoth(t *testing.T, first, second dialect, schema string, flags ...string) *both {
	s := &both{node: newNode(t), a: first.create(t, true), b: second.create(t, false)}
	s.a.exec(schema)
	s.args = append([]string{"sync", "--source", s.a.URL(), "--target", s.b.URL(), "--bidirectional"}, flags...)
	return s
}

func (s *both) catchUp() { s.t.Helper(); s.run(append(s.args, "--until-caught-up")...) }

func (s *both) settle() { s.t.Helper(); s.wait("syncrep"); s.wait("backrep") }

// later returns once any engine would stamp a write above those so far. SQLite's clock counts milliseconds, and rounds down.
func (s *both) later() {
	s.t.Helper()
	now := time.Now()
	eventually(s.t, "the clock has moved on", func() bool { return time.Since(now) > 3*time.Millisecond })
}

// have fails unless a query gives that on both sites.
func (s *both) have(query, want string) {
	s.t.Helper()
	equal(s.t, "the first site's rows", s.a.query(query), want)
	equal(s.t, "the second site's rows", s.b.query(query), want)
}

type conflictInfo struct {
	Table, Key, Conflict, Outcome string
	DecidedBy                     string `json:"decided_by"`
	Local, Before, After          map[string]*string
}

func (n *node) conflicts(group string) string {
	n.t.Helper()
	var list []string
	for _, c := range decode[[]conflictInfo](n, "conflicts", group) {
		list = append(list, fmt.Sprint(c.Key, " ", c.Conflict, " ", c.Outcome, " by ", c.DecidedBy))
	}
	return strings.Join(list, "\n")
}

// ownObjects lists the tables and triggers in a database that are Trailgate's.
func ownObjects(db anyDatabase) string {
	switch db.(type) {
	case database:
		return db.query(`SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text ~ 'trailgate' UNION SELECT tgname FROM pg_trigger WHERE tgname ~ 'trailgate'
			UNION SELECT nspname FROM pg_namespace WHERE nspname ~ 'trailgate'`)
	case mysqlDatabase:
		return db.query(`SELECT table_name FROM information_schema.tables WHERE table_schema = database() AND table_name LIKE 'trailgate%'
			UNION SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = database() AND trigger_name LIKE 'trailgate%'`)
	default:
		return db.query(`SELECT name FROM sqlite_schema WHERE name LIKE 'trailgate%'`)
	}
}

const accounts = "SELECT concat_ws(':', id, owner, balance) FROM account ORDER BY id"

// SQLite's triggers log a new column only once the Extract has seen it, which then sends the values that it has missed.
func TestColumnFilledBeforeItsExtractLooksWinsAsItsWriteDid(t *testing.T) {
	t.Parallel()
	s := newBoth(t, onSQLite, onSQLite, `CREATE TABLE account (id int PRIMARY KEY, owner varchar(20), balance int NOT NULL);
		INSERT INTO account VALUES (1, 'old', 10), (2, 'old', 20), (3, 'old', 30), (4, 'old', 40), (5, 'old', 50)`, "--prepare", "--delta", "account.balance")
	s.catchUp()
	s.follow(s.args...)
	s.settle()
	s.run("stop", "syncext")
	s.b.exec("ALTER TABLE account ADD COLUMN site varchar(20)") // as a column of the side table is named
	s.wait("backrep")
	s.b.exec("UPDATE account SET site = 'b first' WHERE id IN (4, 5)")
	s.wait("backrep")
	s.run("stop", "backrep")
	s.b.exec("UPDATE account SET site = 'b', balance = balance + 100 WHERE id = 1")
	s.wait("backext")
	s.a.exec("UPDATE account SET site = 'a', balance = balance + 1 WHERE id IN (1, 2, 3); INSERT INTO account VALUES (6, 'new', 60, 'a');" +
		"UPDATE account SET site = NULL WHERE id = 4")
	s.run("start", "syncext")
	s.wait("syncext")
	s.b.exec("UPDATE account SET site = 'b' WHERE id = 2")
	s.run("start", "backrep")
	s.settle()
	const rows = "SELECT concat_ws(':', id, site, balance) FROM account ORDER BY id"
	s.have(rows, "1:a:111 2:b:21 3:a:31 4:40 5:b first:50 6:a:60")
	s.b.exec("UPDATE account SET site = 'b again'")
	s.settle()
	s.have("SELECT DISTINCT site FROM account", "b again")
}

func TestColumnsFilledInOneTransactionTravelInOne(t *testing.T) {
	t.Parallel()
	s := newBoth(t, onSQLite, onSQLite, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)", "--prepare")
	s.catchUp()
	s.follow(s.args...)
	s.settle()
	s.run("stop", "syncrep") // which keeps the trail
	s.a.exec("BEGIN; ALTER TABLE t ADD COLUMN v text; ALTER TABLE u ADD COLUMN v text; UPDATE t SET v = 'filled'; UPDATE u SET v = 'filled'; COMMIT")
	s.wait("syncext")
	var carriers []string
	for line := range strings.Lines(s.run("trail", "dump", "./dirdat/sy", "--json")) {
		if strings.Contains(line, `"filled"`) {
			carriers = append(carriers, regexp.MustCompile(`"csn":\d+`).FindString(line))
		}
	}
	equal(t, "the records that have the values", len(carriers), 2)
	equal(t, "the second one's transaction", carriers[1], carriers[0])
	matches(t, carriers[0], "csn")
}

// MySQL's triggers give no version to an update of a new column alone, so on SQLite its row still looks like one that was last written there.
func TestColumnThatAPeerHasFilledDoesNotWinAgainstIt(t *testing.T) {
	t.Parallel()
	s := newBoth(t, onSQLite, onMySQL, "CREATE TABLE account (id int PRIMARY KEY, owner varchar(20)); INSERT INTO account VALUES (1, 'old'), (2, 'old')", "--prepare")
	s.catchUp()
	s.follow(s.args...)
	s.settle()
	s.a.exec("UPDATE account SET owner = 'a' WHERE id = 1")
	s.settle()
	s.run("stop", "er", "sync*")
	s.b.exec("ALTER TABLE account ADD COLUMN note varchar(20); UPDATE account SET note = 'first' WHERE id = 1")
	s.wait("backrep")
	s.run("stop", "backrep")
	s.a.exec("UPDATE account SET owner = 'a' WHERE id = 2")
	s.b.exec("UPDATE account SET note = 'second' WHERE id = 1")
	s.run("start", "er", "sync*")
	s.wait("syncrep")
	s.run("start", "backrep")
	s.settle()
	s.have("SELECT concat_ws(':', id, owner, note) FROM account ORDER BY id", "1:a:second 2:a")
}

// From SQLite, the transaction that is waited for can be the schema change itself.
func TestWaitOutlastsTheRenewalOfTriggers(t *testing.T) {
	t.Parallel()
	const tables = 20 // so that it takes longer than `wait` does to return
	each := func(format string) (sql string) {
		for i := range tables {
			sql += fmt.Sprintf(format, i)
		}
		return sql
	}
	s := newBoth(t, onSQLite, onMySQL, each("CREATE TABLE t%d (id int PRIMARY KEY, v int);"), "--prepare")
	s.catchUp()
	s.follow(s.args...)
	s.settle()
	s.a.exec("BEGIN;" + each("ALTER TABLE t%d ADD COLUMN note int;") + "COMMIT")
	s.wait("syncrep")
	s.run("stop", "syncrep")
	equal(t, "the triggers that compare the new column",
		s.b.query("SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = database() AND action_statement LIKE '%note%'"), fmt.Sprint(tables))
}

func TestSyncInBothDirections(t *testing.T) {
	t.Parallel()
	for _, pair := range [][2]dialect{{onPostgres, onPostgres}, {onMySQL, onMySQL}, {onSQLite, onSQLite}, {onPostgres, onMySQL}, {onMySQL, onSQLite}} {
		t.Run(pair[0].name+"-"+pair[1].name, func(t *testing.T) {
			t.Parallel()
			s := newBoth(t, pair[0], pair[1], `
				CREATE TABLE account (id int PRIMARY KEY, owner varchar(20), balance int NOT NULL); CREATE TABLE journal (line varchar(20));
				INSERT INTO account VALUES (1, 'old', 10), (2, 'old', 20), (3, 'old', 30), (4, 'old', 40), (5, 'old', 50), (6, 'old', 60)`, "--prepare", "--delta", "account.balance")
			s.catchUp()
			s.have(accounts, "1:old:10 2:old:20 3:old:30 4:old:40 5:old:50 6:old:60")

			// The sites are apart. The second one's writes are the later.
			s.a.exec(`UPDATE account SET owner = 'a', balance = balance + 1 WHERE id IN (1, 3); DELETE FROM account WHERE id IN (2, 4, 5);
				INSERT INTO account VALUES (4, 'a again', 400), (7, 'a', 70); UPDATE account SET id = 8 WHERE id = 6; INSERT INTO journal VALUES ('a')`)
			s.later()
			s.b.exec(`UPDATE account SET owner = 'b', balance = balance + 100 WHERE id IN (1, 2, 6); DELETE FROM account WHERE id IN (3, 4, 5);
				INSERT INTO account VALUES (7, 'b', 77); INSERT INTO journal VALUES ('b')`)
			sync := s.follow(s.args...)
			s.settle()
			s.have(accounts, "1:b:111 4:a again:400 7:b:77 8:old:60")
			s.have("SELECT line FROM journal ORDER BY line", "a b")
			matches(t, s.conflicts("syncrep"), `^\(id = 1\) UPDATEROWEXISTS merged by later write$`, `^\(id = 2\) DELETEROWEXISTS applied by delete over update$`,
				`^\(id = 3\) UPDATEROWMISSING discarded by delete over update$`, `^\(id = 5\) DELETEROWMISSING kept by later write$`, `^\(id = 7\) INSERTROWEXISTS kept by later insert$`)
			matches(t, s.conflicts("backrep"), `^\(id = 4\) DELETEROWEXISTS kept by later insert$`, `^\(id = 6\) UPDATEROWMISSING discarded`, `^\(id = 7\) INSERTROWEXISTS applied`)
			matches(t, s.run("stats", "backrep,", "total,", "reportcdr"), `Total CDR conflicts +7.00`, `Total CDR UPDATEROWMISSING conflicts +2.00`, `Total CDR resolutions failed +0.00`)
			s.run("conflicts", "syncrep", "--forget", "0s")
			equal(t, "the conflicts that are kept", s.conflicts("syncrep"), "")

			// A column is added on one site, and then it alone is written on both.
			s.b.exec("ALTER TABLE account ADD COLUMN note varchar(20)")
			s.settle()
			if db, is := s.b.(mysqlDatabase); is {
				eventually(t, "the trigger compares the new column", func() bool {
					return db.query("SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = database() AND action_statement LIKE '%note%'") == "1"
				})
			}
			s.run("stop", "replicat", "*")
			s.b.exec("UPDATE account SET note = 'b' WHERE id = 1")
			s.later()
			s.a.exec("UPDATE account SET note = 'a' WHERE id = 1")
			s.run("start", "replicat", "*")
			s.settle()
			s.have("SELECT note FROM account WHERE id = 1", "a")

			// A reload brings the versions too, so what either site writes next is not lost.
			s.run("reload", "syncrep", "account")
			s.settle()
			s.b.exec("UPDATE account SET balance = balance + 1, owner = 'reloaded' WHERE id = 4")
			s.a.exec("UPDATE account SET balance = balance + 1 WHERE id = 7")
			s.settle()
			s.have(accounts, "1:b:111 4:reloaded:401 7:b:78 8:old:60")
			s.run("verify", "syncrep")

			check(t, sync.Stop())
			matches(t, s.refused(syncArgs(s.a.URL(), s.b.URL())...), `goes in both directions; add --bidirectional`)
			s.run("sync", "remove")
			equal(t, "what is left", ownObjects(s.a)+ownObjects(s.b), "")
			s.a.exec("DELETE FROM account")
		})
	}
}
