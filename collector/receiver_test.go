package stackringreceiver

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"
	metrics "go.opentelemetry.io/otel/metric/noop"
	traces "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for word, spoil := range map[string]func(*Config){
		"nothing to sample": func(c *Config) { c.Targets = nil },
		"no events":         func(c *Config) { c.Events = []string{" "} },
		"frequency":         func(c *Config) { c.Frequency = 0 },
		"with its unit":     func(c *Config) { c.Interval = 10 },
		"max_memory_mib":    func(c *Config) { c.MaxMemoryMiB = 1 },
		"frames is":         func(c *Config) { c.Frames = "some" },
		"the server's":      func(c *Config) { c.Socket = "socket" },
		"needs one of":      func(c *Config) { c.Targets[0].Executable = "nginx" },
		"only for a pid":    func(c *Config) { c.Targets[0].Descendants = true },
	} {
		config := defaultConfig()
		config.Targets, config.Events, config.Frames = []Target{{Unit: "nginx"}}, []string{" CPU"}, "Managed"
		check(t, config.Validate())
		spoil(config)
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want %q", err, word)
		}
	}
}

type host struct{ component.Host }

func TestEachHitReachesThePipelineUnderItsService(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("sampling needs root; run collector/check test")
	}
	const program = "../build/tests/programs/known"
	hits, config, factory := map[string]int{}, defaultConfig(), NewFactory().(xreceiver.Factory)
	config.Targets, config.Events = []Target{{PID: os.Getpid(), Descendants: true}}, []string{"uprobe:" + program + ":probed"}
	config.Interval = 100 * time.Millisecond
	next, err := xconsumer.NewProfiles(func(_ context.Context, profiles pprofile.Profiles) error {
		for _, resource := range profiles.ResourceProfiles().All() {
			service, _ := resource.Resource().Attributes().Get("service.name")
			for _, sample := range resource.ScopeProfiles().At(0).Profiles().At(0).Samples().All() {
				hits[service.Str()] += sample.TimestampsUnixNano().Len()
			}
		}
		return nil
	})
	check(t, err)
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{
		Logger: zap.NewNop(), MeterProvider: metrics.NewMeterProvider(), TracerProvider: traces.NewTracerProvider(),
	}}
	profiler, err := factory.CreateProfiles(t.Context(), settings, config, next)
	check(t, err)
	check(t, profiler.Start(t.Context(), host{}))
	// The shell outlasts the program, and stands in for it if that has gone before it could be read.
	check(t, exec.Command("env", "OTEL_SERVICE_NAME=probed", "sh", "-c", program+" probe 100; sleep 0.3").Run())
	check(t, profiler.Shutdown(t.Context()))
	if len(hits) != 1 || hits["probed"] != 100 {
		t.Errorf("got %v", hits)
	}
}
