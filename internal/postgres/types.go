package postgres

import (
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/trailgate/trailgate/internal/change"
)

// Decoder turns a value's text, as a session with the pinned settings spells it, into a change.Value.
// Text that does not fit the compact form stays text, so nothing is lost.
type Decoder func(text string) change.Value

// TypeOf returns the family and the decoder of a type that is not a domain.
func TypeOf(oid uint32) (change.Type, Decoder) {
	switch oid {
	case pgtype.BoolOID:
		return change.TypeBool, func(s string) change.Value { return change.Bool(s == "t") }
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return change.TypeInt, decodeInt
	case pgtype.NumericOID:
		return change.TypeDecimal, change.ParseDecimal
	case pgtype.Float4OID:
		return change.TypeFloat, func(s string) change.Value { return decodeFloat(s, 32) }
	case pgtype.Float8OID:
		return change.TypeFloat, func(s string) change.Value { return decodeFloat(s, 64) }
	case pgtype.DateOID:
		return change.TypeDate, decodeDate
	case pgtype.TimestampOID:
		return change.TypeTimestamp, func(s string) change.Value { return decodeTime(s, "", change.KindTimestamp) }
	case pgtype.TimestamptzOID:
		return change.TypeInstant, func(s string) change.Value { return decodeTime(s, "+00", change.KindInstant) }
	case pgtype.ByteaOID:
		return change.TypeBytes, decodeBytes
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID:
		return change.TypeText, change.Text
	default:
		return change.TypeOther, change.Text
	}
}

func decodeInt(s string) change.Value {
	n, err := strconv.Atoi(s) // which is quicker than ParseInt
	if err != nil {
		return change.Text(s)
	}
	return change.Int(int64(n))
}

func decodeFloat(s string, bits uint8) change.Value {
	f, err := strconv.ParseFloat(s, int(bits))
	if err != nil {
		return change.Text(s)
	}
	return change.Float(f, bits)
}

func decodeBytes(s string) change.Value {
	digits, ok := strings.CutPrefix(s, `\x`)
	b, err := hex.DecodeString(digits)
	if !ok || err != nil {
		return change.Text(s)
	}
	return change.Bytes(string(b))
}

func decodeDate(s string) change.Value {
	t, err := time.Parse(time.DateOnly, s)
	if err != nil {
		return change.Text(s)
	}
	return change.Value{Kind: change.KindDate, Number: t.UnixMicro() / change.MicrosPerDay}
}

func decodeTime(s, zone string, kind change.Kind) change.Value {
	local, ok := strings.CutSuffix(s, zone)
	if !ok || len(local) < len(time.DateTime) || len(local) > len(time.DateTime)+7 || local[10] != ' ' {
		return change.Text(s)
	}
	// The library reads RFC 3339 several times faster than any other layout.
	var buf [32]byte
	text := append(append(buf[:0], local...), 'Z')
	text[10] = 'T'
	var t time.Time
	if err := t.UnmarshalText(text); err != nil {
		return change.Text(s)
	}
	return change.Value{Kind: kind, Number: t.UnixMicro()}
}
