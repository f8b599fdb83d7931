//! Processes, servers and captures for the tests and the documented examples.
//!
//! Every test starts with one of these, and each first clears what in the environment could send
//! the library to the network.

use std::future::Future;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Wake};
use std::time::{Duration, Instant};
use std::{env, fs, io, io::Write, thread};

fn isolate() {
    static ONCE: Once = Once::new();

    ONCE.call_once(|| {
        for (name, _) in env::vars_os() {
            if name == "DEBUGINFOD_URLS" || name.to_string_lossy().starts_with("OTEL_") {
                env::remove_var(name);
            }
        }
    });
}

/// A file of the checkout, or of its build, which must be there.
pub fn checkout(path: &str) -> PathBuf {
    isolate();
    fs::canonicalize(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path))
        .unwrap_or_else(|error| panic!("{path}: {error}; build, and install into build/prefix"))
}

/// Whether this process is root. If not, it says that the test is skipped or, in CI, fails it.
pub fn can_sample() -> bool {
    use std::os::unix::fs::MetadataExt;

    isolate();
    if fs::metadata("/proc/self").unwrap().uid() == 0 {
        return true;
    }
    assert!(env::var_os("CI").is_none(), "sampling needs root, and CI may not skip it");
    // Unlike `eprintln!`, this is not captured, so it shows although the test passes.
    io::stderr().write_all(b"skipped: sampling needs root\n").unwrap();
    false
}

/// A path of the test's own, where any file is removed on drop.
#[derive(Debug)]
pub struct Scratch(PathBuf);

/// A new path, with nothing at it.
pub fn scratch() -> Scratch {
    static NEXT: AtomicU32 = AtomicU32::new(0);

    isolate();
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    let folder = env::temp_dir().join(format!("stackring-rust-{}-{number}", process::id()));

    fs::create_dir(&folder).unwrap();
    Scratch(folder.join("file"))
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for Scratch {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(self.0.parent().unwrap()).unwrap();
    }
}

/// A file with the bytes of a case of the conformance suite.
pub fn capture(case: &str) -> Scratch {
    let text = fs::read_to_string(checkout(&format!("tests/conformance/{case}.hex"))).unwrap();
    let code = text.lines().flat_map(|line| line.split('#').next());
    let digits: Vec<_> = code.flat_map(str::chars).filter_map(|c| c.to_digit(16)).collect();
    let bytes: Vec<_> = digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect();
    let path = scratch();

    fs::write(&path, bytes).unwrap();
    path
}

/// A process of the test's own, which is killed on drop.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    /// Starts `command`.
    pub fn start(command: &mut Command) -> Self {
        isolate();
        Self(command.spawn().unwrap())
    }

    /// Sends a byte to its standard input, which must be a pipe.
    pub fn wake(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Its pid.
    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// The CPU time after which a test program ends, should its test fail to kill it.
pub const SECONDS: &str = "60";

/// Spins in `leaf`, which is `depth` frames above `main`.
pub fn deep(depth: u32) -> Process {
    let program = checkout("build/tests/programs/deep");

    Process::start(Command::new(program).args([&depth.to_string(), SECONDS]))
}

/// Spins in `inner`, which is inlined into `middle`, which is inlined into `outer`.
pub fn inlined() -> Process {
    Process::start(Command::new(checkout("build/tests/programs/inlined")).arg(SECONDS))
}

/// Once it is [woken](Process::wake), sleeps 300 ms in `long_sleep` and 100 ms in `short_sleep`.
pub fn sleeper() -> Process {
    let mut command = Command::new(checkout("build/tests/programs/known"));

    Process::start(command.args(["sleep", "0", "wait"]).stdin(Stdio::piped()).stdout(Stdio::null()))
}

/// A `stackring serve` with no target yet, which is killed on drop.
#[derive(Debug)]
pub struct Server {
    _process: Process,
    socket: Scratch,
}

impl Server {
    /// Starts one, and waits for its socket.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// The same, with more options.
    pub fn start_with(options: &[&str]) -> Self {
        let (socket, deadline) = (scratch(), Deadline::new());
        let mut command = Command::new(checkout("build/prefix/bin/stackring"));
        let process = Process::start(
            command
                .args(["serve", "-F", "499", "--socket"])
                .arg(&*socket)
                .args(options)
                .stderr(Stdio::null()),
        );

        while !is_listening(&socket) {
            deadline.check();
            thread::sleep(Duration::from_millis(5));
        }
        Self { _process: process, socket }
    }

    /// The path of its socket.
    pub fn socket(&self) -> &Path {
        &self.socket
    }
}

/// The path alone is there a moment too early: between `bind` and `listen`.
fn is_listening(socket: &Path) -> bool {
    const ACCEPTS_CONNECTIONS: &str = " 00010000 ";
    let sockets = fs::read("/proc/net/unix").unwrap();

    String::from_utf8_lossy(&sockets)
        .lines()
        .any(|line| line.contains(ACCEPTS_CONNECTIONS) && line.ends_with(socket.to_str().unwrap()))
}

/// Makes a loop that would never end fail instead.
#[derive(Debug)]
pub struct Deadline(Instant);

impl Deadline {
    /// One that is far enough off for a busy machine.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(Instant::now() + Duration::from_secs(30))
    }

    /// Panics if it has passed.
    #[track_caller]
    pub fn check(&self) {
        assert!(Instant::now() < self.0, "what the test waits for does not come");
    }
}

/// Runs a future by polling it, which must be `Send`, as a runtime with several threads demands.
pub fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    struct Ignore;

    impl Wake for Ignore {
        fn wake(self: Arc<Self>) {}
    }

    let (mut future, waker) = (Box::pin(future), Arc::new(Ignore).into());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
    }
}
