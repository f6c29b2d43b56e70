// Package version is how AUTOCDR orders the writes to one row, as triggers keep that in a side table and as it travels with a record.
//
// The triggers of every engine stamp a write alike:
//   - Its time is the clock's, or else just above that of the row's last write, which becomes the prior one.
//   - An insert is a birth, and so is an update of a key that has a tombstone. Any other write keeps the birth.
//
// A side table has a row for each key that has been written since they were installed.
package version

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/trailgate/trailgate/internal/change"
)

// Moment is a write: its time in microseconds from 1970, and the number of the site that made it.
type Moment struct{ Time, Site int64 }

// Compare orders by time, and then by site.
func (m Moment) Compare(other Moment) int {
	return cmp.Or(cmp.Compare(m.Time, other.Time), cmp.Compare(m.Site, other.Site))
}

// Version is that of a row or of its tombstone. A row that is older than the triggers has the zero Version, which is the lowest.
type Version struct {
	Birth   Moment
	Deleted bool
	Last    Moment
}

// Compare puts a delete above every update of the same birth, and a later birth above both.
func (v Version) Compare(other Version) int {
	return cmp.Or(v.Birth.Compare(other.Birth), cmp.Compare(bit(v.Deleted), bit(other.Deleted)), v.Last.Compare(other.Last))
}

func bit(b bool) int64 { return change.Bool(b).Number }

// Stamp is the version that a write has left, and the write that the row had before.
type Stamp struct {
	Version
	Prior Moment
}

// Columns are the first of a side table, all of 64 bits. The key's follow, as k1, k2 and so on.
// deleted is 0 for a row, and for a tombstone 1, or else above that the round in which a Replicat first saw it.
var Columns = [...]string{"born", "born_site", "deleted", "changed", "site", "prior_changed", "prior_site"}

// The places of the Columns. A Version takes those before Stored.
const (
	Born = iota
	BornSite
	Deleted
	Changed
	Site
	Stored
)

// Of reads a side table's row. The prior write is zero if the row is too short for it.
func Of(row []change.Value) Stamp {
	var n [len(Columns)]int64
	for i := range min(len(n), len(row)) {
		n[i] = row[i].Number
	}
	return stampOf(n)
}

func stampOf(n [len(Columns)]int64) Stamp {
	return Stamp{Version{Moment{n[Born], n[BornSite]}, n[Deleted] != 0, Moment{n[Changed], n[Site]}}, Moment{n[Stored], n[Stored+1]}}
}

// Put writes the version to a side table's row.
func (v Version) Put(row []change.Value) {
	for i, n := range [Stored]int64{v.Birth.Time, v.Birth.Site, bit(v.Deleted), v.Last.Time, v.Last.Site} {
		row[i] = change.Int(n)
	}
}

// Listed returns SQL for some of the Columns, each after a qualifier.
func Listed(count int, qualifier, between string) string {
	return qualifier + strings.Join(Columns[:count], between+qualifier)
}

var errMalformed = errors.New("a row's version is malformed")

// Parse reads the Columns, or those of a Version, as numbers between spaces.
func Parse(text string) (Stamp, error) {
	var n [len(Columns)]int64
	count := 0
	for field := range strings.SplitSeq(text, " ") {
		number, err := strconv.Atoi(field)
		if err != nil || count == len(n) {
			return Stamp{}, errMalformed
		}
		n[count], count = int64(number), count+1
	}
	if count < Stored {
		return Stamp{}, errMalformed
	}
	return stampOf(n), nil
}

func (v Version) String() string {
	text := fmt.Sprintf("born %d at %d, changed %d at %d", v.Birth.Time, v.Birth.Site, v.Last.Time, v.Last.Site)
	if v.Deleted {
		return text + ", deleted"
	}
	return text
}

// TokenName is one that no TOKENS clause can spell without quotes.
const TokenName = "$v"

// stampSize is enough for the bytes of any stamp that a trigger makes.
const stampSize = 48

// Token returns what goes with a record. An update of a key has two stamps: that of the old key, and then that of the new.
//
// Each is varints: whether deleted, the time, how long before that the birth and the prior write were, and the three sites.
// A write that there never was has the site 0, and takes no more room.
func Token(stamps ...Stamp) change.Token {
	var room [2 * stampSize]byte
	b := room[:0]
	for _, s := range stamps {
		b = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(b, bit(s.Deleted)), s.Last.Site), s.Last.Time)
		for _, m := range [...]Moment{s.Birth, s.Prior} {
			if b = binary.AppendVarint(b, m.Site); m.Site != 0 {
				b = binary.AppendVarint(b, s.Last.Time-m.Time)
			}
		}
	}
	return change.Token{Name: TokenName, Value: change.Bytes(string(b))}
}

// Stamps returns those of a record, and how many it has. The token may be another site's.
func Stamps(tokens []change.Token) (stamps [2]Stamp, count int, err error) {
	var data string
	for i := range tokens {
		if tokens[i].Name == TokenName {
			data = tokens[i].Value.Data
		}
	}
	var room [len(stamps) * stampSize]byte
	rest := append(room[:0], data...)
	next := func() int64 {
		n, size := binary.Varint(rest)
		if size <= 0 {
			size, err = len(rest), errMalformed
		}
		rest = rest[size:]
		return n
	}
	for ; len(rest) > 0; count++ {
		if count == len(stamps) {
			return stamps, 0, errMalformed
		}
		s := &stamps[count]
		s.Deleted, s.Last.Site, s.Last.Time = next() != 0, next(), next()
		for _, m := range [...]*Moment{&s.Birth, &s.Prior} {
			if m.Site = next(); m.Site != 0 {
				m.Time = s.Last.Time - next()
			}
		}
	}
	return stamps, count, err
}

// ParseToken is Token for one or two stamps in the text of Parse, with a comma between.
func ParseToken(text string) (change.Token, error) {
	first, second, both := strings.Cut(text, ",")
	former, err := Parse(first)
	if !both || err != nil {
		return Token(former), err
	}
	latter, err := Parse(second)
	return Token(former, latter), err
}
