//go:build linux

package native

// #include <stackring/report.h>
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// Formats lists the formats of reports, such as "pprof", "otlp", "folded" and "flamegraph".
func Formats() (formats []string) {
	for {
		name := C.stackring_report_format(C.uint(len(formats)))
		if name == nil {
			return formats
		}
		formats = append(formats, C.GoString(name))
	}
}

// ReportOptions configures a report. Nil or zero asks for the defaults.
type ReportOptions struct {
	Format     string            // one of Formats; "" for "top"
	Limit      uint32            // functions in "top"; 0 for 20
	Title      string            // of a "flamegraph"
	Attributes map[string]string // for the resources of "otlp"
	Gzip       bool              // compress "otlp", as "pprof" always is
	InUse      bool              // only the allocations not freed; not for "jsonl", "perf-script" or "stats"
	Filter     Filter
}

// A Filter selects the samples that match each field that is set.
type Filter struct {
	PIDs        []int  // any of these
	Container   string // the start of a container id
	Thread      string // a pattern for the thread's name, as for fnmatch(3)
	Event       string
	From, Until time.Duration // since the stream began; Until itself is outside
}

// A Report turns the samples that [Stream.Feed] adds to it into a profile.
type Report struct {
	stream  *Stream // whose turn guards the following
	c       *C.struct_stackring_report
	memory  arena
	output  io.Writer
	failure error // of output

	// C writes to memory, and Go passes that on between calls. So no Writer ever runs above C frames.
	file   *C.FILE
	buffer *memoryFile
}

// A memoryFile is where open_memstream keeps its results. It lives in C memory.
type memoryFile struct {
	data *C.char
	size C.size_t
}

// Export writes one report to w, of all from here to the end of the stream or until ctx is done.
//
// The report is also completed if ctx is done or the stream is damaged or cut short, and that error is
// then returned. So calling Export again and again with a timeout gives a series of profiles in which
// each sample counts once.
func (s *Stream) Export(ctx context.Context, w io.Writer, options *ReportOptions) error {
	report, err := s.NewReport(w, options)
	if err != nil {
		return err
	}
	defer report.Close()
	err = s.Feed(ctx, report)
	return cmp.Or(report.Finish(), err)
}

// NewReport starts a report on w, which must not call the methods of the stream or its reports.
func (s *Stream) NewReport(w io.Writer, options *ReportOptions) (*Report, error) {
	if err := s.dedicate(forReports); err != nil {
		return nil, err
	}
	r := &Report{stream: s, output: w}
	err := s.use(func() error {
		s.reports[r] = struct{}{}
		return r.open(cmp.Or(options, &ReportOptions{}))
	})
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Feed reads the stream and adds its samples to each of the reports, which must be its own. It
// returns nil at the end of the stream. If it returns the error of a done ctx, it can be called again.
func (s *Stream) Feed(ctx context.Context, reports ...*Report) error {
	if err := s.dedicate(forReports); err != nil {
		return err
	}
	return s.use(func() error {
		for _, r := range reports {
			if r.stream != s {
				return invalid("the report belongs to another stream")
			} else if r.c == nil {
				return errClosed
			}
		}
		return s.pump(ctx, true, func(b *batch) (err error) {
			for _, r := range reports {
				err = cmp.Or(err, r.add(b)) // one that fails must not cost the others a batch
			}
			return err
		})
	})
}

// Finish writes the rest of the report, and closes it.
func (r *Report) Finish() error {
	return r.stream.use(func() error {
		if r.c == nil {
			return errClosed
		}
		defer r.free()
		var e C.struct_stackring_error
		if err := check(C.stackring_report_finish(r.c, &e), &e); err != nil {
			return err
		}
		return r.flush()
	})
}

// Close abandons the report, unless it has been finished. It does not close the Writer. If a Feed is
// under way, Close waits for that.
func (r *Report) Close() error {
	r.stream.turn.Lock()
	defer r.stream.turn.Unlock()
	r.free()
	return nil
}

func (r *Report) open(o *ReportOptions) error {
	c := C.struct_stackring_report_options{
		size:       C.sizeof_struct_stackring_report_options,
		symbolizer: r.stream.symbolizer,
		format:     r.memory.optional(o.Format),
		limit:      C.uint32_t(o.Limit),
		title:      r.memory.optional(o.Title),
		flags: flagIf[C.uint32_t](o.Gzip, C.STACKRING_REPORT_GZIP) |
			flagIf[C.uint32_t](o.InUse, C.STACKRING_REPORT_IN_USE),
	}
	var attributes []string
	for _, key := range slices.Sorted(maps.Keys(o.Attributes)) {
		if strings.Contains(key, "=") {
			return invalid(fmt.Sprintf("the attribute's key %q holds '='", key))
		}
		attributes = append(attributes, key+"="+o.Attributes[key])
	}
	c.attributes, c.attribute_count = r.memory.strings(attributes)
	if err := cmp.Or(o.Filter.set(&c, &r.memory), r.memory.err); err != nil {
		return err
	}

	r.buffer = &allocate[memoryFile](&r.memory, 1)[0]
	var err error
	if r.file, err = C.open_memstream(&r.buffer.data, &r.buffer.size); r.file == nil {
		return os.NewSyscallError("open_memstream", err)
	}
	var handle *C.struct_stackring_report
	var e C.struct_stackring_error
	err = check(C.stackring_report_open(r.stream.reader, r.file, &c, &handle, &e), &e)
	r.c = handle
	return err
}

func (f *Filter) set(c *C.struct_stackring_report_options, memory *arena) error {
	if f.From < 0 || f.Until < 0 {
		return invalid("a filter's times cannot be negative")
	}
	c.from_ns, c.until_ns = C.uint64_t(f.From), C.uint64_t(f.Until)
	c.container, c.thread, c.event = memory.optional(f.Container), memory.optional(f.Thread), memory.optional(f.Event)
	if len(f.PIDs) == 0 {
		return nil
	}
	pids := allocate[C.uint32_t](memory, len(f.PIDs))
	for i, pid := range f.PIDs {
		if pid < 0 || pid > math.MaxInt32 {
			return invalid(fmt.Sprintf("%d is not a pid", pid))
		}
		pids[i] = C.uint32_t(pid)
	}
	c.pids, c.pid_count = &pids[0], C.size_t(len(pids))
	return nil
}

func (r *Report) add(b *batch) error {
	var e C.struct_stackring_error
	if err := check(C.stackring_report_add(r.c, &b.records[0], b.count, &e), &e); err != nil {
		return err
	}
	return r.flush()
}

// flush passes on what C has written. A failure is final, since the output then has a hole.
func (r *Report) flush() error {
	if result, err := C.fflush(r.file); result != 0 {
		return os.NewSyscallError("fflush", err)
	}
	if r.buffer.size == 0 {
		return r.failure
	}
	// A Writer that wrongly keeps its argument must not be left with C's memory.
	written := slices.Clone(unsafe.Slice((*byte)(unsafe.Pointer(r.buffer.data)), r.buffer.size))
	C.rewind(r.file)
	if r.failure == nil {
		_, r.failure = r.output.Write(written)
	}
	return r.failure
}

func (r *Report) free() {
	C.stackring_report_close(r.c)
	if r.file != nil {
		C.fclose(r.file)
		r.memory.blocks = append(r.memory.blocks, unsafe.Pointer(r.buffer.data))
	}
	r.c, r.file, r.buffer = nil, nil, nil
	r.memory.free()
	delete(r.stream.reports, r)
}
