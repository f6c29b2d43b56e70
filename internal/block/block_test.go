package block

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"

	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/names"
)

func testTable(name string, width int) *change.Table {
	t := &change.Table{Name: names.Table{Schema: "s", Name: name}, Rules: names.Rules{Case: names.Lower, Schema: "s"}}
	for i := range width {
		t.Columns = append(t.Columns, change.Column{Name: "c" + strings.Repeat("x", i), Type: change.TypeDynamic, Key: i == 0})
	}
	return t
}

func randomInt(rng *rand.Rand) int64 {
	if rng.IntN(20) == 0 {
		return []int64{math.MinInt64, math.MaxInt64, 0, -1}[rng.IntN(4)]
	}
	return int64(rng.Uint64()) >> rng.IntN(64)
}

func randomImage(rng *rand.Rand, width int) []change.Value {
	image := make([]change.Value, width)
	for i := range image {
		v := &image[i]
		switch v.Kind = change.Kind(rng.IntN(int(change.KindBytes) + 1)); {
		case v.Kind.HasData():
			v.Data = strings.Repeat("\x00é\xff", rng.IntN(5))
		case v.Kind > change.KindNull:
			v.Number, v.Scale = randomInt(rng), uint8(rng.IntN(change.MaxScale+1))
		}
	}
	return image
}

func randomRecord(rng *rand.Rand, tables []*change.Table) change.Record {
	r := change.Record{Op: change.Op(1 + rng.IntN(5))}
	if r.Op != change.Heartbeat {
		r.Table = tables[rng.IntN(len(tables))]
	}
	if r.Op == change.Delete || r.Op == change.Update && rng.IntN(2) == 0 {
		r.Before = randomImage(rng, len(r.Table.Columns))
	}
	if r.Op == change.Insert || r.Op == change.Update {
		r.After = randomImage(rng, len(r.Table.Columns))
	}
	for _, v := range randomImage(rng, max(0, rng.IntN(6)-3)) {
		r.Tokens = append(r.Tokens, change.Token{Name: "tk", Value: v})
	}
	return r
}

type transaction struct {
	txn     change.Txn
	records []change.Record
}

// randomTrail returns transactions, and blocks that are cut at random inside and between them.
func randomTrail(t testing.TB, seed uint64) (want []transaction, blocks [][]byte) {
	rng := rand.New(rand.NewPCG(seed, 0))
	tables := []*change.Table{testTable("a", 1), testTable("b", 7), testTable("none", 0)}
	var b Builder
	cut := func() {
		stored, err := b.Cut()
		if err != nil {
			t.Fatal(err)
		}
		blocks = append(blocks, stored)
	}
	for range 1 + rng.IntN(300) {
		tx := transaction{txn: change.Txn{
			Origin: []string{"east", "west"}[rng.IntN(2)], CSN: rng.Uint64(), CommitTime: randomInt(rng),
			XID: rng.Uint64N(9), GTID: strings.Repeat("g", rng.IntN(2)), User: "app", Mark: strings.Repeat("0", rng.IntN(3)),
		}}
		b.Begin(tx.txn)
		for range rng.IntN(8) {
			if b.Size() > 0 && rng.IntN(400) == 0 {
				cut()
			}
			tx.records = append(tx.records, randomRecord(rng, tables))
			if err := b.Add(&tx.records[len(tx.records)-1]); err != nil {
				t.Fatal(err)
			}
		}
		b.Commit()
		if len(tx.records) > 0 {
			want = append(want, tx)
		}
	}
	if b.Size() > 0 {
		cut()
	}
	return want, blocks
}

func TestInsertsAreTheRowsThatWereAdded(t *testing.T) {
	table := testTable("t", 5)
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var b Builder
		b.Begin(change.Txn{Load: "load"})
		want, first := make([][]change.Value, 1+rng.IntN(400)), randomImage(rng, 5)
		for i := range want {
			want[i] = randomImage(rng, 5)
			want[i][0], want[i][1] = first[0], change.Int(randomInt(rng))
			for n, v := range want[i] {
				if !v.Present() && seed > 0 {
					want[i][n] = change.Null()
				}
			}
			if err := b.Add(&change.Record{Op: change.Insert, Table: table, After: want[i]}); err != nil {
				t.Fatal(err)
			}
		}
		b.Commit()
		stored, err := b.Cut()
		in := new(Decoder).Inserts(stored)
		if err != nil || (in == nil) != (seed == 0) {
			t.Fatalf("seed %d, where only 0 has absent values: got %v, %v", seed, in, err)
		}
		for i := 0; in != nil && i <= len(want); i++ {
			if got := in.Next(); !slices.Equal(got, append(want, nil)[i]) {
				t.Fatalf("seed %d: row %d is %v", seed, i, got)
			}
		}
	}
}

