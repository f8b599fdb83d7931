//go:build linux

package native

// #include <stackring/relay.h>
import "C"

import (
	"context"
	"unsafe"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/internal/bridge"
)

// Reader gives the stream's records, with functions, files, lines and inlined calls. The C library adds
// those to the stream, and the pure Go reader decodes the result.
//
// The stream must still be closed, and that ends the reader's input.
func (s *Stream) Reader() (*stackring.Reader, error) {
	if err := s.dedicate(forReader); err != nil {
		return nil, err
	}
	err := s.use(func() error {
		var relay *C.struct_stackring_relay
		var e C.struct_stackring_error
		err := check(C.stackring_relay_open(s.reader, s.symbolizer, C.STACKRING_NAMES_ALL, &relay, &e), &e)
		s.relay = relay
		return err
	})
	if err != nil {
		return nil, err
	}
	source := &relaySource{stream: s}
	source.lifetime, source.end = context.WithCancel(context.Background())
	return bridge.NewReader(source).(*stackring.Reader), nil
}

// A relaySource is a [bridge.Source].
type relaySource struct {
	stream   *Stream
	lifetime context.Context
	end      context.CancelFunc
	batch    []byte
	offset   uint64
}

func (r *relaySource) Fill() ([]byte, uint64, error) {
	err := r.stream.use(func() error {
		defer r.stream.publish()
		turn := C.struct_stackring_relay_turn{size: C.sizeof_struct_stackring_relay_turn}
		var e C.struct_stackring_error
		result := C.stackring_relay_read(r.stream.relay, &turn, &e)
		r.offset += uint64(len(r.batch))
		r.batch = append(r.batch[:0], unsafe.Slice((*byte)(turn.records), turn.records_size)...)
		if result == 0 && len(r.batch) == 0 {
			return stackring.ErrEmpty
		}
		return checkRead(result, &e)
	})
	return r.batch, r.offset, err
}

func (r *relaySource) Wait(ctx context.Context) error {
	return r.stream.use(func() error { return r.stream.wait(ctx, r.lifetime) })
}

func (r *relaySource) Close() error {
	r.end()
	return nil
}
