package stackring

import (
	"bytes"
	"encoding/binary"
	"time"
)

// This file has the layout that all records share. See "Records" in SPEC.md. The types that start
// with "wire", in generated.go, are the heads and elements. Check a length before converting to one.

var le = binary.LittleEndian

const (
	wordSize      = alignment
	minRecordSize = 16
)

func nameOf[T ~uint8 | ~uint16 | ~uint32](value T, names []string) string {
	if uint64(value) < uint64(len(names)) && names[value] != "" {
		return names[value]
	}
	return "unknown"
}

func wallTime(ns uint64) time.Time { return time.Unix(0, int64(ns)) }

func padded(size uint64) uint64 { return (size + wordSize - 1) &^ (wordSize - 1) }

// recordSize gives the whole size of a record whose framing has this length, if there can be one.
func recordSize(length uint32) (size int, ok bool) {
	ok = length%wordSize == 0 && length >= minRecordSize-framingSize && length <= maxRecord-framingSize
	return framingSize + int(length), ok
}

// afterHead gives what follows the head of a record, if that head has at least the given size.
func afterHead(record []byte, least int) (rest attributes, ok bool) {
	size := int(wireRecord(record).headSize())
	if size < least || size > len(record) || size%wordSize != 0 {
		return nil, false
	}
	return record[size:], true
}

// attributes is the tail of a record.
type attributes []byte

// cut splits off the first attribute, if it is whole.
func (a attributes) cut() (kind uint16, value []byte, rest attributes, ok bool) {
	if len(a) < wordSize {
		return 0, nil, nil, false
	}
	size := uint64(wireAttribute(a).size())
	if padded(size) > uint64(len(a)-wordSize) {
		return 0, nil, nil, false
	}
	return wireAttribute(a).typeCode(), a[wordSize:][:size], a[wordSize+padded(size):], true
}

// whole reports whether the attributes end exactly where their record does.
func (a attributes) whole() bool {
	ok := true
	for ok && len(a) > 0 {
		_, _, a, ok = a.cut()
	}
	return ok
}

// find gives the value of the first attribute of a type, or nil.
func (a attributes) find(wanted uint16) []byte {
	for {
		kind, value, rest, ok := a.cut()
		if !ok || kind == wanted {
			return value
		}
		a = rest
	}
}

func (a attributes) u64(kind uint16) (uint64, bool) {
	if value := a.find(kind); len(value) >= 8 {
		return le.Uint64(value), true
	}
	return 0, false
}

func (a attributes) textBytes(kind uint16) ([]byte, bool) {
	value := a.find(kind)
	if len(value) == 0 || value[len(value)-1] != 0 {
		return nil, false
	}
	return beforeZero(value), true
}

func (a attributes) text(kind uint16) string {
	text, _ := a.textBytes(kind)
	return string(text)
}

func beforeZero(value []byte) []byte {
	text, _, _ := bytes.Cut(value, []byte{0})
	return text
}

// appendAttribute adds an attribute to a record, unless its value is empty.
func appendAttribute(record []byte, kind uint16, value []byte) []byte {
	if len(value) == 0 {
		return record
	}
	attribute := make(wireAttribute, wireAttributeSize+padded(uint64(len(value))))
	attribute.setType(kind)
	attribute.setSize(uint32(len(value)))
	copy(attribute[wireAttributeSize:], value)
	return append(record, attribute...)
}

func appendText(record []byte, kind uint16, text string) []byte {
	if text == "" {
		return record
	}
	return appendAttribute(record, kind, append([]byte(text), 0))
}
