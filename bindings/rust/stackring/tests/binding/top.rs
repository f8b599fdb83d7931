//! Runs the example `top`, which `cargo test` builds along with the tests.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use stackring::{Client, Target};
use testkit::{Process, Server};

/// Shows two screens. Returns the hottest function of each, and all that was printed.
fn top(option: &str, source: impl AsRef<OsStr>) -> (Vec<String>, String) {
    let program = env::current_exe().unwrap().with_file_name("../examples/top");
    let output = Command::new(program).arg(option).arg(source).arg("2").output();
    let output = output.expect("run `cargo build --examples` first");
    let screens = String::from_utf8(output.stdout).unwrap();
    let hottest = screens.split_terminator("\n\n").filter_map(|screen| screen.lines().nth(2));
    let hottest = hottest.filter_map(|row| row.rsplit("%  ").next()).map(String::from).collect();

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (hottest, screens)
}

#[test]
fn it_escapes_the_hottest_function_of_a_pid() {
    if !testkit::can_sample() {
        return;
    }
    let program = testkit::scratch();
    let status = Command::new("objcopy")
        .args(["--strip-debug", "--remove-section=.note.gnu.build-id", "--redefine-sym"])
        .arg(OsStr::from_bytes(b"leaf=le\x1b[2J\xffaf"))
        .args([&*testkit::checkout("build/tests/programs/deep"), &program])
        .status();

    assert!(status.expect("this test needs binutils").success());

    let process = Process::start(Command::new(&*program).args(["3", testkit::SECONDS]));
    let (hottest, screens) = top("--pid", process.pid().to_string());

    assert_eq!(hottest.last().unwrap(), r"le\x1b[2J\xffaf", "{screens}");
    assert!(screens.contains("%  main\n"), "{screens}");
}

#[test]
fn it_shows_what_a_server_samples() {
    if !testkit::can_sample() {
        return;
    }
    let (server, process) = (Server::start(), testkit::inlined());

    Client::open(server.socket()).unwrap().add_target(&Target::pid(process.pid())).unwrap();

    let (hottest, screens) = top("--socket", server.socket());

    assert_eq!(hottest.last().unwrap(), "inner", "{screens}");
}
