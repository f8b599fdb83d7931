package stackring

import (
	"fmt"
	"io"
	"time"
)

const (
	badLength    = "the record's length is impossible"
	badHead      = "the record's head has an impossible size"
	badAttribute = "an attribute runs past the record's end"
)

// A decoder turns batches of bytes into Records. It does no I/O, and sees only private memory.
type decoder struct {
	batch  []byte
	at     int    // of the next record, in batch
	offset uint64 // the same, in the stream

	sample Sample // what step found last, unless other is set
	lent   body   // of sample
	other  any
	queued any // a record that follows the samples in pairs.ready

	isJoined    bool // the source has done what pairs does
	header      Header
	definitions definitions
	pairs       pairs
	counts      map[uint16]Totals // by event
	delivered   uint64
	threadNames map[string]string
}

func newDecoder() decoder {
	return decoder{
		definitions: newDefinitions(), pairs: newPairs(),
		counts: map[uint16]Totals{}, threadNames: map[string]string{},
	}
}

// step decodes until it has found a record, or reports false if the batch runs out first. The finish
// record is io.EOF.
func (d *decoder) step() (found bool, err error) {
	d.other = nil
	for !found && err == nil {
		switch {
		case len(d.pairs.ready) > 0:
			d.lend(d.pairs.pop())
			return true, nil
		case d.queued != nil:
			d.other, d.queued = d.queued, nil
			return true, nil
		case d.at >= len(d.batch):
			return false, nil
		}
		// The source has checked this, but a ring's writer could have changed it during the copy.
		f := d.batch[d.at:]
		size, ok := recordSize(le.Uint32(f))
		if !ok || size > len(f) {
			return false, damaged(d.offset, badLength)
		}
		f = f[:size]
		if kind := int(wireRecord(f).typeCode()); kind == typeSample {
			found, err = d.decodeSample(f)
		} else if kind < len(headSizes) && headSizes[kind] != 0 {
			err = d.decodeOther(kind, f)
		}
		d.at, d.offset = d.at+size, d.offset+uint64(size)
	}
	return found, err
}

func (d *decoder) record() Record {
	if d.other != nil {
		return Record{other: d.other}
	}
	return Record{sample: &d.sample, generation: d.lent.generation}
}

// end drops what is left of the input, and makes the samples that were waiting ready.
func (d *decoder) end() {
	d.batch = nil
	d.pairs.abandon(func(*openSample) bool { return true })
}

func (d *decoder) lend(o *openSample) {
	generation := d.lent.generation
	d.lent = o.body
	d.lent.generation = generation
	d.sample = o.sample
	d.sample.loan = loan{&d.lent, generation}
}

// decodeSample reports false if the sample has to wait for its completion.
func (d *decoder) decodeSample(f wireSample) (found bool, err error) {
	rest, ok := afterHead(f, wireSampleSize)
	if !ok {
		return false, damaged(d.offset, badHead)
	}
	f = f[:wireSampleSize] // one bounds check for all fields
	size := int(f.frameWords()) * wordSize
	if size > len(rest) {
		return false, damaged(d.offset, "the sample's frames run past its end")
	}
	words, attrs := rest[:size], rest[size:]
	if len(attrs) > 0 && !attrs.whole() {
		return false, damaged(d.offset, badAttribute)
	}

	defs, b, s := &d.definitions, &d.lent, &d.sample
	d.delivered++
	b.words, b.attrs, b.modules, b.names, b.process = asWords(words), attrs, defs.modules, &defs.names, f.process()
	s.loan = loan{b, b.generation}
	s.Event = defs.events.get(uint64(f.event()))
	s.End, s.Flags = End(f.end()), SampleFlags(f.flags())
	s.Time, s.Weight = time.Duration(f.timeNs()), f.weight()
	s.Process = defs.processes.get(b.process)
	s.TID, s.CPU = int(f.tid()), int(f.cpu())
	s.Cgroup = defs.cgroups.get(uint64(f.cgroup()))
	s.Target = defs.targets.get(uint64(f.target()))
	s.Thread = s.Process.Name
	if len(attrs) == 0 {
		return true, nil
	}
	if name, ok := attrs.textBytes(attrName); ok {
		s.Thread = d.intern(name)
	}
	if s.Flags&SampleOpen == 0 || d.isJoined {
		return true, nil
	}
	key, ok := attrs.u64(attrPairKey)
	return !ok || !d.pairs.hold(pairID{f.event(), key}, s), nil
}

