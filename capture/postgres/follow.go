package postgres

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/trailgate/trailgate/capture"
	"github.com/trailgate/trailgate/internal/fault"
	pg "github.com/trailgate/trailgate/internal/postgres"
	"github.com/trailgate/trailgate/internal/sleep"
)

const (
	// statusInterval is well inside any wal_sender_timeout that a server can work with.
	statusInterval = 250 * time.Millisecond
	// readPause is the least time between reads of a socket that had little in it. The
	// server sends each message alone, and waking for each one slows both sides down.
	readPause  = time.Millisecond
	socketRead = 256 << 10
	// longPause is that within a transaction which has brought more than socketRead. It adds little to the time
	// that one takes anyway, and lets the server's kernel put many messages in a packet.
	longPause = 4 * time.Millisecond
)

// follow streams from the slot. It returns nil when it is so far behind that catchUp would be faster.
func (s *source) follow(ctx context.Context, d *decoder) error {
	var socket *pacedConn
	conn, err := s.startStream(ctx, streamName, d.position(), func(c net.Conn) net.Conn {
		socket = newPacedConn(c)
		return socket
	})
	if err != nil {
		return err
	}
	defer pg.Close(conn)
	own := socket // a request to cancel dials another
	// The driver's connection is for one goroutine, and status must go out while reading is held up.
	raw, err := conn.PgConn().Hijack()
	if err != nil {
		return s.failed("start streaming", err)
	}
	own.decoder = d
	asked := make(chan struct{}, 1)
	reporting, stop := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { report(reporting, raw.Conn, d.sink, asked) })
	err = s.receive(ctx, raw.Frontend, d, asked)
	stop()
	reporter.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// startStream returns a session that holds the slot, which has all that comes after start.
func (s *source) startStream(ctx context.Context, name string, start pglogrepl.LSN, wrap func(net.Conn) net.Conn) (*pgx.Conn, error) {
	conn, err := s.connectToLog(ctx, name, wrap)
	if err != nil {
		return nil, err
	}
	err = pglogrepl.StartReplication(ctx, conn.PgConn(), s.Name, start, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '1'", "messages 'true'", "publication_names " + pg.Literal(s.Name)},
	})
	_, gap := s.checkSlot(ctx, start)
	if err = cmp.Or(gap, s.failed("start streaming", err)); err != nil {
		pg.Close(conn)
		return nil, err
	}
	return conn, nil
}

// confirm moves the slot by a stream that it ends at once. pg_replication_slot_advance would read all the log from the restart point on.
func (s *source) confirm(ctx context.Context, d *decoder, to pglogrepl.LSN, wrap func(net.Conn) net.Conn) (*slot, error) {
	conn, err := s.startStream(ctx, confirmName, to, wrap)
	if err != nil {
		return nil, err
	}
	socket := conn.PgConn().Conn()
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() }) // pglogrepl ignores a context here
	ended := pglogrepl.SendStandbyStatusUpdate(ctx, conn.PgConn(), pglogrepl.StandbyStatusUpdate{WALWritePosition: to})
	if ended == nil {
		_, ended = pglogrepl.SendStandbyCopyDone(ctx, conn.PgConn()) // the server answers once it has let go of the slot
	}
	stop()
	pg.Close(conn)
	sl, err := s.checkSlot(ctx, to)
	switch {
	case err != nil || ended == nil:
		return sl, err
	case sl.confirmed != to:
		return nil, s.explain(ctx, d, "move the slot on", ended)
	default: // the stream has failed only after that, as it may when it is ended in the middle of a record
		return sl, s.freeSlot(ctx)
	}
}

