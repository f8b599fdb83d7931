// Stacks prints the first named stacks of a process. Usage: stacks PID
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	stackring "github.com/stackring/stackring/bindings/go"
)

func main() {
	ctx := context.Background()
	server := must(stackring.StartServer(ctx, nil))
	defer server.Close()
	reader := must(server.Attach(ctx, nil))
	defer reader.Close()
	must(server.AddTarget(ctx, stackring.TargetSpec{PID: must(strconv.Atoi(os.Args[1]))}))

	for sample, err := range reader.Samples(ctx) {
		fmt.Print(must(sample, err).End, ":")
		for location := range sample.Locations() {
			fmt.Printf(" %q", location.Function)
		}
		fmt.Println()
		if reader.Totals().Delivered == 10 {
			break
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
