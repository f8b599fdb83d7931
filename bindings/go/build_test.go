package stackring

import (
	"bytes"
	"slices"
)

// These make records in a capture's form, which a ring accepts too.

// build lays out a record. Its head is given as pairs of an offset and a value, in order of offset.
func build(kind int, tail []byte, head ...uint64) []byte {
	record := make([]byte, headSizes[kind])
	le.PutUint16(record[8:], uint16(kind))
	le.PutUint16(record[10:], uint16(len(record)))
	for pair := range slices.Chunk(head, 2) {
		copy(record[pair[0]:], le.AppendUint64(nil, pair[1]))
	}
	return seal(append(record, tail...))
}

func seal(record []byte) []byte {
	le.PutUint32(record, uint32(len(record)-framingSize))
	le.PutUint32(record[4:], checksum(record))
	return record
}

func named(name string) []byte { return appendText(nil, attrName, name) }

func pairKey(key uint64) []byte { return le.AppendUint64(le.AppendUint64(nil, 8<<32|attrPairKey), key) }

func moduleRecord(path string) []byte {
	return build(typeModule, appendText(nil, attrPath, path), 12, 1)
}

func symbolRecord(name string) []byte { return build(typeSymbol, named(name), 12, 1, 16, 0, 24, 1<<32) }

// sampleRecord has a frame in module 1 for each address.
func sampleRecord(time uint64, flags SampleFlags, attrs []byte, addresses ...uint64) []byte {
	var words []byte
	for _, address := range addresses {
		words = le.AppendUint64(words, uint64(FrameNative)<<bitKind|1<<bitModule|address)
	}
	return build(typeSample, append(words, attrs...), 15, uint64(flags), 16, time, 54, uint64(len(addresses)))
}

func completionRecord(key, weight uint64) []byte {
	return build(typeCompletion, nil, 24, weight, 32, key)
}

var (
	captureStart = append([]byte(captureMagic), build(typeHeader, nil, 12, formatVersion)...)
	finishRecord = build(typeFinish, nil)
)

func captureOf(records ...[]byte) []byte {
	return slices.Concat(captureStart, bytes.Join(records, nil), finishRecord)
}

func readerOf(records ...[]byte) *Reader { return NewReader(bytes.NewReader(captureOf(records...))) }
