package stackring

import (
	"iter"
	"unsafe"
)

// A Frame is one entry of a call stack.
type Frame struct {
	// The compiler keeps a struct in registers only if it has at most four fields, hence Flags.

	Module  *Module // nil for JIT code, and for code in no known module
	Address uint64  // relative to Module, if there is one
	Kind    FrameKind
	Flags   FrameFlags
}

// FrameFlags says how a frame was found.
type FrameFlags uint8

const (
	// FrameExact marks an instruction that was interrupted. Any other frame is a return address.
	FrameExact FrameFlags = 1 << iota
	// FrameGuessed marks a frame that was found through a frame pointer. Callers of the frame before
	// it may be missing.
	FrameGuessed
)

// LookupAddress gives the address by which the frame is named. A return address follows its call,
// and may belong to another line or function.
func (f Frame) LookupAddress() uint64 {
	if f.Flags&FrameExact != 0 {
		return f.Address
	}
	return f.Address - 1
}

// Language says what sort of code the frame is in, such as "native" or "perl": its module's
// language, or else the name of its Kind. Like any name from a stream, it may hold control characters.
func (f Frame) Language() string {
	if f.Module != nil && f.Module.Language != "" {
		return f.Module.Language
	}
	return f.Kind.String()
}

// A Location is a function that is active in a frame. What is not known is zero.
type Location struct {
	Frame
	Function    string // demangled
	LinkageName string // as the linker sees it
	File        string
	Line        int
	Inlined     bool // into the next Location, which has the same Frame
	Approximate bool // the Frame's lines and inlined calls are those of an instruction nearby

	// FunctionAddress is where the function starts, counted as Address is, unless it is inlined. In
	// stripped code it tells functions apart although they have no name.
	FunctionAddress uint64
}

// A word is 8 bytes of frames. Indexing these, and not bytes, rids the loop over frames of its
// bounds checks.
type word [wordSize]byte

func (w *word) value() uint64 { return le.Uint64(w[:]) }

func asWords(bytes []byte) []word {
	if len(bytes) < wordSize {
		return nil
	}
	return unsafe.Slice((*word)(bytes), len(bytes)/wordSize)
}

// Frames yields the stack without names: leaf first, the kernel's frames before the user's.
func (s Sample) Frames() iter.Seq[Frame] {
	loan := s.loan
	return func(yield func(Frame) bool) {
		b := loan.open()
		words, modules := b.words, b.modules
		for next := uint(0); next < uint(len(words)); {
			word := words[next].value()
			next++
			frame := Frame{
				Address: word & frameAddressMask,
				Kind:    FrameKind(word >> bitKind),
				Flags:   FrameFlags(word>>bitExact) & (FrameExact | FrameGuessed),
			}
			if id := int(uint16(word >> bitModule)); id < len(modules) {
				frame.Module = modules[id]
			}
			if word&frameWide != 0 {
				if next >= uint(len(words)) {
					return
				}
				frame.Address = words[next].value()
				next++
			}
			if !yield(frame) {
				return
			}
			b.check(loan.generation) // the loop's body may have advanced the reader
		}
	}
}

// Locations yields the stack with the names that the stream has given, in the order of
// [Sample.Frames]. A frame yields one location, preceded by one for each call inlined there.
func (s Sample) Locations() iter.Seq[Location] {
	return func(yield func(Location) bool) {
		index := 0
		for frame := range s.Frames() {
			n := s.loan.body.naming(index, frame)
			index++
			for more := true; more; {
				var next line
				next, more = n.pop()
				if !yield(n.location(frame, next, more)) {
					return
				}
			}
		}
	}
}

func (n *naming) location(frame Frame, at line, inlined bool) Location {
	l := Location{Frame: frame, File: at.file, Line: int(at.number), Inlined: inlined, Approximate: at.approximate}
	f := n.symbol
	if f != nil && !inlined {
		l.FunctionAddress = f.address
	}
	if inlined || f == nil || f.name == "" {
		f = at.function
	}
	if f != nil {
		l.Function, l.LinkageName = f.name, f.linkageName
	}
	return l
}
