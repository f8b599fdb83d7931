//go:build linux && cgo

package native

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	. "github.com/stackring/stackring/bindings/go/internal/testenv"
)

// startSampler samples the given processes until the test ends.
func startSampler(t *testing.T, options *SamplerOptions, processes ...*os.Process) *Sampler {
	NeedRoot(t)
	sampler := Must(NewSampler(options))
	t.Cleanup(func() { Check(t, sampler.Close()) })
	Must(sampler.EnableEvent(stackring.EventSpec{Frequency: 999}))
	for _, process := range processes {
		Must(sampler.AddTarget(stackring.TargetSpec{PID: process.Pid}))
	}
	return sampler
}

// await waits until a counter has grown by the given amount.
func await(t *testing.T, sampler *Sampler, counter string, more uint64) {
	ctx, goal := Context(t), Must(sampler.Counters())[counter]+more
	for Must(sampler.Counters())[counter] < goal {
		Check(t, ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return ctx
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func TestPureReaderOnTheKernelsRingWrapsAndOverflows(t *testing.T) {
	const ringSize, depth = 1 << 16, 100
	process := Spin(t, "deep", "100")
	sampler := startSampler(t, &SamplerOptions{RingSize: ringSize}, process)
	reader := Must(sampler.OpenRing())

	var deep, ringFull uint64
	for record, err := range reader.Records(Context(t)) {
		Check(t, err)
		if counts, ok := record.Counts(); ok {
			ringFull = counts.Losses[stackring.LossRingFull]
		}
		sample, ok := record.Sample()
		if !ok {
			continue
		}
		if sample.Process.PID != process.Pid {
			t.Fatalf("got a sample of %+v", sample.Process)
		}
		frames := slices.Collect(sample.Frames())
		if len(frames) < depth || sample.End != stackring.EndComplete {
			continue
		}
		if root := frames[len(frames)-1]; root.Module == nil || filepath.Base(root.Module.Path) != "deep" {
			t.Fatalf("got the root %+v", root)
		}
		switch deep++; deep {
		case 3 * ringSize / (8 * depth):
			await(t, sampler, "lost_ring_full", 10)
			if !slices.Equal(frames, slices.Collect(sample.Frames())) {
				t.Error("a sample changed while the ring overflowed")
			}
		case 8 * ringSize / (8 * depth):
			Check(t, sampler.Stop())
		}
	}
	totals := Drain(t, reader)
	if ringFull < 10 || totals.Lost < ringFull || totals.Taken != Must(sampler.Counters())["taken"] {
		t.Errorf("got %+v, and %d lost to a full ring", totals, ringFull)
	}
}

func TestWaitOnTheKernelsRingEnds(t *testing.T) {
	sampler := startSampler(t, &SamplerOptions{Latency: 10 * time.Second})
	reader := Must(sampler.OpenRing())
	for _, err := range reader.Samples(within(t, 50*time.Millisecond)) {
		wantError(t, err, context.DeadlineExceeded)
	}
	Check(t, sampler.Flush())
	for record, err := range reader.Records(Context(t)) {
		Check(t, err)
		if _, ok := record.Watermark(); ok {
			break
		}
	}
	time.AfterFunc(20*time.Millisecond, func() { sampler.Close() })
	var err error
	for err == nil {
		_, err = reader.Next(Context(t))
	}
	wantError(t, err, fs.ErrClosed)
}

func TestDeletedProgramGetsLinesAndInlinedCalls(t *testing.T) {
	sampler := startSampler(t, nil)
	program := filepath.Join(t.TempDir(), "copy")
	Check(t, exec.Command("cp", Built(t, "tests/programs/inlined"), program).Run())
	command := exec.Command(program, "120")
	Start(t, command)
	Check(t, os.Remove(program))
	Must(sampler.AddTarget(stackring.TargetSpec{PID: command.Process.Pid}))

	reader := Must(Must(sampler.OpenStream(nil)).Reader())
	leaf := slices.Collect(SampleIn(t, reader, "inner middle outer main").Locations())[0]
	if !leaf.Inlined || leaf.Line == 0 || !strings.HasSuffix(leaf.File, "inlined.c") {
		t.Errorf("got %+v", leaf)
	}
	Check(t, sampler.Stop())
	Drain(t, reader)
}

func TestMistakesAreRefused(t *testing.T) {
	_, err := NewSampler(&SamplerOptions{MaxDepth: 1 << 20})
	wantError(t, err, syscall.ERANGE)

	sampler := startSampler(t, nil)
	if _, err := sampler.EnableEvent(stackring.EventSpec{Name: "no-such-event"}); err == nil || !strings.Contains(err.Error(), "no-such-event") {
		t.Errorf("got %v", err)
	}
	_, err = sampler.AddTarget(stackring.TargetSpec{Cgroup: "/a\x00b"})
	wantError(t, err, syscall.EINVAL)
	wantError(t, sampler.RemoveTarget(99), fs.ErrNotExist)
	Check(t, sampler.DisableEvent(Must(sampler.EnableEvent(stackring.EventSpec{}))))

	stream := Must(sampler.OpenStream(nil))
	_, err = sampler.OpenRing()
	wantError(t, err, syscall.EBUSY)
	wantError(t, stream.Export(Context(t), io.Discard, &ReportOptions{Format: "none"}), syscall.EINVAL)
	wantError(t, stream.WriteCapture(Context(t), io.Discard, nil), syscall.EINVAL)
}

func TestHandlesCloseInAnyOrder(t *testing.T) {
	process := Spin(t, "deep", "2")
	for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		sampler := startSampler(t, nil, process)
		stream := Must(sampler.OpenStream(&SymbolOptions{NoLines: true}))
		report := Must(stream.NewReport(io.Discard, nil))
		await(t, sampler, "written", 3)
		wantError(t, stream.Feed(within(t, 10*time.Millisecond), report), context.DeadlineExceeded)

		fed := make(chan error)
		go func() { fed <- stream.Feed(Context(t)) }()
		closed := make(chan error)
		for _, i := range order {
			handle := []io.Closer{sampler, stream, report}[i]
			go func() { closed <- errors.Join(handle.Close(), handle.Close()) }()
			time.Sleep(5 * time.Millisecond)
		}
		for range order {
			Check(t, <-closed)
		}
		wantError(t, <-fed, fs.ErrClosed)
		wantError(t, report.Finish(), fs.ErrClosed)
		wantError(t, sampler.Stop(), fs.ErrClosed)
	}
}
