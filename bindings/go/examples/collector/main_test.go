//go:build linux && cgo

package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/stackring/stackring/bindings/go/internal/testenv"
)

// The test runs a copy of itself as the collector.
func TestMain(m *testing.M) {
	if os.Args[0] == "collector" {
		main()
		return
	}
	m.Run()
}

// spinIn runs a program in a new cgroup, and gives a function that removes both.
func spinIn(t *testing.T, cgroup, program string, args ...string) (remove func()) {
	Check(t, os.Mkdir(cgroup, 0o755))
	t.Cleanup(func() { os.Remove(cgroup) })
	process := Spin(t, program, args...)
	Check(t, os.WriteFile(filepath.Join(cgroup, "cgroup.procs"), fmt.Append(nil, process.Pid), 0))
	return func() {
		Check(t, process.Kill())
		Must(process.Wait())
		Check(t, os.Remove(cgroup))
	}
}

// awaitProfile waits until the latest profile mentions one function and not another.
func awaitProfile(t *testing.T, directory, present, absent string) {
	for ctx := Context(t); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if paths := Must(filepath.Glob(directory + "/*.pprof")); len(paths) > 0 {
			compressed := bytes.NewReader(Must(os.ReadFile(paths[len(paths)-1])))
			profile := string(Must(io.ReadAll(Must(gzip.NewReader(compressed)))))
			if strings.Contains(profile, present) && !strings.Contains(profile, absent) {
				return
			}
		}
	}
	t.Fatalf("no profile has %s without %s", present, absent)
}

func TestFollowsCgroupsAsTheyComeAndGo(t *testing.T) {
	parent, directory := Cgroup(t), t.TempDir()
	collector := exec.Command(Must(os.Executable()),
		"-cgroups", parent+"/job-*", "-output", directory, "-interval", "300ms", "-rescan", "20ms")
	collector.Args[0] = "collector"
	messages := bufio.NewScanner(Must(collector.StderrPipe()))
	Start(t, collector)

	remove := spinIn(t, parent+"/job-1", "deep", "2")
	awaitProfile(t, directory, "down1", "middle")
	remove()
	spinIn(t, parent+"/job-1", "inlined")
	spinIn(t, parent+"/other", "deep", "2")
	awaitProfile(t, directory, "middle", "down1")

	Check(t, collector.Process.Signal(syscall.SIGTERM))
	var last string
	for messages.Scan() {
		last = messages.Text()
	}
	Check(t, collector.Wait())
	var date, clock string
	var taken, delivered, lost int
	Must(fmt.Sscanf(last, "%s %s %d samples taken, %d delivered, %d lost", &date, &clock, &taken, &delivered, &lost))
	if delivered == 0 || taken != delivered+lost {
		t.Errorf("got %q", last)
	}
	if partial := Must(filepath.Glob(directory + "/.*")); len(partial) > 0 {
		t.Errorf("%v remain", partial)
	}
}
