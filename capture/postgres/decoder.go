package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/trailgate/trailgate/capture"
	"github.com/trailgate/trailgate/capture/internal/stamping"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
	pg "github.com/trailgate/trailgate/internal/postgres"
)

// epochMicros is PostgreSQL's zero of time, 2000-01-01, in microseconds from 1970.
const epochMicros = 946_684_800_000_000

var errMalformed = errors.New("the server sent a malformed pgoutput message")

// decoder turns pgoutput messages into calls on a Sink. It reads the kinds that may come
// with every row itself, without allocating per column, and leaves the rest to pglogrepl.
type decoder struct {
	ctx    context.Context
	source *source
	sink   capture.Sink
	origin string
	queue  stamping.Queue

	// point is the end of the last whole transaction.
	point change.SourcePoint
	inTxn bool
	// Of the open transaction: whether it lies before point, and whether the sink knows of it, which waits for any mark.
	txn             change.Txn
	mark            *change.Mark
	skipping, begun bool
	received        int // bytes

	marks change.Marks
	key   []byte

	relations map[uint32]*relation
	baseTypes map[uint32]uint32
	record    change.Record

	// statement is what the journal has told of the latest one, and parents what it has told of partitions.
	statement []*entry
	parents   map[uint32][]names.Table
}

func newDecoder(ctx context.Context, s *source, sink capture.Sink) *decoder {
	d := &decoder{
		ctx: ctx, source: s, sink: sink, origin: pg.OriginPrefix + s.Name, point: s.from,
		relations: map[uint32]*relation{}, baseTypes: map[uint32]uint32{}, parents: map[uint32][]names.Table{},
	}
	d.queue = stamping.Queue{Emit: sink.Add, Dir: s.Dir}
	return d
}

func (d *decoder) open() {
	if !d.begun {
		d.begun = true
		d.sink.Begin(d.txn)
	}
}

// add takes a record for which no version will come.
func (d *decoder) add(r *change.Record) error {
	d.open()
	return d.queue.Add(r, "")
}

func (d *decoder) position() pglogrepl.LSN { return pglogrepl.LSN(d.point.CSN) }

// advance moves on over log that holds no commit for us.
func (d *decoder) advance(to pglogrepl.LSN) {
	if !d.inTxn && to > d.position() {
		d.point.CSN = uint64(to)
		d.sink.Advance(d.point)
	}
}

func (d *decoder) decode(message []byte) error {
	if len(message) < 5 {
		return errMalformed
	}
	switch d.received += len(message); message[0] {
	case 'B':
		return d.begin(message)
	case 'C':
		return d.commit(message)
	case 'I', 'U', 'D':
		return d.row(message)
	case 'M':
		return d.message(message)
	case 'A':
		// PostgreSQL 18 tells of a subtransaction's abort as if it had sent its rows, when a large transaction has rolled back. It has sent none.
		return nil
	}
	parsed, err := pglogrepl.Parse(message)
	if err != nil {
		return fmt.Errorf("%w, of the kind %q: %w", errMalformed, message[0], err)
	}
	switch m := parsed.(type) {
	case *pglogrepl.RelationMessage:
		return d.define(m, string(message))
	case *pglogrepl.TypeMessage:
		d.defineType(m)
	case *pglogrepl.TruncateMessage:
		return d.truncate(m)
	case *pglogrepl.OriginMessage:
	default:
		return fmt.Errorf("the server sent a pgoutput message of the unknown kind %q", message[0])
	}
	return nil
}

// begin reads: commit LSN (8), commit time (8), xid (4).
func (d *decoder) begin(m []byte) error {
	if len(m) < 21 || d.inTxn {
		return errMalformed
	}
	lsn := binary.BigEndian.Uint64(m[1:])
	d.txn = change.Txn{Origin: d.origin, CSN: lsn, XID: uint64(binary.BigEndian.Uint32(m[17:])), CommitTime: int64(binary.BigEndian.Uint64(m[9:])) + epochMicros}
	d.inTxn, d.skipping, d.begun, d.mark, d.received = true, lsn < d.point.CSN, false, nil, 0
	return nil
}

