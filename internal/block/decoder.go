package block

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/trailgate/trailgate/internal/change"
)

// Block is a decoded block. It has at least one piece, and shares no memory with any other block.
type Block struct {
	Pieces  []Piece
	Records []change.Record
}

const (
	// maxDefinitionBytes bounds a Decoder's cache, which only years of schema changes would fill.
	maxDefinitionBytes = 64 << 20
	// maxBlockDefinitions bounds those of one block: MaxSize, and then one table of the most columns with long names.
	maxBlockDefinitions = 4 << 20
)

// Decoder decodes blocks. It returns the same *change.Table for the same
// definition, whichever block holds it. The zero Decoder is ready for use.
type Decoder struct {
	// Limit, if not 0, is the most bytes that a block may decompress to.
	Limit int

	tables          map[string]*change.Table
	definitionBytes int
	reader          reader
}

// open returns a reader of the payload, which has the buffers of the last one until it is closed.
func (d *Decoder) open(stored []byte) (r *reader, err error) {
	r = &d.reader
	r.raw, err = decompress(r.raw, stored, cmp.Or(d.Limit, maxRawSize))
	return r, err
}

func (r *reader) close() {
	if cap(r.raw) > 2*MaxSize {
		r.raw = nil
	}
	*r = reader{raw: r.raw, tags: r.tags, numbers: r.numbers, loose: r.loose}
	clear(r.loose)
}

// images is the storage of one table's before or after images in a block, row after row.
type images struct {
	rows   int
	values []change.Value
}

func (m *images) next(width int) []change.Value {
	row := m.values[:width:width]
	m.values = m.values[width:]
	return row
}

// Decode checks and decodes a stored block. It trusts nothing in it.
func (d *Decoder) Decode(stored []byte) (*Block, error) { return d.decode(stored, true) }

// Outline is Decode without the work on values: records have only their Op and Table.
func (d *Decoder) Outline(stored []byte) (*Block, error) { return d.decode(stored, false) }

func (d *Decoder) decode(stored []byte, withValues bool) (*Block, error) {
	r, err := d.open(stored)
	if err != nil {
		return nil, err
	}
	defer r.close()
	tables := d.definitions(r)
	pieces, count := r.pieces()
	shapes := r.ints(nil, count)
	records := make([]change.Record, count)
	for i, s := range shapes {
		if r.bad || !wellShaped(s) || s>>tableShift > int64(len(tables)) {
			return nil, fmt.Errorf("%w: a record is malformed", ErrCorrupt)
		}
		if records[i].Op = change.Op(s & opMask); s>>tableShift > 0 {
			records[i].Table = tables[s>>tableShift-1]
		}
	}
	if r.bad || count == 0 {
		return nil, errPayload
	}
	if withValues {
		if err := r.fill(records, shapes, tables); err != nil {
			return nil, err
		}
	}
	return &Block{Pieces: pieces, Records: records}, nil
}

var errPayload = fmt.Errorf("%w: its payload is malformed", ErrCorrupt)

// fill gives the records their images and tokens.
func (r *reader) fill(records []change.Record, shapes []int64, tables []*change.Table) error {
	before, after := make([]images, len(tables)), make([]images, len(tables))
	withTokens, values := 0, 0
	for _, s := range shapes {
		t := s>>tableShift - 1
		if s&hasBefore != 0 {
			before[t].rows++
			values += len(tables[t].Columns)
		}
		if s&hasAfter != 0 {
			after[t].rows++
			values += len(tables[t].Columns)
		}
		if s&hasTokens != 0 {
			withTokens++
		}
	}
	if values > maxValues {
		return fmt.Errorf("%w: it claims to hold %d values", ErrCorrupt, values)
	}
	tokens, counts := r.tokens(withTokens)
	for t, table := range tables {
		width := len(table.Columns)
		sides := [...]*images{&before[t], &after[t]}
		for _, side := range sides {
			side.values = make([]change.Value, side.rows*width)
		}
		for column := range width {
			for _, side := range sides {
				if side.rows > 0 {
					r.values(side.values[column:], side.rows, width)
				}
			}
		}
	}
	if r.bad || r.at != len(r.raw) {
		return errPayload
	}
	for i, s := range shapes {
		record, t := &records[i], s>>tableShift-1
		if s&hasBefore != 0 {
			record.Before = before[t].next(len(record.Table.Columns))
		}
		if s&hasAfter != 0 {
			record.After = after[t].next(len(record.Table.Columns))
		}
		if s&hasTokens != 0 {
			n := counts[0]
			record.Tokens, tokens, counts = tokens[:n:n], tokens[n:], counts[1:]
		}
		if record.Op >= change.DDL && !readNote(record) {
			return errPayload
		}
	}
	return nil
}

func (d *Decoder) definitions(r *reader) []*change.Table {
	if d.tables == nil || d.definitionBytes > maxDefinitionBytes {
		d.tables, d.definitionBytes = map[string]*change.Table{}, 0
	}
	tables := make([]*change.Table, r.count(maxRecords))
	for i := range tables {
		definition := r.bytes(int64(r.count(max(0, maxBlockDefinitions-r.at))))
		if tables[i] = d.tables[string(definition)]; tables[i] != nil {
			continue
		}
		tables[i] = new(change.Table)
		if err := json.Unmarshal(definition, tables[i]); err != nil {
			r.bad = true
			return nil
		}
		d.tables[string(definition)] = tables[i]
		d.definitionBytes += len(definition) + 64*(len(tables[i].Columns)+len(tables[i].Parents))
	}
	return tables
}

// tokens reads those of the records that have any, and how many each has.
func (r *reader) tokens(records int) ([]change.Token, []int64) {
	counts, total := r.ints(nil, records), 0
	for _, n := range counts {
		if n < 1 || n > int64(maxValues/2-total) {
			r.bad = true
			return nil, nil
		}
		total += int(n)
	}
	r.loose = slices.Grow(r.loose[:0], 2*total)[:2*total]
	r.values(r.loose, len(r.loose), 1)
	tokens := make([]change.Token, total)
	for i := range tokens {
		tokens[i] = change.Token{Name: r.loose[2*i].Data, Value: r.loose[2*i+1]}
	}
	return tokens, counts
}
