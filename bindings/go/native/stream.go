//go:build linux

package native

// #include <stackring/client.h>
// #include <stackring/relay.h>
import "C"

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"syscall"

	stackring "github.com/stackring/stackring/bindings/go"
)

// SymbolOptions configures the symbolizer of a [Stream]. Nil or zero asks for the defaults.
type SymbolOptions struct {
	Folders         []string // with copies of binaries and debug files, searched before the system's
	MaxMemory       uint64   // bytes for tables; 0 for 2 GiB. A module that does not fit gets a Shortfall.
	MaxFiles        uint32   // descriptors held on the maps that JIT compilers write; 0 for 64
	Mangled         bool     // leave C++ and Rust names in reports as the linker sees them
	NoLines         bool     // look up functions only: no files, lines or inlined calls
	Offline         bool     // ignore DEBUGINFOD_URLS; a download can take minutes, and cannot be cancelled
	MaxReaderMemory uint64   // bytes for the stream's own definitions and names; 0 for 1 GiB
}

// A Shortfall is a module whose names are incomplete.
type Shortfall struct {
	Module  string // a path, or "[jit]"
	BuildID string // in hexadecimal
	Unnamed uint64 // distinct addresses without a function; 0 if only lines are missing
	Message string // the cause and the remedy
}

// A purpose is what a stream is read for. Reports need open samples joined with their completions and
// captures need them apart, so the C reader can serve only one.
type purpose int

const (
	undecided purpose = iota
	forReports
	forCaptures
	forReader
)

// A Stream is the C library's reader and symbolizer. Use it in one of three ways: for reports
// ([Stream.Export], [Stream.NewReport]), for captures ([Stream.WriteCapture]), or for named samples
// ([Stream.Reader]). The last may also follow the first, and take the rest of the stream.
//
// It is safe for concurrent use, but calls that read or report take turns.
type Stream struct {
	lifetime context.Context // ends when Close is called
	end      context.CancelCauseFunc

	turn       sync.Mutex // held for the whole of each call that uses the following
	reader     *C.struct_stackring_reader
	symbolizer *C.struct_stackring_symbolizer
	reports    map[*Report]struct{}
	relay      *C.struct_stackring_relay // of Reader

	mutex      sync.Mutex // guards the following, and is never held for long
	purpose    purpose
	totals     stackring.Totals
	shortfalls []Shortfall
}

// Open reads the capture at path. If that is a pipe, Open waits for its first bytes.
func Open(path string, options *SymbolOptions) (*Stream, error) {
	var memory arena
	defer memory.free()
	name := memory.string(path)
	if memory.err != nil {
		return nil, memory.err
	}
	var reader *C.struct_stackring_reader
	var e C.struct_stackring_error
	if err := checkRead(C.stackring_reader_open_path(name, &reader, &e), &e); err != nil {
		return nil, err
	}
	// A read that blocked within C could not be cancelled.
	if err := syscall.SetNonblock(int(C.stackring_reader_fd(reader)), true); err != nil {
		C.stackring_reader_close(reader)
		return nil, err
	}
	return newStream(reader, nil, options)
}

// Attach reads a ring of the server at socket, and waits up to 30 seconds for it. To control that
// server, use a [stackring.Client].
func Attach(socket string, attach *stackring.AttachOptions, options *SymbolOptions) (*Stream, error) {
	var memory arena
	defer memory.free()
	o := cmp.Or(attach, &stackring.AttachOptions{})
	name, ring := memory.string(socket), memory.optional(o.Name)
	if memory.err != nil {
		return nil, memory.err
	}
	var client *C.struct_stackring_client
	var e C.struct_stackring_error
	if err := check(C.stackring_client_open(name, &client, &e), &e); err != nil {
		return nil, err
	}
	defer C.stackring_client_close(client)

	var reader *C.struct_stackring_reader
	var result C.int
	if ring == nil {
		result = C.stackring_client_attach(client, C.uint64_t(o.RingSize), &reader, &e)
	} else {
		result = C.stackring_client_resume(client, ring, C.uint64_t(o.RingSize), &reader, &e)
	}
	if err := check(result, &e); err != nil {
		return nil, err
	}
	return newStream(reader, nil, options)
}

