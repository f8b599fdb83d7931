//go:build linux

package native

/*
#include <stackring/reader.h>
#include <poll.h>
*/
import "C"

import (
	"context"
	"os"
	"syscall"
)

// A batch points into the C reader's memory, and is valid until its next read. None leaves this package.
type batch struct {
	records [256]*C.struct_stackring_record
	count   C.size_t
}

func (s *Stream) finished() bool { return bool(C.stackring_reader_finished(s.reader)) }

// pump gives each batch to consume. It returns nil at the end of the stream, or else what stopped it.
// The caller holds the stream's turn.
func (s *Stream) pump(ctx context.Context, joined bool, consume func(*batch) error) error {
	defer s.publish()

	var b batch
	var e C.struct_stackring_error
	for !s.finished() {
		if s.lifetime.Err() != nil {
			return errClosed
		}
		if ctx.Err() != nil && !C.stackring_reader_has_more(s.reader) {
			return ctx.Err()
		}
		var err error
		switch count := s.read(&b, joined, &e); count {
		case 0, -C.int(syscall.EAGAIN), -C.int(syscall.EINTR):
			s.publish()
			err = s.wait(ctx)
		default:
			if err = checkRead(count, &e); err == nil {
				b.count = C.size_t(count)
				err = consume(&b)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) read(b *batch, joined bool, e *C.struct_stackring_error) C.int {
	if joined {
		return C.stackring_reader_read_joined(s.reader, &b.records[0], C.size_t(len(b.records)), e)
	}
	return C.stackring_reader_read(s.reader, &b.records[0], C.size_t(len(b.records)), e)
}

// wait returns when the stream has records or is closed, or one of the contexts is done.
func (s *Stream) wait(contexts ...context.Context) error {
	// Poll cannot wait for a context, but it can for a pipe that is closed when the context ends.
	var wake [2]int
	if err := syscall.Pipe2(wake[:], syscall.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe2", err)
	}
	defer syscall.Close(wake[0])
	waker := os.NewFile(uintptr(wake[1]), "waker")
	defer waker.Close()
	for _, ctx := range append(contexts, s.lifetime) {
		defer context.AfterFunc(ctx, func() { waker.Close() })()
	}
	fds := [...]C.struct_pollfd{
		{fd: C.stackring_reader_fd(s.reader), events: C.POLLIN}, {fd: C.int(wake[0]), events: C.POLLIN},
	}
	if result, err := C.poll(&fds[0], C.nfds_t(len(fds)), -1); result < 0 && err != syscall.EINTR {
		return os.NewSyscallError("poll", err)
	}
	return nil
}