// intern allocates a thread's name once, and not for each of its samples.
func (d *decoder) intern(text []byte) string {
	const maxNames, maxLength = 1 << 14, 64

	name, ok := d.threadNames[string(text)]
	if ok {
		return name
	}
	if len(d.threadNames) == maxNames {
		clear(d.threadNames)
	}
	if name = string(text); len(name) <= maxLength {
		d.threadNames[name] = name
	}
	return name
}

func (d *decoder) decodeOther(kind int, f []byte) error {
	// Another version may have another head, so this comes before any other check.
	if version := wireHeader(f).version(); kind == typeHeader && version != formatVersion {
		detail := fmt.Sprintf("it is %d, and this reader knows %d", version, formatVersion)
		return &StreamError{Err: ErrVersion, Offset: d.offset, Detail: detail}
	}
	attrs, ok := afterHead(f, headSizes[kind])
	if !ok {
		return damaged(d.offset, badHead)
	} else if !attrs.whole() {
		return damaged(d.offset, badAttribute)
	}

	defs := &d.definitions
	switch kind {
	case typeHeader:
		w := wireHeader(f)
		d.header = Header{
			Machine: w.machine(), Time: time.Duration(w.timeNs()), Wall: wallTime(w.wallNs()), MaxDepth: int(w.maxDepth()),
			Host: attrs.text(attrHost), KernelRelease: attrs.text(attrKernelRelease),
			BootID: attrs.text(attrBootID),
		}
	case typeEvent:
		defs.defineEvent(f, attrs)
	case typeTarget:
		defs.defineTarget(f, attrs)
	case typeProcess:
		defs.defineProcess(f, attrs)
	case typeCgroup:
		defs.defineCgroup(f, attrs)
	case typeModule:
		defs.defineModule(f, attrs)
	case typeSymbol:
		defs.defineSymbol(f, attrs)
	case typeFunctionRange:
		defs.defineFunctionRange(f)
	case typeString:
		defs.defineString(f, attrs)
	case typeSource:
		defs.defineSource(f, attrs)
	case typeLineTable:
		defs.defineLineTable(f, attrs)
	case typeCompletion:
		w := wireCompletion(f)
		d.pairs.complete(pairID{w.event(), w.pairKey()}, completion{time.Duration(w.timeNs()), w.weight()})
	case typeWarning:
		w := wireWarning(f)
		d.queued = Warning{
			Code: WarningCode(w.code()), Module: defs.module(w.module()),
			Process: defs.processes.byID[w.process()], Message: attrs.text(attrMessage),
		}
	case typeCounts:
		d.queued = d.decodeCounts(f, attrs)
	case typeWatermark:
		w := wireWatermark(f)
		d.pairs.expire(time.Duration(w.timeNs()))
		d.queued = Watermark{Time: time.Duration(w.timeNs()), Wall: wallTime(w.wallNs())}
	case typeRelease:
		w := wireRelease(f)
		d.queued = Release{Event: defs.events.get(uint64(w.event())), Time: time.Duration(w.timeNs()), PairKey: w.pairKey()}
	case typeExit:
		w := wireExit(f)
		d.queued = Exit{Target: defs.targets.get(uint64(w.target())), Time: time.Duration(w.timeNs())}
	case typeRetirement:
		if retirement, ok := defs.retire(f); ok {
			d.pairs.retire(retirement)
			d.queued = retirement
		}
	case typeFinish:
		return io.EOF
	}
	return nil
}

func (d *decoder) decodeCounts(w wireCounts, attrs attributes) Counts {
	c := Counts{
		Event: d.definitions.events.get(uint64(w.event())), Time: time.Duration(w.timeNs()), Taken: w.taken(),
		Written: w.written(), Lost: w.lost(), Throttled: w.throttled(), Losses: map[Loss]uint64{},
	}
	for cause, count := range asWords(attrs.find(attrLosses)) {
		if count.value() != 0 {
			c.Losses[Loss(cause)] = count.value()
		}
	}
	d.counts[w.event()] = Totals{Taken: c.Taken, Lost: c.Lost, Throttled: c.Throttled}
	return c
}
