# The Collector that scripts/collector builds. To put the receiver into one of your own, copy its
# entry, `replaces` and `cgo_enabled`. Paths count from the top of stackring's source.
# A component that is added here has to be in go.mod too.
dist:
  name: otelcol-stackring
  description: The OpenTelemetry Collector, with stackring's receiver
  version: 0.165.0
  output_path: build/collector
  cgo_enabled: true
receivers:
  - gomod: github.com/stackring/stackring/collector v0.0.0
    name: stackringreceiver
    path: ./collector
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0
processors:
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/k8sattributesprocessor v1.4.0
exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter v0.165.0
extensions:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.165.0
providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.71.0
# This one counts from output_path.
replaces:
  - github.com/stackring/stackring/bindings/go => ../../bindings/go
