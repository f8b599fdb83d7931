package stackringreceiver

import (
	"context"
	"log/slog"
	"strings"

	"github.com/stackring/stackring/bindings/go/native"
)

// A source is a stream, and the sampler behind it.
type source interface {
	stream() *native.Stream
	counters(ctx context.Context) (map[string]uint64, error)
	// commit says that the pipeline has had all that has been read.
	commit() error
	// stop says whether the stream will now come to its end. Otherwise reading may just be left off.
	stop() bool
	close()
}

// An ownSampler runs in the Collector's process.
type ownSampler struct {
	sampler *native.Sampler
	samples *native.Stream
}

func openSampler(config *Config, logger *slog.Logger) (source, error) {
	sampler, err := native.NewSampler(&native.SamplerOptions{
		MaxMemory: config.memory().sampler, Frames: frameModes[strings.ToLower(config.Frames)],
		Variables: config.Variables, Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	own := &ownSampler{sampler: sampler}
	if err := own.start(config); err != nil {
		own.close()
		return nil, err
	}
	return own, nil
}

func (s *ownSampler) start(config *Config) (err error) {
	if s.samples, err = s.sampler.OpenStream(config.symbolOptions()); err != nil {
		return err
	}
	for _, target := range config.targets() {
		if _, err := s.sampler.AddTarget(target); err != nil {
			return err
		}
	}
	for _, event := range config.events() {
		if _, err := s.sampler.EnableEvent(event); err != nil {
			return err
		}
	}
	return nil
}

func (s *ownSampler) stream() *native.Stream { return s.samples }

func (s *ownSampler) counters(context.Context) (map[string]uint64, error) {
	return s.sampler.Counters()
}

func (s *ownSampler) commit() error { return nil }

func (s *ownSampler) stop() bool { return s.sampler.Stop() == nil }

func (s *ownSampler) close() { s.sampler.Close() }
