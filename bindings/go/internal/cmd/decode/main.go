//go:build linux

// Decode times the reader, as bench/decode.py asks.
//
// Usage: decode RING DATA_SIZE ROUNDS
package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	stackring "github.com/stackring/stackring/bindings/go"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: decode RING DATA_SIZE ROUNDS")
	}
	file := must(os.OpenFile(os.Args[1], os.O_RDWR, 0))
	defer file.Close()
	ring := stackring.Ring{FD: int(file.Fd()), PageSize: os.Getpagesize(), DataSize: must(strconv.Atoi(os.Args[2]))}
	rounds := must(strconv.Atoi(os.Args[3]))
	reader := must(stackring.OpenRing(ring))
	page := must(syscall.Mmap(ring.FD, int64(ring.PageSize), ring.PageSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))
	producer := (*atomic.Uint64)(unsafe.Pointer(&page[0]))

	producer.Add(uint64(ring.DataSize))
	drain(reader)

	var before, after runtime.MemStats
	var sum uint64
	runtime.ReadMemStats(&before)
	warmUp, start := reader.Totals().Delivered, time.Now()
	for range rounds {
		producer.Add(uint64(ring.DataSize))
		sum += drain(reader)
	}
	elapsed, samples := time.Since(start), reader.Totals().Delivered-warmUp
	runtime.ReadMemStats(&after)
	fmt.Printf("%.2f %d %d\n", float64(elapsed)/float64(samples), sum, after.Mallocs-before.Mallocs)
}

func drain(reader *stackring.Reader) (sum uint64) {
	for {
		record, err := reader.TryNext()
		if err == stackring.ErrEmpty {
			return sum
		} else if err != nil {
			log.Fatal(err)
		}
		if sample, ok := record.Sample(); ok {
			for frame := range sample.Frames() {
				sum += frame.Address
			}
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
