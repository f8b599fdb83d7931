//go:build linux && cgo

package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

// A cgroup that is removed and made again has its old path, but is another cgroup.
type cgroup struct {
	path  string
	inode uint64
}

// follow keeps the sampler's targets equal to the cgroups that match pattern, until ctx is done.
func follow(ctx context.Context, sampler *native.Sampler, pattern string, period time.Duration) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	targets := map[cgroup]stackring.TargetID{}
	for {
		reconcile(sampler, targets, scan(pattern))
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func scan(pattern string) map[cgroup]bool {
	found := map[cgroup]bool{}
	paths, _ := filepath.Glob(pattern) // main has checked the pattern
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			found[cgroup{path, info.Sys().(*syscall.Stat_t).Ino}] = true
		}
	}
	return found
}

// reconcile only logs failures: a cgroup can vanish at any moment, and the next scan tries again.
func reconcile(sampler *native.Sampler, targets map[cgroup]stackring.TargetID, wanted map[cgroup]bool) {
	for c, id := range targets {
		if wanted[c] {
			continue
		}
		if err := sampler.RemoveTarget(id); err != nil {
			log.Print(err)
		}
		delete(targets, c)
		log.Printf("dropped %q", c.path)
	}
	for c := range wanted {
		if _, ok := targets[c]; ok {
			continue
		}
		id, err := sampler.AddTarget(stackring.TargetSpec{Cgroup: c.path})
		if err != nil {
			log.Print(err)
			continue
		}
		targets[c] = id
		log.Printf("sampling %q", c.path)
	}
}
