package stackring

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"syscall"
)

// A Client is a connection to "stackring serve". It is safe for concurrent use.
//
// Anyone who can connect may attach. The other requests are for the server's owner and root. A refusal
// is an [*Error]. A request whose context ends may still take effect, and the client remains usable.
type Client struct {
	conn *net.UnixConn
	turn chan struct{} // held from a request to its reply; unlike a mutex, it can be awaited with a context
	owed bool          // the reply to an abandoned request is still to come
}

// Dial connects to the server that listens at path.
func Dial(ctx context.Context, path string) (*Client, error) {
	conn, err := dial(ctx, path)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, turn: make(chan struct{}, 1)}, nil
}

// Close hangs up. Readers, targets and events outlast the connection. Closing it again does nothing.
func (c *Client) Close() error {
	if err := c.conn.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// AttachOptions configures [Client.Attach]. Nil or zero asks for the defaults.
type AttachOptions struct {
	RingSize uint64 // in bytes, rounded up to a power of two from 256 KiB; 0 for 4 MiB
}

// Attach gives a reader with a ring of its own. Its stream starts now, and has names.
func (c *Client) Attach(ctx context.Context, options *AttachOptions) (*Reader, error) {
	r := request{operation: opAttach}
	if options != nil {
		r.amount = options.RingSize
	}
	reply, err := c.call(ctx, r)
	if err != nil {
		return nil, err
	}
	return newReader(reply.ring), nil
}

// AddTarget starts to sample, or to exclude, some threads.
func (c *Client) AddTarget(ctx context.Context, target TargetSpec) (TargetID, error) {
	kind, err := target.Kind()
	if err != nil {
		return 0, err
	}
	r := request{operation: opAddTarget, kind: uint32(kind), id: uint32(target.PID), amount: target.Tag}
	if kind == TargetCgroup {
		if r.path, err = filepath.Abs(target.Cgroup); err != nil {
			return 0, err
		}
	}
	if target.Exclude {
		r.flags |= flagExclude
	}
	if target.Descendants {
		r.flags |= flagDescendants
	}
	if target.AfterExec {
		r.flags |= flagAfterExec
	}
	reply, err := c.call(ctx, r)
	return TargetID(reply.id), err
}

// RemoveTarget undoes [Client.AddTarget].
func (c *Client) RemoveTarget(ctx context.Context, id TargetID) error {
	return c.do(ctx, request{operation: opRemoveTarget, id: uint32(id)})
}

// EnableEvent turns an event on, or changes its rate.
func (c *Client) EnableEvent(ctx context.Context, event EventSpec) (EventID, error) {
	reply, err := c.call(ctx, request{
		operation: opEnableEvent, name: event.Name, frequency: event.Frequency, amount: event.Period,
	})
	return EventID(reply.id), err
}

// DisableEvent turns an event off.
func (c *Client) DisableEvent(ctx context.Context, id EventID) error {
	return c.do(ctx, request{operation: opDisableEvent, id: uint32(id)})
}

// Connect lets a BPF program ask for stacks, as a new event.
func (c *Client) Connect(ctx context.Context, connection Connection) (EventID, error) {
	reply, err := c.call(ctx, request{
		operation: opConnect, name: connection.Name, kind: uint32(connection.Unit), flags: connection.AttachType,
		fds: []int{connection.ProgramFD, connection.AskedFD, connection.WalkerFD},
	})
	return EventID(reply.id), err
}

// SetTraceMap has samples carry the trace that a BPF map has for their thread; [NoTraceMap] ends that.
// The map is a HASH or LRU_HASH without flags, from the kernel's own 4-byte thread id to 16 bytes of
// trace id and 8 of span id.
func (c *Client) SetTraceMap(ctx context.Context, fd int) error {
	r := request{operation: opSetTraceMap}
	if fd >= 0 {
		r.fds = []int{fd}
	}
	return c.do(ctx, r)
}

// Counters gives the sampler's own statistics, by name.
func (c *Client) Counters(ctx context.Context) (map[string]uint64, error) {
	reply, err := c.call(ctx, request{operation: opReadCounters})
	if err != nil {
		return nil, err
	}
	return reply.counters(), nil
}

// SetNames chooses the names that go into every client's stream from now on.
func (c *Client) SetNames(ctx context.Context, names Names) error {
	return c.do(ctx, request{operation: opSetNames, kind: uint32(names)})
}

// Flush asks for a [Watermark] later than now. It does not wait for it.
func (c *Client) Flush(ctx context.Context) error { return c.do(ctx, request{operation: opFlush}) }

// Stop ends every stream in good order, and then the server.
func (c *Client) Stop(ctx context.Context) error { return c.do(ctx, request{operation: opStop}) }

func (c *Client) do(ctx context.Context, r request) error {
	_, err := c.call(ctx, r)
	return err
}

func (c *Client) call(ctx context.Context, r request) (reply, error) {
	packet, err := r.encode()
	if err != nil {
		return reply{}, err
	}
	if err := ctx.Err(); err != nil {
		return reply{}, err
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
	defer interruptWhenDone(ctx, c.conn.SetDeadline)()

	packet, fds, err := c.exchange(packet, r.fds)
	if err != nil && ctx.Err() != nil {
		return reply{}, ctx.Err()
	} else if err != nil {
		return reply{}, fmt.Errorf("stackring: talking to the server: %w", err)
	}
	answer, err := decodeReply(packet)
	if err == nil && r.operation == opAttach {
		answer.ring, err = openServedRing(answer, fds)
	} else {
		closeAll(fds)
	}
	return answer, err
}

func (c *Client) exchange(request []byte, sent []int) (reply []byte, fds []int, err error) {
	if c.owed {
		if _, fds, err = receive(c.conn); err != nil {
			return nil, nil, err
		}
		closeAll(fds)
		c.owed = false
	}
	// A server with too many connections has hung up, but its reply says why and can still be read.
	err = send(c.conn, request, sent)
	if err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
		return nil, nil, err
	}
	reply, fds, err = receive(c.conn)
	c.owed = err != nil
	return reply, fds, err
}
