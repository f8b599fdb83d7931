# What scripts/collector runs by default: this machine's profiles, as lines of JSON in a file.
receivers:
  stackring:
    targets:
      - all: true
exporters:
  file:
    path: build/collector/profiles.jsonl
service:
  pipelines:
    profiles:
      receivers: [stackring]
      exporters: [file]
