//go:build linux && cgo

// Collector writes a pprof file at each interval, for the cgroups that match a pattern at the time.
//
//	collector -cgroups '/sys/fs/cgroup/system.slice/docker-*.scope' -output /var/lib/profiles
//
// On SIGINT or SIGTERM it writes a last, shorter profile. Each sample is in exactly one file.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

var (
	pattern   = flag.String("cgroups", "", "a `pattern` for the cgroup v2 directories to sample")
	output    = flag.String("output", ".", "the `directory` for the profiles")
	interval  = flag.Duration("interval", 10*time.Second, "the time that each profile covers")
	rescan    = flag.Duration("rescan", time.Second, "how often to look for cgroups")
	frequency = flag.Uint("frequency", 99, "samples a second on each CPU")
)

func main() {
	flag.Parse()
	if _, err := filepath.Glob(*pattern); err != nil || *pattern == "" || *interval <= 0 || *rescan <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	sampler, err := native.NewSampler(nil)
	if err != nil {
		return err
	}
	defer sampler.Close()
	// A download would keep the ring from being read.
	stream, err := sampler.OpenStream(&native.SymbolOptions{Offline: true})
	if err != nil {
		return err
	}
	if _, err := sampler.EnableEvent(stackring.EventSpec{Frequency: uint32(*frequency)}); err != nil {
		return err
	}

	// A signal stops the sampler and not the reading, so that samples on their way are kept.
	go func() {
		follow(ctx, sampler, *pattern, *rescan)
		_ = sampler.Stop() // it fails only if run has returned
	}()
	for {
		if err := writeProfile(stream); err == nil {
			break
		} else if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	for _, shortfall := range stream.Shortfalls() {
		log.Printf("%q: %s", shortfall.Module, shortfall.Message)
	}
	totals := stream.Totals()
	log.Printf("%d samples taken, %d delivered, %d lost", totals.Taken, totals.Delivered, totals.Lost)
	return nil
}

// writeProfile returns nil if the stream has ended, and DeadlineExceeded if only the interval has.
// The file gets its name once it is whole.
func writeProfile(stream *native.Stream) error {
	name := filepath.Join(*output, time.Now().UTC().Format("20060102T150405.000Z")+".pprof")
	file, err := os.CreateTemp(*output, ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())

	ctx, cancel := context.WithTimeout(context.Background(), *interval)
	defer cancel()
	err = stream.Export(ctx, file, &native.ReportOptions{Format: "pprof"})
	if err = cmp.Or(file.Close(), err); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return cmp.Or(os.Rename(file.Name(), name), err)
}
