package postgres

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/trailgate/trailgate/internal/expect"
	"github.com/trailgate/trailgate/internal/fault"
	"github.com/trailgate/trailgate/internal/pgtest"
)

func TestIdleSlotMovesOnWhileOthersAreWritten(t *testing.T) {
	t.Parallel()
	r := registered(t, shared, oneTable+"CREATE TABLE other (n int)", "TABLE t;")
	r.Start()
	r.db.Do("INSERT INTO other SELECT generate_series(1, 1000)")
	shared.Fresh(t, "CREATE TABLE elsewhere AS SELECT generate_series(1, 1000)")
	r.awaitSlot(fmt.Sprintf("confirmed_flush_lsn >= '%s'", r.db.List("SELECT pg_current_wal_insert_lsn()")[0]))
	r.Expect()
	expect.Says(t, r.Report.String(), "retained=", "wal_status=reserved")
}

func TestRetentionWarningsAreRateLimited(t *testing.T) {
	var alarm retentionAlarm
	for i, step := range []struct {
		after    time.Duration
		status   string
		retained pglogrepl.LSN
		want     bool
	}{
		{0, "reserved", muchRetained, false},
		{0, "reserved", muchRetained + 1, true},
		{warningPause - 1, "reserved", 2 * muchRetained, false},
		{warningPause, "reserved", 2 * muchRetained, true},
		{warningPause, "extended", 1, true},
		{warningPause, "extended", 1, false},
		{warningPause, "unreserved", 1, true},
		{9 * warningPause, "reserved", 1, false},
	} {
		if got := alarm.due(&slot{status: step.status, restart: 1, head: 1 + step.retained}, time.Unix(0, 0).Add(step.after)); got != step.want {
			t.Errorf("step %d: got %v, want %v", i, got, step.want)
		}
	}
}

func TestRetainedLogIsReportedAndAnInvalidatedSlotAbends(t *testing.T) {
	t.Parallel()
	r := registered(t, pgtest.Own(t, "max_slot_wal_keep_size = 16MB", "max_wal_size = 1GB", "checkpoint_timeout = 1d"), oneTable, "TABLE t;")
	r.Stalled.Store(true)
	r.Start()
	for range 4 {
		r.db.Do("SELECT pg_logical_emit_message(true, 'padding', ''), pg_switch_wal()")
	}
	expect.OK(t, r.Until("it warns", func() bool { return strings.Contains(r.Report.String(), "wal_status=unreserved") }))
	expect.Says(t, r.Report.String(), "level=WARN", "max_slot_wal_keep_size")
	r.halt()
	r.db.Do("CHECKPOINT")
	expect.Abend(t, r.TryStart(), "was invalidated", "max_slot_wal_keep_size", startAfresh)
}

func TestBackPressureOutlastsWalSenderTimeout(t *testing.T) {
	t.Parallel()
	const timeout = "4s"
	r := registered(t, shared, oneTable, "TABLE t;")
	r.db.Do(fmt.Sprintf("ALTER DATABASE %s SET wal_sender_timeout = '%s'", r.db.Name, timeout))
	r.Start()
	r.awaitSlot(streams("reply_time IS NOT NULL"))
	r.Stalled.Store(true)
	// This is little log, and more than the queue and the socket hold.
	r.db.Do("INSERT INTO t SELECT i, repeat('x', 1000000) FROM generate_series(1, 40) i")
	r.awaitSlot("EXISTS (SELECT FROM pg_stat_activity WHERE pid = active_pid AND wait_event = 'WalSenderWriteData')")
	r.awaitSlot(streams(fmt.Sprintf("reply_time > '%s'::timestamptz + '%s' + '1s'", r.db.List("SELECT now()")[0], timeout)))
	expect.Equal(t, r.slot(fmt.Sprintf("confirmed_flush_lsn <= '%s'", pglogrepl.LSN(r.Trail.Point().CSN))), true)
	r.Stalled.Store(false)
	expect.Equal(t, len(r.Drain()[0].Records), 40)
}

func TestSlotIsNeverConfirmedAheadOfDurable(t *testing.T) {
	bothWays(t, func(t *testing.T, start func(rig)) {
		r := registered(t, shared, oneTable, "TABLE t;")
		r.db.Do("INSERT INTO t VALUES (1, 'a')")
		r.Stalled.Store(true)
		start(r)
		// Two heartbeats, which are sent on a timer, leave time for several status messages.
		for range 2 {
			since := r.db.List("SELECT now()")[0]
			r.awaitSlot(fmt.Sprintf(`EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
				AND query ~ 'emit_message|pg_publication' AND query_start > '%s')`, since))
		}
		r.halt()
		expect.Equal(t, r.slot(fmt.Sprintf("confirmed_flush_lsn = '%s'", pglogrepl.LSN(r.Trail.Point().CSN))), true)
		r.Stalled.Store(false)
		r.Start().Expect(`INSERT t [1 "a"]`)
	})
}

