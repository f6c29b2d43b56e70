package postgres

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/expect"
	"github.com/trailgate/trailgate/internal/fault"
	"github.com/trailgate/trailgate/internal/pgtest"
)

// tripwire is a sink that commits at once, notes the first column of each insert, and lets a test act inside the source's calls.
type tripwire struct {
	durable change.SourcePoint
	latest  atomic.Pointer[change.SourcePoint]
	ids     []int64
	onAdd   func(id int64) error
	onSync  func() error
}

func (w *tripwire) Begin(change.Txn)                {}
func (w *tripwire) Idle() error                     { return nil }
func (w *tripwire) Advance(next change.SourcePoint) { w.latest.Store(&next) }

func (w *tripwire) Commit(next change.SourcePoint) error {
	w.Advance(next)
	return nil
}

func (w *tripwire) Add(r *change.Record) error {
	if r.Op != change.Insert {
		return nil
	}
	if w.ids = append(w.ids, r.After[0].Number); w.onAdd != nil {
		return w.onAdd(r.After[0].Number)
	}
	return nil
}

func (w *tripwire) Sync() error {
	if w.onSync != nil {
		return w.onSync()
	}
	return nil
}

func (w *tripwire) Durable() change.SourcePoint {
	if latest := w.latest.Load(); latest != nil {
		return *latest
	}
	return w.durable
}

func (r rig) stream(sink *tripwire) (*source, *expect.Job) {
	s := r.Open().(*source)
	sink.durable = r.Trail.Point()
	expect.OK(r.t, s.Resume(r.t.Context(), sink.durable))
	return s, expect.Go(r.t, func(ctx context.Context) error { return s.Stream(ctx, sink) })
}

func TestSlotAdvancedBetweenCatchUpChunksAbends(t *testing.T) {
	t.Parallel()
	r := registered(t, shared, "CREATE TABLE t (id int PRIMARY KEY)", "TABLE t;")
	r.db.Do(fmt.Sprintf("INSERT INTO t SELECT generate_series(1, %d)", firstMessages), "INSERT INTO t VALUES (-1)")
	r.pad(behind)
	sink := new(tripwire)
	sink.onSync = func() error {
		if len(sink.ids) == 0 {
			return nil
		}
		return r.db.Try(t.Context(), fmt.Sprintf("SELECT pg_replication_slot_advance('%s', pg_current_wal_lsn())", r.Name), "INSERT INTO t VALUES (-2)")
	}
	_, stream := r.stream(sink)
	expect.Abend(t, stream.Wait(), "has moved on", startAfresh)
	expect.Equal(t, len(sink.ids), firstMessages)
}

// The slot can also be moved after moveSlot has checked it and before the chunk is decoded.
func TestSlotAdvancedJustBeforeAChunkYieldsNoRow(t *testing.T) {
	t.Parallel()
	r := registered(t, shared, oneTable, "TABLE t;")
	s, sink := r.Open().(*source), &tripwire{durable: r.Trail.Point()}
	expect.OK(t, s.Resume(t.Context(), sink.durable))
	r.db.Do("INSERT INTO t VALUES (1)", fmt.Sprintf("SELECT pg_replication_slot_advance('%s', pg_current_wal_lsn())", r.Name), "INSERT INTO t VALUES (2)")
	expect.Abend(t, s.peek(t.Context(), r.db.Conn, newDecoder(t.Context(), s, sink), firstMessages), "has moved on")
	expect.List(t, sink.ids)
	expect.Equal(t, sink.Durable(), sink.durable)
}

