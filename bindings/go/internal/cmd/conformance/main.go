// Conformance prints what the reader makes of a stream, as tests/conformance/README.md asks.
//
// Usage: conformance capture|ring|socket PATH
package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"

	stackring "github.com/stackring/stackring/bindings/go"
)

type object = map[string]any

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: conformance capture|ring|socket PATH")
	}
	ctx, mode := context.Background(), os.Args[1]
	reader, err := open(ctx, mode, os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()

	next := func() (stackring.Record, error) { return reader.Next(ctx) }
	if mode == "ring" {
		next = reader.TryNext
	}
	result, err := read(next)
	result["host"] = known(reader.Header().Host)
	result["taken"], result["lost"] = reader.Totals().Taken, reader.Totals().Lost
	result["finished"] = err == io.EOF
	switch {
	case err == io.EOF || err == stackring.ErrEmpty:
	case errors.Is(err, stackring.ErrDamaged):
		result["error"], result["message"] = "damaged", err.Error()
	case errors.Is(err, stackring.ErrCutShort):
		result["error"], result["message"] = "cut_short", err.Error()
	case errors.Is(err, stackring.ErrVersion):
		result["error"], result["message"] = "version", err.Error()
	default:
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
}

func open(ctx context.Context, mode, path string) (*stackring.Reader, error) {
	switch mode {
	case "capture":
		return stackring.Open(path)
	case "ring":
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		page := os.Getpagesize()
		return stackring.OpenRing(stackring.Ring{FD: int(file.Fd()), PageSize: page, DataSize: int(info.Size()) - 2*page})
	case "socket":
		client, err := stackring.Dial(ctx, path)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		reader, err := client.Attach(ctx, nil)
		if err == nil {
			log.Print("attached")
		}
		return reader, err
	}
	return nil, fmt.Errorf("unknown mode %q", mode)
}

// read collects records until the first error, and returns both.
func read(next func() (stackring.Record, error)) (object, error) {
	samples, warnings, watermarks, releases := []object{}, []string{}, []uint64{}, []uint64{}
	for {
		record, err := next()
		if err != nil {
			return object{
				"samples": samples, "warnings": warnings, "watermarks": watermarks, "releases": releases,
				"error": nil, "message": nil,
			}, err
		}
		if sample, ok := record.Sample(); ok {
			samples = append(samples, describe(sample))
		} else if warning, ok := record.Warning(); ok {
			warnings = append(warnings, warning.Message)
		} else if watermark, ok := record.Watermark(); ok {
			watermarks = append(watermarks, uint64(watermark.Time))
		} else if release, ok := record.Release(); ok {
			releases = append(releases, release.PairKey)
		}
	}
}

func describe(s stackring.Sample) object {
	frames := []object{}
	for l := range s.Locations() {
		frames = append(frames, object{
			"kind": optional(l.Language(), l.Language() != "unknown"), "module": path(l.Module), "offset": l.Address,
			"exact": l.Flags&stackring.FrameExact != 0, "guessed": l.Flags&stackring.FrameGuessed != 0,
			"function": known(l.Function), "file": known(l.File), "line": known(l.Line), "inlined": l.Inlined,
			"function_address": optional(l.FunctionAddress, l.Function == "" && l.FunctionAddress != 0),
		})
	}
	trace, hasTrace := s.TraceID()
	span, hasSpan := s.SpanID()
	return object{
		"time_ns": uint64(s.Time), "event": known(s.Event.Name), "unit": name(s.Event.Unit), "weight": s.Weight,
		"end": s.End.String(), "flags": s.Flags, "pid": optional(s.Process.PID, s.Process.Key != 0),
		"tid": s.TID, "cpu": s.CPU, "comm": s.Thread, "program": path(s.Process.Program),
		"cgroup": known(s.Cgroup.Path), "container_id": known(s.Cgroup.ContainerID),
		"tag": optional(s.Target.Tag, s.Target.ID != 0), "address": optional(s.Address()),
		"cookie": optional(s.Cookie()), "trace_id": optional(hex.EncodeToString(trace[:]), hasTrace),
		"span_id": optional(hex.EncodeToString(span[:]), hasSpan), "labels": maps.Collect(s.Labels()),
		"frames": frames,
	}
}

func optional(value any, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

func known[T comparable](value T) any { return optional(value, value != *new(T)) }

func name(value fmt.Stringer) any { return optional(value.String(), value.String() != "unknown") }

func path(module *stackring.Module) any {
	if module == nil {
		return nil
	}
	return module.Path
}
