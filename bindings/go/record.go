package stackring

import "time"

// A Record is one item of a stream. At most one of its methods reports true; later versions may add
// kinds, so ignore a record for which none does.
//
// It is not an interface because putting each sample into one would allocate.
type Record struct {
	sample     *Sample // the reader's own, which it overwrites
	generation uint64
	other      any
}

// Sample gives the record's sample. Like the methods of that sample, it panics once the reader has
// advanced. Records of the other kinds may be kept.
func (r Record) Sample() (Sample, bool) {
	if r.sample == nil {
		return Sample{}, false
	}
	r.sample.loan.body.check(r.generation)
	return *r.sample, true
}

// Warning gives the record's warning.
func (r Record) Warning() (Warning, bool) { return as[Warning](r.other) }

// Watermark gives the record's watermark.
func (r Record) Watermark() (Watermark, bool) { return as[Watermark](r.other) }

// Release gives the record's release.
func (r Record) Release() (Release, bool) { return as[Release](r.other) }

// Counts gives the record's counts.
func (r Record) Counts() (Counts, bool) { return as[Counts](r.other) }

// Retirement gives the record's retirement.
func (r Record) Retirement() (Retirement, bool) { return as[Retirement](r.other) }

// Exit gives the record's exit.
func (r Record) Exit() (Exit, bool) { return as[Exit](r.other) }

func as[T any](other any) (T, bool) {
	value, ok := other.(T)
	return value, ok
}

// A Header describes a stream.
type Header struct {
	Time          time.Duration // when the stream began
	Wall          time.Time     // the same instant
	Machine       uint16        // as ELF's e_machine
	MaxDepth      int           // the most user frames that a sample has
	Host          string
	KernelRelease string
	BootID        string
}

// A Warning is something that a person should know.
type Warning struct {
	Code    WarningCode
	Message string
	Module  *Module  // the one concerned, or nil
	Process *Process // the same
}

// A Watermark says that every sample older than Time has been read, or counted as lost. The exception
// is a sample that awaits its weight, such as that of a thread which is still asleep.
type Watermark struct {
	Time time.Duration
	Wall time.Time // the same instant
}

// A Release ends the use of the memory that the held sample with the same event and
// [Sample.PairKey] stands for. It may precede that sample, if the sample is deferred.
type Release struct {
	Event   *Event
	Time    time.Duration
	PairKey uint64
}

// Counts has the totals of one event since the stream began.
type Counts struct {
	Event     *Event
	Time      time.Duration
	Taken     uint64
	Written   uint64 // put into the ring
	Lost      uint64
	Throttled uint64          // times that the kernel paused the event
	Losses    map[Loss]uint64 // Lost, by cause
}

// Totals sums the latest [Counts] of all events. Taken is never less than Delivered + Lost,
// and equals that once a whole stream has been read.
type Totals struct {
	Taken     uint64
	Delivered uint64 // samples that the reader has decoded
	Lost      uint64
	Throttled uint64
}

// A Retirement says that no later record refers to a definition, so what was cached about it can be
// dropped. One field is set. What a retired process still held was never freed.
type Retirement struct {
	Target  *Target
	Process *Process
	Cgroup  *Cgroup
	Module  *Module
}

// An Exit says that the process of a pid target has exited, and follows all of its samples. The target
// stays until it is removed.
type Exit struct {
	Target *Target
	Time   time.Duration
}
