package stackring

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// What a [StreamError] wraps.
var (
	// ErrDamaged means that the input breaks the format, or is no stream at all.
	ErrDamaged = errors.New("damaged stream")
	// ErrCutShort means that the input ended without a finish record. What was read is sound.
	ErrCutShort = errors.New("stream cut short")
	// ErrVersion means that the stream has a version which this package does not know.
	ErrVersion = errors.New("unknown stream version")
)

// ErrEmpty is returned by [Reader.TryNext] when it would have to wait.
var ErrEmpty = errors.New("stackring: no record is ready")

var errClosed = fmt.Errorf("stackring: %w", fs.ErrClosed)

// A StreamError says where and why a stream could not be read further.
type StreamError struct {
	Err    error  // ErrDamaged, ErrCutShort or ErrVersion
	Offset uint64 // of the record: in a capture its file offset, in a ring its position
	Detail string
}

func (e *StreamError) Error() string {
	return fmt.Sprintf("stackring: %v at offset %d: %s", e.Err, e.Offset, e.Detail)
}

func (e *StreamError) Unwrap() error { return e.Err }

func damaged(offset uint64, detail string) error {
	return &StreamError{Err: ErrDamaged, Offset: offset, Detail: detail}
}

// An Error is a refusal by the server or the C library. It wraps its Errno, so
// errors.Is(err, fs.ErrPermission) works.
type Error struct {
	Errno   syscall.Errno
	Message string // the cause and the remedy
}

func (e *Error) Error() string {
	if e.Message == "" {
		return "stackring: " + e.Errno.Error()
	}
	return "stackring: " + e.Message
}

func (e *Error) Unwrap() error { return e.Errno }
