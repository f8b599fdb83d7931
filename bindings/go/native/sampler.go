//go:build linux

package native

// #include <stackring/sampler.h>
// void stackringLog(void *, uint32_t, char *);
import "C"

import (
	"cmp"
	"io"
	"log/slog"
	"math"
	"os"
	"runtime"
	"runtime/cgo"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/internal/bridge"
)

// SamplerOptions configures [NewSampler]. Nil or zero asks for the defaults, given last.
type SamplerOptions struct {
	MaxMemory        uint64        // bytes for all that it holds, in the kernel too; 1 GiB and 4 MiB a CPU
	RingSize         uint64        // bytes, rounded up to a power of two; 256 KiB a CPU, 4 to 64 MiB
	TableBudget      uint64        // bytes for unwind tables, taken as they are needed; 128 MiB
	MaxDepth         uint32        // user frames in a sample, up to 16,384; 2,048
	MaxTailCalls     uint32        // each lets the kernel walk 512 more frames; 32. See NoTailCalls.
	SnapshotSize     uint32        // bytes of stack copied for a deferred sample; 2 MiB, also the most
	BurstSize        uint64        // the least bytes for deferred samples to wait in; raise it for a frequent probe
	MaxProcesses     uint32        // followed at one time; 16,384
	MaxFiles         uint32        // descriptors held on modules; 256
	Latency          time.Duration // between watermarks, which also wake the reader; 100 ms, or 1 s while idle
	UnsafeKernel     bool          // run even where the kernel is known to crash, or to harm the target
	Frames           FramesMode    // what stacks show of a language runtime; FramesMixed
	NoCompiledMethod bool          // leave out the method that a JVM's compiler thread is compiling
	Timeout          time.Duration // for AddTarget, EnableEvent and Connect, which may still take effect; 2 minutes
	Logger           *slog.Logger  // gets warnings, and at the debug level libbpf's and the verifier's messages; none
	Variables        []string      // of the environment, to put among each process's labels; none
}

// A FramesMode says what a stack shows of a language runtime. One without managed frames is the same
// in all modes.
type FramesMode uint64

const (
	FramesMixed   FramesMode = C.STACKRING_FRAMES_MIXED   // managed frames in their place among the others
	FramesManaged FramesMode = C.STACKRING_FRAMES_MANAGED // only those
	FramesNative  FramesMode = C.STACKRING_FRAMES_NATIVE  // none: no runtime's memory is read
)

// NoTailCalls is the value of MaxTailCalls that allows none.
const NoTailCalls = math.MaxUint32

// A Sampler takes samples and writes them to a ring. It does its work on threads of its own, and is
// safe for concurrent use.
//
// To get every sample, call Stop, read to the end of the stream, and only then call Close.
type Sampler struct {
	mutex  sync.RWMutex                // calls share it, so that none waits for a slow one
	c      *C.struct_stackring_sampler // nil once closed
	reader io.Closer                   // the ring's one reader, once there is one
	logger *cgo.Handle                 // in C memory; or nil
	memory arena
}

