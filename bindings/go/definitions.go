package stackring

import (
	"bytes"
	"slices"
	"time"
)

// An EventID names an event, to the sampler and in its stream.
type EventID uint16

// A TargetID names a target, to the sampler and in its stream.
type TargetID uint32

// An Event is what causes samples.
type Event struct {
	ID     EventID
	Name   string // "cpu" for the CPU clock
	Unit   Unit
	Period uint64 // the mean number of units between samples; 0 while the event is off
}

// A Target is something that the sampler's owner asked to have sampled.
type Target struct {
	ID      TargetID
	Tag     uint64 // from TargetSpec.Tag
	Kind    TargetKind
	PID     int    // of a TargetPID
	Path    string // of a TargetCgroup
	Labels  Labels // from TargetSpec.Labels
	Pattern Pattern
}

// A Process is one program image of one process. It is defined anew when its program becomes known
// or its labels change, so compare keys and not pointers.
type Process struct {
	Key       uint64 // never reused; exec gives a pid a new one
	PID       int    // in the sampler's pid namespace
	InnerPID  int    // in its own pid namespace
	ParentPID int    // 0 if the parent is outside the sampler's namespace
	UID       uint32
	Name      string        // of its main thread, when it was first sampled
	Start     time.Duration // when it was forked
	Program   *Module       // nil if it is not known
	Labels    Labels        // what it says of itself: OpenTelemetry's resource attributes
}

// A Cgroup is where a thread is in the v2 hierarchy, and in any others.
type Cgroup struct {
	KernelID    uint64 // the inode number of its directory
	Path        string // from the root of the hierarchy
	ContainerID string
	PodUID      string // of Kubernetes
	Service     string // of systemd, without its instance and its suffix
	V1          string // a v1 cgroup, as a line of /proc/PID/cgroup
}

// A Module holds code. The stream reuses ids, so a module has none here: its pointer identifies it.
type Module struct {
	Kind       ModuleKind
	Opaque     bool   // it could not be inspected, and addresses in it are file offsets
	Path       string // as its process sees it, or a name in brackets such as "[vdso]"
	Name       string // of a kernel module
	Size       uint64
	ModTime    time.Time // zero if it is not known
	GNUBuildID []byte
	GoBuildID  string
	FileHash   []byte // OpenTelemetry's htlhash: 16 bytes, or none
	DebugLink  []byte // the contents of .gnu_debuglink
	Segments   []Segment
	Language   string // of a runtime's frames, such as "perl"
	FrameType  string // OpenTelemetry's profile.frame.type for them, if the runtime gives one
}

// A Segment is an executable PT_LOAD of a module.
type Segment struct {
	Address, FileOffset, FileSize uint64
}

// A table holds the live definitions of one type. Neighbouring samples mostly refer to the same
// ones, so it remembers its last answer.
type table[T any] struct {
	byID   map[uint64]*T
	lastID uint64
	last   *T
	absent *T // what an id that is not defined stands for
}

func newTable[T any]() table[T] {
	absent := new(T)
	return table[T]{byID: map[uint64]*T{}, last: absent, absent: absent}
}

func (t *table[T]) get(id uint64) *T {
	if t.lastID != id {
		t.load(id)
	}
	return t.last
}

func (t *table[T]) load(id uint64) {
	t.lastID, t.last = id, t.byID[id]
	if t.last == nil {
		t.last = t.absent
	}
}

func (t *table[T]) define(id uint64, definition *T) {
	if id != 0 {
		t.byID[id] = definition
		t.load(id)
	}
}

func (t *table[T]) retire(id uint64) *T {
	definition := t.byID[id]
	delete(t.byID, id)
	t.load(id)
	return definition
}

// definitions is all that the records of a stream can refer to by id.
type definitions struct {
	events    table[Event]
	targets   table[Target]
	processes table[Process]
	cgroups   table[Cgroup]
	modules   []*Module // by id, since every frame looks here
	names     names
}

