//go:build linux && cgo

package native

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	. "github.com/stackring/stackring/bindings/go/internal/testenv"
)

func openBytes(t *testing.T, capture []byte, options *SymbolOptions) *Stream {
	path := filepath.Join(t.TempDir(), "capture")
	Check(t, os.WriteFile(path, capture, 0o600))
	stream := Must(Open(path, options))
	t.Cleanup(func() { stream.Close() })
	return stream
}

func export(t *testing.T, stream *Stream, options ReportOptions) string {
	var output bytes.Buffer
	Check(t, stream.Export(Context(t), &output, &options))
	if options.Format == "pprof" || options.Gzip {
		return string(Must(io.ReadAll(Must(gzip.NewReader(&output)))))
	}
	return output.String()
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestCapture(t *testing.T) {
	NeedRoot(t)
	process := Spin(t, "inlined")
	sampler := startSampler(t, nil, process)
	await(t, sampler, "written", 100)
	Check(t, sampler.Stop())
	var buffer bytes.Buffer
	Check(t, Must(sampler.OpenStream(nil)).WriteCapture(Context(t), &buffer, &CaptureOptions{Names: stackring.NamesNone}))
	capture := buffer.Bytes()
	Check(t, process.Kill())

	t.Run("every format", func(t *testing.T) {
		if !slices.Contains(Formats(), "pprof") {
			t.Fatalf("got the formats %v", Formats())
		}
		stream, outputs := openBytes(t, capture, nil), map[string]*bytes.Buffer{}
		var reports []*Report
		for _, format := range Formats() {
			outputs[format] = new(bytes.Buffer)
			reports = append(reports, Must(stream.NewReport(outputs[format], &ReportOptions{Format: format})))
		}
		Check(t, stream.Feed(Context(t), reports...))
		for _, report := range reports {
			Check(t, report.Finish())
		}
		outputs["pprof"] = bytes.NewBuffer(Must(io.ReadAll(Must(gzip.NewReader(outputs["pprof"])))))
		for format, output := range outputs {
			if want := map[bool]string{false: "middle", true: "complete"}[format == "stats"]; !strings.Contains(output.String(), want) {
				t.Errorf("%s lacks %q: %q", format, want, output)
			}
		}
		if lines := strings.Count(outputs["jsonl"].String(), "\n"); uint64(lines) != stream.Totals().Delivered {
			t.Errorf("jsonl has %d lines for %+v", lines, stream.Totals())
		}
	})
	t.Run("options", func(t *testing.T) {
		for want, options := range map[string]ReportOptions{
			"my title": {Format: "flamegraph", Title: "my title"},
			"my value": {Format: "otlp", Gzip: true, Attributes: map[string]string{"key": "my value"}},
		} {
			if !strings.Contains(export(t, openBytes(t, capture, &SymbolOptions{NoLines: true}), options), want) {
				t.Errorf("%s lacks %q", options.Format, want)
			}
		}
		if text := export(t, openBytes(t, capture, &SymbolOptions{NoLines: true}), ReportOptions{Format: "folded"}); strings.Contains(text, "middle") {
			t.Errorf("NoLines gave inlined calls: %s", text)
		}
	})
	t.Run("filters", func(t *testing.T) {
		all := Filter{PIDs: []int{1, process.Pid}, Thread: "inl*", Event: "cpu", Until: time.Hour}
		for i, filter := range []Filter{all, {PIDs: []int{1}}, {Thread: "x*"}, {Event: "x"}, {Container: "x"}, {From: time.Hour}, {Until: 1}} {
			text := export(t, openBytes(t, capture, &SymbolOptions{NoLines: true}), ReportOptions{Format: "folded", Filter: filter})
			if (text != "") != (i == 0) {
				t.Errorf("%+v gave %q", filter, text)
			}
		}
	})
	t.Run("symbolize", func(t *testing.T) {
		if bytes.Contains(capture, []byte("middle\x00")) {
			t.Error("NamesNone gave names")
		}
		var named bytes.Buffer
		Check(t, openBytes(t, capture, nil).WriteCapture(Context(t), &named, &CaptureOptions{Names: stackring.NamesAll}))
		reader := stackring.NewReader(&named)
		SampleIn(t, reader, "inner middle outer main")
		Drain(t, reader)
	})
	t.Run("shortfalls", func(t *testing.T) {
		stream := openBytes(t, capture, &SymbolOptions{MaxMemory: 1})
		export(t, stream, ReportOptions{Format: "folded"})
		if !slices.ContainsFunc(stream.Shortfalls(), func(s Shortfall) bool {
			return filepath.Base(s.Module) == "inlined" && s.Unnamed > 0 && s.Message != ""
		}) {
			t.Errorf("got %+v", stream.Shortfalls())
		}
	})
	t.Run("cut short", func(t *testing.T) {
		var output bytes.Buffer
		cut := capture[:len(capture)-8]
		wantError(t, openBytes(t, cut, nil).Export(Context(t), &output, nil), stackring.ErrCutShort)
		if !strings.Contains(output.String(), "inner") {
			t.Errorf("got %q", &output)
		}
		var last error
		for _, last = range Must(openBytes(t, cut, nil).Reader()).Records(Context(t)) {
		}
		wantError(t, last, stackring.ErrCutShort)
		_, err := Open("stream_test.go", nil)
		wantError(t, err, stackring.ErrDamaged)
	})
	t.Run("writer fails", func(t *testing.T) {
		options := &SymbolOptions{NoLines: true}
		wantError(t, openBytes(t, capture, options).Export(Context(t), fullDisk{}, &ReportOptions{Format: "jsonl"}), syscall.ENOSPC)
		wantError(t, openBytes(t, capture, options).WriteCapture(Context(t), fullDisk{}, nil), syscall.ENOSPC)
	})
	t.Run("pipe that stalls", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "pipe")
		Check(t, syscall.Mkfifo(path, 0o600))
		pipe := Must(os.OpenFile(path, os.O_RDWR, 0))
		defer pipe.Close()
		Must(pipe.Write(capture[:100]))
		stream := Must(Open(path, nil))
		defer stream.Close()
		wantError(t, stream.Feed(within(t, 20*time.Millisecond)), context.DeadlineExceeded)
		go pipe.Write(capture[100:])
		Check(t, stream.Feed(Context(t)))
	})
	t.Run("reader abandoned", func(t *testing.T) {
		stream := openBytes(t, capture, nil)
		reader := Must(stream.Reader())
		Check(t, stream.Close())
		var last error
		for _, last = range reader.Records(Context(t)) {
		}
		wantError(t, last, fs.ErrClosed)
	})
}

