//! What tests/conformance/check.py and bench/decode.py do not run as a test.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use stackring::{Client, Target};
use testkit::{Deadline, Server};

#[test]
fn an_unprivileged_copy_of_conformance_reads_a_served_stream() {
    const NOBODY: u32 = 65534;

    if !testkit::can_sample() {
        return;
    }
    let server = Server::start_with(&["--group", &NOBODY.to_string()]);
    let (process, copy, deadline) = (testkit::deep(3), testkit::scratch(), Deadline::new());
    let mut client = Client::open(server.socket()).unwrap();
    let mut cp = Command::new("cp");

    assert!(cp.arg(env!("CARGO_BIN_EXE_conformance")).arg(&*copy).status().unwrap().success());
    for path in [&copy, copy.parent().unwrap(), server.socket().parent().unwrap()] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    let mut command = Command::new(&*copy);
    command.arg("socket").arg(server.socket()).uid(NOBODY).gid(NOBODY);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notices = BufReader::new(child.stderr.take().unwrap()).lines();

    assert_eq!(notices.next().unwrap().unwrap(), "attached");
    client.add_target(&Target::pid(process.pid())).unwrap();
    while client.counters().unwrap()["taken"] < 20 {
        deadline.check();
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    client.stop().unwrap();

    let result = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();

    assert!(result.contains(r#""function":"leaf""#), "{result}");
    assert!(result.contains(r#""finished":true,"error":null"#), "{result}");
}

#[test]
fn decode_visits_every_frame_without_allocating() {
    const DATA_SIZE: usize = 1 << 16;
    // SAFETY: The call has no preconditions.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // A sample of 64 bytes: its length, its type and head size, one word of frames, and that word.
    let sample: [u64; 8] = [56, 9 | 56 << 16, 0, 0, 0, 0, 1 << 48, 2 << 59 | 5];
    let records = sample.iter().flat_map(|word| word.to_le_bytes()).cycle().take(DATA_SIZE);
    let ring = testkit::scratch();

    fs::write(&ring, [vec![0; 2 * page_size], records.collect()].concat()).unwrap();

    let mut decode = Command::new(env!("CARGO_BIN_EXE_decode"));
    let output = decode.arg(&*ring).args([&DATA_SIZE.to_string(), "3"]).output().unwrap();
    let figures = String::from_utf8(output.stdout).unwrap();

    assert!(figures.ends_with(&format!(" {} 0\n", 3 * 5 * DATA_SIZE / 64)), "{figures}");
}
