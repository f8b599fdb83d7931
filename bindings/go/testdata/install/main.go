// This is the user's program of "check install". It prints the folded stacks of a pid.
package main

import (
	"context"
	"log"
	"os"
	"strconv"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

func main() {
	pid, err := strconv.Atoi(os.Args[1])
	check(err)
	sampler, err := native.NewSampler(nil)
	check(err)
	defer sampler.Close()
	stream, err := sampler.OpenStream(nil)
	check(err)
	_, err = sampler.EnableEvent(stackring.EventSpec{})
	check(err)
	_, err = sampler.AddTarget(stackring.TargetSpec{PID: pid})
	check(err)

	time.AfterFunc(time.Second, func() { check(sampler.Stop()) })
	check(stream.Export(context.Background(), os.Stdout, &native.ReportOptions{Format: "folded"}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