func (s *source) receive(ctx context.Context, server *pgproto3.Frontend, d *decoder, asked chan<- struct{}) error {
	// Whether to leave is weighed again only after another stretch of backlog, since that takes a query.
	weighed := d.position()
	for {
		message, err := server.Receive()
		if err != nil {
			return s.failed("read the log", err)
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			if err := s.handle(m.Data, d, asked); err != nil {
				return err
			}
		case *pgproto3.ErrorResponse:
			return s.explain(ctx, d, "read the log", pgconn.ErrorResponseToPgError(m))
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return fault.Transient(errors.New(s.URL.String() + " is shutting down"))
		}
		if !d.inTxn && d.position() > weighed+farBehind && pglogrepl.LSN(s.head.Load()) > d.position()+farBehind {
			weighed = d.position()
			if sl, err := s.checkSlot(ctx, weighed); err != nil || rereadable(sl, weighed) {
				return err
			}
		}
	}
}

func (s *source) handle(data []byte, d *decoder, asked chan<- struct{}) error {
	const xlogHeader = 25
	if len(data) > xlogHeader && data[0] == pglogrepl.XLogDataByteID {
		return d.decode(data[xlogHeader:])
	}
	if len(data) == 0 || data[0] != pglogrepl.PrimaryKeepaliveMessageByteID {
		return errMalformed
	}
	keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
	if err != nil || !keepalive.ReplyRequested {
		return err
	}
	// A server that is shutting down waits until all that it has read is confirmed.
	if !d.inTxn {
		d.advance(keepalive.ServerWALEnd)
		if err := d.sink.Sync(); err != nil {
			return err
		}
	}
	select {
	case asked <- struct{}{}:
	default:
	}
	return nil
}

// explain prefers a gap in the slot, which has a fix, to the server's error about it.
func (s *source) explain(ctx context.Context, d *decoder, doing string, err error) error {
	if err = s.failed(doing, err); !fault.IsTransient(err) && ctx.Err() == nil {
		if _, gap := s.checkSlot(ctx, d.position()); gap != nil {
			return gap
		}
		if _, gap := s.currentCatalog(ctx); gap != nil {
			return gap
		}
	}
	return err
}

// report confirms the durable position on a timer that no backlog can block, and a last time
// when ctx ends. It then closes the connection, which ends any read.
func report(ctx context.Context, conn net.Conn, sink capture.Sink, asked <-chan struct{}) {
	defer func() { _ = conn.Close() }() // nothing more is wanted from it
	for ctx.Err() == nil {
		select {
		case <-time.After(sleep.ToTick(statusInterval)):
		case <-asked:
		case <-ctx.Done():
		}
		// 'r', then the written, flushed and applied positions, the clock, and whether a reply is wanted.
		status, durable := []byte{pglogrepl.StandbyStatusUpdateByteID}, sink.Durable().CSN
		for _, field := range []uint64{durable, durable, durable, uint64(time.Now().UnixMicro() - epochMicros)} {
			status = binary.BigEndian.AppendUint64(status, field)
		}
		packet, err := (&pgproto3.CopyData{Data: append(status, 0)}).Encode(nil)
		if err == nil && ctx.Err() != nil {
			packet, err = new(pgproto3.Terminate).Encode(packet)
		}
		if err != nil || conn.SetWriteDeadline(time.Now().Add(5*time.Second)) != nil {
			return
		}
		if _, err := conn.Write(packet); err != nil {
			return
		}
	}
}

// pacedConn reads a socket in large pieces, and tells the sink when it is about to wait for more.
type pacedConn struct {
	net.Conn
	buffer  *bufio.Reader
	decoder *decoder // nil until streaming starts
	resume  time.Time
}

func newPacedConn(conn net.Conn) *pacedConn {
	return &pacedConn{Conn: conn, buffer: bufio.NewReaderSize(conn, socketRead)}
}

func (c *pacedConn) Read(p []byte) (int, error) {
	if c.decoder == nil || c.buffer.Buffered() > 0 {
		return c.buffer.Read(p)
	}
	if err := c.decoder.sink.Idle(); err != nil {
		return 0, err
	}
	time.Sleep(time.Until(c.resume))
	n, err := c.buffer.Read(p)
	switch got := n + c.buffer.Buffered(); {
	case got < socketRead && c.decoder.inTxn && c.decoder.received > socketRead:
		c.resume = time.Now().Add(longPause)
	case got < socketRead/8:
		c.resume = time.Now().Add(readPause)
	}
	return n, err
}