func TestRotatedCapturesHoldEachSampleOnce(t *testing.T) {
	NeedRoot(t)
	sampler := startSampler(t, nil, Spin(t, "deep", "2"))
	stream := Must(sampler.OpenStream(nil))
	var delivered uint64
	for round, err := 0, context.DeadlineExceeded; err != nil; round++ {
		wantError(t, err, context.DeadlineExceeded)
		if await(t, sampler, "written", uint64(max(3-round, 0))); round == 2 {
			Check(t, sampler.Stop())
		}
		var capture bytes.Buffer
		err = stream.WriteCapture(within(t, 120*time.Millisecond), &capture, nil)
		delivered += Drain(t, stackring.NewReader(&capture)).Delivered
	}
	if written := Must(sampler.Counters())["written"]; delivered != written || written == 0 {
		t.Errorf("the captures hold %d of %d samples", delivered, written)
	}
}

func TestAttachNamesAServedRing(t *testing.T) {
	ctx, server := Context(t), Server(t)
	stream := Must(Attach(server.Socket(), nil, nil))
	defer stream.Close()
	Must(server.AddTarget(ctx, stackring.TargetSpec{PID: Spin(t, "inlined").Pid}))
	reader := Must(stream.Reader())
	SampleIn(t, reader, "inner middle outer main")
	Check(t, server.Stop(ctx))
	Drain(t, reader)
}
