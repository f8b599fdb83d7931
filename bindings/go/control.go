package stackring

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"syscall"
	"time"
)

// A TargetSpec selects threads. Set one of PID, PIDFD, Cgroup, All and Pattern. Adding the same one again gives
// the same id.
type TargetSpec struct {
	PID     int      // in the sampler's pid namespace
	PIDFD   *os.File // a pidfd, which stays the caller's
	Cgroup  string   // a directory of the v2 hierarchy; those below it are included
	All     bool     // the whole machine
	Pattern Pattern

	Tag             uint64 // the caller's own number, which samples carry in Target.Tag
	Labels          Labels // which samples carry in Target.Labels
	Exclude         bool   // do not sample these threads; alone, it excludes pid 0, the idle task
	Descendants     bool   // with PID: also all processes below it, now and later
	AfterExec       bool   // with PID: start at its next exec
	UntilDisconnect bool   // through a Client: remove it when that connection ends
}

// A Pattern selects whatever matches it, now and later. Set one of its fields, as for fnmatch(3).
type Pattern struct {
	Cgroup     string // a path from the root of either hierarchy, such as "/machine.slice/libpod-*"
	Unit       string // of systemd, with or without ".service"
	Executable string // its name, or with a slash its path
}

// NewPattern makes the pattern that has this [Pattern.Text] for a kind of target.
func NewPattern(kind TargetKind, text string) Pattern {
	return map[TargetKind]Pattern{
		TargetCgroupPattern: {Cgroup: text}, TargetUnit: {Unit: text}, TargetExecutable: {Executable: text},
	}[kind]
}

// Text gives the field that is set.
func (p Pattern) Text() string { return cmp.Or(p.Cgroup, p.Unit, p.Executable) }

// Kind says which selector is set. It fails unless there is exactly one, so that a mistake never
// widens a target.
func (t TargetSpec) Kind() (TargetKind, error) {
	switch pid, cgroup := t.PID != 0 || t.PIDFD != nil, t.Cgroup != ""; {
	case t.PID < 0 || int64(t.PID) > math.MaxInt32:
		return 0, invalid(fmt.Sprintf("%d is not a pid", t.PID))
	case t.Labels.isInvalid:
		return 0, invalid(`a label's key is empty or holds "=", or a label holds a zero byte`)
	case t.PID != 0 && t.PIDFD != nil:
	case t.Pattern != Pattern{}:
		for kind := TargetCgroupPattern; kind <= TargetExecutable && !pid && !cgroup && !t.All; kind++ {
			if t.Pattern == NewPattern(kind, t.Pattern.Text()) {
				return kind, nil
			}
		}
	case (pid || t.Exclude) && !cgroup && !t.All:
		return TargetPID, nil
	case !pid && cgroup && !t.All:
		return TargetCgroup, nil
	case !pid && !cgroup && t.All:
		return TargetAll, nil
	}
	return 0, invalid("a target needs exactly one of PID, PIDFD, Cgroup, All and the fields of Pattern")
}

func invalid(message string) error { return &Error{Errno: syscall.EINVAL, Message: message} }

// A TargetInfo is a target in the list that a sampler has.
type TargetInfo struct {
	ID     TargetID
	Spec   TargetSpec // with a PID in place of a PIDFD
	Exited bool       // the process of its pid has gone
}

// An EventSpec says what is to cause samples. The zero value is the CPU clock at 99 Hz.
type EventSpec struct {
	Name      string        // "" for "cpu"
	Frequency uint32        // samples a second, for an event that follows the clock; 0 for the default
	Period    uint64        // units between samples, for any other event; 0 for the default
	Target    TargetID      // for which this setting takes the place of the general one; 0 for all targets
	Duration  time.Duration // after which this setting ends by itself; 0 for never
}

// A Connection is a BPF program of the caller's that asks for stacks, as stackring/bpf.h shows. The
// descriptors stay the caller's, who must keep the maps open.
type Connection struct {
	Name       string // of its event in the stream
	Unit       Unit   // of its weights; 0 for UnitCount
	ProgramFD  int    // a uprobe, kprobe, tracepoint, raw_tracepoint or perf_event program
	AskedFD    int    // its map stackring_asked
	WalkerFD   int    // its map stackring_walker
	AttachType uint32 // the expected attach type that it was loaded with, if any
}

// NoTraceMap stands for a descriptor in SetTraceMap, to use no map.
const NoTraceMap = -1
