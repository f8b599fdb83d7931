package stackring

import (
	"context"
	"io"
	"os"
	"strings"
)

// Open reads the capture at path, which may be a named pipe.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return newReader(newCapture(file, file)), nil
}

// NewReader reads a capture from r. Closing the reader does not close r.
//
// Unless r is a regular file, its Read runs in another goroutine so that a wait can be cancelled. One
// such call may outlast the reader, until r has data or is closed.
func NewReader(r io.Reader) *Reader { return newReader(newCapture(r, nil)) }

// A capture is the source for a file or a pipe. See "The capture" in SPEC.md.
type capture struct {
	input    io.Reader
	owned    io.Closer // or nil
	mayBlock bool
	closed   chan struct{}

	buffer []byte
	unread []byte // within buffer
	offset uint64 // of unread[0] in the input
	err    error  // that the input gave after unread

	// While a read is under way, it owns the part of buffer after unread.
	reading bool
	results chan readResult
}

type readResult struct {
	size int
	err  error
}

func newCapture(input io.Reader, owned io.Closer) *capture {
	c := &capture{
		input: input, owned: owned, mayBlock: true, closed: make(chan struct{}),
		buffer: make([]byte, 4*batchSize), results: make(chan readResult, 1),
	}
	if file, ok := input.(*os.File); ok {
		info, err := file.Stat()
		c.mayBlock = err != nil || !info.Mode().IsRegular()
	}
	return c
}

func (c *capture) Fill() ([]byte, uint64, error) {
	for {
		if c.reading {
			select {
			case result := <-c.results:
				c.accept(result)
			default:
				return nil, 0, ErrEmpty
			}
		}
		if err := c.skipMagic(); err != nil {
			return nil, 0, err
		}
		// A damaged record is met again by the next call, once those before it have been delivered.
		size, err := c.soundPrefix()
		switch offset := c.offset; {
		case size > 0:
			return c.take(size), offset, nil
		case err != nil:
			return nil, 0, err
		case c.err == io.EOF:
			return nil, 0, c.endError()
		case c.err != nil:
			return nil, 0, c.err
		}
		c.startRead()
	}
}

func (c *capture) take(size int) []byte {
	taken := c.unread[:size]
	c.unread, c.offset = c.unread[size:], c.offset+uint64(size)
	return taken
}

func (c *capture) skipMagic() error {
	if c.offset > 0 {
		return nil
	}
	start := c.unread[:min(len(c.unread), len(captureMagic))]
	if !strings.HasPrefix(captureMagic, string(start)) {
		return damaged(0, "this is not a capture")
	}
	if len(start) == len(captureMagic) {
		c.take(len(start))
	}
	return nil
}

// soundPrefix measures the whole records that unread starts with, up to any that is damaged.
func (c *capture) soundPrefix() (total int, err error) {
	for rest := c.unread; len(rest) >= framingSize; rest = c.unread[total:] {
		offset := c.offset + uint64(total)
		size, ok := recordSize(le.Uint32(rest))
		switch {
		case !ok:
			return total, damaged(offset, badLength)
		case size > len(rest):
			return total, nil
		case checksum(rest[:size]) != wireRecord(rest).check():
			return total, damaged(offset, "the record's checksum is wrong")
		}
		total += size
	}
	return total, nil
}

func checksum(record []byte) uint32 {
	sum := checkSeed + le.Uint32(record)
	for rest := record[framingSize:]; len(rest) >= wordSize; rest = rest[wordSize:] {
		sum += le.Uint32(rest) + le.Uint32(rest[4:])
	}
	return sum
}

func (c *capture) endError() error {
	detail := "the capture has no finish record"
	switch {
	case c.offset == 0:
		return damaged(0, "this is too short to be a capture")
	case len(c.unread) > 0:
		detail = "the capture ends within a record"
	}
	return &StreamError{Err: ErrCutShort, Offset: c.offset, Detail: detail}
}

// startRead asks for more input. Unread is less than a record, so the buffer stays within bounds.
func (c *capture) startRead() {
	if len(c.unread) == len(c.buffer) {
		c.buffer = make([]byte, 2*len(c.buffer))
	}
	c.unread = c.buffer[:copy(c.buffer, c.unread)]
	c.reading = true
	if room := c.buffer[len(c.unread):]; c.mayBlock {
		go c.read(room)
	} else {
		c.read(room)
	}
}

func (c *capture) read(room []byte) {
	size, err := c.input.Read(room)
	c.results <- readResult{size, err}
}

func (c *capture) accept(result readResult) {
	c.unread, c.err, c.reading = c.buffer[:len(c.unread)+result.size], result.err, false
}

func (c *capture) Wait(ctx context.Context) error {
	select {
	case result := <-c.results:
		c.accept(result)
	case <-ctx.Done():
	case <-c.closed:
	}
	return nil
}

func (c *capture) Close() error {
	close(c.closed)
	if c.owned == nil {
		return nil
	}
	return c.owned.Close()
}