func newDefinitions() definitions {
	return definitions{
		events: newTable[Event](), targets: newTable[Target](),
		processes: newTable[Process](), cgroups: newTable[Cgroup](),
		names: names{modules: map[*Module]*moduleNames{}, jit: map[uint64]*symbolTree{}},
	}
}

func (d *definitions) module(id uint16) *Module {
	if int(id) < len(d.modules) {
		return d.modules[id]
	}
	return nil
}

func (d *definitions) defineEvent(w wireEvent, attrs attributes) {
	d.events.define(uint64(w.id()), &Event{
		ID: EventID(w.id()), Unit: Unit(w.unit()), Period: w.period(), Name: attrs.text(attrName),
	})
}

func (d *definitions) defineTarget(w wireTarget, attrs attributes) {
	d.targets.define(uint64(w.id()), &Target{
		ID: TargetID(w.id()), Tag: w.tag(), Kind: TargetKind(w.kind()), PID: int(w.pid()),
		Path: attrs.text(attrPath), Labels: Labels{packed: string(attrs.find(attrLabels))},
		Pattern: NewPattern(TargetKind(w.kind()), attrs.text(attrPattern)),
	})
}

func (d *definitions) defineProcess(w wireProcess, attrs attributes) {
	d.processes.define(w.key(), &Process{
		PID: int(w.pid()), Key: w.key(), Start: time.Duration(w.startNs()), InnerPID: int(w.innerPID()),
		ParentPID: int(w.parentPID()), Program: d.module(w.mainModule()), UID: w.uid(),
		Name: attrs.text(attrName), Labels: Labels{packed: string(attrs.find(attrLabels))},
	})
}

func (d *definitions) defineCgroup(w wireCgroup, attrs attributes) {
	d.cgroups.define(uint64(w.id()), &Cgroup{
		KernelID: w.kernelID(), Path: attrs.text(attrPath), ContainerID: attrs.text(attrContainerID),
		PodUID: attrs.text(attrPodUID), Service: attrs.text(attrService), V1: attrs.text(attrV1Cgroup),
	})
}

func (d *definitions) defineModule(w wireModule, attrs attributes) {
	const hashSize = 16

	id := w.id()
	if id == 0 {
		return
	}
	m := &Module{
		Kind: ModuleKind(w.kind()), Opaque: w.flags()&moduleOpaque != 0, Size: w.size(),
		Path: attrs.text(attrPath), Name: attrs.text(attrName), GoBuildID: attrs.text(attrGoBuildID),
		GNUBuildID: bytes.Clone(attrs.find(attrGNUBuildID)),
		DebugLink:  bytes.Clone(attrs.find(attrDebugLink)),
		Language:   attrs.text(attrLanguage), FrameType: attrs.text(attrFrameType),
	}
	if w.mtimeNs() != 0 {
		m.ModTime = wallTime(w.mtimeNs())
	}
	if hash := attrs.find(attrFileHash); len(hash) >= hashSize {
		m.FileHash = bytes.Clone(hash[:hashSize])
	}
	for s := wireSegment(attrs.find(attrSegments)); len(s) >= wireSegmentSize; s = s[wireSegmentSize:] {
		m.Segments = append(m.Segments, Segment{s.address(), s.offset(), s.size()})
	}
	if missing := int(id) + 1 - len(d.modules); missing > 0 {
		d.modules = slices.Grow(d.modules, missing)[:int(id)+1]
	}
	delete(d.names.modules, d.modules[id])
	d.modules[id] = m
}

// retire forgets a definition. It reports false if there was none.
func (d *definitions) retire(w wireRetirement) (Retirement, bool) {
	var r Retirement
	switch id := w.id(); w.typeCode() {
	case typeTarget:
		r.Target = d.targets.retire(id)
	case typeCgroup:
		r.Cgroup = d.cgroups.retire(id)
	case typeProcess:
		r.Process = d.processes.retire(id)
		delete(d.names.jit, id)
	case typeModule:
		if id < uint64(len(d.modules)) {
			r.Module, d.modules[id] = d.modules[id], nil
			delete(d.names.modules, r.Module)
		}
	}
	return r, r != Retirement{}
}
