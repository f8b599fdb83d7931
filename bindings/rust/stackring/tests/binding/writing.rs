//! Writing captures, and putting names into them.

use std::fs::{self, File};
use std::path::Path;

use stackring::{ErrorKind, Names, Reader, Result, Sampler, Symbolizer, Writer};
use testkit::Deadline;

use crate::sampling::sample;
use crate::{find_deep, read_to_end};

fn copy(from: &Path, to: &Path, names: Names) -> Result<()> {
    let mut reader = Reader::open(from)?.unjoined();
    let mut symbolizer = Symbolizer::open(&reader)?;

    Writer::builder().names(names).copy(&mut reader, &mut symbolizer, File::create(to)?)
}

fn mentions(capture: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&fs::read(capture).unwrap()).contains(text)
}

#[test]
fn rotated_captures_have_each_sample_once_and_can_be_symbolized() {
    if !testkit::can_sample() {
        return;
    }
    let (process, deadline) = (testkit::deep(3), Deadline::new());
    let (_sampler, reader) = sample(&process, Sampler::builder());
    let mut reader = reader.unjoined();
    let mut symbolizer = Symbolizer::open(&reader).unwrap();
    let [first, second, named] = [(); 3].map(|()| testkit::scratch());
    let mut written = 0;

    for path in [&first, &second] {
        let (builder, out) = (Writer::builder().names(Names::None), File::create(path).unwrap());
        let mut writer = builder.open(&mut reader, &mut symbolizer, out).unwrap();

        while reader.totals().delivered < written + 20 {
            deadline.check();
            writer.write(&reader.read().unwrap().unwrap()).unwrap();
        }

        let size = writer.size();

        writer.finish(&reader).unwrap();
        assert!((1..fs::metadata(path).unwrap().len()).contains(&size));
        written += read_to_end(&mut Reader::open(path).unwrap()).delivered;
    }
    assert_eq!(written, reader.totals().delivered);
    copy(&second, &named, Names::All).unwrap();
    assert!(!mentions(&second, "down2"));
    assert!(mentions(&named, "down2") && mentions(&named, "deep.c"));
    find_deep(&mut Reader::open(&named).unwrap());
}

#[test]
fn the_copy_of_a_damaged_capture_is_cut_short() {
    let path = testkit::scratch();
    let error = copy(&testkit::capture("damaged-checksum"), &path, Names::All).unwrap_err();
    let again = copy(&path, &testkit::scratch(), Names::All).unwrap_err();

    assert_eq!((error.kind(), again.kind()), (ErrorKind::Damaged, ErrorKind::CutShort));
}

#[test]
fn a_full_disk_is_an_error() {
    let error = copy(&testkit::capture("sources"), Path::new("/dev/full"), Names::All);

    assert_eq!(error.unwrap_err().errno(), Some(libc::ENOSPC));
}
