// Command cilium does what tests/e2e/asker.c does, with cilium/ebpf and nothing but SPEC.md.
// Its arguments are a BPF object and a server's socket.
package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func connect(socket string, fds ...int) {
	const request, version, operation, name = 256, 1, 10, 1
	message := make([]byte, 56)
	binary.LittleEndian.PutUint32(message, uint32(len(message)-8))
	for at, value := range map[int]uint16{8: request, 10: 40, 12: version, 14: operation, 40: name, 44: 6} {
		binary.LittleEndian.PutUint16(message[at:], value)
	}
	copy(message[48:], "asked")

	server := must(net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: socket}))
	defer server.Close()
	_, _, err := server.WriteMsgUnix(message, syscall.UnixRights(fds...), nil)
	reply := must(make([]byte, 8192), err)
	reply = reply[:must(server.Read(reply))]
	if binary.LittleEndian.Uint32(reply[12:]) != 0 {
		log.Fatalf("%q", reply[40:])
	}
}

func main() {
	own := must(ebpf.LoadCollection(os.Args[1]))
	defer own.Close()
	program := own.Programs["ask"]
	connect(os.Args[2], program.FD(), own.Maps["stackring_asked"].FD(), own.Maps["stackring_walker"].FD())
	defer must(link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sys_enter", Program: program})).Close()
	fmt.Println("connected")
	must(io.Copy(io.Discard, os.Stdin))
}