func TestSlotLostRecreatedOrAdvancedAbends(t *testing.T) {
	t.Parallel()
	const drop = "SELECT pg_drop_replication_slot('NAME')"
	for name, c := range map[string]struct {
		sql   []string
		cause string
	}{
		"dropped":             {[]string{drop}, "is gone"},
		"recreated":           {[]string{drop, "SELECT pg_create_logical_replication_slot('NAME', 'pgoutput')"}, "has moved on"},
		"advanced":            {[]string{"SELECT pg_replication_slot_advance('NAME', pg_current_wal_lsn())"}, "has moved on"},
		"publication dropped": {[]string{"DROP PUBLICATION NAME"}, "has been dropped"},
		"publication altered": {[]string{"ALTER PUBLICATION NAME SET (publish = 'insert')"}, "has been altered"},
	} {
		t.Run(name, func(t *testing.T) {
			r := registered(t, shared, oneTable, "TABLE t;")
			r.db.Do("INSERT INTO t VALUES (1, 'a')")
			source := r.Open()
			expect.OK(t, source.Resume(t.Context(), r.Trail.Point()))
			for _, sql := range c.sql {
				r.db.Do(strings.ReplaceAll(sql, "NAME", r.Name))
			}
			r.db.Do("INSERT INTO t VALUES (2, 'b')")
			expect.Abend(t, r.TryStart(), c.cause, startAfresh)
			// Nothing holds the slot between Resume and Stream.
			sink := &tripwire{durable: r.Trail.Point()}
			stream := expect.Go(t, func(ctx context.Context) error { return source.Stream(ctx, sink) })
			expect.Abend(t, stream.Wait(), c.cause, startAfresh)
			if !strings.HasPrefix(name, "publication") {
				expect.List(t, sink.ids)
			}
		})
	}
}

func TestSuccessorEndsTheOldOwnersHold(t *testing.T) {
	t.Parallel()
	r := registered(t, shared, oneTable, "TABLE t;")
	r.Start()
	r.awaitSlot(streams("reply_time IS NOT NULL"))
	// The old owner may move the slot past a checkpoint that has just been read.
	successor := r.Open()
	expect.Eventually(t, "the successor has resumed", func() bool { return successor.Resume(t.Context(), r.Trail.Point()) == nil })
	expect.Transient(t, r.Wait())
}

// A former owner that went on would put its own choice of tables back into the publication.
func TestSuccessorEndsTheOldOwnersSessionAndLocks(t *testing.T) {
	t.Parallel()
	r := registered(t, shared, oneTable, "TABLE t;")
	r.Epoch.Index = 1
	old := r.Open()
	expect.Value(old.(*source).control.Exec(t.Context(), "BEGIN; LOCK TABLE t"))(t)
	r.Epoch.Index = 2
	r.Open()
	r.db.Do("SET lock_timeout = '1ms'", "INSERT INTO t VALUES (1)")
	expect.Transient(t, old.Resume(t.Context(), r.Trail.Point()))
	r.Epoch.Index = 1
	_, err := Open(t.Context(), r.SourceConfig)
	expect.Is(t, err, fault.ErrFenced)
}

func TestDifferentOrRestoredServerAbends(t *testing.T) {
	t.Parallel()
	r := registered(t, shared, oneTable, "TABLE t;")
	point, s := r.Trail.Point(), r.Open()
	for _, c := range []struct {
		old, new string
		ahead    uint64
		cause    string
	}{
		{`"system":"`, `"system":"1`, 0, "is not the database"},
		{`"timeline":1`, `"timeline":2`, 0, "was restored or failed over"},
		{"", "", 1 << 40, "was restored or failed over"},
	} {
		from := point
		from.State, from.CSN = strings.Replace(from.State, c.old, c.new, 1), from.CSN+c.ahead
		expect.Abend(t, s.Resume(t.Context(), from), c.cause, startAfresh)
	}
}

func TestNewTimelineIsFollowedOnlyFromBeforeItsFork(t *testing.T) {
	t.Parallel()
	server := pgtest.Own(t)
	r := registered(t, server, oneTable, "TABLE t;")
	r.db.Do("INSERT INTO t VALUES (1, 'a')")
	expect.OK(t, server.NewTimeline(t.Context()))
	r.db = r.db.Session(t)
	r.db.Do("INSERT INTO t VALUES (2, 'b')")
	beyond := r.Trail.Point()
	beyond.CSN = r.Heartbeat()
	expect.Abend(t, r.Open().Resume(t.Context(), beyond), "was restored or failed over", "on timeline 1")
	r.Start().Expect(`INSERT t [1 "a"]`, `INSERT t [2 "b"]`)
	expect.Says(t, r.Trail.Point().State, `"timeline":2`)
}

func TestSourceRestartLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	server := pgtest.Own(t)
	r := registered(t, server, oneTable, "TABLE t;")
	for id, end := range []func() error{server.Crash, server.Stop} {
		r.db.Do(fmt.Sprintf("INSERT INTO t VALUES (%d, 'a')", id))
		r.Start().Expect(fmt.Sprintf(`INSERT t [%d "a"]`, id))
		expect.OK(t, end())
		expect.Transient(t, r.Wait())
		expect.OK(t, server.Start())
		r.db = r.db.Session(t)
	}
	r.Start().Expect()
}
