//! What a collector needs: labels, a rate for one target, files, and caps that are counted.

use std::io::Read;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use stackring::record::Record;
use stackring::{Event, Format, LogLevel, Reader, Report, Sampler, Symbolizer, Target};

use crate::{find_stack, functions, read_to_end, DEEP};

#[test]
fn a_target_has_labels_a_rate_a_file_and_an_exit() {
    static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

    if !testkit::can_sample() {
        return;
    }
    let builder = Sampler::builder().max_tail_calls(0).log(|level, message| {
        if level == LogLevel::Warning {
            WARNINGS.lock().unwrap().push(message.to_string());
        }
    });
    let (process, (sampler, mut reader)) = (testkit::deep(3), builder.open().unwrap());
    let mut symbolizer = Symbolizer::open(&reader).unwrap();
    let target = Target::pid(process.pid()).label("service", "web");
    let id = sampler.add_target(&target).unwrap();
    let listed = sampler.targets().unwrap().remove(0);

    assert_eq!(sampler.add_target(&target).unwrap(), id);
    assert_eq!(
        (listed.id, listed.pid, &*listed.labels["service"]),
        (id, Some(process.pid()), "web")
    );

    let event = sampler.enable_event(&Event::cpu().frequency(500).target(id)).unwrap();
    let build_id = find_stack(&mut reader, &mut symbolizer, |stack| {
        let (key, value) = stack.sample().target().unwrap().labels().next().unwrap();

        assert_eq!(format!("{key}={value} {}", stack.sample().weight()), "service=web 2000000");
        functions(stack)
            .starts_with(DEEP)
            .then(|| stack.locations().next()?.build_id().map(|id| id.to_string()))?
    });
    let mut file = Vec::new();

    sampler.open_file(&build_id).unwrap().read_to_end(&mut file).unwrap();
    assert!(file == std::fs::read(format!("/proc/{}/exe", process.pid())).unwrap());
    for (value, parts) in [("web", 1), ("db", 0)] {
        let folded = Report::builder(Format::Folded).label("service", value);
        let profiles =
            folded.profiles(&mut reader, &mut symbolizer, "service", Duration::from_millis(300));

        assert_eq!(profiles.unwrap().len(), parts);
    }
    sampler.disable_target_event(event, id).unwrap();
    drop(process);
    while !reader.read().unwrap().unwrap().records().any(|record| matches!(record, Record::Exit(_)))
    {
    }
    assert!(sampler.targets().unwrap()[0].has_exited && !WARNINGS.lock().unwrap().is_empty());
}

#[test]
fn a_pattern_finds_a_service_and_its_traces() {
    if !testkit::can_sample() {
        return;
    }
    let (sampler, mut reader) = Sampler::builder().variable("TEAM").open().unwrap();
    let (mut symbolizer, program) = (Symbolizer::open(&reader).unwrap(), testkit::scratch());
    let pattern = program.to_str().unwrap();
    let mut copy = Command::new("cp");

    copy.arg(testkit::checkout("build/tests/programs/spans")).arg(pattern).status().unwrap();
    sampler.add_target(&Target::executable(pattern)).unwrap();
    sampler.enable_event(&Event::cpu().frequency(999)).unwrap();
    assert_eq!(sampler.targets().unwrap()[0].pattern.as_deref(), Some(pattern));

    let _process = testkit::Process::start(Command::new(pattern).arg("60").env("TEAM", "red"));
    let found = find_stack(&mut reader, &mut symbolizer, |stack| {
        let sample = stack.sample();
        let (key, value) = sample.process()?.labels().last()?;

        functions(stack)
            .contains("in_first")
            .then(|| (format!("{} {key}={value}", sample.service()), sample.trace_id()))
    });

    assert_eq!(found, ("before process.environment_variable.TEAM=red".into(), Some([0x11; 16])));
}

#[test]
fn a_reader_at_its_cap_counts_what_it_drops_and_gives_every_sample() {
    let mut reader = Reader::open(testkit::capture("definitions")).unwrap();

    reader.set_max_memory(1);

    let totals = read_to_end(&mut reader);

    assert!(totals.dropped > 0 && totals.delivered == 4);
}