// NewSampler loads the BPF programs, which needs root, or CAP_BPF and CAP_PERFMON. Nothing is sampled
// until there is an event and a target.
func NewSampler(options *SamplerOptions) (*Sampler, error) {
	o := cmp.Or(options, &SamplerOptions{})
	if o.Latency < 0 || o.Latency.Milliseconds() >= math.MaxUint32 {
		return nil, invalid("the latency is out of range")
	}
	c := C.struct_stackring_sampler_options{
		size:           C.sizeof_struct_stackring_sampler_options,
		max_memory:     C.uint64_t(o.MaxMemory),
		ring_size:      C.uint64_t(o.RingSize),
		table_budget:   C.uint64_t(o.TableBudget),
		max_depth:      C.uint32_t(o.MaxDepth),
		max_tail_calls: C.uint32_t(o.MaxTailCalls),
		snapshot_size:  C.uint32_t(o.SnapshotSize),
		burst_size:     C.uint64_t(o.BurstSize),
		max_processes:  C.uint32_t(o.MaxProcesses),
		max_files:      C.uint32_t(o.MaxFiles),
		latency_ms:     C.uint32_t(bridge.Milliseconds(o.Latency)),
		timeout_ms:     C.uint64_t(bridge.Milliseconds(o.Timeout)),
		frames:         C.uint64_t(o.Frames),
		flags: flagIf[C.uint64_t](o.NoCompiledMethod, C.STACKRING_SAMPLER_NO_COMPILED_METHOD) |
			flagIf[C.uint64_t](o.UnsafeKernel, C.STACKRING_SAMPLER_UNSAFE_KERNEL),
	}
	s := &Sampler{}
	if c.variables, c.variable_count = s.memory.strings(o.Variables); s.memory.err != nil {
		defer s.memory.free()
		return nil, s.memory.err
	}
	if o.Logger != nil {
		s.logger = &allocate[cgo.Handle](&s.memory, 1)[0]
		*s.logger = cgo.NewHandle(o.Logger)
		c.log, c.log_context = (*[0]byte)(C.stackringLog), unsafe.Pointer(s.logger)
	}
	var handle *C.struct_stackring_sampler
	var e C.struct_stackring_error
	if err := check(C.stackring_sampler_open(&c, &handle, &e), &e); err != nil {
		s.Close()
		return nil, err
	}
	s.c = handle
	return s, nil
}

// Close detaches the sampler, and closes the reader or Stream of its ring.
func (s *Sampler) Close() (err error) {
	s.mutex.Lock()
	handle, reader, logger, memory := s.c, s.reader, s.logger, s.memory
	s.c, s.reader, s.logger, s.memory = nil, nil, nil, arena{}
	s.mutex.Unlock()

	// A Stream's symbolizer calls into the sampler, and any reader would wait for it in vain.
	if reader != nil {
		err = reader.Close()
	}
	C.stackring_sampler_close(handle)
	if logger != nil {
		logger.Delete()
	}
	memory.free()
	return err
}

// use runs f unless the sampler is closed.
func (s *Sampler) use(f func() error) error {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if s.c == nil {
		return errClosed
	}
	return f()
}

// call is use for one C call, and gives its result if that is not an error.
func (s *Sampler) call(f func(*C.struct_stackring_error) C.int) (result C.int, err error) {
	err = s.use(func() error {
		var e C.struct_stackring_error
		result = f(&e)
		return check(result, &e)
	})
	return max(result, 0), err
}

// OpenRing hands the ring to the pure Go reader. That is the cheapest way to get samples, but their
// frames have only modules and addresses. The ring has one reader ever: this or [Sampler.OpenStream].
func (s *Sampler) OpenRing() (*stackring.Reader, error) {
	return claimRing(s, func(ring *C.struct_stackring_ring) (*stackring.Reader, error) {
		return stackring.OpenRing(stackring.Ring{
			FD: int(ring.fd), PageSize: int(ring.page_size), DataSize: int(ring.data_size),
		})
	})
}

// OpenStream hands the ring to the C reader. Its symbolizer gets files from the sampler, so it can name
// frames in containers and in deleted files.
func (s *Sampler) OpenStream(options *SymbolOptions) (*Stream, error) {
	return claimRing(s, func(ring *C.struct_stackring_ring) (*Stream, error) {
		var reader *C.struct_stackring_reader
		var e C.struct_stackring_error
		if err := check(C.stackring_reader_open_ring(ring, &reader, &e), &e); err != nil {
			return nil, err
		}
		return newStream(reader, s.c, options)
	})
}

func claimRing[T io.Closer](s *Sampler, open func(*C.struct_stackring_ring) (T, error)) (reader T, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.c == nil {
		return reader, errClosed
	} else if s.reader != nil {
		return reader, &stackring.Error{Errno: syscall.EBUSY, Message: "the sampler's ring already has its one reader"}
	}
	ring := C.struct_stackring_ring{size: C.sizeof_struct_stackring_ring}
	C.stackring_sampler_ring(s.c, &ring)
	if reader, err = open(&ring); err == nil {
		s.reader = reader
	}
	return reader, err
}

