package stackring

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// These keep a stream that never completes its pairs from using up memory. Past the first, an open
// sample is delivered at once, still open. Past the second, an early completion is dropped.
const (
	maxWaitingBytes     = 64 << 20 // as encoded
	maxEarlyCompletions = 1 << 20
	maxSpareBytes       = 1 << 20 // as encoded
)

type pairID struct {
	event uint16
	key   uint64
}

type completion struct {
	time   time.Duration
	weight uint64
}

// An openSample is a clone, so that it is named by the symbols which preceded it.
type openSample struct {
	sample Sample
	body   body
}

func (o *openSample) size() int {
	return wireSampleSize + wordSize*cap(o.body.words) + cap(o.body.attrs)
}

// pairs joins open samples with their completions. See "Completion" in SPEC.md.
type pairs struct {
	waiting      map[pairID]*openSample
	waitingBytes int
	early        map[pairID]completion
	ready        []*openSample // to deliver before the next record, last first
	spare        []*openSample
	spareBytes   int
}

func newPairs() pairs {
	return pairs{waiting: map[pairID]*openSample{}, early: map[pairID]completion{}}
}

func (s *Sample) complete(weight uint64) {
	s.Weight = weight
	s.Flags &^= SampleOpen
}

// hold takes an open sample, and reports false if it is to be delivered now instead.
func (p *pairs) hold(id pairID, s *Sample) bool {
	if c, ok := p.early[id]; ok {
		delete(p.early, id)
		s.complete(c.weight)
		return false
	}
	if p.waitingBytes >= maxWaitingBytes || p.waiting[id] != nil {
		return false
	}
	var o *openSample
	if len(p.spare) > 0 {
		o = takeLast(&p.spare)
		p.spareBytes -= o.size()
	} else {
		o = new(openSample)
	}
	o.sample = s.cloneInto(&o.body)
	p.waiting[id] = o
	p.waitingBytes += o.size()
	return true
}

func (p *pairs) complete(id pairID, c completion) {
	if o := p.waiting[id]; o != nil {
		o.sample.complete(c.weight)
		p.stopWaiting(id, o)
	} else if len(p.early) < maxEarlyCompletions {
		p.early[id] = c
	}
}

func (p *pairs) stopWaiting(id pairID, o *openSample) {
	delete(p.waiting, id)
	p.waitingBytes -= o.size()
	p.ready = append(p.ready, o)
}

// expire drops the completions whose samples, by this watermark, were lost.
func (p *pairs) expire(watermark time.Duration) {
	maps.DeleteFunc(p.early, func(_ pairID, c completion) bool { return c.time < watermark })
}

// abandon stops waiting for the samples that match, which keep their provisional weights.
func (p *pairs) abandon(match func(*openSample) bool) {
	for id, o := range p.waiting {
		if match(o) {
			p.stopWaiting(id, o)
		}
	}
	slices.SortFunc(p.ready, func(a, b *openSample) int {
		return cmp.Or(cmp.Compare(b.sample.Time, a.sample.Time), cmp.Compare(b.sample.TID, a.sample.TID))
	})
}

func (p *pairs) retire(r Retirement) {
	switch {
	case r.Process != nil:
		p.abandon(func(o *openSample) bool { return o.sample.Process.Key == r.Process.Key })
	case r.Cgroup != nil:
		p.abandon(func(o *openSample) bool { return o.sample.Cgroup == r.Cgroup })
	case r.Module != nil:
		p.abandon(func(o *openSample) bool { return slices.Contains(o.body.modules, r.Module) })
	}
}

// pop gives the next ready sample, whose memory the next call of hold may reuse.
func (p *pairs) pop() *openSample {
	o := takeLast(&p.ready)
	if p.spareBytes < maxSpareBytes {
		p.spare = append(p.spare, o)
		p.spareBytes += o.size()
	}
	return o
}

func takeLast(stack *[]*openSample) *openSample {
	last := len(*stack) - 1
	o := (*stack)[last]
	*stack = slices.Delete(*stack, last, last+1)
	return o
}
