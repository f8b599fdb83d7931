//! Links an installed stackring or, failing that, builds the checkout's. Downloads nothing.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use pkg_config::{Config, Library};

/// What CMake reads, relative to the checkout.
const SOURCES: &[&str] = &[
    "CMakeLists.txt",
    "base",
    "bpf",
    "cmake",
    "include",
    "libring",
    "packaging",
    "runtimes",
    "sampler",
    "unwind",
];

fn main() {
    let library = match Config::new().atleast_version(env!("CARGO_PKG_VERSION")).probe("stackring")
    {
        Ok(installed) => {
            watch_archives(&installed);
            installed
        }
        Err(cause) => {
            let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
            assert!(
                root.join("include/stackring").is_dir(),
                "stackring is not installed, and this crate is not in a checkout of it; \
                 install it, and add its lib/pkgconfig to PKG_CONFIG_PATH\n{cause}"
            );
            link_prefix(&build(&root))
        }
    };

    // pkg-config leaves out the folders that the compiler searches anyway.
    let headers = library.include_paths.iter().find(|path| path.join("stackring").is_dir());
    let headers = headers.map_or(Path::new("/usr/include"), PathBuf::as_path).display();
    println!("cargo:include={headers}");
}

/// The libraries are static, so installing new ones must link the program again.
fn watch_archives(library: &Library) {
    for folder in &library.link_paths {
        for name in ["libstackring_ring.a", "libstackring_sampler.a"] {
            if folder.join(name).exists() {
                println!("cargo:rerun-if-changed={}", folder.join(name).display());
            }
        }
    }
}

/// Builds and installs the libraries under `OUT_DIR`, and returns their prefix.
fn build(root: &Path) -> PathBuf {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let jobs = env::var("NUM_JOBS").expect("cargo sets NUM_JOBS");
    let (tree, prefix) = (out.join("build"), out.join("prefix"));
    let cmake = || Command::new("cmake");

    for source in SOURCES {
        println!("cargo:rerun-if-changed={}", root.join(source).display());
    }
    run(cmake().arg("-S").arg(root).arg("-B").arg(&tree).args([
        "-DSTACKRING_COMMAND=OFF",
        "-DSTACKRING_EXAMPLES=OFF",
        "-DCMAKE_INSTALL_LIBDIR=lib",
    ]));
    run(cmake().arg("--build").arg(&tree).args(["--parallel", &jobs]));
    run(cmake().arg("--install").arg(&tree).arg("--prefix").arg(&prefix));
    prefix
}

/// Goes through the new `.pc` files, so that only they list what stackring itself links against.
fn link_prefix(prefix: &Path) -> Library {
    let folder = prefix.join("lib/pkgconfig");
    let mut search = folder.clone().into_os_string();

    if let Some(rest) = env::var_os("PKG_CONFIG_PATH") {
        search.push(":");
        search.push(rest);
    }
    env::set_var("PKG_CONFIG_PATH", search);
    Config::new()
        .probe(&folder.join("stackring.pc").to_string_lossy())
        .unwrap_or_else(|cause| panic!("cannot link the stackring that was just built: {cause}"))
}

fn run(command: &mut Command) {
    let cause = match command.status() {
        Ok(status) if status.success() => return,
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    panic!("{command:?} failed ({cause}); `scripts/install-deps build` installs what it needs");
}
