//! Events other than the CPU clock, and the host's own BPF objects.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::process::Command;

use stackring::{
    write_shim, Client, Connection, ErrorKind, Event, FramesMode, Sampler, Symbolizer, Target,
};
use testkit::Server;

use crate::{find_stack, functions};

#[test]
fn an_offcpu_sample_weighs_its_sleep() {
    if !testkit::can_sample() {
        return;
    }
    let mut process = testkit::sleeper();
    let (sampler, mut reader) = Sampler::open().unwrap();
    let mut symbolizer = Symbolizer::open(&reader).unwrap();

    sampler.add_target(&Target::pid(process.pid())).unwrap();
    sampler.enable_event(&Event::new("offcpu")).unwrap();
    process.wake();

    let weight = find_stack(&mut reader, &mut symbolizer, |stack| {
        let is_asleep = functions(stack).contains("usleep long_sleep");

        (is_asleep && !stack.sample().is_preempted()).then(|| stack.sample().weight())
    });

    assert!((270_000_000..=330_000_000).contains(&weight), "{weight} ns");
}

#[test]
fn managed_frames_are_the_whole_stack() {
    if !testkit::can_sample() {
        return;
    }
    let script = "def spin():\n    while True: pass\nspin()";
    let process = testkit::Process::start(Command::new("/usr/bin/python3").args(["-c", script]));
    let (sampler, mut reader) = Sampler::builder().frames(FramesMode::Managed).open().unwrap();
    let mut symbolizer = Symbolizer::open(&reader).unwrap();

    sampler.add_target(&Target::pid(process.pid())).unwrap();
    sampler.enable_event(&Event::new("cpu")).unwrap();

    let found = find_stack(&mut reader, &mut symbolizer, |stack| {
        Some(functions(stack)).filter(|names| names.contains("spin"))
    });

    assert_eq!(found, "spin <module>");
}

#[test]
fn a_descriptor_that_is_no_bpf_object_is_refused() {
    if !testkit::can_sample() {
        return;
    }
    let (server, file) = (Server::start(), File::open("/dev/null").unwrap());
    let (sampler, _reader) = Sampler::open().unwrap();
    let mut client = Client::open(server.socket()).unwrap();
    let fd = file.as_fd();
    let connection = Connection::new("mine", fd, fd, fd);

    for error in [sampler.connect(&connection), client.connect(&connection)].map(Result::unwrap_err)
    {
        assert_eq!(error.errno(), Some(libc::EBADF));
        assert!(error.to_string().contains("not a BPF program's"), "{error}");
    }
    for result in [sampler.set_trace_map(Some(fd)), client.set_trace_map(Some(fd))] {
        let error = result.unwrap_err();

        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("no map of traces"), "{error}");
    }
    sampler.set_trace_map(None).unwrap();
    client.set_trace_map(None).unwrap();
}

#[test]
fn the_shim_is_a_library_with_a_possible_period() {
    let path = testkit::scratch();
    let file = File::create(&path).unwrap();

    assert_eq!(write_shim(&file, 1 << 40).unwrap_err().errno(), Some(libc::ERANGE));
    write_shim(&file, 4096).unwrap();
    assert!(fs::read(&path).unwrap().starts_with(b"\x7fELF"));
}
