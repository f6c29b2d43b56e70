package block

// A vector's length is never stored: the reader knows it from what came before.
//
// A vector of integers is a run of frames of up to 128. A frame is
//
//	a byte: the width in bits (0 to 64), plus 128 if the frame holds differences from the previous integer
//	a signed varint: the base, which is the least of the frame's integers or differences
//	each one's excess over the base, in that many bits, lowest bit first, padded to a byte
//
// so a constant or evenly rising run costs two bytes or so. Arithmetic wraps.
//
// A vector of values is a vector of tags (kind + 16 × scale); then, for those that are neither
// absent nor NULL, a vector of numbers (the length, for text and bytes); then the text and bytes.

import (
	"encoding/binary"
	"math/bits"

	"github.com/trailgate/trailgate/internal/change"
)

const (
	frameLen  = 128
	deltaFlag = 0x80
)

func appendInts(b []byte, ints []int64) []byte {
	var deltas [frameLen]int64
	var previous int64
	for len(ints) > 0 {
		frame := ints[:min(len(ints), frameLen)]
		ints = ints[len(frame):]
		least, greatest, leastDelta, greatestDelta := frame[0], frame[0], frame[0]-previous, frame[0]-previous
		for i, n := range frame {
			delta := n - previous
			least, greatest, leastDelta, greatestDelta = min(least, n), max(greatest, n), min(leastDelta, delta), max(greatestDelta, delta)
			deltas[i&(frameLen-1)], previous = delta, n
		}
		base, width := least, uint(bits.Len64(uint64(greatest-least)))
		header := byte(width)
		if deltaWidth := uint(bits.Len64(uint64(greatestDelta - leastDelta))); deltaWidth < width {
			frame, base, width, header = deltas[:len(frame)], leastDelta, deltaWidth, deltaFlag|byte(deltaWidth)
		}
		b = appendPacked(binary.AppendVarint(append(b, header), base), frame, base, width)
	}
	return b
}

func appendPacked(b []byte, ints []int64, base int64, width uint) []byte {
	if width == 0 {
		return b
	}
	var word uint64
	var used uint
	for _, n := range ints {
		excess := uint64(n - base)
		word |= excess << used
		if used += width; used >= 64 {
			b = binary.LittleEndian.AppendUint64(b, word)
			used -= 64
			word = excess >> (width - used)
		}
	}
	for ; used > 0; used -= min(used, 8) {
		b, word = append(b, byte(word)), word>>8
	}
	return b
}

// vector gathers values for encoding. It copies their data.
type vector struct {
	// The tags are those in tags, and then run times the last. Most vectors have but one.
	tags    []int64
	last    int64
	run     int
	numbers []int64
	data    []byte
}

func (v *vector) endRun() {
	for ; v.run > 0; v.run-- {
		v.tags = append(v.tags, v.last)
	}
}

func (v *vector) add(value *change.Value) {
	if tag := int64(value.Kind) | int64(value.Scale)<<4; tag != v.last {
		v.endRun()
		v.last = tag
	}
	v.run++
	switch {
	case value.Kind.HasData():
		v.numbers = append(v.numbers, int64(len(value.Data)))
		v.data = append(v.data, value.Data...)
	case value.Kind > change.KindNull:
		v.numbers = append(v.numbers, value.Number)
	}
}

// drain appends the encoded vector to b and empties it.
func (v *vector) drain(b []byte) []byte {
	for ; len(v.tags) == 0 && v.run > 0; v.run -= min(v.run, frameLen) {
		b = binary.AppendVarint(append(b, 0), v.last)
	}
	v.endRun()
	b = append(appendInts(appendInts(b, v.tags), v.numbers), v.data...)
	v.tags, v.numbers, v.data = v.tags[:0], v.numbers[:0], v.data[:0]
	return b
}

