package stackringreceiver

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	stackring "github.com/stackring/stackring/bindings/go"
)

const metricPrefix = "otelcol_receiver_stackring_"

// telemetry counts samples one by one. The Collector's own counts take all that share a stack for one.
type telemetry struct {
	operations *receiverhelper.ObsReport
	receiver   attribute.KeyValue

	delivered, lost, accepted, dropped metric.Int64Counter
	sampler                            metric.Int64Gauge
}

func newTelemetry(settings receiver.Settings) (*telemetry, error) {
	meter := settings.MeterProvider.Meter("github.com/stackring/stackring/collector")
	operations, failure := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{
		ReceiverID: settings.ID, ReceiverCreateSettings: settings,
	})
	t := &telemetry{operations: operations, receiver: attribute.String("receiver", settings.ID.String())}
	samples := func(name, description string) metric.Int64Counter {
		counter, err := meter.Int64Counter(metricPrefix+name+"_samples",
			metric.WithDescription(description), metric.WithUnit("{sample}"))
		failure = errors.Join(failure, err)
		// A counter that has never been added to is not reported, and so cannot be alerted on.
		t.add(counter, 0)
		return counter
	}
	t.delivered = samples("delivered", "Samples that the receiver has read.")
	t.lost = samples("lost", "Samples that were taken, and never reached the receiver.")
	t.accepted = samples("accepted", "Samples that the pipeline has taken.")
	t.dropped = samples("dropped", "Samples that the pipeline has refused, as when its queue is full.")

	var err error
	t.sampler, err = meter.Int64Gauge(metricPrefix+"sampler", metric.WithDescription("The sampler's own counters."))
	return t, errors.Join(failure, err)
}

func (t *telemetry) add(counter metric.Int64Counter, samples uint64) {
	counter.Add(context.Background(), int64(samples), metric.WithAttributes(t.receiver))
}

// countStream counts what is new in a stream's totals, and returns those.
func (t *telemetry) countStream(before, now stackring.Totals) stackring.Totals {
	t.add(t.delivered, now.Delivered-before.Delivered)
	t.add(t.lost, now.Lost-before.Lost)
	return now
}

func (t *telemetry) countRequest(samples uint64, refusal error) {
	if refusal != nil {
		t.add(t.dropped, samples)
	} else {
		t.add(t.accepted, samples)
	}
}

// readCounters goes without them if a server is slow to answer, or gives them only to its owner.
func (t *telemetry) readCounters(from source) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	counters, _ := from.counters(ctx)
	for name, value := range counters {
		t.sampler.Record(ctx, int64(value), metric.WithAttributes(t.receiver, attribute.String("counter", name)))
	}
}
