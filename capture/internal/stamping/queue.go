// Package stamping gives records the versions that AUTOCDR's triggers have logged after them.
//
// Triggers may fire only at the end of a statement, and those of a nested statement before those of the outer one. So the
// nth change to a key gets that key's nth version, whichever trigger has made it: the last change then has the last version.
package stamping

import (
	"slices"

	"github.com/trailgate/trailgate/capture/internal/spool"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/version"
)

const (
	// maxHeld is the memory of the records that wait. The rest go to disk.
	maxHeld = 8 << 20
	// littleHeld is not worth letting go of, since the next records take its place.
	littleHeld = 4 << 10
)

// Queue passes on the records of a transaction in their order, each once it has its version or the transaction has ended.
type Queue struct {
	Emit func(*change.Record) error
	Dir  string

	// held are the oldest that wait, from head on. Each has its key as its last token.
	held []change.Record
	head int
	size int
	// values and tokens have those of the records in memory, and are used again for the next transaction.
	values   []change.Value
	tokens   []change.Token
	spilled  *spool.Spool
	versions versions
}

// Add takes a record, which the caller may then reuse. The key is "" if no version will come for it.
func (q *Queue) Add(r *change.Record, key string) error {
	if key == "" && len(q.held) == 0 {
		return q.Emit(r)
	}
	kept := *r
	last := change.Token{Value: change.Bytes(key)}
	if q.size += r.Size(); q.size <= maxHeld || len(q.held) == 0 {
		kept.Before, kept.After = keep(&q.values, r.Before), keep(&q.values, r.After)
		q.tokens = append(append(q.tokens, r.Tokens...), last)
		kept.Tokens = slices.Clip(q.tokens[len(q.tokens)-len(r.Tokens)-1:])
		q.held = append(q.held, kept)
		return nil
	}
	kept.Tokens = append(slices.Clip(r.Tokens), last)
	if q.spilled == nil {
		q.spilled = &spool.Spool{Dir: q.Dir}
	}
	return q.spilled.Add(new(change.Txn), &kept)
}

func keep(room *[]change.Value, image []change.Value) []change.Value {
	if image == nil {
		return nil
	}
	*room = append(*room, image...)
	return slices.Clip((*room)[len(*room)-len(image):])
}

// Stamp takes the token of a version.
func (q *Queue) Stamp(key string, token change.Token) error {
	switch {
	case len(q.held) == 0:
		return nil // its table is not captured
	case keyOf(&q.held[q.head]) != key:
		return q.versions.put(q.Dir, key, token.Value.Data)
	default:
		return q.drain(token.Value.Data, false)
	}
}

// End passes on all that still waits. It comes before the end of a transaction.
func (q *Queue) End() error {
	if len(q.held) == 0 {
		return nil
	}
	return q.drain("", true)
}

func keyOf(r *change.Record) string {
	if len(r.Tokens) == 0 { // as with a note that has been on disk
		return ""
	}
	return r.Tokens[len(r.Tokens)-1].Value.Data
}

// drain begins with the version of the oldest record, if that is known.
func (q *Queue) drain(data string, all bool) (err error) {
	for ; q.head < len(q.held); data = "" {
		r := &q.held[q.head]
		if key := keyOf(r); key != "" && data == "" {
			if data, err = q.versions.take(key); err != nil || data == "" && !all {
				return err
			}
		}
		if r.Tokens = r.Tokens[:max(0, len(r.Tokens)-1)]; data != "" {
			r.Tokens = append(r.Tokens, change.Token{Name: version.TokenName, Value: change.Bytes(data)})
		}
		if err := q.Emit(r); err != nil {
			return err
		}
		if q.head++; q.head == len(q.held) && q.spilled != nil {
			if err := q.refill(); err != nil {
				return err
			}
		}
	}
	q.Close()
	return nil
}

func (q *Queue) refill() (err error) {
	if q.spilled.Waiting == 0 {
		err = q.spilled.Flush()
	}
	if err != nil || q.spilled.Waiting == 0 {
		return err
	}
	b, err := q.spilled.Next()
	if err == nil {
		q.held, q.head = b.Records, 0
	}
	return err
}

// Close gives up all that waits. The Queue can be used again.
func (q *Queue) Close() {
	if q.spilled != nil {
		q.spilled.Close()
	}
	if q.size > littleHeld {
		clear(q.held)
		clear(q.values)
		clear(q.tokens)
	}
	q.values, q.tokens = q.values[:0], q.tokens[:0]
	q.versions.clear()
	q.held, q.head, q.size, q.spilled = q.held[:0], 0, 0, nil
}
