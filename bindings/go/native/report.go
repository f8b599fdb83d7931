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
	"slices"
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
	Attributes map[string]string // for the resources of "otlp", and labels in "pprof"
	Gzip       bool              // compress "otlp", as "pprof" always is
	InUse      bool              // only the allocations not freed; not for "jsonl", "perf-script" or "stats"
	MaxMemory  uint64            // bytes for the stacks that are added up; 0 for 1 GiB
	Filter     Filter
}

// A Filter selects the samples that match each field that is set.
type Filter struct {
	PIDs        []int             // any of these
	Tags        []uint64          // of its target: any of these
	Labels      map[string]string // of it, its target or its process: all of these
	Service     string            // a pattern for the name of its service, as for fnmatch(3)
	Cgroup      string            // this one or one below it
	Container   string            // the start of a container id
	Thread      string            // a pattern for the thread's name, as for fnmatch(3)
	Event       string
	From, Until time.Duration // since the stream began; Until itself is outside
}

// A Report turns the samples that [Stream.Feed] adds to it into a profile.
type Report struct {
	stream *Stream // whose turn guards the following
	c      *C.struct_stackring_report
	memory arena
	addsUp bool
	// C writes to memory, and Go passes that on between calls. So no Writer ever runs above C frames.
	output  io.Writer
	failure error // of output
}

// A Profile is the report of the samples that have one value of a label, or is one OTLP request.
type Profile struct {
	Value   string // "" for the samples without the label
	Data    []byte
	Samples uint64
	Start   time.Duration // of the time that it covers; in a resumed ring, first that of the last commit
}

// Profiles is like [Stream.Export], but makes a report for each value of a label, such as "service".
// The format is "pprof" by default. A done ctx is no error here, and io.EOF follows the last profiles.
func (s *Stream) Profiles(ctx context.Context, label string, options *ReportOptions) (profiles []Profile, err error) {
	o := *cmp.Or(options, &ReportOptions{})
	o.Format = cmp.Or(o.Format, "pprof")
	return s.parts(ctx, &o, split{label: label})
}

// Requests is like [Stream.Profiles], but makes as many OTLP requests as it takes for each to have no
// more than maxSize bytes before it is compressed. Only one with a single stack can be larger.
func (s *Stream) Requests(ctx context.Context, maxSize uint64, options *ReportOptions) ([]Profile, error) {
	o := *cmp.Or(options, &ReportOptions{})
	o.Format = cmp.Or(o.Format, "otlp")
	return s.parts(ctx, &o, split{size: cmp.Or(maxSize, math.MaxUint64)})
}

// A split says how a report is made into parts, if it is.
type split struct {
	label string
	size  uint64
}

func (s *Stream) parts(ctx context.Context, o *ReportOptions, by split) (profiles []Profile, err error) {
	r, err := s.newReport(io.Discard, o, by)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err = s.Feed(ctx, r); err == nil {
		err = io.EOF
	} else if err == ctx.Err() {
		err = nil
	}
	failure := r.finish(func() {
		for i := C.size_t(0); C.stackring_report_part(r.c, i) != nil; i++ {
			p := C.stackring_report_part(r.c, i)
			data := slices.Clone(unsafe.Slice((*byte)(p.bytes), p.size))
			profiles = append(profiles, Profile{C.GoString(p.value), data, uint64(p.samples), time.Duration(p.start_ns)})
		}
	})
	if len(profiles) > 0 {
		err = nil // the next call meets it again
	}
	return profiles, cmp.Or(failure, err)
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
	return s.newReport(w, cmp.Or(options, &ReportOptions{}), split{})
}

