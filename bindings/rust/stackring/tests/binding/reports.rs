//! Exports, held against those of the command.

use std::ffi::CStr;
use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;

use stackring::{ErrorKind, Format, Reader, Report, ReportBuilder, Result, Symbolizer};

fn export_to(case: &str, builder: &ReportBuilder, out: impl Write) -> Result<()> {
    let mut reader = Reader::open(testkit::capture(case))?;
    let mut symbolizer = Symbolizer::open(&reader)?;

    builder.export(&mut reader, &mut symbolizer, out)
}

fn export(case: &str, builder: ReportBuilder) -> Vec<u8> {
    let mut out = Vec::new();

    export_to(case, &builder, &mut out).unwrap();
    out
}

#[test]
fn the_formats_are_those_of_the_library() {
    // SAFETY: The call takes any index.
    let names = (0..).map(|index| unsafe { stackring_sys::stackring_report_format(index) });
    // SAFETY: Each name is a static string.
    let names =
        names.take_while(|name| !name.is_null()).map(|name| unsafe { CStr::from_ptr(name) });
    let formats: Vec<Format> = names.map(|name| name.to_str().unwrap().parse().unwrap()).collect();

    assert_eq!(formats, Format::ALL);
    assert_eq!("svg".parse::<Format>().unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn every_format_is_what_the_command_writes() {
    // This one comes in several batches, because it retires definitions.
    let capture = testkit::capture("definitions");

    for &format in Format::ALL {
        let command = Command::new(testkit::checkout("build/prefix/bin/stackring"))
            .args(["report", "--title", "Test", "--format", &format.to_string()])
            .arg(&*capture)
            .output()
            .unwrap();
        let ours = export("definitions", Report::builder(format).title("Test"));

        assert!(command.status.success() && !ours.is_empty(), "{format}: {command:?}");
        assert_eq!(ours.len(), command.stdout.len(), "{format}");
        // An OTLP profile has a random id.
        assert!(ours == command.stdout || format == Format::Otlp, "{format} differs");
    }
}

#[test]
fn each_filter_selects_its_samples() {
    let all = || Report::builder(Format::Jsonl);
    let count = |builder| export("definitions", builder).iter().filter(|&&c| c == b'\n').count();

    assert_eq!(count(all()), 4);
    assert_eq!(count(all().pid(50)), 2);
    assert_eq!(count(all().pid(50).pid(42)), 4);
    assert_eq!(count(all().container("abab")), 1);
    assert_eq!(count(all().thread("a?p")), 3);
    assert_eq!(count(all().event("offcpu")), 0);
    assert_eq!(count(all().since(Duration::from_nanos(1001))), 3);
    assert_eq!(count(all().until(Duration::from_nanos(1001))), 1);
    assert_eq!(count(all().until(Duration::ZERO)), 0);
    assert_eq!(count(all().until(Duration::MAX)), 4);
}

#[test]
fn options_reach_their_formats() {
    let has = |builder, text| String::from_utf8_lossy(&export("sources", builder)).contains(text);

    assert!(has(Report::builder(Format::Flamegraph).title("At noon"), "At noon"));
    assert!(has(Report::builder(Format::Otlp).attribute("team", "storage"), "storage"));
    assert!(export("sources", Report::builder(Format::Otlp).gzip(true)).starts_with(b"\x1f\x8b"));
}

#[test]
fn memory_in_use_needs_a_format_that_adds_samples_up() {
    let in_use = |format| export_to("pairs", &Report::builder(format).in_use(true), io::sink());

    in_use(Format::Folded).unwrap();
    assert!(in_use(Format::Jsonl).unwrap_err().to_string().contains("memory in use"));
}

#[test]
fn a_damaged_capture_is_reported_as_far_as_it_goes() {
    let mut out = Vec::new();
    let error = export_to("damaged-checksum", &Report::builder(Format::Stats), &mut out);

    assert_eq!(error.unwrap_err().kind(), ErrorKind::Damaged);
    assert!(String::from_utf8(out).unwrap().contains("delivered"));
}

#[test]
fn the_error_of_the_output_comes_back_as_it_is() {
    let error = export_to("sources", &Report::builder(Format::Folded), &mut [0; 4][..]);

    assert_eq!(io::Error::from(error.unwrap_err()).kind(), io::ErrorKind::WriteZero);
}