// AddTarget starts to sample, or to exclude, some threads. The narrowest target decides for a thread:
// its pid, its innermost cgroup, a pattern, then everything.
func (s *Sampler) AddTarget(target stackring.TargetSpec) (stackring.TargetID, error) {
	kind, err := target.Kind()
	if err != nil {
		return 0, err
	}
	var memory arena
	defer memory.free()
	c := C.struct_stackring_target_options{
		size:    C.sizeof_struct_stackring_target_options,
		kind:    C.uint32_t(kind),
		pid:     C.int32_t(target.PID),
		cgroup:  memory.optional(target.Cgroup),
		pattern: memory.optional(target.Pattern.Text()),
		tag:     C.uint64_t(target.Tag),
		flags: flagIf[C.uint32_t](target.Exclude, C.STACKRING_TARGET_EXCLUDE) |
			flagIf[C.uint32_t](target.Descendants, C.STACKRING_TARGET_DESCENDANTS) |
			flagIf[C.uint32_t](target.AfterExec, C.STACKRING_TARGET_AFTER_EXEC) |
			flagIf[C.uint32_t](target.UntilDisconnect, C.STACKRING_TARGET_UNTIL_DISCONNECT),
	}
	c.labels, c.label_count = memory.pairs(target.Labels.All())
	if target.PIDFD != nil {
		defer runtime.KeepAlive(target.PIDFD)
		c.pid, c.flags = C.int32_t(target.PIDFD.Fd()), c.flags|C.STACKRING_TARGET_PIDFD
	}
	if memory.err != nil {
		return 0, memory.err
	}
	id, err := s.call(func(e *C.struct_stackring_error) C.int { return C.stackring_sampler_add_target(s.c, &c, e) })
	return stackring.TargetID(id), err
}

// RemoveTarget undoes [Sampler.AddTarget].
func (s *Sampler) RemoveTarget(id stackring.TargetID) error {
	_, err := s.call(func(e *C.struct_stackring_error) C.int {
		return C.stackring_sampler_remove_target(s.c, C.int(id), e)
	})
	return err
}

// Targets lists the sampler's targets.
func (s *Sampler) Targets() (targets []stackring.TargetInfo, err error) {
	for c := (C.struct_stackring_target_info{size: C.sizeof_struct_stackring_target_info}); ; {
		id, err := s.call(func(e *C.struct_stackring_error) C.int {
			return C.stackring_sampler_next_target(s.c, C.int(c.id), &c, e)
		})
		if id == 0 {
			return targets, err
		}
		labels := map[string]string{}
		for texts := strings.Split(C.GoStringN(&c.labels[0], C.int(c.labels_size)), "\x00"); len(texts) > 2; texts = texts[2:] {
			labels[texts[0]] = texts[1]
		}
		has := func(flag C.uint32_t) bool { return c.flags&flag != 0 }
		targets = append(targets, stackring.TargetInfo{
			ID: stackring.TargetID(id), Exited: has(C.STACKRING_TARGET_EXITED),
			Spec: stackring.TargetSpec{
				PID: int(c.pid), Cgroup: C.GoString(&c.cgroup[0]), All: c.kind == C.STACKRING_TARGET_ALL,
				Tag: uint64(c.tag), Labels: stackring.NewLabels(labels), Exclude: has(C.STACKRING_TARGET_EXCLUDE),
				Descendants: has(C.STACKRING_TARGET_DESCENDANTS), AfterExec: has(C.STACKRING_TARGET_AFTER_EXEC),
				Pattern: stackring.NewPattern(stackring.TargetKind(c.kind), C.GoString(&c.pattern[0])),
			},
		})
	}
}

// OpenFile is as [stackring.Client.OpenFile].
func (s *Sampler) OpenFile(id string) (*os.File, error) {
	var memory arena
	defer memory.free()
	name := memory.string(id)
	if memory.err != nil {
		return nil, memory.err
	}
	fd, err := s.call(func(e *C.struct_stackring_error) C.int { return C.stackring_sampler_open_file(s.c, name, e) })
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), id), nil
}

