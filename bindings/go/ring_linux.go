package stackring

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// retryDelay is the pause where no wake-up can be counted on: in a plain file, or behind a busy record.
const retryDelay = time.Millisecond

// A ringSource is the source for shared memory. It sleeps in the runtime's poller, so a waiting
// reader holds no thread.
type ringSource struct {
	mapping *mapping
	bell    *os.File // polls readable when the ring has grown
	served  bool     // bell is a server's socket, not the ring's own descriptor
	hungUp  bool
}

func openRing(ring Ring) (source, error) {
	if err := checkMap(ring); err != nil {
		return nil, err
	}
	fd, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(ring.FD), syscall.F_DUPFD_CLOEXEC, 0)
	if errno != 0 {
		return nil, fmt.Errorf("stackring: duplicating the ring's descriptor: %w", errno)
	}
	return newRingSource(ring, int(fd), false)
}

// newRingSource takes over bell, even if it fails.
func newRingSource(ring Ring, bell int, served bool) (source, error) {
	// Only a non-blocking descriptor is given to the poller. To a map or a file the flag means nothing.
	err := syscall.SetNonblock(bell, true)
	s := &ringSource{bell: os.NewFile(uintptr(bell), "ring"), served: served}
	if err == nil {
		s.mapping, err = mapRing(ring)
	}
	if err != nil {
		s.bell.Close()
		return nil, err
	}
	return s, nil
}

// checkMap refuses a BPF map that would be misread. A file has none of these lines, and without /proc
// the caller's word is taken.
func checkMap(ring Ring) error {
	const typeRingBuffer, flagOverwrite = 27, 1 << 19

	info, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(ring.FD))
	for _, line := range strings.Split(string(info), "\n") {
		key, text, _ := strings.Cut(line, ":")
		value, _ := strconv.ParseUint(strings.TrimSpace(text), 0, 64)
		if key == "map_type" && value != typeRingBuffer ||
			key == "map_flags" && value&flagOverwrite != 0 ||
			key == "max_entries" && value != uint64(ring.DataSize) {
			return fmt.Errorf("stackring: cannot read a map whose %s is %d as this ring: %w", key, value, syscall.EINVAL)
		}
	}
	return nil
}

func (s *ringSource) Fill() ([]byte, uint64, error) {
	batch, position, err := s.mapping.take()
	if err != ErrEmpty || !s.served {
		return batch, position, err
	}
	// Only a pass that began after the hang-up was seen can tell that nothing more will come.
	if conn, err := s.bell.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { s.drain(fd) }) // if it is closed, take says so
	}
	batch, position, err = s.mapping.take()
	if err == ErrEmpty && s.hungUp {
		err = &StreamError{Err: ErrCutShort, Offset: position, Detail: "the server has died"}
	}
	return batch, position, err
}

// drain drops the bytes that the server has sent.
func (s *ringSource) drain(socket uintptr) {
	var dropped [256]byte
	for !s.hungUp {
		size, err := syscall.Read(int(socket), dropped[:])
		if err == syscall.EAGAIN {
			return
		}
		s.hungUp = size <= 0 && err != syscall.EINTR
	}
}

func (s *ringSource) Wait(ctx context.Context) error {
	// The poller is edge-triggered, and committing a sample makes no edge.
	if !s.mapping.idle() || s.bell.SetReadDeadline(time.Time{}) != nil {
		time.Sleep(retryDelay)
		return nil
	}
	conn, err := s.bell.SyscallConn()
	if err != nil {
		return err
	}
	defer interruptWhenDone(ctx, s.bell.SetReadDeadline)()
	// An error here means that ctx is done or the reader is closed, and the reader looks for both.
	_ = conn.Read(func(fd uintptr) bool {
		if s.served {
			s.drain(fd)
		}
		return s.hungUp || !s.mapping.idle()
	})
	return nil
}

func (s *ringSource) Close() error { return errors.Join(s.bell.Close(), s.mapping.unmap()) }

func (s *ringSource) Commit(position uint64) error {
	if !s.served {
		return invalid("only the reader of a served ring can commit")
	}
	return s.mapping.commit(position)
}
