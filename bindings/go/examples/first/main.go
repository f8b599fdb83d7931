// First profiles a process, and then prints a few of its stacks. Usage: first PID OUT
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

func main() {
	sampler := must(native.NewSampler(nil))
	defer sampler.Close()
	stream := must(sampler.OpenStream(nil))
	must(sampler.EnableEvent(stackring.EventSpec{}))
	target := must(sampler.AddTarget(stackring.TargetSpec{PID: must(strconv.Atoi(os.Args[1]))}))

	second, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := stream.Export(second, must(os.Create(os.Args[2])), &native.ReportOptions{Format: "pprof"}); err != second.Err() {
		check(err)
	}
	time.AfterFunc(time.Second/5, func() { check(sampler.RemoveTarget(target)); check(sampler.Stop()) })
	for sample, err := range must(stream.Reader()).Samples(context.Background()) {
		fmt.Print(must(sample, err).End, ":")
		for location := range sample.Locations() {
			fmt.Printf(" %q", location.Function)
		}
		fmt.Println()
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
