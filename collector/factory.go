// Package stackringreceiver gives the OpenTelemetry Collector profiles of the processes on its host.
//
// It samples in the Collector's own process, or reads the stream of `stackring serve`. The second
// needs no privilege, and loses no sample while the Collector restarts. docs/fleet.md in stackring's
// source describes its configuration.
package stackringreceiver

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

// NewFactory makes the receiver "stackring", for a pipeline of profiles.
func NewFactory() receiver.Factory {
	return xreceiver.NewFactory(
		component.MustNewType("stackring"),
		func() component.Config { return defaultConfig() },
		xreceiver.WithProfiles(create, component.StabilityLevelDevelopment),
	)
}

func create(_ context.Context, settings receiver.Settings, config component.Config, next xconsumer.Profiles) (xreceiver.Profiles, error) {
	counters, err := newTelemetry(settings)
	if err != nil {
		return nil, err
	}
	return &profiler{config: config.(*Config), settings: settings, next: next, telemetry: counters}, nil
}
