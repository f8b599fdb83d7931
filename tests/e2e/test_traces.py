"""Each sample is under the span that its thread has published through OpenTelemetry's contexts."""

import gzip

import pytest
from machines import ROOT
from otlp import Request

SOURCES = ROOT / "tests/programs"
FIRST, SECOND = ("11" * 16, "aa" * 8), ("22" * 16, "bb" * 8)
TRUTH = {
    "in_first": (FIRST, {"route": "/first"}),
    "in_second": (SECOND, {"route": "/second", "user": "7"}),
    "in_none": (None, {}),
    "in_last": (FIRST, {"route": "/first", "late": "yes"}),
}
# The sampler is stopped for the first samples, so the kernel has to find the context by itself.
PAUSE = "kill -STOP $PPID; (sleep 0.06; kill -CONT $PPID) &"


def assert_spans(stream, functions=TRUTH):
    for function in functions:
        for sample in stream.under(function):
            assert (sample.trace, sample.labels) == TRUTH[function], sample
    samples = stream.under("in_first")
    assert not all(sample.late for sample in samples)
    assert not stream.warnings
    return samples


@pytest.mark.short("5.10", "6.1", "6.1-arm64")
def test_every_sample_is_under_the_right_span(machine):
    stream = machine.record(f"-- sh -c '{PAUSE} exec spans {1 if machine.is_guest else 0.25}'")
    samples = assert_spans(stream)
    # In a guest, the sampler may first get to the process when that has changed its name.
    if not machine.is_guest:
        assert any(sample.late for sample in samples)
        assert samples[0].process.labels == {"service.name": "before", "a": "b=c"}
    assert {s.process.labels["service.name"] for s in stream.under("in_last")} == {"after"}


LOADER = """#include <dlfcn.h>
    int main(int c, char **v) { return ((int (*)())dlsym(dlopen("./lib.so", 1), "run"))(c, v); }"""
LIBRARY = "-fPIC -shared -Dmain=run spans.c -o lib.so"
OPENED = f"{LIBRARY} && $CC loader.c -o program"
# With this, glibc has no room in static TLS for a library that is opened later.
NO_SURPLUS = "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=0"
BUILDS = {
    "stripped": ("gcc", "-s -Wl,--export-dynamic spans.c -o program"),
    "static": ("gcc", "-static spans.c -o program"),
    "linked": ("gcc", f"{LIBRARY} && $CC linked.c ./lib.so -o program"),
    "initial-exec": ("gcc", f"-ftls-model=initial-exec {OPENED}"),
    "dynamic": ("gcc", OPENED),
    "symbolic": ("gcc", f"-Wl,-Bsymbolic {OPENED}"),
    "descriptor": ("gcc", f"-mtls-dialect=gnu2 {OPENED}"),
    "dynamic-descriptor": ("gcc", f"-mtls-dialect=gnu2 {OPENED}"),
    "musl": ("musl-gcc", OPENED),
    "musl-descriptor": ("musl-gcc", f"-mtls-dialect=gnu2 {OPENED}"),
}


@pytest.mark.parametrize("name", BUILDS)
def test_the_variable_is_found_however_it_is_linked(host, need, name):
    compiler, options = BUILDS[name]
    need(compiler)
    (host.folder / "loader.c").write_text(LOADER)
    (host.folder / "linked.c").write_text("int run(); int main(int c, char **v) { run(c, v); }")
    host.sh(f"""CC={compiler}; sed 's/FRAME static/FRAME/' {SOURCES}/spans.c >spans.c
        $CC -O1 -pthread -D_GNU_SOURCE -I{SOURCES} -I{ROOT}/include {options}""")
    environment = NO_SURPLUS * (name == "dynamic-descriptor")
    assert_spans(host.record(f"-- sh -c '{PAUSE} {environment} exec ./program 0.12'"))


def test_a_python_program_has_its_spans(host):
    """It publishes long after its first sample, and writes the timestamp only later still."""
    (host.folder / "attach.c").write_text("""
        __thread void *otel_thread_ctx_v1;
        void attach(void *record) { otel_thread_ctx_v1 = record; }""")
    host.sh("gcc -O1 -fPIC -shared attach.c -o attach.so")
    stream = host.record(f"-- /usr/bin/python3 {SOURCES}/spans.py 0.5 ./attach.so")
    samples = assert_spans(stream, ["in_first", "in_second", "in_none"])
    assert {sample.process.labels["service.name"] for sample in samples} == {"from-python"}


def test_a_process_that_was_there_before_has_its_spans(host):
    host.sh("spans 0.4 & sleep 0.05; stackring record -o out -F 999 -p $!")
    assert_spans(host.stream(), ["in_first", "in_second", "in_none"])


def test_a_thread_that_is_asleep_already_has_its_span(host):
    host.sh("spans sleep & sleep 0.1; stackring record -o out -e offcpu --duration 0.3 -p $!")
    (sample,) = host.stream().under("main")
    assert (sample.trace, sample.labels) == TRUTH["in_first"]


def test_spans_become_links_and_labels(host):
    count = len(host.record("-- spans 0.1").samples)
    host.sh("for format in otlp pprof; do stackring report out --format $format -o $format; done")
    request = Request(host.fetch("otlp"))
    assert request.count == count
    for function, (link, labels) in TRUTH.items():
        for sample in request.under(function):
            own = {k: v for k, v in sample.attributes.items() if not k.startswith("thread.")}
            assert (sample.link, own) == (link, labels)
    pprof = gzip.decompress(host.fetch("pprof"))
    assert all(text.encode() in pprof for text in ("trace_id", *SECOND, "route", "/second"))


def test_a_program_that_hides_the_variable_is_warned_of(host):
    host.sh("strip -o hidden $PROGRAMS/spans")
    stream = host.record("-- ./hidden 0.05")
    assert not any(sample.trace or sample.labels for sample in stream.samples)
    assert "--export-dynamic-symbol=otel_thread_ctx_v1" in " ".join(stream.warnings)
