//go:build linux

package native

// #include <stackring/writer.h>
import "C"

import (
	"cmp"
	"context"
	"io"
	"os"
	"syscall"

	stackring "github.com/stackring/stackring/bindings/go"
)

// CaptureOptions configures [Stream.WriteCapture]. Nil or zero asks for the defaults.
type CaptureOptions struct {
	// Names says which names to add. With NamesAll the capture needs no other file, so copying one
	// in that way symbolizes it.
	Names stackring.Names
}

// WriteCapture writes a capture to w, of all from here to the end of the stream or until ctx is done.
// The Writer is called from another goroutine, and must not call the stream's methods.
//
// If ctx is done, the capture is still ended in good order, and ctx's error is returned. So calling
// WriteCapture again and again with a timeout rotates captures, and each sample is in one of them.
func (s *Stream) WriteCapture(ctx context.Context, w io.Writer, options *CaptureOptions) error {
	if err := s.dedicate(forCaptures); err != nil {
		return err
	}
	return s.writeCapture(ctx, w, cmp.Or(options, &CaptureOptions{}).Names)
}

// writeCapture joins the C writer, which needs a descriptor, to w through a pipe.
func (s *Stream) writeCapture(ctx context.Context, w io.Writer, names stackring.Names) error {
	// Not os.Pipe, since C expects its end to block.
	var pipe [2]int
	if err := syscall.Pipe2(pipe[:], syscall.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe2", err)
	}
	// The writer moves at most a pipeful for each batch. A small pipe only delays records.
	const pipeSize = 1 << 20
	_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, uintptr(pipe[1]), syscall.F_SETPIPE_SZ, pipeSize)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	copied := make(chan error)
	go func() {
		input := os.NewFile(uintptr(pipe[0]), "capture")
		_, err := io.Copy(w, input)
		if err != nil {
			cancel()
			_, _ = io.Copy(io.Discard, input) // or else C would block, or raise SIGPIPE
		}
		copied <- cmp.Or(err, input.Close())
	}()
	err := s.use(func() error { return s.runWriter(ctx, pipe[1], names) })
	syscall.Close(pipe[1])
	return cmp.Or(<-copied, err)
}

func (s *Stream) runWriter(ctx context.Context, fd int, names stackring.Names) error {
	options := C.struct_stackring_writer_options{
		size: C.sizeof_struct_stackring_writer_options, names: C.uint32_t(names), symbolizer: s.symbolizer,
	}
	var writer *C.struct_stackring_writer
	var e C.struct_stackring_error
	if err := check(C.stackring_writer_open(C.int(fd), s.reader, &options, &writer, &e), &e); err != nil {
		return err
	}
	wasFinished := s.finished()
	err := s.pump(ctx, false, func(b *batch) error {
		return check(C.stackring_writer_write(writer, &b.records[0], b.count, &e), &e)
	})
	// A stream that broke off leaves a capture that is cut short too.
	if wasFinished || err != nil && err == ctx.Err() {
		err = cmp.Or(check(C.stackring_writer_finish(writer, &e), &e), err)
	}
	return cmp.Or(check(C.stackring_writer_close(writer, &e), &e), err)
}
