//! A sampler in this process, on processes that the tests start.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use stackring::record::{End, ModuleKind, Record, Retired, Unit};
use stackring::{ErrorKind, Event, Format, Reader, Report, Sampler, SamplerBuilder};
use stackring::{Symbolizer, Target};
use testkit::{Deadline, Process};

use crate::{find_stack, functions, read_to_end, DEEP};

/// Samples `process`, which has the tag 7.
pub fn sample(process: &Process, builder: SamplerBuilder) -> (Sampler, Reader) {
    let (sampler, reader) = builder.open().unwrap();

    sampler.add_target(&Target::pid(process.pid()).tag(7)).unwrap();
    sampler.enable_event(&Event::cpu().frequency(500)).unwrap();
    (sampler, reader)
}

#[test]
fn a_sample_leads_to_its_definitions() {
    if !testkit::can_sample() {
        return;
    }
    let (process, start) = (testkit::deep(3), SystemTime::now() - Duration::from_secs(1));
    let (sampler, mut reader) = sample(&process, Sampler::builder());
    let mut symbolizer = Symbolizer::open(&reader).unwrap();
    let (time_ns, leaf) = find_stack(&mut reader, &mut symbolizer, |stack| {
        let sample = Some(stack.sample()).filter(|_| functions(stack).starts_with(DEEP))?;
        let event = sample.event().unwrap();

        assert_eq!((sample.end(), sample.tid()), (End::COMPLETE, process.pid()));
        assert_eq!((event.unit(), event.period()), (Unit::NANOSECONDS, 2_000_000));
        assert_eq!(sample.process().unwrap().parent_pid(), std::process::id());
        assert_eq!(sample.target().map(|it| (it.tag(), it.pid())), Some((7, Some(process.pid()))));
        Some((sample.time_ns(), sample.frames().next()?))
    });
    let module = reader.module(leaf.module).unwrap();

    assert_eq!(module.kind(), ModuleKind::FILE);
    assert_eq!(module.size(), fs::metadata(module.path().unwrap().as_path()).unwrap().len());
    assert!(module.segments().any(|it| (it.address..it.address + it.size).contains(&leaf.address)));
    assert!((start..SystemTime::now()).contains(&reader.wall_time(time_ns)));
    sampler.stop();
    assert_eq!(read_to_end(&mut reader).taken, sampler.counters()["taken"]);
}

#[test]
fn a_deleted_program_has_its_lines_and_inlined_calls() {
    if !testkit::can_sample() {
        return;
    }
    let copy = testkit::scratch();
    // If this process wrote the copy, a fork by another test could hold it open, and fail `exec`.
    let mut cp = Command::new("cp");

    assert!(cp
        .arg(testkit::checkout("build/tests/programs/inlined"))
        .arg(&*copy)
        .status()
        .unwrap()
        .success());

    let process = Process::start(Command::new(&*copy).arg(testkit::SECONDS));

    fs::remove_file(&copy).unwrap();

    let (_sampler, mut reader) = sample(&process, Sampler::builder());
    let mut symbolizer = Symbolizer::open(&reader).unwrap();
    let (inlined, file, line) = find_stack(&mut reader, &mut symbolizer, |stack| {
        let middle = stack.locations().nth(1)?;
        let inlined: Vec<_> = stack.locations().take(4).map(|at| at.is_inlined()).collect();

        functions(stack).starts_with("inner middle outer main").then_some(())?;
        Some((inlined, middle.file()?.to_owned(), middle.line()?))
    });
    let source = fs::read_to_string(testkit::checkout("tests/programs/inlined.c")).unwrap();

    assert_eq!(inlined, [true, true, false, false]);
    assert!(file.as_path().ends_with("inlined.c"));
    assert!(source.lines().nth(line as usize - 1).unwrap().contains("call of inner"));
}

#[test]
fn the_host_can_poll_a_sampler_with_a_depth_limit() {
    if !testkit::can_sample() {
        return;
    }
    let (process, deadline) = (testkit::deep(40), Deadline::new());
    let (sampler, mut reader) =
        sample(&process, Sampler::builder().own_thread(false).max_depth(16));

    while let Some(batch) = reader.try_read().unwrap() {
        deadline.check();
        if batch.samples().any(|it| it.end() == End::DEPTH_LIMIT && it.frames().count() == 16) {
            sampler.stop();
        }
        if batch.is_empty() {
            sampler.poll(Some(Duration::from_millis(20))).unwrap();
        }
    }
    assert_eq!(reader.header().unwrap().max_depth(), 16);
}

#[test]
fn removing_disabling_and_flushing_show_in_the_stream() {
    if !testkit::can_sample() {
        return;
    }
    let (process, deadline) = (testkit::deep(3), Deadline::new());
    // With this latency, only a flush can bring a watermark in time.
    let (sampler, mut reader) = Sampler::builder().latency(Duration::from_secs(60)).open().unwrap();
    let target = sampler.add_target(&Target::pid(process.pid())).unwrap();
    let event = sampler.enable_event(&Event::cpu()).unwrap();
    let (mut is_retired, mut is_flushed) = (false, false);

    sampler.disable_event(event).unwrap();
    sampler.remove_target(target).unwrap();
    assert_eq!(sampler.remove_target(target).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(sampler.enable_event(&Event::new("x")).unwrap_err().kind(), ErrorKind::InvalidInput);
    while !(is_retired && is_flushed) {
        // A retirement may have to wait for a second watermark.
        sampler.flush();
        for record in &reader.read().unwrap().unwrap() {
            match record {
                Record::Retirement(it) => {
                    is_retired |= it.retired() == Some(Retired::Target(target))
                }
                Record::Watermark(_) => is_flushed = true,
                _ => {}
            }
        }
        deadline.check();
    }
    assert_eq!(reader.event(event).unwrap().period(), 0);
}

#[test]
fn an_impossible_option_keeps_the_message_of_the_library() {
    let error = Sampler::builder().max_depth(1 << 20).open().unwrap_err();

    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_eq!(error.to_string(), "max_depth is 1048576; use 1 to 16384");
}

#[test]
fn live_reports_follow_one_another() {
    if !testkit::can_sample() {
        return;
    }
    let (process, deadline) = (testkit::deep(3), Deadline::new());
    let (_sampler, mut reader) = sample(&process, Sampler::builder());
    let mut symbolizer = Symbolizer::open(&reader).unwrap();
    let mut reported = 0;

    for _ in 0..2 {
        let builder = Report::builder(Format::Folded);
        let mut report = builder.open(&reader, &mut symbolizer, Vec::new()).unwrap();

        while report.samples() < 20 {
            deadline.check();
            report.add(&reader.read().unwrap().unwrap()).unwrap();
        }
        reported += report.samples();

        let folded = String::from_utf8(report.finish(&reader).unwrap()).unwrap();

        assert!(folded.contains("down2;descend;down1;descend;leaf"), "{folded}");
    }
    assert_eq!(reported, reader.totals().delivered);
}
