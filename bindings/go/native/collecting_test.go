//go:build linux && cgo

package native

import (
	"bytes"
	"context"
	"encoding/hex"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	. "github.com/stackring/stackring/bindings/go/internal/testenv"
)

// An owner has the requests of a Sampler or of a Client.
type owner struct {
	add     func(stackring.TargetSpec) (stackring.TargetID, error)
	list    func() ([]stackring.TargetInfo, error)
	enable  func(stackring.EventSpec) (stackring.EventID, error)
	disable func(stackring.EventID, stackring.TargetID) error
	open    func(string) (*os.File, error)
}

func with[A, R any](ctx context.Context, f func(context.Context, A) (R, error)) func(A) (R, error) {
	return func(a A) (R, error) { return f(ctx, a) }
}

func TestASamplerServesACollector(t *testing.T) {
	s := startSampler(t, nil)
	collect(t, owner{s.AddTarget, s.Targets, s.EnableEvent, s.DisableTargetEvent, s.OpenFile}, Must(Must(s.OpenStream(nil)).Reader()))
}

func TestAClientServesACollector(t *testing.T) {
	ctx, s := Context(t), Server(t)
	collect(t, owner{
		with(ctx, s.AddTarget), func() ([]stackring.TargetInfo, error) { return s.Targets(ctx) }, with(ctx, s.EnableEvent),
		func(e stackring.EventID, id stackring.TargetID) error { return s.DisableTargetEvent(ctx, e, id) }, with(ctx, s.OpenFile),
	}, Must(s.Attach(ctx, nil)))
}

func collect(t *testing.T, o owner, reader *stackring.Reader) {
	const pidfdOpen = 434

	process, labels := Spin(t, "deep", "2"), stackring.NewLabels(map[string]string{"service": "web", "zone": ""})
	fd, _, _ := syscall.Syscall(pidfdOpen, uintptr(process.Pid), 0, 0)
	pidfd := os.NewFile(fd, "pidfd")
	defer pidfd.Close()
	id := Must(o.add(stackring.TargetSpec{PIDFD: pidfd, Labels: labels}))
	spec := stackring.TargetSpec{PID: process.Pid, Labels: labels}
	if list := Must(o.list()); Must(o.add(spec)) != id || !slices.Equal(list, []stackring.TargetInfo{{ID: id, Spec: spec}}) {
		t.Errorf("got %+v", list)
	}
	event := Must(o.enable(stackring.EventSpec{Frequency: 2000, Target: id, Duration: time.Minute}))
	sample := SampleIn(t, reader, "leaf")
	for sample.Weight != 500_000 {
		sample = SampleIn(t, reader, "leaf")
	}
	if sample.Target.Labels != labels || labels.Get("service") != "web" {
		t.Errorf("got %+v", sample.Target)
	}
	file := Must(o.open(hex.EncodeToString(slices.Collect(sample.Frames())[0].Module.GNUBuildID)))
	defer file.Close()
	if !bytes.Equal(Must(io.ReadAll(file)), Must(os.ReadFile(Built(t, "tests/programs/deep")))) {
		t.Error("that is another file")
	}
	Check(t, o.disable(event, id))
	Check(t, process.Kill())
	for record, err := range reader.Records(Context(t)) {
		if exit, ok := Must(record, err).Exit(); ok && exit.Target.ID == id {
			break
		}
	}
}

func TestAPatternFindsAServiceAndItsTraces(t *testing.T) {
	program, sampler := t.TempDir()+"/spans", startSampler(t, &SamplerOptions{Variables: []string{"TEAM"}})
	spec := stackring.TargetSpec{Pattern: stackring.Pattern{Executable: program + "*"}}
	reader := Must(Must(sampler.OpenStream(nil)).Reader())
	if id := Must(sampler.AddTarget(spec)); !slices.Equal(Must(sampler.Targets()), []stackring.TargetInfo{{ID: id, Spec: spec}}) {
		t.Errorf("got %+v", Must(sampler.Targets()))
	}
	Check(t, os.WriteFile(program, Must(os.ReadFile(Built(t, "tests/programs/spans"))), 0o700))
	Start(t, exec.Command("env", "TEAM=red", program, "60"))
	sample := SampleIn(t, reader, "in_first")
	span, _ := sample.SpanID()
	team := sample.Process.Labels.Get("process.environment_variable.TEAM")
	if sample.Service() != "before" || team != "red" || span[0] != 0xaa || sample.Target.Pattern != spec.Pattern {
		t.Errorf("got the span %x of %+v in %+v", span, sample.Process, sample.Target)
	}
}

func TestThePureReaderResumesFromItsCommit(t *testing.T) {
	ctx, server, name := Context(t), Server(t), &stackring.AttachOptions{Name: "agent"}
	witness, first := Must(server.Attach(ctx, nil)), Must(server.Attach(ctx, name))
	Must(server.AddTarget(ctx, stackring.TargetSpec{PID: Spin(t, "deep", "2").Pid}))
	SampleIn(t, first, "leaf")
	Check(t, first.Commit())
	stored := first.Totals().Delivered
	SampleIn(t, first, "leaf")
	Check(t, first.Close())
	second := Must(server.Attach(ctx, name))
	SampleIn(t, second, "leaf")
	Check(t, server.Stop(ctx))
	if rest, all := Drain(t, second), Drain(t, witness); stored+rest.Taken != all.Taken || first.Resumed() || !second.Resumed() {
		t.Errorf("got %d and %+v of %+v", stored, rest, all)
	}
}

func TestTheLoggerGetsWarnings(t *testing.T) {
	var log bytes.Buffer
	sampler := startSampler(t, &SamplerOptions{MaxTailCalls: NoTailCalls, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	Check(t, sampler.Close())
	if !strings.Contains(log.String(), "level=WARN") {
		t.Errorf("got %q", &log)
	}
}