// EnableEvent turns an event on, or changes its rate.
func (s *Sampler) EnableEvent(event stackring.EventSpec) (stackring.EventID, error) {
	var memory arena
	defer memory.free()
	c := C.struct_stackring_event_options{
		size:        C.sizeof_struct_stackring_event_options,
		name:        memory.optional(event.Name),
		frequency:   C.uint32_t(event.Frequency),
		period:      C.uint64_t(event.Period),
		target:      C.uint32_t(event.Target),
		duration_ms: C.uint32_t(bridge.Milliseconds(event.Duration)),
	}
	if memory.err != nil {
		return 0, memory.err
	}
	id, err := s.call(func(e *C.struct_stackring_error) C.int { return C.stackring_sampler_enable_event(s.c, &c, e) })
	return stackring.EventID(id), err
}

// DisableTargetEvent ends a target's own setting of an event. It goes back to the general one, if any.
func (s *Sampler) DisableTargetEvent(id stackring.EventID, target stackring.TargetID) error {
	_, err := s.call(func(e *C.struct_stackring_error) C.int {
		return C.stackring_sampler_disable_target_event(s.c, C.int(id), C.int(target), e)
	})
	return err
}

// DisableEvent turns an event off for all targets.
func (s *Sampler) DisableEvent(id stackring.EventID) error {
	_, err := s.call(func(e *C.struct_stackring_error) C.int {
		return C.stackring_sampler_disable_event(s.c, C.int(id), e)
	})
	return err
}

// Connect lets a BPF program ask for stacks, as a new event.
func (s *Sampler) Connect(connection stackring.Connection) (stackring.EventID, error) {
	var memory arena
	defer memory.free()
	c := C.struct_stackring_connection{
		size:        C.sizeof_struct_stackring_connection,
		name:        memory.optional(connection.Name),
		unit:        C.uint32_t(connection.Unit),
		program_fd:  C.int(connection.ProgramFD),
		asked_fd:    C.int(connection.AskedFD),
		walker_fd:   C.int(connection.WalkerFD),
		attach_type: C.uint32_t(connection.AttachType),
	}
	if memory.err != nil {
		return 0, memory.err
	}
	id, err := s.call(func(e *C.struct_stackring_error) C.int { return C.stackring_sampler_connect(s.c, &c, e) })
	return stackring.EventID(id), err
}

// SetTraceMap has samples carry the trace that a BPF map has for their thread; [stackring.NoTraceMap]
// ends that. The map is as for [stackring.Client.SetTraceMap].
func (s *Sampler) SetTraceMap(fd int) error {
	_, err := s.call(func(e *C.struct_stackring_error) C.int {
		return C.stackring_sampler_set_trace_map(s.c, C.int(fd), e)
	})
	return err
}

// Counters gives the sampler's own statistics, by name.
func (s *Sampler) Counters() (counters map[string]uint64, err error) {
	err = s.use(func() error {
		counters = map[string]uint64{}
		for index := C.uint(0); ; index++ {
			var value C.uint64_t
			name := C.stackring_sampler_counter(s.c, index, &value)
			if name == nil {
				return nil
			}
			counters[C.GoString(name)] = uint64(value)
		}
	})
	return counters, err
}

// Flush asks for a watermark later than now. It does not wait for it.
func (s *Sampler) Flush() error {
	return s.use(func() error { C.stackring_sampler_flush(s.c); return nil })
}

// Stop ends sampling for good. The stream ends once all samples have been delivered or counted as lost.
func (s *Sampler) Stop() error {
	return s.use(func() error { C.stackring_sampler_stop(s.c); return nil })
}

// WriteShim writes the library to name in LD_PRELOAD, and in the event "alloc:PATH", to an empty file.
// The period is the bytes between samples; 0 for 512 KiB. While any process has the file's path in its
// environment, no other user must be able to create a file there.
func WriteShim(file *os.File, period uint64) error {
	defer runtime.KeepAlive(file) // or its finalizer could close the descriptor under C
	var e C.struct_stackring_error
	return check(C.stackring_shim_write(C.int(file.Fd()), C.uint64_t(period), &e), &e)
}
