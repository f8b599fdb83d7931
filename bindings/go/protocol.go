package stackring

import (
	"fmt"
	"strings"
	"syscall"
)

// This file has the packets of "The server" in SPEC.md.

const (
	maxPacketSize   = 8192
	typeRequest     = 256
	typeReply       = 257
	requestHeadSize = 40
	replyHeadSize   = 32
)

const (
	opAttach = 1 + iota
	opAddTarget
	opRemoveTarget
	opEnableEvent
	opDisableEvent
	opReadCounters
	opSetNames
	opFlush
	opStop
	opConnect
	opSetTraceMap
)

const (
	flagExclude = 1 << iota
	flagDescendants
	flagAfterExec
)

var errBadReply = fmt.Errorf("stackring: the server's reply is malformed: %w", syscall.EPROTO)

type request struct {
	operation                  uint16
	amount                     uint64
	id, kind, flags, frequency uint32
	name, path                 string
	fds                        []int // go beside the packet, and stay the caller's
}

func (r request) encode() ([]byte, error) {
	// The server would stop at the zero byte, and so act on something else.
	if strings.ContainsRune(r.name+r.path, 0) {
		return nil, &Error{Errno: syscall.EINVAL, Message: "a name or path holds a zero byte"}
	}
	packet := make([]byte, requestHeadSize)
	le.PutUint16(packet[8:], typeRequest)
	le.PutUint16(packet[10:], requestHeadSize)
	le.PutUint16(packet[12:], formatVersion)
	le.PutUint16(packet[14:], r.operation)
	le.PutUint64(packet[16:], r.amount)
	le.PutUint32(packet[24:], r.id)
	le.PutUint32(packet[28:], r.kind)
	le.PutUint32(packet[32:], r.flags)
	le.PutUint32(packet[36:], r.frequency)
	packet = appendText(appendText(packet, attrName, r.name), attrPath, r.path)
	if len(packet) > maxPacketSize {
		return nil, &Error{Errno: syscall.ENAMETOOLONG, Message: "a name or path is too long for a request"}
	}
	le.PutUint32(packet, uint32(len(packet)-framingSize))
	return packet, nil
}

type reply struct {
	id       uint32
	pageSize uint32
	dataSize uint64
	attrs    attributes
	ring     source // of a reply to attach
}

func decodeReply(f fields) (reply, error) {
	if len(f) < replyHeadSize || int(f.u32(0)) != len(f)-framingSize || f.u16(8) != typeReply {
		return reply{}, errBadReply
	}
	attrs, ok := afterHead(f, replyHeadSize)
	if !ok || !attrs.whole() {
		return reply{}, errBadReply
	}
	if errno := f.u32(12); errno != 0 {
		return reply{}, &Error{Errno: syscall.Errno(errno), Message: attrs.text(attrMessage)}
	}
	return reply{id: f.u32(16), pageSize: f.u32(20), dataSize: f.u64(24), attrs: attrs}, nil
}

func (r reply) counters() map[string]uint64 {
	const counterSize, nameSize = 40, 32

	counters := map[string]uint64{}
	for c := fields(r.attrs.find(attrCounters)); len(c) >= counterSize; c = c[counterSize:] {
		counters[string(beforeZero(c[:nameSize]))] = c.u64(nameSize)
	}
	return counters
}
