package postgres

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/trailgate/trailgate/internal/change"
	pg "github.com/trailgate/trailgate/internal/postgres"
	"github.com/trailgate/trailgate/internal/version"
)

// message reads: flags (1), LSN (8), a prefix up to a NUL, length (4), content. It passes over content that is malformed, since any session can write any.
func (d *decoder) message(m []byte) error {
	const transactional = 1
	prefix, content, _ := bytes.Cut(m[min(10, len(m)):], []byte{0})
	if len(content) < 4 || int(binary.BigEndian.Uint32(content)) != len(content)-4 {
		return errMalformed
	}
	switch content = content[4:]; {
	case !d.inTxn || d.skipping || m[1] != transactional:
		return nil
	case string(prefix) == heartbeatPrefix:
		return d.heartbeat(string(content))
	case string(prefix) == pg.VersionPrefix:
		return d.version(string(content))
	case string(prefix) != pg.MarkPrefix || d.begun || len(content) == 0 || len(content) > change.MaxMark:
		return nil
	}
	d.txn.Mark = string(content)
	if d.mark = d.marks.Of(&d.txn); d.mark.Round == 0 {
		return nil
	}
	return d.add(&change.Record{Op: change.Heartbeat})
}

func (d *decoder) heartbeat(content string) error {
	switch content {
	case d.source.Name:
	case d.source.Name + askedSuffix:
		// Whoever waits for this must not be told that all has arrived while a new table goes uncaptured.
		if _, err := d.source.currentCatalog(d.ctx); err != nil {
			return err
		}
	default:
		return nil
	}
	return d.add(&change.Record{Op: change.Heartbeat})
}

func (d *decoder) version(content string) error {
	table, rest, _ := strings.Cut(content, " ")
	stamps, rest, _ := strings.Cut(rest, "\x00")
	oid, _ := strconv.ParseUint(table, 10, 32) // no relation has 0
	r := d.relations[uint32(oid)]
	token, err := version.ParseToken(stamps)
	if r == nil || r.key == nil || err != nil {
		return nil //nolint:nilerr // as message says
	}
	d.key = binary.BigEndian.AppendUint32(d.key[:0], uint32(oid))
	for _, column := range r.key {
		var text string
		text, rest, _ = strings.Cut(rest, "\x00")
		d.key = r.decoders[column](text).AppendKey(d.key)
	}
	return d.queue.Stamp(string(d.key), token)
}

// keyOf returns that under which the record's version will come, or "" if none will.
func (d *decoder) keyOf(oid uint32, r *relation) string {
	if r.key == nil || d.mark != nil && d.mark.Auto {
		return ""
	}
	d.key = binary.BigEndian.AppendUint32(d.key[:0], oid)
	for _, column := range r.key {
		if after := d.record.After; after != nil && (after[column].Present() || d.record.Before == nil) {
			d.key = after[column].AppendKey(d.key)
		} else {
			d.key = d.record.Before[column].AppendKey(d.key)
		}
	}
	return string(d.key)
}

// versionKey returns the places of a table's primary key if it has AUTOCDR's triggers now. A change from before those waits for its version in vain.
func (d *decoder) versionKey(oid uint32, t *change.Table) (key []int, err error) {
	d.source.mu.Lock()
	defer d.source.mu.Unlock()
	found, err := pg.ListVersioned(d.ctx, d.source.control, oid)
	if len(found) == 0 {
		return nil, d.source.failed("look for the triggers of "+t.Name.String(), err)
	}
	for _, k := range found[0].Key {
		key = append(key, slices.Index(t.ColumnNames(), k.Name))
	}
	if slices.Contains(key, -1) {
		return nil, nil
	}
	return key, nil
}
