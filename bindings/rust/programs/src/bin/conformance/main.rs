//! The binding's entry in the conformance suite. tests/conformance/README.md has the contract.

mod json;

use std::fs::File;
use std::process::ExitCode;

use stackring::record::Record;
use stackring::{Client, ErrorKind, Location, Reader, Result, Stack, Symbolizer};

use json::{object, Json};

const RING_SIZE: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Carrier {
    Capture,
    Ring,
    Socket,
}

#[derive(Default)]
struct Findings {
    host: Option<Json>,
    samples: Vec<Json>,
    warnings: Vec<Json>,
    watermarks: Vec<Json>,
    releases: Vec<Json>,
    taken: u64,
    lost: u64,
    finished: bool,
}

fn hex(bytes: impl AsRef<[u8]>) -> Json {
    Json::string(bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn describe_location(location: Location<'_>) -> Json {
    let frame = location.frame();

    object! {
        "kind": location.language(),
        "module": location.module(),
        "offset": frame.address,
        "exact": frame.exact,
        "guessed": frame.guessed,
        "function": location.function(),
        "function_address": location.function_address().filter(|_| location.function().is_none()),
        "file": location.file(),
        "line": location.line(),
        "inlined": location.is_inlined(),
    }
}

fn describe_stack(stack: Stack<'_>) -> Json {
    let sample = stack.sample();
    let (event, process, cgroup) = (sample.event(), sample.process(), sample.cgroup());
    let labels = sample.labels().map(|(key, value)| (key.to_string_lossy(), value.into()));

    object! {
        "time_ns": sample.time_ns(),
        "event": event.and_then(|event| event.name()),
        "unit": event.map(|event| event.unit()).filter(|unit| unit.is_known()).map(Json::string),
        "weight": sample.weight(),
        "end": Json::string(sample.end()),
        "flags": sample.flags(),
        "pid": process.map(|process| process.pid()),
        "tid": sample.tid(),
        "cpu": sample.cpu(),
        "comm": sample.thread_name(),
        "program": process.and_then(|process| process.main_module()?.path()),
        "cgroup": cgroup.and_then(|cgroup| cgroup.path()),
        "container_id": cgroup.and_then(|cgroup| cgroup.container_id()),
        "tag": sample.target().map(|target| target.tag()),
        "address": sample.address(),
        "cookie": sample.cookie(),
        "trace_id": sample.trace_id().map(hex),
        "span_id": sample.span_id().map(hex),
        "labels": Json::object(labels),
        "frames": stack.locations().map(describe_location).collect::<Json>(),
    }
}

fn open(carrier: Carrier, path: &str) -> Result<Reader> {
    match carrier {
        Carrier::Capture => Reader::open(path),
        Carrier::Ring => {
            let file = File::options().read(true).write(true).open(path)?;

            // SAFETY: The suite makes the file for this program, and leaves it alone.
            unsafe { Reader::from_ring(file, RING_SIZE) }
        }
        Carrier::Socket => {
            let reader = Client::open(path)?.attach()?;

            eprintln!("attached");
            Ok(reader)
        }
    }
}

fn read_all(reader: &mut Reader, waits: bool, findings: &mut Findings) -> Result<()> {
    let mut symbolizer = Symbolizer::open(reader)?;
    let read = if waits { Reader::read } else { Reader::try_read };

    while let Some(batch) = read(reader)?.filter(|batch| !batch.is_empty()) {
        for record in &batch {
            match record {
                Record::Header(header) => findings.host = header.host().map(Json::from),
                Record::Warning(warning) => findings.warnings.push(warning.message().into()),
                Record::Watermark(mark) => findings.watermarks.push(mark.time_ns().into()),
                Record::Release(release) => findings.releases.push(release.pair_key().into()),
                _ => {}
            }
        }
        findings.samples.extend(symbolizer.symbolize(&batch)?.map(describe_stack));
    }
    Ok(())
}

fn examine(carrier: Carrier, path: &str, findings: &mut Findings) -> Result<()> {
    let mut reader = open(carrier, path)?;
    let result = read_all(&mut reader, carrier != Carrier::Ring, findings);

    findings.taken = reader.totals().taken;
    findings.lost = reader.totals().lost;
    findings.finished = reader.is_finished();
    result
}

fn error_name(kind: ErrorKind) -> Json {
    Json::string(match kind {
        ErrorKind::Damaged => "damaged",
        ErrorKind::CutShort => "cut_short",
        ErrorKind::Version => "version",
        _ => "other",
    })
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (carrier, path) = match &arguments[..] {
        [carrier, path] if carrier == "capture" => (Carrier::Capture, path),
        [carrier, path] if carrier == "ring" => (Carrier::Ring, path),
        [carrier, path] if carrier == "socket" => (Carrier::Socket, path),
        _ => {
            eprintln!("Usage: conformance capture|ring|socket PATH");
            return ExitCode::from(2);
        }
    };
    let mut findings = Findings::default();
    let error = examine(carrier, path, &mut findings).err();
    let result = object! {
        "host": findings.host,
        "samples": Json::from_iter(findings.samples),
        "warnings": Json::from_iter(findings.warnings),
        "watermarks": Json::from_iter(findings.watermarks),
        "releases": Json::from_iter(findings.releases),
        "taken": findings.taken,
        "lost": findings.lost,
        "finished": findings.finished,
        "error": error.as_ref().map(|error| error_name(error.kind())),
        "message": error.map(Json::string),
    };

    println!("{result}");
    ExitCode::SUCCESS
}