// newStream takes over reader, even if it fails. The sampler may be nil.
func newStream(reader *C.struct_stackring_reader, sampler *C.struct_stackring_sampler, options *SymbolOptions) (*Stream, error) {
	o := cmp.Or(options, &SymbolOptions{})
	C.stackring_reader_set_max_memory(reader, C.uint64_t(o.MaxReaderMemory))
	c := C.struct_stackring_symbolizer_options{
		size:       C.sizeof_struct_stackring_symbolizer_options,
		max_memory: C.uint64_t(o.MaxMemory),
		max_files:  C.uint32_t(o.MaxFiles),
		flags: flagIf[C.uint32_t](o.Mangled, C.STACKRING_SYMBOLIZER_MANGLED) |
			flagIf[C.uint32_t](o.NoLines, C.STACKRING_SYMBOLIZER_NO_LINES) |
			flagIf[C.uint32_t](o.Offline, C.STACKRING_SYMBOLIZER_OFFLINE),
	}
	var memory arena
	defer memory.free()
	c.folders, c.folder_count = memory.strings(o.Folders)
	if sampler != nil {
		C.stackring_sampler_supply_files(sampler, &c)
	}
	var symbolizer *C.struct_stackring_symbolizer
	var e C.struct_stackring_error
	err := memory.err
	if err == nil {
		err = check(C.stackring_symbolizer_open(reader, &c, &symbolizer, &e), &e)
	}
	if err != nil {
		C.stackring_reader_close(reader)
		return nil, err
	}
	s := &Stream{reader: reader, symbolizer: symbolizer, reports: map[*Report]struct{}{}}
	s.lifetime, s.end = context.WithCancelCause(context.Background())
	return s, nil
}

// Close interrupts any call that is reading, waits for it, and frees the stream and its reports.
func (s *Stream) Close() error {
	s.end(errClosed)
	s.turn.Lock()
	defer s.turn.Unlock()
	for report := range s.reports {
		report.free()
	}
	C.stackring_relay_close(s.relay)
	C.stackring_symbolizer_close(s.symbolizer)
	C.stackring_reader_close(s.reader)
	s.relay, s.symbolizer, s.reader = nil, nil, nil
	return nil
}

// Commit is as [stackring.Reader.Commit], for a stream that serves reports or captures. Call it once
// they are safely stored.
func (s *Stream) Commit() error {
	return s.use(func() error {
		if s.relay != nil {
			return invalid("a Stream reads ahead of its Reader; to commit, use the one from Client.Attach")
		}
		var e C.struct_stackring_error
		return check(C.stackring_reader_commit(s.reader, &e), &e)
	})
}

// Totals gives the counts, as of when reading last returned or had to wait.
func (s *Stream) Totals() stackring.Totals {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.totals
}

// Shortfalls lists the modules that could not be named in full, as of the same moment as Totals.
func (s *Stream) Shortfalls() []Shortfall {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.shortfalls)
}

// publish copies what Totals and Shortfalls give, so that they need not wait for their turn.
func (s *Stream) publish() {
	c := C.struct_stackring_totals{size: C.sizeof_struct_stackring_totals}
	C.stackring_reader_totals(s.reader, &c)
	var shortfalls []Shortfall
	for {
		f := C.stackring_symbolizer_shortfall(s.symbolizer, C.size_t(len(shortfalls)))
		if f == nil {
			break
		}
		shortfalls = append(shortfalls, Shortfall{
			Module: C.GoString(f.module), BuildID: C.GoString(f.build_id),
			Unnamed: uint64(f.unnamed), Message: C.GoString(f.message),
		})
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.shortfalls = shortfalls
	s.totals = stackring.Totals{
		Taken: uint64(c.taken), Delivered: uint64(c.delivered), Lost: uint64(c.lost), Throttled: uint64(c.throttled),
	}
}

// dedicate settles the stream's purpose, or fails if it has another.
func (s *Stream) dedicate(p purpose) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case s.lifetime.Err() != nil:
		return errClosed
	case s.purpose == forReader || s.purpose != undecided && (s.purpose == forCaptures) != (p == forCaptures):
		return invalid("a Stream serves either captures, or reports and at last one Reader")
	}
	s.purpose = p
	return nil
}

// use runs f in its turn, unless the stream is closed.
func (s *Stream) use(f func() error) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.reader == nil {
		return errClosed
	}
	return f()
}
