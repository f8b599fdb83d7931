package stackringreceiver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

// Config is the receiver's part of the Collector's configuration.
type Config struct {
	// Socket is that of `stackring serve`. Without one, the Collector samples for itself.
	Socket string `mapstructure:"socket"`
	// Targets say what to sample. With a Socket and none of these, the server's own stand.
	Targets []Target `mapstructure:"targets"`
	// Events are named as for `stackring record --event`.
	Events []string `mapstructure:"events"`
	// Frequency is that of the event cpu, in samples a second on each CPU.
	Frequency uint32 `mapstructure:"frequency"`
	// WaitPeriod is the length below which the waits of offcpu, wall and lock may be thinned out.
	WaitPeriod time.Duration `mapstructure:"wait_period"`
	// AllocPeriodKiB is how much is allocated between two samples of alloc.
	AllocPeriodKiB uint32 `mapstructure:"alloc_period_kib"`
	// Interval is the time that one profile covers.
	Interval time.Duration `mapstructure:"interval"`
	// Lines gives frames their files, lines and inlined calls.
	Lines bool `mapstructure:"lines"`
	// MaxMemoryMiB caps what the receiver holds outside Go's heap, in the kernel too.
	MaxMemoryMiB uint32 `mapstructure:"max_memory_mib"`
	// MaxRequestKiB caps what is handed to the pipeline at a time.
	MaxRequestKiB uint32 `mapstructure:"max_request_kib"`
	// Frames is mixed, managed or native, as for `stackring record --frames`. Not with a Socket.
	Frames string `mapstructure:"frames"`
	// Variables of each process's environment become its resource's attributes. Not with a Socket.
	Variables []string `mapstructure:"variables"`
}

// A Target has one of All, PID and the three patterns. What matches a pattern is followed as it comes
// and goes.
type Target struct {
	All         bool   `mapstructure:"all"`
	Cgroup      string `mapstructure:"cgroup"`
	Unit        string `mapstructure:"unit"`
	Executable  string `mapstructure:"executable"`
	PID         int    `mapstructure:"pid"`
	Descendants bool   `mapstructure:"descendants"`
	// Labels become attributes of the resources of its processes, and override theirs.
	Labels map[string]string `mapstructure:"labels"`
}

const leastMemoryMiB = 128

var frameModes = map[string]native.FramesMode{
	"": native.FramesMixed, "mixed": native.FramesMixed, "managed": native.FramesManaged, "native": native.FramesNative,
}

// A request stays below gRPC's usual limit of 4 MiB, once processors have added their attributes.
func defaultConfig() *Config {
	return &Config{
		Events: []string{"cpu"}, Frequency: 19, Interval: 10 * time.Second, Lines: true,
		MaxMemoryMiB: 512, MaxRequestKiB: 3 << 10,
	}
}

// Validate finds the mistakes that show without a kernel.
func (c *Config) Validate() error {
	var mistakes []error
	refuseIf := func(isWrong bool, format string, arguments ...any) {
		if isWrong {
			mistakes = append(mistakes, fmt.Errorf(format, arguments...))
		}
	}
	_, isMode := frameModes[strings.ToLower(c.Frames)]
	refuseIf(len(c.Targets) == 0 && c.Socket == "", "there is nothing to sample; give targets, such as [{all: true}]")
	refuseIf(len(c.events()) == 0, "there are no events; give some, such as [cpu]")
	refuseIf(c.Frequency < 1 || c.Frequency > 100_000, "frequency is %d; give 1 to 100000", c.Frequency)
	refuseIf(c.WaitPeriod < 0, "wait_period is negative; give a time such as 1ms")
	refuseIf(c.Interval < 100*time.Millisecond, "interval is %v; give 100ms or more, with its unit", c.Interval)
	refuseIf(c.MaxMemoryMiB < leastMemoryMiB, "max_memory_mib is %d; give %d or more", c.MaxMemoryMiB, leastMemoryMiB)
	refuseIf(c.MaxRequestKiB < 4, "max_request_kib is %d; give 4 or more", c.MaxRequestKiB)
	refuseIf(!isMode, "frames is %q; give mixed, managed or native", c.Frames)
	refuseIf(c.Socket != "" && (c.Frames != "" || len(c.Variables) > 0),
		"with a socket, frames and variables are the server's; give it --frames and --variable")
	for i, target := range c.Targets {
		_, err := target.spec().Kind()
		refuseIf(err != nil, "target %d needs one of all, cgroup, unit, executable and pid, and no '=' in a label's key", i+1)
		refuseIf(target.Descendants && target.PID == 0, "target %d has descendants, which is only for a pid", i+1)
	}
	return errors.Join(mistakes...)
}

func (t Target) spec() stackring.TargetSpec {
	return stackring.TargetSpec{
		All: t.All, PID: t.PID, Descendants: t.Descendants, Labels: stackring.NewLabels(t.Labels),
		Pattern: stackring.Pattern{Cgroup: t.Cgroup, Unit: t.Unit, Executable: t.Executable},
	}
}

// targets leaves the idle task out of the whole machine, whose profile would otherwise be mostly that.
func (c *Config) targets() (specs []stackring.TargetSpec) {
	if slices.ContainsFunc(c.Targets, func(t Target) bool { return t.All }) {
		specs = append(specs, stackring.TargetSpec{Exclude: true})
	}
	for _, target := range c.Targets {
		specs = append(specs, target.spec())
	}
	return specs
}

// events takes the kind of each in either case. What follows that is a path or a symbol.
func (c *Config) events() (specs []stackring.EventSpec) {
	for _, name := range c.Events {
		kind, _, _ := strings.Cut(strings.TrimSpace(name), ":")
		spec := stackring.EventSpec{Name: strings.ToLower(kind) + strings.TrimSpace(name)[len(kind):]}
		switch spec.Name {
		case "":
			continue
		case "alloc":
			spec.Period = uint64(c.AllocPeriodKiB) << 10
		case "offcpu", "off-cpu", "lock":
			spec.Period = uint64(c.WaitPeriod)
		case "wall":
			spec.Frequency, spec.Period = c.Frequency, uint64(c.WaitPeriod)
		default:
			// cpu and perf's events follow it, and probes ignore it.
			spec.Frequency = c.Frequency
		}
		specs = append(specs, spec)
	}
	return specs
}

// A memory is how the cap is shared out.
type memory struct{ sampler, symbols, definitions, stacks uint64 }

func (c *Config) memory() memory {
	part := uint64(c.MaxMemoryMiB) << 20 / 16
	if c.Socket != "" {
		return memory{symbols: 8 * part, definitions: 4 * part, stacks: 4 * part}
	}
	return memory{sampler: 10 * part, symbols: 4 * part, definitions: part, stacks: part}
}

func (c *Config) symbolOptions() *native.SymbolOptions {
	return &native.SymbolOptions{
		MaxMemory: c.memory().symbols, MaxReaderMemory: c.memory().definitions, NoLines: !c.Lines, Offline: true,
	}
}
