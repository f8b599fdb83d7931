package stackring

import (
	"context"
	"io"
	"iter"
	"sync/atomic"
	"syscall"

	"github.com/stackring/stackring/bindings/go/internal/bridge"
)

type source = bridge.Source

func init() {
	bridge.NewReader = func(s source) any {
		r := newReader(s)
		r.decoder.isJoined = true
		return r
	}
}

// batchSize is large enough to spread the cost of locking, and small enough to stay in a cache.
const batchSize = 32 << 10

// A Reader decodes a stream. It tracks definitions and names, and holds each open sample back until
// its completion has given it a weight.
//
// One goroutine at a time may use it, except that any may call Close.
type Reader struct {
	source  source
	decoder decoder
	err     error // why the stream has ended
	closed  atomic.Bool
	resumed bool
}

func newReader(s source) *Reader { return &Reader{source: s, decoder: newDecoder()} }

// Next gives the next record, and waits for it if need be.
//
// The error is io.EOF if the stream ended in good order, and a [*StreamError] if it is malformed or
// cut short. These, and errors of I/O, are final. After the error of a done ctx, nothing has been lost
// and the reader can go on; a few records that were already buffered may come before it.
func (r *Reader) Next(ctx context.Context) (Record, error) {
	if err := r.advance(ctx); err != nil {
		return Record{}, err
	}
	return r.decoder.record(), nil
}

// TryNext is like [Reader.Next], but returns [ErrEmpty] where that would wait.
func (r *Reader) TryNext() (Record, error) {
	if err := r.tryAdvance(context.Background()); err != nil {
		return Record{}, err
	}
	return r.decoder.record(), nil
}

// Records yields what [Reader.Next] gives. It stops at the end of the stream, or after yielding an
// error other than io.EOF. A loop that was left can be resumed with another call.
func (r *Reader) Records(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for {
			record, err := r.Next(ctx)
			if err == io.EOF || !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// Samples is like [Reader.Records], but skips all except samples.
func (r *Reader) Samples(ctx context.Context) iter.Seq2[Sample, error] {
	return func(yield func(Sample, error) bool) {
		for {
			err := r.advance(ctx)
			if err != nil {
				if err != io.EOF {
					yield(Sample{}, err)
				}
				return
			}
			if r.decoder.other == nil && !yield(r.decoder.sample, nil) {
				return
			}
		}
	}
}

// Header describes the stream. It is zero until the first record has been read.
func (r *Reader) Header() Header { return r.decoder.header }

// Totals gives the counts so far.
func (r *Reader) Totals() Totals {
	sum := Totals{Delivered: r.decoder.delivered}
	for _, c := range r.decoder.counts {
		sum.Taken += c.Taken
		sum.Lost += c.Lost
		sum.Throttled += c.Throttled
	}
	// Samples are read before the counts that include them.
	sum.Taken = max(sum.Taken, sum.Delivered+sum.Lost)
	return sum
}

// Resumed reports whether [AttachOptions.Name] has found its ring, and not made a new one.
func (r *Reader) Resumed() bool { return r.resumed }

// Commit tells the server that all which has been read is safely stored, so that a later reader of the
// same [AttachOptions.Name] goes on from here.
func (r *Reader) Commit() error {
	s, ok := r.source.(interface{ Commit(position uint64) error })
	if !ok {
		return invalid("only the reader of a served ring can commit")
	}
	if len(r.decoder.pairs.ready) > 0 {
		return &Error{Errno: syscall.EAGAIN, Message: "joined samples are waiting; read them before the commit"}
	}
	return s.Commit(r.decoder.offset)
}

// Close frees the reader. Reads then fail with [io/fs.ErrClosed], including one that is waiting.
// Closing it again does nothing.
func (r *Reader) Close() error {
	if r.closed.Swap(true) {
		return nil
	}
	return r.source.Close()
}

func (r *Reader) advance(ctx context.Context) error {
	for {
		err := r.tryAdvance(ctx)
		if err != ErrEmpty {
			return err
		}
		if err := r.source.Wait(ctx); err != nil {
			return err
		}
	}
}

func (r *Reader) tryAdvance(ctx context.Context) error {
	d := &r.decoder
	d.lent.generation++
	for !r.closed.Load() {
		found, err := d.step()
		if found {
			return nil
		}
		if r.err != nil {
			return r.err
		}
		if err == nil {
			// Once a batch is enough to notice cancellation on a stream that never runs dry.
			if err := ctx.Err(); err != nil {
				return err
			}
			var offset uint64
			if d.batch, offset, err = r.source.Fill(); err == nil {
				d.at, d.offset = 0, offset
			} else if err == ErrEmpty {
				return err
			}
		}
		if err != nil {
			r.err = err
			d.end()
		}
	}
	return errClosed
}
