package stackring

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/stackring/stackring/bindings/go/internal/bridge"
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

// Close hangs up. Readers, events and most targets outlast the connection. Closing it again does nothing.
func (c *Client) Close() error {
	if err := c.conn.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// AttachOptions configures [Client.Attach]. Nil or zero asks for the defaults.
type AttachOptions struct {
	RingSize uint64 // in bytes, rounded up to a power of two from 256 KiB; 0 for 4 MiB
	// A ring with a Name outlives its reader. If this user has had one of that name, the stream goes on
	// from its last [Reader.Commit]: each sample since then is delivered again, or counted as lost.
	Name string
}

// Attach gives a reader with a ring of its own. Its stream starts now, and has names.
func (c *Client) Attach(ctx context.Context, options *AttachOptions) (*Reader, error) {
	r := request{operation: opAttach}
	if options != nil {
		r.amount, r.name = options.RingSize, options.Name
	}
	if r.name != "" {
		r.operation = opResume
	}
	reply, err := c.call(ctx, r)
	if err != nil {
		return nil, err
	}
	reader := newReader(reply.ring)
	reader.resumed = reply.id != 0
	return reader, nil
}

// ForgetRing ends this user's ring of that name, and frees what the server keeps for it.
func (c *Client) ForgetRing(ctx context.Context, name string) error {
	return c.do(ctx, request{operation: opForgetRing, name: name})
}

// AddTarget starts to sample, or to exclude, some threads.
func (c *Client) AddTarget(ctx context.Context, target TargetSpec) (TargetID, error) {
	kind, err := target.Kind()
	if err != nil {
		return 0, err
	}
	r := request{operation: opAddTarget, kind: uint32(kind), id: uint32(target.PID), amount: target.Tag, labels: target.Labels}
	r.pattern = target.Pattern.Text()
	if kind == TargetCgroup {
		if r.path, err = filepath.Abs(target.Cgroup); err != nil {
			return 0, err
		}
	}
	for flag, isSet := range map[uint32]bool{
		targetExclude: target.Exclude, targetDescendants: target.Descendants, targetAfterExec: target.AfterExec,
		targetPIDFD: target.PIDFD != nil, targetUntilDisconnect: target.UntilDisconnect,
	} {
		if isSet {
			r.flags |= flag
		}
	}
	if target.PIDFD != nil {
		defer runtime.KeepAlive(target.PIDFD)
		r.fds = []int{int(target.PIDFD.Fd())}
	}
	reply, err := c.call(ctx, r)
	return TargetID(reply.id), err
}

// RemoveTarget undoes [Client.AddTarget].
func (c *Client) RemoveTarget(ctx context.Context, id TargetID) error {
	return c.do(ctx, request{operation: opRemoveTarget, id: uint32(id)})
}

// Targets lists the server's targets, whoever has added them.
func (c *Client) Targets(ctx context.Context) (targets []TargetInfo, err error) {
	for last := (TargetInfo{}); ; targets = append(targets, last) {
		reply, err := c.call(ctx, request{operation: opNextTarget, id: uint32(last.ID)})
		if err != nil || reply.id <= uint32(last.ID) {
			return targets, err
		}
		if last, err = reply.target(); err != nil {
			return nil, err
		}
	}
}

// EnableEvent turns an event on, or changes its rate.
func (c *Client) EnableEvent(ctx context.Context, event EventSpec) (EventID, error) {
	r := request{operation: opEnableEvent, name: event.Name, frequency: event.Frequency, amount: event.Period}
	if event.Target != 0 || event.Duration != 0 {
		r.operation, r.schedule = opScheduleEvent, make(wireSchedule, wireScheduleSize)
		r.schedule.setTarget(uint32(event.Target))
		r.schedule.setDurationMs(bridge.Milliseconds(event.Duration))
	}
	reply, err := c.call(ctx, r)
	return EventID(reply.id), err
}

// DisableTargetEvent ends a target's own setting of an event. It goes back to the general one, if any.
func (c *Client) DisableTargetEvent(ctx context.Context, id EventID, target TargetID) error {
	return c.do(ctx, request{operation: opDisableTargetEvent, id: uint32(id), amount: uint64(target)})
}

// OpenFile gives a sampled module's file, for upload, even if it has been deleted. The id is its
// GNUBuildID or its FileHash, in hexadecimal.
func (c *Client) OpenFile(ctx context.Context, id string) (*os.File, error) {
	reply, err := c.call(ctx, request{operation: opOpenFile, name: id})
	return reply.file, err
}

// DisableEvent turns an event off for all targets.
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
	switch {
	case err == nil && (r.operation == opAttach || r.operation == opResume):
		answer.ring, err = openServedRing(answer, fds)
	case err == nil && r.operation == opOpenFile && len(fds) == 1:
		answer.file = os.NewFile(uintptr(fds[0]), r.name)
	case err == nil && r.operation == opOpenFile:
		err = errBadReply
		fallthrough
	default:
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