// commit reads: flags (1), commit LSN (8), end LSN (8), commit time (8).
func (d *decoder) commit(m []byte) error {
	if len(m) < 26 || !d.inTxn {
		return errMalformed
	}
	if d.inTxn = false; d.skipping {
		return nil
	}
	d.open()
	if err := d.queue.End(); err != nil {
		return err
	}
	d.point.CSN, d.point.CommitTime = binary.BigEndian.Uint64(m[10:]), int64(binary.BigEndian.Uint64(m[18:]))+epochMicros
	return d.sink.Commit(d.point)
}

// wanted returns the relation if its changes in the open transaction go to the trail.
func (d *decoder) wanted(oid uint32) (*relation, error) {
	r := d.relations[oid]
	if r == nil || !d.inTxn {
		return nil, errMalformed
	}
	if d.skipping || r.table == nil {
		return nil, nil
	}
	return r, nil
}

// row reads: relation (4), then up to two tuples, marked K (old key), O (old row) or N (new row).
func (d *decoder) row(m []byte) error {
	oid := binary.BigEndian.Uint32(m[1:])
	r, err := d.wanted(oid)
	if err != nil {
		return err
	} else if r == nil {
		return d.journalRow(m)
	}
	d.record = change.Record{Op: change.Update, Table: r.table}
	switch m[0] {
	case 'I':
		d.record.Op = change.Insert
	case 'D':
		d.record.Op = change.Delete
	}
	// One copy of the message backs every text value in it.
	for rest := string(m[5:]); rest != ""; {
		image := r.before
		if rest[0] == 'N' {
			image, d.record.After = r.after, r.after
		} else {
			d.record.Before = r.before
		}
		var ok bool
		if rest, ok = r.tuple(image, rest[1:], rest[0] == 'K'); !ok {
			return errMalformed
		}
	}
	d.open()
	return d.queue.Add(&d.record, d.keyOf(oid, r))
}

// tuple reads: count (2), then for each column n (NULL), u (unchanged), or t, length (4) and text.
// In a tuple that holds only the key, the other columns come as NULL but are not known.
func (r *relation) tuple(image []change.Value, m string, keyOnly bool) (rest string, ok bool) {
	if len(m) < 2 || int(m[0])<<8|int(m[1]) != len(image) {
		return "", false
	}
	m = m[2:]
	for i := range image {
		switch {
		case len(m) >= 5 && m[0] == 't':
			end := 5 + int(m[1])<<24 + int(m[2])<<16 + int(m[3])<<8 + int(m[4])
			if end > len(m) {
				return "", false
			}
			image[i], m = r.decoders[i](m[5:end]), m[end:]
		case m == "":
			return "", false
		case m[0] == 'u' || m[0] == 'n' && keyOnly:
			image[i], m = change.Value{}, m[1:]
		case m[0] == 'n':
			image[i], m = change.Null(), m[1:]
		default:
			return "", false
		}
	}
	return m, true
}

// truncate adds a record for each table. Before them comes one for each partitioned table that
// was emptied whole, for the sake of targets that hold its rows in a single table.
func (d *decoder) truncate(m *pglogrepl.TruncateMessage) error {
	var tables []*change.Table
	for _, oid := range m.RelationIDs {
		r, err := d.wanted(oid)
		if err != nil {
			return err
		}
		if r != nil {
			tables = append(tables, r.table)
		}
	}
	if slices.ContainsFunc(tables, func(t *change.Table) bool { return len(t.Parents) > 0 }) {
		parents, err := d.source.emptiedParents(d.ctx, m.RelationIDs, d.position())
		if err != nil {
			return err
		}
		tables = append(parents, tables...)
	}
	for _, t := range tables {
		if err := d.add(&change.Record{Op: change.Truncate, Table: t}); err != nil {
			return err
		}
	}
	return nil
}
