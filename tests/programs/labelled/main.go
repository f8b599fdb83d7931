// Command labelled spins in one function for each of two sets of pprof labels, and in one without.
package main

import (
	"context"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

func spin() {
	for end := time.Now().Add(600 * time.Millisecond); time.Now().Before(end); {
		_ = make([]byte, 1<<17)
	}
}

//go:noinline
func checkout(context.Context) { spin() }

// search maps code, which sends the whole process's samples down the late path, and so ends first.
//
//go:noinline
func search(context.Context) {
	for end := time.Now().Add(300 * time.Millisecond); time.Now().Before(end); {
		if page, err := syscall.Mmap(-1, 0, 4096, syscall.PROT_EXEC, syscall.MAP_ANON|syscall.MAP_PRIVATE); err == nil {
			_ = syscall.Munmap(page)
		}
	}
}

//go:noinline
func plain(context.Context) { spin() }

func main() {
	var group sync.WaitGroup
	run := func(work func(context.Context), labels ...string) {
		defer group.Done()
		pprof.Do(context.Background(), pprof.Labels(labels...), work)
	}
	spin()
	group.Add(3)
	go run(checkout, "route", "/checkout", "tenant", "a\"b")
	go run(search, "route", "/search")
	go run(plain)
	group.Wait()
}
