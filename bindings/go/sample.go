package stackring

import (
	"cmp"
	"iter"
	"strings"
	"time"
)

// A Sample is one call stack of one thread.
//
// Its fields may be kept. Its methods borrow from the [Reader], and panic once that has been asked
// for another record; use [Sample.Clone] to keep a whole sample. What they borrow is a copy, never
// the ring itself, so closing the reader takes nothing away.
type Sample struct {
	Time   time.Duration
	Weight uint64 // in Event.Unit

	// These are never nil. One that the stream does not give points to a zero value.
	Event   *Event
	Process *Process
	Cgroup  *Cgroup
	Target  *Target

	Thread string // the thread's name
	TID    int
	CPU    int
	End    End
	Flags  SampleFlags

	loan loan
}

// Service gives the name of the sample's service. It is the first that there is of: the label
// "service.name" of its target and of its process, its cgroup's systemd service, the name of its
// executable, and that of its process.
func (s Sample) Service() string {
	const key = "service.name"

	executable := cmp.Or(s.Process.Program, &Module{}).Path
	return cmp.Or(s.Target.Labels.Get(key), s.Process.Labels.Get(key), s.Cgroup.Service,
		executable[strings.LastIndex(executable, "/")+1:], s.Process.Name)
}

// PairKey gives the key that the [Release] of a held sample will have.
func (s Sample) PairKey() (uint64, bool) { return s.loan.open().attrs.u64(attrPairKey) }

// Address gives the address of the lock that was waited for.
func (s Sample) Address() (uint64, bool) { return s.loan.open().attrs.u64(attrAddress) }

// Since gives the time at which a wait began, if that is not the sample's own time.
func (s Sample) Since() (uint64, bool) { return s.loan.open().attrs.u64(attrSince) }

// InUse gives the bytes in use that a held sample stands for, if that is not its weight.
func (s Sample) InUse() (uint64, bool) { return s.loan.open().attrs.u64(attrInUse) }

// Cookie gives the number from the BPF program that asked for the stack.
func (s Sample) Cookie() (uint64, bool) { return s.loan.open().attrs.u64(attrCookie) }

// TraceID gives the W3C trace id.
func (s Sample) TraceID() (id [16]byte, ok bool) {
	ok = s.fixed(attrTraceID, id[:])
	return id, ok
}

// SpanID gives the W3C span id.
func (s Sample) SpanID() (id [8]byte, ok bool) {
	ok = s.fixed(attrSpanID, id[:])
	return id, ok
}

func (s Sample) fixed(kind uint16, into []byte) bool {
	value := s.loan.open().attrs.find(kind)
	if len(value) < len(into) {
		return false
	}
	copy(into, value)
	return true
}

// Labels yields the key and the value of each of the sample's own labels. Its Target has more.
func (s Sample) Labels() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for key, value := range (Labels{packed: string(s.loan.open().attrs.find(attrLabels))}).All() {
			if !yield(key, value) {
				return
			}
			s.loan.open() // the loop's body may have advanced the reader
		}
	}
}

// Clone gives a sample that borrows nothing. It keeps the names that its frames have now, and is
// safe for concurrent use.
func (s Sample) Clone() Sample { return s.cloneInto(new(body)) }

// cloneInto reuses the memory of b.
func (s Sample) cloneInto(b *body) Sample {
	from := s.loan.open()
	b.attrs = append(b.attrs[:0], from.attrs...)
	b.words = append(b.words[:0], from.words...)
	b.modules, b.namings, b.names = b.modules[:0], b.namings[:0], nil

	// The stream will reuse its module ids, so each frame's id becomes its own index instead.
	words := b.words
	for frame := range s.Frames() {
		le.PutUint16(words[0][bitModule/8:], uint16(len(b.modules)))
		if words[0].value()&frameWide != 0 {
			words = words[1:]
		}
		words = words[1:]
		b.namings = append(b.namings, from.naming(len(b.modules), frame))
		b.modules = append(b.modules, frame.Module)
	}
	s.loan = loan{b, b.generation}
	return s
}

// A body is the part of a sample whose size varies. A reader has one, and lends it to each sample
// in turn. A clone has its own.
type body struct {
	generation uint64
	words      []word
	attrs      attributes
	modules    []*Module // by the ids in words

	// Frames are named by the reader's tables or, if names is nil, by what was found there earlier.
	names   *names
	process uint64
	namings []naming
}

func (b *body) naming(index int, frame Frame) naming {
	if b.names == nil {
		return b.namings[index]
	}
	return b.names.find(frame, b.process)
}

func (b *body) check(generation uint64) {
	if b.generation != generation {
		panic("stackring: Sample used after its Reader advanced; keep a Clone instead")
	}
}

// A loan is the right to read a body until its generation changes.
type loan struct {
	body       *body
	generation uint64
}

var emptyBody body // of the zero Sample

func (l loan) open() *body {
	if l.body == nil {
		return &emptyBody
	}
	l.body.check(l.generation)
	return l.body
}
