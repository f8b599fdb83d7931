package stackring

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// This file has the packets of "The server" in SPEC.md.

var errBadReply = fmt.Errorf("stackring: the server's reply is malformed: %w", syscall.EPROTO)

type request struct {
	operation                  uint16
	amount                     uint64
	id, kind, flags, frequency uint32
	name, path, pattern        string
	labels                     Labels
	schedule                   wireSchedule
	fds                        []int // go beside the packet, and stay the caller's
}

func (r request) encode() ([]byte, error) {
	// The server would stop at the zero byte, and so act on something else.
	if strings.ContainsRune(r.name+r.path+r.pattern, 0) {
		return nil, invalid("a name, path or pattern holds a zero byte")
	}
	w := make(wireRequest, wireRequestSize)
	w.setVersion(formatVersion)
	w.setOperation(r.operation)
	w.setAmount(r.amount)
	w.setID(r.id)
	w.setKind(r.kind)
	w.setFlags(r.flags)
	w.setFrequency(r.frequency)
	var packet wireRecord = appendText(appendText(w, attrName, r.name), attrPath, r.path)
	packet = appendText(packet, attrPattern, r.pattern)
	packet = appendAttribute(appendAttribute(packet, attrLabels, []byte(r.labels.packed)), attrSchedule, r.schedule)
	if len(packet) > maxMessage {
		return nil, &Error{Errno: syscall.ENAMETOOLONG, Message: "a name, a path or the labels are too long for a request"}
	}
	packet.setLength(uint32(len(packet) - framingSize))
	packet.setType(typeRequest)
	packet.setHeadSize(wireRequestSize)
	return packet, nil
}

type reply struct {
	id       uint32
	pageSize uint32
	dataSize uint64
	attrs    attributes
	ring     source   // of a reply to attach or resume
	file     *os.File // of a reply to open_file
}

func decodeReply(packet []byte) (reply, error) {
	record, w := wireRecord(packet), wireReply(packet)
	if len(w) < wireReplySize || int(record.length()) != len(w)-framingSize || record.typeCode() != typeReply {
		return reply{}, errBadReply
	}
	attrs, ok := afterHead(w, wireReplySize)
	if !ok || !attrs.whole() {
		return reply{}, errBadReply
	}
	if errno := w.error(); errno != 0 {
		return reply{}, &Error{Errno: syscall.Errno(errno), Message: attrs.text(attrMessage)}
	}
	return reply{id: w.id(), pageSize: w.pageSize(), dataSize: w.dataSize(), attrs: attrs}, nil
}

func (r reply) counters() map[string]uint64 {
	counters := map[string]uint64{}
	for c := wireCounter(r.attrs.find(attrCounters)); len(c) >= wireCounterSize; c = c[wireCounterSize:] {
		counters[string(beforeZero(c[:wireCounterSize-wordSize]))] = c.value()
	}
	return counters
}

func (r reply) target() (TargetInfo, error) {
	w := wireTargetSummary(r.attrs.find(attrTarget))
	if len(w) < wireTargetSummarySize {
		return TargetInfo{}, errBadReply
	}
	has := func(flag uint32) bool { return w.flags()&flag != 0 }
	return TargetInfo{ID: TargetID(r.id), Exited: has(targetExited), Spec: TargetSpec{
		PID: int(w.pid()), Cgroup: r.attrs.text(attrPath), All: TargetKind(w.kind()) == TargetAll, Tag: w.tag(),
		Labels: Labels{packed: string(r.attrs.find(attrLabels))}, Exclude: has(targetExclude),
		Descendants: has(targetDescendants), AfterExec: has(targetAfterExec), UntilDisconnect: has(targetUntilDisconnect),
		Pattern: NewPattern(TargetKind(w.kind()), r.attrs.text(attrPattern)),
	}}, nil
}
