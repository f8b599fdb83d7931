package stackring

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// ServerOptions configures [StartServer]. Nil or zero asks for the defaults.
type ServerOptions struct {
	Command string    // the stackring command; "" to look in PATH
	Args    []string  // more options for "stackring serve", such as "--max-depth", "512"
	Stderr  io.Writer // gets the server's messages
}

// A Server is "stackring serve" running as a child, and its owner's connection to it. It is how a
// program without cgo samples. The child is told to stop if this process dies.
type Server struct {
	*Client

	directory string
	command   *exec.Cmd
	stderr    tail
	exited    chan struct{}
	exitErr   error // may be read once exited is closed
	closing   sync.Once
}

// StartServer runs a server on a private socket, and returns once it answers. It needs the privileges
// of any sampler. The context covers only the start.
//
// The CPU clock is on from the start, but nothing is sampled until a target is added.
func StartServer(ctx context.Context, options *ServerOptions) (*Server, error) {
	o := cmp.Or(options, &ServerOptions{})
	attributes, err := childAttributes()
	if err != nil {
		return nil, err
	}
	s := &Server{exited: make(chan struct{})}
	if s.directory, err = os.MkdirTemp("", "stackring"); err != nil {
		return nil, err
	}
	args := append([]string{"serve", "--socket", s.Socket()}, o.Args...)
	s.command = exec.Command(cmp.Or(o.Command, "stackring"), args...)
	s.command.SysProcAttr, s.command.WaitDelay = attributes, time.Second
	s.command.Stderr = io.MultiWriter(&s.stderr, cmp.Or(o.Stderr, io.Discard))

	started := make(chan error)
	go s.supervise(started)
	if err = <-started; err == nil {
		if err = s.connect(ctx); err == nil {
			return s, nil
		}
		s.terminate()
	}
	os.RemoveAll(s.directory)
	return nil, err
}

// Socket gives the path at which more clients of the same user can [Dial].
func (s *Server) Socket() string { return filepath.Join(s.directory, "socket") }

// Close stops the server and waits for it to exit. Readers can then still read their rings to the end.
// It reports if the server failed. Closing it again does nothing.
func (s *Server) Close() (err error) {
	s.closing.Do(func() {
		s.terminate()
		err = errors.Join(s.exitErr, s.Client.Close(), os.RemoveAll(s.directory))
	})
	return err
}

func (s *Server) supervise(started chan<- error) {
	// The signal for a parent's death comes when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(s.exited)

	if err := s.command.Start(); err != nil {
		started <- fmt.Errorf("stackring: starting the server: %w", err)
		return
	}
	started <- nil
	if err := s.command.Wait(); err != nil {
		s.exitErr = fmt.Errorf("stackring: the server failed (%w): %s", err, bytes.TrimSpace(s.stderr))
	}
}

func (s *Server) connect(ctx context.Context) error {
	retry := time.NewTicker(10 * time.Millisecond)
	defer retry.Stop()
	for {
		// The socket alone does not show that the sampler has loaded; an answer does.
		client, err := Dial(ctx, s.Socket())
		if err == nil {
			if _, err = client.Counters(ctx); err == nil {
				s.Client = client
				return nil
			}
			client.Close()
		}
		if !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.ECONNRESET) {
			return err
		}
		select {
		case <-retry.C:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.exited:
			return cmp.Or(s.exitErr, errors.New("stackring: the server exited before it answered"))
		}
	}
}

// terminate returns once the child has exited. Signalling fails only if it has already.
func (s *Server) terminate() {
	const patience = 10 * time.Second

	_ = s.command.Process.Signal(syscall.SIGTERM)
	kill := time.AfterFunc(patience, func() { _ = s.command.Process.Kill() })
	<-s.exited
	kill.Stop()
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const size = 4096

	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-size, 0):]
	return len(p), nil
}