func TestCatchUpLeavesTheStreamLittleToReadAgain(t *testing.T) {
	t.Parallel()
	r := registered(t, pgtest.Own(t), oneTable, "TABLE t;")
	for id := range 3 {
		r.db.Do(fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
		r.pad(behind)
		r.db.Do("CHECKPOINT") // which logs a place to restart from
	}
	s, sink := r.Open().(*source), &tripwire{durable: r.Trail.Point()}
	expect.OK(t, s.Resume(t.Context(), sink.durable))
	d := newDecoder(t.Context(), s, sink)
	expect.OK(t, s.catchUp(t.Context(), d))
	expect.List(t, sink.ids, 0, 1, 2)
	sl, err := s.checkSlot(t.Context(), d.position())
	if expect.OK(t, err); d.position()-sl.restart >= behind {
		t.Errorf("the stream would read from %s to get to %s", sl.restart, d.position())
	}
}

// The slot is checked while it is held, since confirming an earlier position would hide that it has moved.
func TestSlotAdvancedJustBeforeItIsConfirmedAbends(t *testing.T) {
	t.Parallel()
	r := registered(t, shared, oneTable, "TABLE t;")
	s, sink := r.Open().(*source), &tripwire{durable: r.Trail.Point()}
	expect.OK(t, s.Resume(t.Context(), sink.durable))
	r.db.Do("INSERT INTO t VALUES (1)", fmt.Sprintf("SELECT pg_replication_slot_advance('%s', pg_current_wal_lsn())", r.Name))
	d := newDecoder(t.Context(), s, sink)
	_, err := s.confirm(t.Context(), d, d.position(), nil)
	expect.Abend(t, err, "has moved on", startAfresh)
}

// severed loses the first packet of a kind, and the connection with it, once after has returned.
type severed struct {
	net.Conn
	kind  byte
	after func()
}

func (c severed) Write(p []byte) (int, error) {
	if p[0] == c.kind {
		c.after()
		return 0, cmp.Or(c.Close(), net.ErrClosed)
	}
	return c.Conn.Write(p)
}

func TestOnlyTheSlotSaysWhetherABrokenStreamHasConfirmed(t *testing.T) {
	t.Parallel()
	const copyData, copyDone = 'd', 'c'
	r := registered(t, shared, oneTable, "TABLE t;")
	s, sink := r.Open().(*source), &tripwire{durable: r.Trail.Point()}
	expect.OK(t, s.Resume(t.Context(), sink.durable))
	d, to := newDecoder(t.Context(), s, sink), pglogrepl.LSN(r.Heartbeat())
	_, err := s.confirm(t.Context(), d, to, func(c net.Conn) net.Conn { return severed{c, copyData, func() {}} })
	expect.Equal(t, fault.IsTransient(err), true)
	expect.OK(t, s.freeSlot(t.Context()))
	sl, err := s.confirm(t.Context(), d, to, func(c net.Conn) net.Conn {
		return severed{c, copyDone, func() {
			expect.Eventually(t, "the slot has moved", func() bool { return r.slot(fmt.Sprintf("confirmed_flush_lsn = '%s'", to)) })
		}}
	})
	expect.OK(t, err)
	expect.Equal(t, sl.confirmed, to)
	expect.Equal(t, r.slot("active"), false)
}

// The server is the test's own, so that no other test's log decides which way is taken.
func TestSwitchingBetweenCatchUpAndStream(t *testing.T) {
	t.Parallel()
	r := registered(t, pgtest.Own(t), oneTable, "TABLE t;")
	r.db.Do("INSERT INTO t VALUES (1)")
	r.pad(behind)
	observer, release := r.db.Session(t), make(chan struct{})
	var streamed []string
	var seen atomic.Int64
	sink := &tripwire{onAdd: func(id int64) error {
		var way string
		err := observer.Conn.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid)::text`).Scan(&way)
		streamed = append(streamed, way)
		if seen.Store(id); id == 2 {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return err
	}}
	s, stream := r.stream(sink)
	r.Job = stream
	await := func(id int64) {
		expect.OK(t, stream.Until(fmt.Sprint("row ", id, " has come"), func() bool { return seen.Load() == id }))
	}
	r.awaitSlot(streams("true"))
	r.db.Do("INSERT INTO t VALUES (2)")
	await(2)
	r.db.Do("CREATE TABLE ballast (v text); ALTER TABLE ballast ALTER v SET STORAGE EXTERNAL")
	for id := 3; id <= 4; id++ {
		r.db.Do(fmt.Sprintf("INSERT INTO ballast SELECT repeat('x', 1 << 20) FROM generate_series(0, %d)", farBehind>>20), fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
	}
	head := r.Heartbeat()
	expect.OK(t, stream.Until("the source knows of the backlog", func() bool { return s.head.Load() >= head }))
	close(release)
	await(4)
	r.awaitSlot(streams("true"))
	r.db.Do("INSERT INTO t VALUES (5)")
	await(5)
	stream.Stop()
	expect.List(t, sink.ids, 1, 2, 3, 4, 5)
	expect.List(t, []string{streamed[0], streamed[1], streamed[3], streamed[4]}, "false", "true", "false", "true")
}
