package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/fault"
	"github.com/trailgate/trailgate/internal/names"
	pg "github.com/trailgate/trailgate/internal/postgres"
)

// startAfresh is the only cure for a gap in the log.
const startAfresh = "delete the Extract and add it again (for a sync: `trailgate sync remove`), and make a new copy on each target"

// identity is the SourcePoint's State: which history of which database its LSN belongs to.
type identity struct {
	System   string `json:"system"`
	Database uint32 `json:"database"`
	Timeline int32  `json:"timeline"`
}

func (id identity) origin() string { return fmt.Sprintf("postgres:%s/%d", id.System, id.Database) }

func (id identity) point(lsn pglogrepl.LSN) change.SourcePoint {
	return change.SourcePoint{
		CSN:   uint64(lsn),
		State: fmt.Sprintf(`{"system":%q,"database":%d,"timeline":%d}`, id.System, id.Database, id.Timeline),
	}
}

// qualifyingPath is the search_path of a session that decodes. Under it, a value that names an object, such as a regclass, has its schema.
const qualifyingPath = "pg_catalog"

// The names of a session with a WAL sender, in pg_stat_replication.
const (
	streamName  = "trailgate"
	confirmName = "trailgate-confirm"
)

func (s *source) connectToLog(ctx context.Context, name string, wrap func(net.Conn) net.Conn) (*pgx.Conn, error) {
	return pg.Connect(ctx, s.URL, pg.Session{Settings: map[string]string{"replication": "database", "application_name": name, "search_path": qualifyingPath}, Wrap: wrap})
}

// identify returns the server's identity and the end of its log. With a checkpoint, it also
// makes sure that the log up to there is the one that was read.
func (s *source) identify(ctx context.Context, from *change.SourcePoint) (id identity, head pglogrepl.LSN, err error) {
	conn, err := s.connectToLog(ctx, streamName, nil)
	if err != nil {
		return id, 0, err
	}
	defer pg.Close(conn)
	system, err := pglogrepl.IdentifySystem(ctx, conn.PgConn())
	if err == nil {
		id = identity{System: system.SystemID, Timeline: system.Timeline}
		err = s.control.QueryRow(ctx, `SELECT oid FROM pg_database WHERE datname = current_database()`).Scan(&id.Database)
	}
	if err != nil || from == nil {
		return id, system.XLogPos, s.failed("identify the database", err)
	}

	var was identity
	if err := json.Unmarshal([]byte(from.State), &was); err != nil || was.origin() != id.origin() {
		return id, 0, fmt.Errorf("%s is not the database that this Extract was added on; correct the login or, if the database was replaced, %s",
			s.URL, startAfresh)
	}
	shared := system.XLogPos
	if id.Timeline < was.Timeline {
		shared = 0
	} else if id.Timeline > was.Timeline {
		history, err := pglogrepl.TimelineHistory(ctx, conn.PgConn(), id.Timeline)
		if err != nil {
			return id, 0, s.failed("read the history of timelines", err)
		}
		shared = forkPoint(string(history.Content), was.Timeline)
	}
	if checkpoint := pglogrepl.LSN(from.CSN); checkpoint > shared {
		return id, 0, fmt.Errorf("%s was restored or failed over to a point (%s) before the checkpoint (%s on timeline %d), so the trail has changes that it lacks; %s",
			s.URL, shared, checkpoint, was.Timeline, startAfresh)
	}
	return id, system.XLogPos, nil
}

// forkPoint returns where a history file says that the timeline was left, or 0 if it is no ancestor.
func forkPoint(history string, timeline int32) pglogrepl.LSN {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == fmt.Sprint(timeline) {
			lsn, _ := pglogrepl.ParseLSN(fields[1])
			return lsn
		}
	}
	return 0
}

type slot struct {
	confirmed, restart pglogrepl.LSN
	head               pglogrepl.LSN // the end of the server's log
	status             string        // wal_status
}

// readSlot returns nil if there is no slot.
func (s *source) readSlot(ctx context.Context) (*slot, error) {
	var sl slot
	err := s.control.QueryRow(ctx, `
		SELECT coalesce(confirmed_flush_lsn, '0/0')::text, coalesce(restart_lsn, '0/0')::text, pg_current_wal_insert_lsn()::text, coalesce(wal_status, 'reserved')
		FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()`, s.Name).Scan(&sl.confirmed, &sl.restart, &sl.head, &sl.status)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return &sl, s.failed("read the slot", err)
}

const slotGone = "is gone (it was dropped, or left behind by a failover)"

// checkSlot fails unless the slot can still give all that comes after at.
func (s *source) checkSlot(ctx context.Context, at pglogrepl.LSN) (*slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl, err := s.readSlot(ctx)
	var cause string
	switch {
	case err != nil:
		return nil, err
	case sl == nil:
		cause = slotGone
	case sl.status == "lost":
		cause = "was invalidated, because it held more log than max_slot_wal_keep_size allows"
	case sl.confirmed > at:
		cause = fmt.Sprintf("has moved on to %s (it was made anew, or something else read from it)", sl.confirmed)
	default:
		return sl, nil
	}
	return nil, fmt.Errorf("replication slot %s on %s %s, so the changes after %s are lost; %s", s.Name, s.URL, cause, at, startAfresh)
}

