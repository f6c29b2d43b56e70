// Package block encodes records as the unit of a trail: typed columns, LZ4, a checksum.
// A block holds the definitions of the tables in it and not its own number, so it
// can be read alone and can travel to another trail as stored.
//
// A stored block, integers little-endian:
//
//	+---------+------------+--------------+----------------------+
//	| CRC-32C | version(1) | raw size (4) | LZ4 block of payload |
//	+---------+------------+--------------+----------------------+
//
// The checksum covers all that follows it. The payload:
//
//	count of tables, then each definition as a length and JSON
//	count of pieces, then a vector for each of their fields (see appendPieces)
//	a vector of shapes, one per record (see shape)
//	a vector of token counts, one per record that has any; a vector of their names and values in turn
//	for each table, for each column: a vector of before values, then a vector of after values
//
// A record's note is JSON, in place of its tokens. Counts and lengths are unsigned varints. Vectors are described in vector.go.
package block

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/pierrec/lz4/v4"

	"github.com/trailgate/trailgate/internal/fault"
)

const (
	version    = 1
	headerSize = 9

	// maxRawSize leaves room for the two images of a row at PostgreSQL's limit of 1 GiB a message.
	maxRawSize = 1<<30 + 1<<24
	// maxRecords and maxValues bound what a decoder allocates. A Builder stays far below both.
	maxRecords = 1 << 16
	maxValues  = 1 << 20
	// maxInflation is the most that LZ4 can expand its input.
	maxInflation = 255
)

// ErrCorrupt means that a block's bytes are not what was written.
var ErrCorrupt = errors.New("block is corrupt")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func compress(c *lz4.Compressor, raw, scratch []byte) (stored, grown []byte, err error) {
	if len(raw) > maxRawSize {
		return nil, scratch, fmt.Errorf("a row of %d MiB is over the limit of 1024 MiB", len(raw)>>20)
	}
	if bound := lz4.CompressBlockBound(len(raw)); len(scratch) < bound {
		scratch = make([]byte, bound)
	}
	n, err := c.CompressBlock(raw, scratch)
	if err != nil {
		return nil, scratch, fmt.Errorf("compress block: %w", err)
	}
	stored = append(make([]byte, headerSize, headerSize+n), scratch[:n]...)
	stored[4] = version
	binary.LittleEndian.PutUint32(stored[5:], uint32(len(raw)))
	binary.LittleEndian.PutUint32(stored, crc32.Checksum(stored[4:], castagnoli))
	return stored, scratch, nil
}

// Verify checks a stored block's checksum and version without decoding it.
func Verify(stored []byte) error {
	if len(stored) < headerSize || binary.LittleEndian.Uint32(stored) != crc32.Checksum(stored[4:], castagnoli) {
		return fmt.Errorf("%w: its checksum does not match", ErrCorrupt)
	}
	if stored[4] > version {
		return fault.NewerFormat("the block", int(stored[4]), version)
	}
	return nil
}

// RawSize returns the bytes that a stored block says it decompresses to, or 0 for no block.
func RawSize(stored []byte) int {
	if len(stored) < headerSize {
		return 0
	}
	return int(binary.LittleEndian.Uint32(stored[5:]))
}

// decompress uses the storage of raw, if that is enough.
func decompress(raw, stored []byte, limit int) ([]byte, error) {
	if err := Verify(stored); err != nil {
		return nil, err
	}
	size := RawSize(stored)
	if size > limit && size <= min(maxRawSize, maxInflation*len(stored)) {
		return nil, fmt.Errorf("the block holds %d MiB, which is over the limit of %d MiB", size>>20, limit>>20)
	}
	if size > limit || size > maxInflation*len(stored) {
		return nil, fmt.Errorf("%w: it claims to hold %d bytes", ErrCorrupt, size)
	}
	raw = slices.Grow(raw[:0], size)[:size]
	if n, err := lz4.UncompressBlock(stored[headerSize:], raw); err != nil || n != size {
		return nil, fmt.Errorf("%w: it does not decompress to its stated size", ErrCorrupt)
	}
	return raw, nil
}
