package stackring_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	. "github.com/stackring/stackring/bindings/go/internal/testenv"
)

func TestOwnerControlsAServedRing(t *testing.T) {
	ctx, server, process := Context(t), Server(t), Spin(t, "inlined")
	reader := Must(server.Attach(ctx, &stackring.AttachOptions{RingSize: 1 << 18}))
	defer reader.Close()
	Check(t, server.SetNames(ctx, stackring.NamesAll))
	event := Must(server.EnableEvent(ctx, stackring.EventSpec{Name: "cpu", Frequency: 500}))
	target := Must(server.AddTarget(ctx, stackring.TargetSpec{PID: process.Pid, Tag: 77}))

	s := SampleIn(t, reader, "inner middle outer main")
	if s.End != stackring.EndComplete || s.Process.PID != process.Pid || s.Thread != "inlined" ||
		s.Target.ID != target || s.Target.Tag != 77 || s.Event.ID != event || s.Event.Period != 2e6 {
		t.Errorf("got %+v of %+v, %+v and %+v", s, s.Process, s.Target, s.Event)
	}
	if m := s.Process.Program; filepath.Base(m.Path) != "inlined" || len(m.FileHash) != 16 || len(m.Segments) == 0 ||
		!m.ModTime.Equal(Must(os.Stat(m.Path)).ModTime()) {
		t.Errorf("got the program %+v", m)
	}
	if h := reader.Header(); h.Host != Must(os.Hostname()) || h.MaxDepth != 2048 {
		t.Errorf("got the header %+v", h)
	}

	Check(t, server.RemoveTarget(ctx, target))
	Check(t, server.Flush(ctx))
	for record, err := range reader.Records(ctx) {
		Check(t, err)
		if r, ok := record.Retirement(); ok && r.Target == s.Target {
			break
		}
	}
	var refusal *stackring.Error
	if err := server.RemoveTarget(ctx, target); !errors.As(err, &refusal) ||
		!errors.Is(err, fs.ErrNotExist) || !strings.Contains(refusal.Message, "no target") {
		t.Errorf("removing a target twice gave %v", err)
	}
	Check(t, server.DisableEvent(ctx, event))
	if counters := Must(server.Counters(ctx)); counters["taken"] == 0 || counters["readers"] != 1 {
		t.Errorf("got the counters %v", counters)
	}
	Check(t, server.Stop(ctx))
	Drain(t, reader)
}

func TestWaitOnAServedRingEnds(t *testing.T) {
	ctx, server := Context(t), Server(t)
	reader, other := Must(server.Attach(ctx, nil)), Must(server.Attach(ctx, nil))
	defer other.Close()
	lastError := func(ctx context.Context) (last error) {
		for _, last = range reader.Samples(ctx) {
		}
		return last
	}
	brief, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
	defer cancel()
	if err := lastError(brief); err != context.DeadlineExceeded {
		t.Errorf("a timeout gave %v", err)
	}
	time.AfterFunc(30*time.Millisecond, func() { reader.Close() })
	if err := lastError(ctx); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("closing gave %v", err)
	}
	Check(t, server.Close())
	Drain(t, other)
	if _, err := os.Stat(filepath.Dir(server.Socket())); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket's directory remains: %v", err)
	}
}

func TestServerThatDiesCutsItsStreamShort(t *testing.T) {
	NeedRoot(t)
	ctx, socket := Context(t), filepath.Join(t.TempDir(), "s")
	command := exec.Command(Built(t, "prefix/bin/stackring"), "serve", "--socket", socket)
	Start(t, command)
	client, err := stackring.Dial(ctx, socket)
	for ; err != nil && ctx.Err() == nil; client, err = stackring.Dial(ctx, socket) {
		time.Sleep(10 * time.Millisecond)
	}
	Check(t, err)
	defer client.Close()
	reader := Must(client.Attach(ctx, nil))
	defer reader.Close()
	Check(t, command.Process.Signal(syscall.SIGKILL))
	for err == nil {
		_, err = reader.Next(ctx)
	}
	if !errors.Is(err, stackring.ErrCutShort) {
		t.Errorf("got %v", err)
	}
}

func TestServerThatCannotStartSaysWhy(t *testing.T) {
	options := stackring.ServerOptions{Command: Built(t, "prefix/bin/stackring"), Args: []string{"--no-such-option"}}
	if _, err := stackring.StartServer(Context(t), &options); err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Errorf("got %v", err)
	}
}

func TestReadmeExample(t *testing.T) {
	source := string(Must(os.ReadFile("examples/stacks/main.go")))
	if !strings.Contains(string(Must(os.ReadFile("README.md"))), source[strings.Index(source, "func main"):]) {
		t.Error("README.md differs from examples/stacks")
	}
	NeedRoot(t)
	t.Setenv("PATH", Built(t, "prefix/bin")+":"+os.Getenv("PATH"))
	output, err := exec.Command("go", "run", "./examples/stacks", strconv.Itoa(Spin(t, "deep", "2").Pid)).CombinedOutput()
	inLeaf := func(line string) bool { return strings.HasPrefix(line, `complete: "leaf" "down1" "main"`) }
	if err != nil || !slices.ContainsFunc(strings.Split(string(output), "\n"), inLeaf) {
		t.Errorf("got %v and %s", err, output)
	}
}
