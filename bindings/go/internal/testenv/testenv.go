//go:build linux

// Package testenv gives tests the programs, privileges and cgroups that they need.
package testenv

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
)

// No test may fetch debug files or export to a collector because of its caller's environment.
func init() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name == "DEBUGINFOD_URLS" || strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
}

// Skip ends a test that cannot run. Under CI that is a failure.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// NeedRoot skips a test that samples, if it may not.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "sampling needs root")
	}
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must gives the value of a call that is not what the test is about.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Context ends with the test, or when that has evidently hung.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Built gives the path of a file in the repository's build directory.
func Built(t testing.TB, name string) string {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	path := filepath.Join(source, "../../../../../build", name)
	if _, err := os.Stat(path); err != nil {
		Skip(t, "stackring has not been built and installed: "+err.Error())
	}
	return path
}

// Start runs a command until the test ends.
func Start(t testing.TB, command *exec.Cmd) {
	t.Helper()
	Check(t, command.Start())
	t.Cleanup(func() {
		command.Process.Kill()
		command.Wait()
	})
}

// Spin runs one of tests/programs until the test ends. Its last argument, the duration, is added.
func Spin(t testing.TB, program string, args ...string) *os.Process {
	t.Helper()
	command := exec.Command(Built(t, "tests/programs/"+program), append(args, "120")...)
	Start(t, command)
	return command.Process
}

// Server runs a server until the test ends.
func Server(t testing.TB) *stackring.Server {
	t.Helper()
	NeedRoot(t)
	server, err := stackring.StartServer(Context(t), &stackring.ServerOptions{Command: Built(t, "prefix/bin/stackring")})
	Check(t, err)
	t.Cleanup(func() { Check(t, server.Close()) })
	return server
}

// Cgroup makes an empty cgroup, and removes it when the test ends.
func Cgroup(t testing.TB) string {
	t.Helper()
	NeedRoot(t)
	for _, line := range strings.Split(string(Must(os.ReadFile("/proc/mounts"))), "\n") {
		if fields := strings.Fields(line); len(fields) > 2 && fields[2] == "cgroup2" {
			path, err := os.MkdirTemp(fields[1], "stackring-go-")
			if err != nil {
				Skip(t, "cannot make a cgroup: "+err.Error())
			}
			t.Cleanup(func() { Check(t, os.Remove(path)) })
			return path
		}
	}
	Skip(t, "cgroup v2 is not mounted")
	return ""
}

// Functions gives the names in a stack, leaf first and joined by spaces.
func Functions(sample stackring.Sample) string {
	var names []string
	for location := range sample.Locations() {
		names = append(names, location.Function)
	}
	return strings.Join(names, " ")
}

// SampleIn reads up to a sample whose functions begin with the given ones.
func SampleIn(t testing.TB, reader *stackring.Reader, functions string) stackring.Sample {
	t.Helper()
	for sample, err := range reader.Samples(Context(t)) {
		Check(t, err)
		if strings.HasPrefix(Functions(sample), functions) {
			return sample.Clone()
		}
	}
	t.Fatalf("the stream ended without a sample in %q", functions)
	return stackring.Sample{}
}

// Drain reads to the end of a stream, and checks that each sample is accounted for.
func Drain(t testing.TB, reader *stackring.Reader) stackring.Totals {
	t.Helper()
	for _, err := range reader.Records(Context(t)) {
		Check(t, err)
	}
	totals := reader.Totals()
	if totals.Taken != totals.Delivered+totals.Lost {
		t.Errorf("taken is not delivered + lost: %+v", totals)
	}
	return totals
}
