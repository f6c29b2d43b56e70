package block

import (
	"slices"

	"github.com/trailgate/trailgate/internal/change"
)

// Inserts is a block that is one transaction of whole rows, all inserted into one table, as those of a load are.
// It keeps them in columns, which takes a fraction of the time and memory that records do.
type Inserts struct {
	Txn   change.Txn
	Table *change.Table
	Count int

	columns []unpacked
	row     []change.Value
	read    int
}

// unpacked is what is left to read of a vector of values. It has no tags if each is tag.
type unpacked struct {
	tag           int64
	tags, numbers []int64
	data          string
}

// Inserts returns nil for a block that has anything else in it, or that is corrupt.
func (d *Decoder) Inserts(stored []byte) *Inserts {
	r, err := d.open(stored)
	if err != nil {
		return nil
	}
	defer r.close()
	tables := d.definitions(r)
	pieces, count := r.pieces()
	if r.bad || count == 0 || len(tables) != 1 || len(pieces) != 1 || !pieces[0].First || !pieces[0].Last {
		return nil
	}
	const insert = int64(change.Insert) | hasAfter | 1<<tableShift
	width := len(tables[0].Columns)
	if r.tags = r.ints(r.tags, count); r.tags[0] != insert || !uniform(r.tags) || width == 0 || count*width > maxValues {
		return nil
	}
	in := &Inserts{Txn: pieces[0].Txn, Table: tables[0], Count: count, columns: make([]unpacked, width), row: make([]change.Value, width)}
	for i := 0; i < width && !r.bad; i++ {
		in.columns[i] = r.unpacked(count)
	}
	if r.bad || r.at != len(r.raw) {
		return nil
	}
	return in
}

func uniform(ints []int64) bool {
	return !slices.ContainsFunc(ints, func(n int64) bool { return n != ints[0] })
}

// unpacked reads a vector of n values, of which none may be absent.
func (r *reader) unpacked(n int) (c unpacked) {
	r.tags = r.ints(r.tags, n)
	numbered, judged := 0, r.tags[:1]
	if c.tag = r.tags[0]; !uniform(r.tags) {
		c.tags, judged = slices.Clone(r.tags), r.tags
	}
	anyData := false
	for _, tag := range judged {
		kind := kindOf(tag)
		if r.bad = r.bad || !validTag(tag) || kind == change.KindAbsent; kind > change.KindNull {
			numbered, anyData = numbered+n/len(judged), anyData || kind.HasData()
		}
	}
	c.numbers = r.ints(nil, numbered)
	start, numbers := r.at, c.numbers
	for i := 0; anyData && i < n; i++ {
		if kind := kindOf(r.tags[i]); kind > change.KindNull {
			if kind.HasData() {
				r.bytes(numbers[0])
			}
			numbers = numbers[1:]
		}
	}
	c.data = string(r.raw[start:r.at])
	return c
}

// Next returns the next row, which is valid until the following call, or nil after the last.
func (in *Inserts) Next() []change.Value {
	if in.read == in.Count {
		return nil
	}
	for i := range in.columns {
		c, v := &in.columns[i], &in.row[i]
		if c.tags != nil {
			c.tag, *v = c.tags[in.read], change.Value{}
		}
		switch v.Kind, v.Scale = kindOf(c.tag), uint8(c.tag>>4); {
		case v.Kind == change.KindNull:
		case v.Kind.HasData():
			n := c.next(in.read)
			v.Data, c.data = c.data[:n], c.data[n:]
		default:
			v.Number = c.next(in.read)
		}
	}
	in.read++
	return in.row
}

func (c *unpacked) next(row int) (n int64) {
	if c.tags == nil {
		return c.numbers[row]
	}
	n, c.numbers = c.numbers[0], c.numbers[1:]
	return n
}
