//go:build linux && cgo

package native

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	stackring "github.com/stackring/stackring/bindings/go"
	. "github.com/stackring/stackring/bindings/go/internal/testenv"
)

func wantRefusal(t *testing.T, err error, errno syscall.Errno, message string) {
	t.Helper()
	if wantError(t, err, errno); err != nil && !strings.Contains(err.Error(), message) {
		t.Errorf("got error %v, want %q in it", err, message)
	}
}

func TestManagedFramesAreTheWholeStack(t *testing.T) {
	command := exec.Command("/usr/bin/python3", "-c", "def spin():\n    while True: pass\nspin()")
	Start(t, command)
	sampler := startSampler(t, &SamplerOptions{Frames: FramesManaged})
	Must(sampler.AddTarget(stackring.TargetSpec{PID: command.Process.Pid}))
	Must(sampler.EnableEvent(stackring.EventSpec{}))
	reader := Must(Must(sampler.OpenStream(nil)).Reader())

	for frame := range SampleIn(t, reader, "spin <module>").Frames() {
		if frame.Kind != stackring.FramePython {
			t.Errorf("a frame's kind is %v", frame.Kind)
		}
	}
}

func TestOffCPUSampleWeighsItsSleep(t *testing.T) {
	sampler := startSampler(t, nil)
	command := exec.Command(Built(t, "tests/programs/known"), "sleep", "0", "wait")
	input := Must(command.StdinPipe())
	Start(t, command)
	Must(sampler.AddTarget(stackring.TargetSpec{PID: command.Process.Pid}))
	event := Must(sampler.EnableEvent(stackring.EventSpec{Name: "offcpu"}))
	reader := Must(Must(sampler.OpenStream(nil)).Reader())
	Must(input.Write([]byte{0}))

	for sample, err := range reader.Samples(Context(t)) {
		Check(t, err)
		if sample.Event.ID == event && sample.Flags&stackring.SamplePreempted == 0 &&
			strings.Contains(Functions(sample), "usleep long_sleep") {
			if sample.Weight < 270e6 || sample.Weight > 330e6 {
				t.Errorf("a sleep of 300 ms weighs %d ns", sample.Weight)
			}
			return
		}
	}
	t.Error("the stream ended without the sleep")
}

func TestDescriptorThatIsNoBPFObjectIsRefused(t *testing.T) {
	ctx, sampler, server := Context(t), startSampler(t, nil), Server(t)
	file := Must(os.Open(os.DevNull))
	defer file.Close()
	fd := int(file.Fd())
	connection := stackring.Connection{Name: "mine", ProgramFD: fd, AskedFD: fd, WalkerFD: fd}

	_, err := sampler.Connect(connection)
	wantRefusal(t, err, syscall.EBADF, "not a BPF program's")
	_, err = server.Connect(ctx, connection)
	wantRefusal(t, err, syscall.EBADF, "not a BPF program's")
	wantRefusal(t, sampler.SetTraceMap(fd), syscall.EINVAL, "no map of traces")
	wantRefusal(t, server.SetTraceMap(ctx, fd), syscall.EINVAL, "no map of traces")
	Check(t, sampler.SetTraceMap(stackring.NoTraceMap))
	Check(t, server.SetTraceMap(ctx, stackring.NoTraceMap))
}

func TestMemoryInUseNeedsAFormatThatAddsSamplesUp(t *testing.T) {
	stream := Must(startSampler(t, nil).OpenStream(nil))
	Check(t, Must(stream.NewReport(io.Discard, &ReportOptions{Format: "folded", InUse: true})).Finish())
	_, err := stream.NewReport(io.Discard, &ReportOptions{Format: "jsonl", InUse: true})
	wantRefusal(t, err, syscall.EINVAL, "memory in use")
}

func TestShimIsALibraryWithAPossiblePeriod(t *testing.T) {
	file := Must(os.Create(filepath.Join(t.TempDir(), "shim.so")))
	defer file.Close()
	wantError(t, WriteShim(file, 1<<40), syscall.ERANGE)
	Check(t, WriteShim(file, 4096))
	if !bytes.HasPrefix(Must(os.ReadFile(file.Name())), []byte("\x7fELF")) {
		t.Error("the shim is no ELF file")
	}
}
