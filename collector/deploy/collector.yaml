# For a host outside Kubernetes. STACKRING_STORE is the host and port that take OTLP over gRPC.
# STACKRING_INSECURE=true is for a store without TLS.
receivers:
  stackring:
    socket: /run/stackring/socket
    targets:
      - all: true
exporters:
  otlp_grpc:
    endpoint: ${env:STACKRING_STORE}
    tls:
      insecure: ${env:STACKRING_INSECURE:-false}
    retry_on_failure:
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 268435456
extensions:
  file_storage:
    directory: /var/lib/stackring
service:
  extensions: [file_storage]
  telemetry:
    metrics:
      # The usual port, 8888, is left to any other Collector on the host.
      readers:
        - pull: {exporter: {prometheus: {host: 127.0.0.1, port: 8898}}}
  pipelines:
    profiles:
      receivers: [stackring]
      exporters: [otlp_grpc]