func (s *Stream) newReport(w io.Writer, o *ReportOptions, by split) (*Report, error) {
	if err := s.dedicate(forReports); err != nil {
		return nil, err
	}
	r := &Report{stream: s, output: w, addsUp: !slices.Contains([]string{"jsonl", "perf-script", "stats"}, o.Format)}
	err := s.use(func() error {
		s.reports[r] = struct{}{}
		return r.open(o, by)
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
		add := func(records **C.struct_stackring_record, count C.size_t) (err error) {
			for _, r := range reports {
				err = cmp.Or(err, r.add(records, count)) // one that fails must not cost the others a batch
			}
			return err
		}
		err := s.pump(ctx, true, func(b *batch) error { return add(&b.records[0], b.count) })
		if err == nil || err != ctx.Err() || !slices.ContainsFunc(reports, func(r *Report) bool { return r.addsUp }) {
			return err
		}
		// A wait that goes on counts in these reports for the part of it that has passed.
		var parts **C.struct_stackring_record
		var e C.struct_stackring_error
		count := C.stackring_reader_split_waits(s.reader, &parts, &e)
		return cmp.Or(check(count, &e), add(parts, C.size_t(max(count, 0))), err)
	})
}

// Finish writes the rest of the report, and closes it.
func (r *Report) Finish() error { return r.finish(func() {}) }

func (r *Report) finish(beforeClosing func()) error {
	return r.stream.use(func() error {
		if r.c == nil {
			return errClosed
		}
		defer r.free()
		var e C.struct_stackring_error
		if err := check(C.stackring_report_finish(r.c, &e), &e); err != nil {
			return err
		}
		beforeClosing()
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

func (r *Report) open(o *ReportOptions, by split) error {
	c := C.struct_stackring_report_options{
		size:             C.sizeof_struct_stackring_report_options,
		symbolizer:       r.stream.symbolizer,
		format:           r.memory.optional(o.Format),
		limit:            C.uint32_t(o.Limit),
		title:            r.memory.optional(o.Title),
		split_by:         r.memory.optional(by.label),
		max_request_size: C.uint64_t(by.size),
		max_memory:       C.uint64_t(o.MaxMemory),
		flags: flagIf[C.uint32_t](o.Gzip, C.STACKRING_REPORT_GZIP) |
			flagIf[C.uint32_t](o.InUse, C.STACKRING_REPORT_IN_USE),
	}
	c.attributes, c.attribute_count = r.memory.pairs(maps.All(o.Attributes))
	if err := cmp.Or(o.Filter.set(&c, &r.memory), r.memory.err); err != nil {
		return err
	}
	var handle *C.struct_stackring_report
	var e C.struct_stackring_error
	err := check(C.stackring_report_open(r.stream.reader, nil, &c, &handle, &e), &e)
	r.c = handle
	return err
}

func (f *Filter) set(c *C.struct_stackring_report_options, memory *arena) error {
	if f.From < 0 || f.Until < 0 {
		return invalid("a filter's times cannot be negative")
	}
	c.from_ns, c.until_ns = C.uint64_t(f.From), C.uint64_t(f.Until)
	c.container, c.thread, c.event = memory.optional(f.Container), memory.optional(f.Thread), memory.optional(f.Event)
	c.labels, c.label_count = memory.pairs(maps.All(f.Labels))
	c.cgroup, c.service = memory.optional(f.Cgroup), memory.optional(f.Service)
	if len(f.Tags) > 0 {
		tags := allocate[uint64](memory, len(f.Tags))
		c.tags, c.tag_count = (*C.uint64_t)(&tags[0]), C.size_t(copy(tags, f.Tags))
	}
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

func (r *Report) add(records **C.struct_stackring_record, count C.size_t) error {
	var e C.struct_stackring_error
	if err := check(C.stackring_report_add(r.c, records, count, &e), &e); err != nil {
		return err
	}
	return r.flush()
}

// flush passes on what C has written. A failure is final, since the output then has a hole.
func (r *Report) flush() error {
	var size C.size_t
	if data := C.stackring_report_output(r.c, &size); size > 0 && r.failure == nil {
		// A Writer that wrongly keeps its argument must not be left with C's memory.
		_, r.failure = r.output.Write(slices.Clone(unsafe.Slice((*byte)(data), size)))
	}
	return r.failure
}

func (r *Report) free() {
	C.stackring_report_close(r.c)
	r.c = nil
	r.memory.free()
	delete(r.stream.reports, r)
}
