// Receiver accepts OTLP exports on the loopback, over HTTP or gRPC, and keeps the message of each
// as a file in the current folder, still compressed. With an argument it only prints the wall
// clock and the monotonic clock, in nanoseconds.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"syscall"
	"time"
	"unsafe"
)

// A gRPC message follows a flag and its length. An empty one is a valid reply.
const grpcPrefix = 5

func receive(reply http.ResponseWriter, request *http.Request) {
	message, err := io.ReadAll(request.Body)
	if err != nil {
		log.Fatal(err)
	}
	if request.ProtoMajor == 2 {
		message = message[grpcPrefix:]
		reply.Header().Set("Content-Type", "application/grpc")
		reply.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		reply.Write(make([]byte, grpcPrefix))
	}
	if err := os.WriteFile(fmt.Sprint(time.Now().UnixNano(), ".gz"), message, 0o644); err != nil {
		log.Fatal(err)
	}
}

func printClocks() {
	const clockMonotonic = 1
	var now syscall.Timespec
	syscall.Syscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	fmt.Println(time.Now().UnixNano(), now.Nano())
}

func main() {
	if len(os.Args) > 1 {
		printClocks()
		return
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := http.Server{Addr: "127.0.0.1:4317", Handler: http.HandlerFunc(receive), Protocols: &protocols}
	log.Fatal(server.ListenAndServe())
}
