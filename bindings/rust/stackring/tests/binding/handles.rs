//! Threads, the order of dropping, and handles that do not belong together.

use std::fs::File;
use std::thread;

use stackring::{Batch, Client, Error, Event, Format, Reader, Report, Sampler, Symbolizer};
use stackring::{Target, Unjoined, Writer};

use crate::{find_deep, read_to_end};

const _: fn() = || {
    fn can_move<T: Send>() {}
    fn can_be_shared<T: Send + Sync + 'static>() {}

    can_move::<(Reader, Reader<Unjoined>, Batch<'_>, Client, Symbolizer)>();
    can_move::<(Report<'_, File>, Writer<'_>)>();
    can_be_shared::<(Sampler, Error, Target, Event)>();
};

fn two_readers() -> [Reader; 2] {
    [(); 2].map(|()| Reader::open(testkit::capture("sources")).unwrap())
}

#[test]
#[should_panic(expected = "another reader")]
fn a_symbolizer_refuses_the_batch_of_another_reader() {
    let [own, mut other] = two_readers();

    Symbolizer::open(&own).unwrap().symbolize(&other.read().unwrap().unwrap()).unwrap();
}

#[test]
#[should_panic(expected = "another reader")]
fn a_report_refuses_the_batch_of_another_reader() {
    let [own, mut other] = two_readers();
    let mut symbolizer = Symbolizer::open(&own).unwrap();
    let mut report = Report::builder(Format::Top).open(&own, &mut symbolizer, Vec::new()).unwrap();

    report.add(&other.read().unwrap().unwrap()).unwrap();
}

#[test]
#[should_panic(expected = "another reader")]
fn a_writer_refuses_the_batch_of_another_reader() {
    let [mut own, mut other] = two_readers().map(Reader::unjoined);
    let mut symbolizer = Symbolizer::open(&own).unwrap();
    let out = File::create(testkit::scratch()).unwrap();
    let mut writer = Writer::builder().open(&mut own, &mut symbolizer, out).unwrap();

    writer.write(&other.read().unwrap().unwrap()).unwrap();
}

#[test]
#[should_panic(expected = "before its first read")]
fn a_reader_that_has_read_keeps_its_mode() {
    let mut reader = Reader::open(testkit::capture("pairs")).unwrap();

    reader.read().unwrap();
    drop(reader.unjoined());
}

#[test]
fn a_symbolizer_outlives_its_reader() {
    let mut reader = Reader::open(testkit::capture("definitions")).unwrap();
    let mut symbolizer = Symbolizer::open(&reader).unwrap();

    while let Some(batch) = reader.read().unwrap() {
        symbolizer.symbolize(&batch).unwrap();
    }
    drop(reader);
    assert!(thread::spawn(move || symbolizer.shortfalls().count()).join().unwrap() > 0);
}

#[test]
fn dropping_the_sampler_finishes_a_stream_that_another_thread_reads() {
    if !testkit::can_sample() {
        return;
    }
    let process = testkit::deep(3);
    let (sampler, mut reader) = Sampler::open().unwrap();

    thread::scope(|scope| {
        scope.spawn(|| sampler.add_target(&Target::pid(process.pid())).unwrap());
        scope.spawn(|| sampler.enable_event(&Event::cpu()).unwrap());
    });
    find_deep(&mut reader);

    let reading = thread::spawn(move || read_to_end(&mut reader));

    drop(sampler);
    assert!(reading.join().unwrap().delivered > 0);
}
