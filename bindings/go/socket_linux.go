package stackring

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"syscall"
)

func dial(ctx context.Context, path string) (*net.UnixConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unixpacket", path)
	if err != nil {
		return nil, fmt.Errorf("stackring: %w", err)
	}
	return conn.(*net.UnixConn), nil
}

// send writes one packet, with copies of the descriptors.
func send(conn *net.UnixConn, packet []byte, fds []int) error {
	var control []byte
	if len(fds) > 0 {
		control = syscall.UnixRights(fds...)
	}
	_, _, err := conn.WriteMsgUnix(packet, control, nil)
	return err
}

// receive reads one packet, and the descriptors that came with it.
func receive(conn *net.UnixConn) (packet []byte, fds []int, err error) {
	packet, control := make([]byte, maxMessage), make([]byte, syscall.CmsgSpace(2*4))
	size, controlSize, _, _, err := conn.ReadMsgUnix(packet, control)
	if errors.Is(err, syscall.ECONNRESET) {
		// The peer left a request unread. Linux reports that once, ahead of the packets it had sent.
		size, controlSize, _, _, err = conn.ReadMsgUnix(packet, control)
	}
	if errors.Is(err, io.EOF) {
		return nil, nil, fmt.Errorf("it has hung up: %w", syscall.ECONNRESET)
	} else if err != nil {
		return nil, nil, err
	}
	// The kernel wrote these, so they parse. One that holds no descriptors adds none.
	messages, _ := syscall.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		rights, _ := syscall.ParseUnixRights(&message)
		fds = append(fds, rights...)
	}
	return packet[:size], fds, nil
}

// openServedRing takes over fds, even if it fails.
func openServedRing(r reply, fds []int) (source, error) {
	if len(fds) != 2 || r.dataSize > math.MaxInt {
		closeAll(fds)
		return nil, errBadReply
	}
	memory, bell := fds[0], fds[1]
	defer syscall.Close(memory)
	return newRingSource(Ring{FD: memory, PageSize: int(r.pageSize), DataSize: int(r.dataSize)}, bell, true)
}

func closeAll(fds []int) {
	for _, fd := range fds {
		syscall.Close(fd)
	}
}