func (s *source) Register(ctx context.Context) (change.SourcePoint, error) {
	id, _, err := s.identify(ctx, nil)
	if err != nil {
		return change.SourcePoint{}, err
	}
	if _, err := s.decideToFollow(ctx); err != nil {
		return change.SourcePoint{}, err
	}
	if err := s.publish(ctx); err != nil {
		return change.SourcePoint{}, err
	}
	sl, err := s.readSlot(ctx)
	if err == nil && (sl == nil || sl.confirmed == 0) {
		sl, err = s.createSlot(ctx)
	}
	if err != nil {
		return change.SourcePoint{}, err
	}
	return id.point(sl.confirmed), nil
}

// createSlot waits for every transaction that is writing to end, on any database of the server.
func (s *source) createSlot(ctx context.Context) (*slot, error) {
	// A creation that a crash left waiting holds the name until its session ends.
	if err := s.evict(ctx); err != nil {
		return nil, err
	}
	if blockers := s.blockers(ctx); blockers != "" {
		s.Log.Warn("creating the replication slot waits for open transactions to end", "transactions", blockers)
	}
	var sl slot
	err := s.alter(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '60s'")
		if err == nil {
			err = tx.QueryRow(ctx, `SELECT lsn::text FROM pg_create_logical_replication_slot($1, 'pgoutput')`, s.Name).Scan(&sl.confirmed)
		}
		return s.failed("create the replication slot", err)
	})
	if pg.Code(err) == "55P03" {
		return nil, fmt.Errorf("creating a replication slot on %s waited a minute for open transactions (%s); end them, or try again when they have ended",
			s.URL, s.blockers(ctx))
	}
	return &sl, err
}

// blockers lists the oldest transactions that have written and are open, or nothing if it cannot.
func (s *source) blockers(ctx context.Context) string {
	var list string
	_ = s.control.QueryRow(ctx, `
		SELECT coalesce(string_agg(who, ', '), '') FROM (
		    SELECT format('pid %s of %s since %s', pid, usename, coalesce(date_trunc('second', xact_start)::text, 'an unknown time')), age(backend_xid)
		    FROM pg_stat_activity WHERE backend_xid IS NOT NULL
		    UNION ALL SELECT format('prepared transaction %L', gid), age(transaction) FROM pg_prepared_xacts
		    ORDER BY 2 DESC LIMIT 5) AS open (who, age)`).Scan(&list)
	return list
}

// evict ends the session that holds the slot, which can only be that of an earlier owner, and waits until it is free.
func (s *source) evict(ctx context.Context) error {
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); <-tick.C {
		held, err := s.control.Exec(ctx,
			`SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active_pid IS NOT NULL`, s.Name)
		if err != nil || held.RowsAffected() == 0 {
			return s.failed("end the session that holds the slot", err)
		}
	}
	return fault.Transient(fmt.Errorf("replication slot %s on %s is held by a session that does not end; see active_pid in pg_replication_slots", s.Name, s.URL))
}

func (s *source) Resume(ctx context.Context, from change.SourcePoint) error {
	id, head, err := s.identify(ctx, &from)
	if err != nil {
		return err
	}
	// A superseded owner fails the check, if its successor has moved on, and so evicts nobody.
	sl, err := s.checkSlot(ctx, pglogrepl.LSN(from.CSN))
	if err != nil {
		return err
	}
	s.Log.Info("the source keeps its log for the slot", "slot", s.Name, "retained", humanize.IBytes(sl.retained()), "wal_status", sl.status)
	s.warnOfRetention(sl)
	if err := s.evict(ctx); err != nil {
		return err
	}
	s.from = id.point(pglogrepl.LSN(from.CSN))
	s.from.CommitTime = from.CommitTime
	s.head.Store(uint64(head))
	if _, err := s.decideToFollow(ctx); err != nil {
		return err
	}
	s.catalog = nil
	return s.reconcile(ctx)
}

func (s *source) Remove(ctx context.Context) error {
	if err := s.evict(ctx); err != nil {
		return err
	}
	dropped, err := s.control.Exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1`, s.Name)
	if err == nil && dropped.RowsAffected() == 0 {
		s.Log.Warn("there was no slot to drop; if the Extract was added on another server, drop it there", "slot", s.Name, "server", s.URL)
	}
	if err == nil {
		_, err = s.control.Exec(ctx, "DROP PUBLICATION IF EXISTS "+names.Quote(s.Name))
	}
	if err != nil {
		return s.failed("drop the slot and publication "+s.Name, err)
	}
	return s.alter(ctx, func(tx pgx.Tx) error { return s.uninstall(ctx, tx) })
}
