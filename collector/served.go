package stackringreceiver

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"slices"
	"syscall"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

// The server keeps twice this of what has not been committed. It is also the most that it gives to a
// user other than its owner.
const ringSize = 16 << 20

// A servedRing outlives the Collector, as do the targets and events. So sampling goes on while that
// restarts, and the next one takes up the stream at the last commit.
type servedRing struct {
	client  *stackring.Client
	samples *native.Stream
}

// name is that of the ring, and tells this receiver's targets from any others that the server has.
func openServed(ctx context.Context, config *Config, name string) (source, error) {
	client, err := stackring.Dial(ctx, config.Socket)
	if err != nil {
		return nil, err
	}
	served := &servedRing{client: client}
	attach := &stackring.AttachOptions{Name: name, RingSize: ringSize}
	served.samples, err = native.Attach(config.Socket, attach, config.symbolOptions())
	if err == nil && len(config.Targets) > 0 {
		err = served.configure(ctx, config, name)
	}
	if err != nil {
		served.close()
		return nil, err
	}
	return served, nil
}

// configure leaves in place what an earlier Collector has set up in the same way, and removes the rest
// of that. A server does not list its events. So each but cpu is set for single targets, and ends with
// them, and a target's tag tells which events it has.
func (s *servedRing) configure(ctx context.Context, config *Config, name string) error {
	events := config.events()
	clock := slices.IndexFunc(events, func(event stackring.EventSpec) bool { return event.Name == "cpu" })
	others := slices.DeleteFunc(slices.Clone(events), func(event stackring.EventSpec) bool { return event.Name == "cpu" })
	owner := uint64(crc32.ChecksumIEEE([]byte(name)))
	wanted := config.targets()
	for i := range wanted {
		wanted[i].Tag = owner<<32 | uint64(crc32.ChecksumIEEE(fmt.Append(nil, others)))
	}
	names := stackring.NamesFunctions
	if config.Lines {
		names = stackring.NamesAll
	}
	if err := s.client.SetNames(ctx, names); err != nil {
		return err
	}
	if err := s.removeTargets(ctx, owner, wanted); err != nil {
		return err
	}
	if clock >= 0 {
		if _, err := s.client.EnableEvent(ctx, events[clock]); err != nil {
			return err
		}
	} else if err := s.stopClock(ctx); err != nil {
		return err
	}
	for _, target := range wanted {
		if err := s.addTarget(ctx, target, others); err != nil {
			return err
		}
	}
	return nil
}

func (s *servedRing) removeTargets(ctx context.Context, owner uint64, kept []stackring.TargetSpec) error {
	targets, err := s.client.Targets(ctx)
	for _, target := range targets {
		if target.Spec.Tag>>32 == owner && !slices.Contains(kept, target.Spec) {
			err = errors.Join(err, s.client.RemoveTarget(ctx, target.ID))
		}
	}
	return err
}

// stopClock turns off the event that a server starts with. Only turning it on gives its id.
func (s *servedRing) stopClock(ctx context.Context) error {
	id, err := s.client.EnableEvent(ctx, stackring.EventSpec{})
	if err != nil {
		return err
	}
	return s.client.DisableEvent(ctx, id)
}

func (s *servedRing) addTarget(ctx context.Context, target stackring.TargetSpec, events []stackring.EventSpec) error {
	id, err := s.client.AddTarget(ctx, target)
	if target.Exclude && (err == nil || errors.Is(err, syscall.EEXIST)) {
		return nil
	}
	for _, event := range events {
		if event.Target = id; err == nil {
			_, err = s.client.EnableEvent(ctx, event)
		}
	}
	return err
}

func (s *servedRing) stream() *native.Stream { return s.samples }

func (s *servedRing) counters(ctx context.Context) (map[string]uint64, error) {
	return s.client.Counters(ctx)
}

func (s *servedRing) commit() error { return s.samples.Commit() }

func (s *servedRing) stop() bool { return false }

func (s *servedRing) close() {
	if s.samples != nil {
		s.samples.Close()
	}
	s.client.Close()
}

// isAway says whether an error may only mean that the server has yet to start, or is restarting.
func isAway(err error) bool {
	var connecting *net.OpError
	return errors.As(err, &connecting) && (errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED))
}