// reader takes a payload apart. After the first fault it sets bad and yields zeros.
type reader struct {
	raw  []byte
	text string // a copy of raw, made when first needed, that decoded strings share
	at   int
	bad  bool

	tags, numbers []int64
	loose         []change.Value // the names and values of tokens
}

func (r *reader) count(limit int) int {
	n, size := binary.Uvarint(r.raw[r.at:])
	if size <= 0 || n > uint64(limit) {
		r.bad = true
		return 0
	}
	r.at += size
	return int(n)
}

func (r *reader) bytes(n int64) []byte {
	if n < 0 || n > int64(len(r.raw)-r.at) {
		r.bad = true
		return nil
	}
	r.at += int(n)
	return r.raw[r.at-int(n) : r.at]
}

func (r *reader) string(n int64) string {
	size := len(r.bytes(n))
	if size > 0 && r.text == "" {
		r.text = string(r.raw)
	}
	if size == 0 {
		return ""
	}
	return r.text[r.at-size : r.at]
}

// ints reads a vector of n integers into buf's storage, or into more.
func (r *reader) ints(buf []int64, n int) []int64 {
	if cap(buf) < n {
		buf = make([]int64, n)
	}
	buf = buf[:n]
	var previous int64
	for rest := buf; len(rest) > 0; {
		frame := rest[:min(len(rest), frameLen)]
		rest = rest[len(frame):]
		header := r.bytes(1)
		base, size := binary.Varint(r.raw[r.at:])
		if r.bad || size <= 0 || header[0]&^deltaFlag > 64 {
			r.bad = true
			clear(buf)
			break
		}
		r.at += size
		width := uint(header[0] &^ deltaFlag)
		unpack(frame, r.bytes(int64(uint(len(frame))*width+7)/8), base, width)
		if header[0]&deltaFlag != 0 {
			for i := range frame {
				previous += frame[i]
				frame[i] = previous
			}
		}
		previous = frame[len(frame)-1]
	}
	return buf
}

func unpack(ints []int64, packed []byte, base int64, width uint) {
	if width == 0 {
		for i := range ints {
			ints[i] = base
		}
		return
	}
	var padded [frameLen*8 + 16]byte
	copy(padded[:], packed)
	mask := ^uint64(0) >> (64 - width)
	if width <= 56 { // one load holds it, at any shift
		for i := range ints {
			bit := uint(i) * width
			ints[i] = base + int64(binary.LittleEndian.Uint64(padded[bit/8%(frameLen*8):])>>(bit%8)&mask)
		}
		return
	}
	for i := range ints {
		bit := uint(i) * width
		at, shift := bit/8, bit%8
		word := binary.LittleEndian.Uint64(padded[at:])>>shift | uint64(padded[at+8])<<(64-shift)
		ints[i] = base + int64(word&mask)
	}
}

func kindOf(tag int64) change.Kind { return change.Kind(tag & 15) }

func validTag(tag int64) bool {
	kind, scale := kindOf(tag), tag>>4
	return kind <= change.KindBytes && scale >= 0 && scale <= 64 && (kind != change.KindDecimal || scale <= change.MaxScale)
}

// values reads a vector of n values into every stride'th place of out.
func (r *reader) values(out []change.Value, n, stride int) {
	r.tags = r.ints(r.tags, n)
	numbered := 0
	for _, tag := range r.tags {
		if !validTag(tag) {
			r.bad = true
			return
		}
		if kindOf(tag) > change.KindNull {
			numbered++
		}
	}
	r.numbers = r.ints(r.numbers, numbered)
	numbers := r.numbers
	for i, tag := range r.tags {
		v := &out[i*stride]
		v.Kind, v.Scale = kindOf(tag), uint8(tag>>4)
		switch {
		case v.Kind.HasData():
			v.Data, numbers = r.string(numbers[0]), numbers[1:]
		case v.Kind > change.KindNull:
			v.Number, numbers = numbers[0], numbers[1:]
		}
	}
}