func TestEachBlockDecodesAloneToWhatWasAdded(t *testing.T) {
	for seed := range uint64(40) {
		want, blocks := randomTrail(t, seed)
		var got []transaction
		open := false
		for _, stored := range blocks {
			b, err := new(Decoder).Decode(stored)
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			for _, p := range b.Pieces {
				if p.First == open {
					t.Fatalf("seed %d: First is %v with a transaction open: %v", seed, p.First, open)
				}
				if p.First {
					got = append(got, transaction{txn: p.Txn})
				}
				last := &got[len(got)-1]
				last.records, open = append(last.records, b.Records[p.Start:p.End]...), !p.Last
			}
		}
		if open || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: the decoded transactions differ from those added", seed)
		}
	}
}

func TestIntsOfEveryWidth(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for width := range 65 {
		for _, rising := range []bool{false, true} {
			want := make([]int64, 1+rng.IntN(3*frameLen))
			for i := range want {
				if want[i] = int64(rng.Uint64() >> (64 - width)); rising && i > 0 {
					want[i] += want[i-1]
				}
			}
			r := &reader{raw: appendInts(nil, want)}
			if got := r.ints(nil, len(want)); r.bad || r.at != len(r.raw) || !slices.Equal(got, want) {
				t.Fatalf("width %d, rising %v: got %v, want %v", width, rising, got, want)
			}
		}
	}
}

func TestEveryDamagedByteIsNoticed(t *testing.T) {
	_, blocks := randomTrail(t, 3)
	stored := blocks[0]
	for i := range stored {
		stored[i] ^= 0x10
		if _, err := new(Decoder).Decode(stored); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("byte %d flipped: got %v, want ErrCorrupt", i, err)
		}
		stored[i] ^= 0x10
		if _, err := new(Decoder).Decode(stored[:i]); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("cut to %d bytes: got %v, want ErrCorrupt", i, err)
		}
	}
}

func TestHeaderIsNotTrusted(t *testing.T) {
	for want, spoil := range map[string]func([]byte){
		"format version 2": func(b []byte) { b[4]++ },
		"claims to hold":   func(b []byte) { binary.LittleEndian.PutUint32(b[5:], 1<<30) },
	} {
		_, blocks := randomTrail(t, 3)
		stored := blocks[0]
		spoil(stored)
		binary.LittleEndian.PutUint32(stored, crc32.Checksum(stored[4:], castagnoli))
		if _, err := new(Decoder).Decode(stored); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestMalformedRecordIsRefused(t *testing.T) {
	table := testTable("a", 2)
	for _, r := range []change.Record{
		{Op: change.Insert, Table: table},
		{Op: change.Insert, Table: table, After: make([]change.Value, 1)},
		{Op: change.Delete, Before: make([]change.Value, 2)},
	} {
		if err := new(Builder).Add(&r); err == nil {
			t.Errorf("%+v was accepted", r)
		}
	}
}

// FuzzDecode varies the payload, since the checksum would stop any change to a stored block.
func FuzzDecode(f *testing.F) {
	for seed := range uint64(3) {
		_, blocks := randomTrail(f, seed)
		raw, err := decompress(nil, blocks[len(blocks)-1], maxRawSize)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		stored, _, err := compress(new(lz4.Compressor), raw, nil)
		if err != nil {
			t.Fatal(err)
		}
		b, err := new(Decoder).Decode(stored)
		if err != nil {
			if !errors.Is(err, ErrCorrupt) {
				t.Fatalf("got %v, want ErrCorrupt", err)
			}
			return
		}
		if end := b.Pieces[len(b.Pieces)-1].End; end != len(b.Records) {
			t.Fatalf("pieces cover %d of %d records", end, len(b.Records))
		}
	})
}
