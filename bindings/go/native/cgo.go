//go:build linux

package native

/*
#cgo !stackring_static pkg-config: stackring
#cgo stackring_static pkg-config: --static stackring
#cgo stackring_static LDFLAGS: -static
#include <stackring/error.h>
#include <stdint.h>
#include <stdlib.h>
*/
import "C"

import (
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	stackring "github.com/stackring/stackring/bindings/go"
)

var errClosed = fmt.Errorf("stackring: %w", fs.ErrClosed)

// check turns the result of a C call into an error.
func check(result C.int, e *C.struct_stackring_error) error {
	if result >= 0 {
		return nil
	}
	return &stackring.Error{Errno: syscall.Errno(-result), Message: C.GoString(&e.message[0])}
}

var streamErrors = map[C.int]error{
	-C.int(syscall.EBADMSG):         stackring.ErrDamaged,
	-C.int(syscall.ENODATA):         stackring.ErrCutShort,
	-C.int(syscall.EPROTONOSUPPORT): stackring.ErrVersion,
}

// checkRead is check for the calls that read a stream.
func checkRead(result C.int, e *C.struct_stackring_error) error {
	if kind := streamErrors[result]; kind != nil {
		return &streamError{check(result, e), kind}
	}
	return check(result, e)
}

type streamError struct {
	error
	kind error
}

func (e *streamError) Unwrap() []error { return []error{e.error, e.kind} }

func invalid(message string) error { return &stackring.Error{Errno: syscall.EINVAL, Message: message} }

func flagIf[T C.uint32_t | C.uint64_t](set bool, flag T) T {
	if set {
		return flag
	}
	return 0
}

// An arena owns the C memory that options point to, since C may not keep pointers into Go's.
type arena struct {
	blocks []unsafe.Pointer
	err    error // set if a string could not be passed faithfully
}

func allocate[T any](a *arena, count int) []T {
	// Unlike calloc, cgo's malloc never returns nil. The block is cleared because Go's write barrier
	// would take garbage in it for a pointer.
	size := count * int(unsafe.Sizeof(*new(T)))
	block := C.malloc(C.size_t(size))
	clear(unsafe.Slice((*byte)(block), size))
	a.blocks = append(a.blocks, block)
	return unsafe.Slice((*T)(block), count)
}

func (a *arena) string(s string) *C.char {
	if strings.ContainsRune(s, 0) {
		a.err = invalid(fmt.Sprintf("%q holds a zero byte", s))
	}
	text := C.CString(s)
	a.blocks = append(a.blocks, unsafe.Pointer(text))
	return text
}

// optional gives NULL, which selects an option's default, for the empty string.
func (a *arena) optional(s string) *C.char {
	if s == "" {
		return nil
	}
	return a.string(s)
}

func (a *arena) strings(list []string) (**C.char, C.size_t) {
	if len(list) == 0 {
		return nil, 0
	}
	array := allocate[*C.char](a, len(list))
	for i, s := range list {
		array[i] = a.string(s)
	}
	return &array[0], C.size_t(len(array))
}

// pairs gives "KEY=VALUE" for each.
func (a *arena) pairs(all iter.Seq2[string, string]) (**C.char, C.size_t) {
	var list []string
	for key, value := range all {
		if strings.Contains(key, "=") {
			a.err = invalid(fmt.Sprintf("the key %q holds '='", key))
		}
		list = append(list, key+"="+value)
	}
	slices.SortFunc(list, func(x, y string) int { return strings.Compare(x[:strings.Index(x, "=")], y[:strings.Index(y, "=")]) })
	return a.strings(list)
}

func (a *arena) free() {
	for _, block := range a.blocks {
		C.free(block)
	}
	a.blocks = nil
}
