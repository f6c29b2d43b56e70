package postgres

// Decoding through SQL costs the server much less than streaming, which makes a system call for each
// message. But each call reads the log again from the slot's restart point.
// So chunks soon grow large beside the most that may be read again, which keeps the total linear, and
// where an old open transaction pins the restart point further back than that, streaming takes over.

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	pg "github.com/trailgate/trailgate/internal/postgres"
)

const (
	// behind is the backlog, in bytes of log, from which a start decodes through SQL, and farBehind that at which a stream is left for it.
	behind    = 4 << 20
	farBehind = 64 << 20
	// A chunk ends at maxChunk bytes of log, or at a count of messages. The server sends nothing until
	// it has decoded a whole chunk, so the first is short, and apply has work while it decodes the next.
	maxChunk      = 256 << 20
	firstMessages = 50_000
	maxMessages   = 1_500_000
)

// rereadable allows for the restart point lagging by a chunk, as it does when the log is written quickly. Reading again costs a fraction of streaming.
func rereadable(sl *slot, at pglogrepl.LSN) bool { return at-sl.restart <= 2*maxChunk }

// catchUp decodes a backlog in chunks. It only peeks: the slot moves after the trail has committed.
func (s *source) catchUp(ctx context.Context, d *decoder) error {
	var conn *pgx.Conn
	defer func() { pg.Close(conn) }()
	for messages, last := firstMessages, false; !last; messages = min(3*messages, maxMessages) {
		if last = pglogrepl.LSN(s.head.Load()) <= d.position()+behind; last && conn == nil {
			return nil
		} else if conn == nil {
			var err error
			if conn, err = s.connectToPeek(ctx); err != nil {
				return err
			}
		}
		at := d.position()
		sl, err := s.moveSlot(ctx, d)
		// Whatever reads confirmed log again brings the restart point up. A last chunk does that at a fraction of the stream's cost.
		if err != nil || !rereadable(sl, at) || last && at-sl.restart < behind {
			return err
		}
		err = s.peek(ctx, conn, d, messages)
		if code := pg.Code(err); !d.inTxn && (code == "53400" || code == "53100" || code == "42501") {
			s.Log.Warn("the server will not hold a chunk of the backlog, so it is streamed, which is slower", "cause", err)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *source) freeSlot(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.evict(ctx)
}

func (s *source) connectToPeek(ctx context.Context) (*pgx.Conn, error) {
	// The stream's session may still be letting go of the slot.
	if err := s.freeSlot(ctx); err != nil {
		return nil, err
	}
	return pg.Connect(ctx, s.URL, pg.Session{
		Settings: map[string]string{"search_path": qualifyingPath, "work_mem": "64MB"}, // past this, the server spills a chunk to a file
		Wrap:     func(c net.Conn) net.Conn { return newPacedConn(c) },
	})
}

// moveSlot confirms all that has been decoded, once the trail has committed it.
func (s *source) moveSlot(ctx context.Context, d *decoder) (*slot, error) {
	if err := d.sink.Sync(); err != nil {
		return nil, err
	}
	durable := pglogrepl.LSN(d.sink.Durable().CSN)
	sl, err := s.checkSlot(ctx, durable)
	if err != nil || sl.confirmed == durable {
		return sl, err
	}
	return s.confirm(ctx, d, durable, nil)
}

// peekSQL yields nothing if the slot is past our position. Nothing holds the slot between calls, so
// that is tested after the decoding: the subquery runs when the first row needs it, and only then.
const peekSQL = `
COPY (SELECT data
      FROM pg_logical_slot_peek_binary_changes(%[1]s, '%[3]s', %[4]d, 'proto_version', '1', 'messages', 'true', 'publication_names', %[1]s)
      WHERE data IS NULL OR (SELECT confirmed_flush_lsn <= '%[2]s' FROM pg_replication_slots WHERE slot_name = %[1]s)
) TO STDOUT (FORMAT binary)`

// peek decodes one chunk. The server ends it between transactions.
func (s *source) peek(ctx context.Context, conn *pgx.Conn, d *decoder, messages int) error {
	var flushed pglogrepl.LSN
	if err := conn.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text`).Scan(&flushed); err != nil {
		return s.failed("find the end of the log", err)
	}
	at, upto, rows := d.position(), min(d.position()+maxChunk, flushed), &copyRows{decoder: d}
	if _, err := conn.PgConn().CopyTo(ctx, rows, fmt.Sprintf(peekSQL, pg.Literal(s.Name), at, upto, messages)); rows.err != nil {
		return rows.err
	} else if err != nil {
		return s.explain(ctx, d, "read the log", err)
	}
	if d.inTxn {
		return errMalformed
	}
	if _, err := s.checkSlot(ctx, at); err != nil {
		return err
	}
	if rows.count < messages {
		d.advance(upto)
	}
	return d.sink.Idle()
}

// copyRows takes binary COPY output of one column. The server sends each row as one write, and the header with the first.
type copyRows struct {
	decoder *decoder
	started bool
	count   int
	err     error
}

var copyHeader = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")

func (c *copyRows) Write(p []byte) (int, error) {
	row := p
	if !c.started {
		row, c.started = bytes.CutPrefix(p, copyHeader)
	}
	switch {
	case string(row) == "\xff\xff":
	case !c.started || len(row) < 6 || int(binary.BigEndian.Uint32(row[2:])) != len(row)-6:
		c.err = errMalformed
	default:
		c.count++
		c.err = c.decoder.decode(row[6:])
	}
	return len(p), c.err
}
