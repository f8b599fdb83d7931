package stackringreceiver

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	stackring "github.com/stackring/stackring/bindings/go"
	"github.com/stackring/stackring/bindings/go/native"
)

const (
	pauseBeforeReopening = time.Second
	// A server that has been stopped just before the Collector cannot give the end of its stream again.
	lastReading = 250 * time.Millisecond
)

// A profiler hands the pipeline one set of OTLP requests for each interval. It keeps no queue, which is
// the exporter's job. While the pipeline holds it up, samples wait in the ring or are counted as lost.
type profiler struct {
	config    *Config
	settings  receiver.Settings
	next      xconsumer.Profiles
	telemetry *telemetry

	host component.Host
	stop context.CancelFunc
	done chan struct{}
}

// Start fails for any mistake, but waits in the background for a server that is not there yet.
func (p *profiler) Start(ctx context.Context, host component.Host) error {
	first, err := p.open(ctx)
	if err != nil && !isAway(err) {
		return err
	}
	running, stop := context.WithCancel(context.Background())
	p.host, p.stop, p.done = host, stop, make(chan struct{})
	go p.run(running, first, err)
	return nil
}

// Shutdown returns once the pipeline has had the samples of the last interval.
func (p *profiler) Shutdown(ctx context.Context) error {
	if p.stop == nil {
		return nil
	}
	p.stop()
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *profiler) open(ctx context.Context) (source, error) {
	if p.config.Socket != "" {
		return openServed(ctx, p.config, "otelcol/"+p.settings.ID.String())
	}
	return openSampler(p.config, slog.New(zapslog.NewHandler(p.settings.Logger.Core())))
}

// run reads one source after another. The first is nil if it could not be opened.
func (p *profiler) run(running context.Context, from source, err error) {
	// glibc keeps freed memory for each thread that has called malloc, so one thread does all of that.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.done)
	for said := ""; ; from, err = p.open(running) {
		if err == nil {
			said = ""
			componentstatus.ReportStatus(p.host, componentstatus.NewEvent(componentstatus.StatusOK))
			err = p.read(running, from)
			from.close()
		}
		if running.Err() != nil {
			return
		}
		if errors.Is(err, io.EOF) {
			err = errors.New("the server has stopped")
		}
		if err.Error() != said {
			said = err.Error()
			p.settings.Logger.Warn("There are no profiles for now; trying again each second", zap.Error(err))
			componentstatus.ReportStatus(p.host, componentstatus.NewRecoverableErrorEvent(err))
		}
		select {
		case <-running.Done():
			return
		case <-time.After(pauseBeforeReopening):
		}
	}
}

// read returns when the stream ends or fails, or when the receiver is shut down.
func (p *profiler) read(running context.Context, from source) error {
	reading, leaveOff := context.WithCancel(context.Background())
	defer leaveOff()
	defer context.AfterFunc(running, func() {
		if !from.stop() {
			time.AfterFunc(lastReading, leaveOff)
		}
	})()

	options := &native.ReportOptions{MaxMemory: p.config.memory().stacks}
	var counted stackring.Totals
	for reading.Err() == nil {
		interval, cancel := context.WithTimeout(reading, p.config.Interval)
		requests, err := from.stream().Requests(interval, uint64(p.config.MaxRequestKiB)<<10, options)
		cancel()
		for _, request := range requests {
			p.export(request)
		}
		counted = p.telemetry.countStream(counted, from.stream().Totals())
		if err == nil {
			err = from.commit()
		}
		if err != nil {
			return err
		}
		p.telemetry.readCounters(from)
	}
	return reading.Err()
}

func (p *profiler) export(request native.Profile) {
	ctx := p.telemetry.operations.StartProfilesOp(context.Background())
	profiles, err := (&pprofile.ProtoUnmarshaler{}).UnmarshalProfiles(request.Data)
	items := 0
	if err == nil {
		items = profiles.SampleCount()
		err = p.next.ConsumeProfiles(ctx, profiles)
	}
	p.telemetry.operations.EndProfilesOp(ctx, "protobuf", items, err)
	p.telemetry.countRequest(request.Samples, err)
	if err != nil {
		p.settings.Logger.Warn("The pipeline has refused samples, which are dropped",
			zap.Uint64("samples", request.Samples), zap.Error(err))
	}
}
