// Agent writes a pprof file a second for each service. Usage: agent SOCKET SERVICE=PID...
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

func main() {
	ctx := context.Background()
	client := must(stackring.Dial(ctx, os.Args[1]))
	stream := must(native.Attach(os.Args[1], &stackring.AttachOptions{Name: "agent"}, nil))
	for _, argument := range os.Args[2:] {
		name, pid, _ := strings.Cut(argument, "=")
		labels := stackring.NewLabels(map[string]string{"service": name})
		must(client.AddTarget(ctx, stackring.TargetSpec{PID: must(strconv.Atoi(pid)), Labels: labels}))
	}
	for {
		second, cancel := context.WithTimeout(ctx, time.Second)
		profiles, err := stream.Profiles(second, "service", nil)
		if cancel(); err == io.EOF {
			break
		}
		for _, profile := range must(profiles, err) {
			check(os.WriteFile("draft", profile.Data, 0o666))
			check(os.Rename("draft", fmt.Sprintf("%s.%d.pb.gz", profile.Value, profile.Start)))
		}
		check(stream.Commit())
	}
	fmt.Println(stream.Totals().Lost, "lost")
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
