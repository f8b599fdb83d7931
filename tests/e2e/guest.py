"""A QEMU guest with one of Debian's kernels, driven over its serial console."""

import base64
import gzip
import lzma
import os
import re
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from machines import BUILD, ROOT, RUNTIMES, TOOL_FOLDERS, Machine, setting

VM = ROOT / "build/vm"
BACKPORT = VM / "qemu/usr"  # of QEMU, where scripts/fetch-guests needs one
REFUSED = ["5.10-rt"]
KERNEL_TROUBLE = re.compile(r"WARNING: .* at |BUG:|Oops|Call [Tt]race|rcu.*stall|panic - ")
QEMU = {
    "amd64": "qemu-system-x86_64 -cpu max",
    # The implementation-defined signature is far quicker to emulate.
    "arm64": "qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off",
}


def install(source, root, path):
    target = root / str(path).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def install_with_libraries(path, root, system, triplet, source=None):
    if (root / str(path).lstrip("/")).exists():
        return
    install(source or path, root, path)
    headers = subprocess.run(["readelf", "-ld", source or path], capture_output=True, text=True)
    needed = re.findall(r"Shared library: \[(.*)\]", headers.stdout)
    needed += ["libgcc_s.so.1"] * ("libc.so.6" in needed)  # pthread_exit() loads it
    for loader in re.findall(r"interpreter: (.*)\]", headers.stdout):
        install(system / loader.lstrip("/"), root, loader)
    for name in needed:
        places = [system / lib / triplet / name for lib in ("lib", "usr/lib")]
        found = next(filter(Path.exists, places), None)
        # A library that a runtime keeps in a folder of its own is among that runtime's files.
        if found:
            install_with_libraries(f"/lib/{triplet}/{name}", root, system, triplet, found)


def install_runtimes(root, system, triplet):
    lists = ["guest_files", *["slow_guest_files"] * bool(os.environ.get("ALL_RUNTIMES"))]
    for pattern in (word for r in RUNTIMES for name in lists for word in setting(r, name)):
        for source in filter(Path.is_file, system.glob(pattern)):
            install_with_libraries(f"/{source.relative_to(system)}", root, system, triplet, source)


def install_extra(path, root, triplet):
    """A file or a folder of this machine, with the libraries that any program in it needs."""
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    for file in files:
        install(file, root, file)
    programs = [file for file in files if os.access(file, os.X_OK) or ".so" in file.suffixes]
    needed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    for library in {*re.findall(r"=> (/(?:usr/)?lib/\S+)", needed)}:
        install_with_libraries(library, root, Path("/"), triplet)


def make_initramfs(arch, build, folder, extras):
    """Programs keep their paths, so that what a capture names can be read here."""
    root = folder / "root"
    system = VM / "root-arm64" if arch == "arm64" else Path("/")
    triplet = "aarch64-linux-gnu" if arch == "arm64" else "x86_64-linux-gnu"
    for name in "proc", "sys", "dev", "tmp", "bin":
        (root / name).mkdir(parents=True)
    install(next((VM / f"busybox-{arch}").glob("**/bin/busybox")), root, "/bin/busybox")
    (root / "bin/sh").symlink_to("busybox")
    install(ROOT / "tests/e2e/guest_init", root, "/init")
    folders = [(build / name).resolve() for name in TOOL_FOLDERS]
    for tool in (path for folder in folders for path in folder.iterdir()):
        if tool.is_file() and os.access(tool, os.X_OK):
            install_with_libraries(tool, root, system, triplet)
    install_runtimes(root, system, triplet)
    for extra in extras:
        install_extra(Path(extra), root, triplet)
    path = ":".join(map(str, folders))
    (root / "environment").write_text(f"export PATH={path}:/bin PROGRAMS={folders[-1]}\n")
    subprocess.run(
        "chmod -R a+rX . && find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs",
        shell=True,
        cwd=root,
        check=True,
    )
    return folder / "initramfs"


class Guest(Machine):
    is_guest = True
    frequency = 149
    slowness = 3
    turns = 2_000_000

    def __init__(self, name, folder, extras=(), hardware="-smp 3 -m 1536", patience=200):
        """`patience` is how many seconds a command may take."""
        self.name, self.hardware, self.patience = name, hardware, patience
        self.arch = "arm64" if name.endswith("arm64") else "amd64"
        self.build = BUILD / "arm64" if self.arch == "arm64" else BUILD
        self.initramfs = make_initramfs(self.arch, self.build, folder, extras)
        self.qemu = None
        self.tests = 0

    def boot(self, may_retry=True):
        console = "ttyAMA0" if self.arch == "arm64" else "ttyS0"
        command = f"""{QEMU[self.arch]} -accel tcg {self.hardware} -nic none -no-reboot
            -display none -monitor none -serial stdio""".split()
        command += ["-kernel", next((VM / f"kernel-{self.name}").glob("**/vmlinuz*"))]
        command += ["-initrd", self.initramfs, "-append"]
        # With PREEMPT_RT, the emulated console interrupts so fast that it is taken for broken.
        checks = "panic=-1 panic_on_warn=1 softlockup_panic=1 noirqdebug"
        # Otherwise a thread's stack may get a huge page, which is split when the thread exits.
        # Nothing can read the page meanwhile, and emulation makes that long enough for a sample.
        command += [f"console={console} loglevel=2 transparent_hugepage=madvise {checks}"]
        command += ["-L", BACKPORT / "share/qemu", "-L", BACKPORT / "share/seabios"]
        search = {"PATH": f"{BACKPORT}/bin:{os.environ['PATH']}"}
        qemu = self.qemu = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=search
        )
        try:
            self.answer()
        except pytest.fail.Exception:
            # QEMU itself sometimes fails an assertion in iotlb_to_section() while the guest boots.
            if qemu.returncode != -signal.SIGABRT or not may_retry:
                raise
            self.boot(may_retry=False)

    def stop(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.communicate()
        self.qemu = None

    def answer(self):
        deadline, output = time.monotonic() + self.patience, bytearray()
        while not (output.endswith(b"\n") and (found := re.search(rb"@@(.*)\n", output))):
            ready = select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))
            more = self.qemu.stdout.read(1 << 16) if ready[0] else b""
            if not more:
                self.stop()
                pytest.fail(f"the guest hung or died:\n{output[-4000:].decode(errors='replace')}")
            output += more
        return found[1].split()

    def run(self, script):
        self.qemu.stdin.write(b"/tmp/%d %s\n" % (self.tests, base64.b64encode(script.encode())))
        status, *outputs = self.answer()
        return int(status), *(gzip.decompress(base64.b64decode(output)) for output in outputs)

    def execute(self, script):
        status, *outputs = self.run(script)
        texts = [output.decode(errors="surrogateescape") for output in outputs]
        return subprocess.CompletedProcess(script, status, *texts)

    def fetch(self, name):
        return self.run(f"cat {name}")[1]

    def file_of(self, module):
        """The guest's files are copies, with other times."""
        path = self.initramfs.parent / "root" / (module.path or "").lstrip("/")
        return str(path) if path.is_file() and path.stat().st_size == module.size else None

    def install_modules(self, *names):
        """Copies loadable modules of the guest's kernel into /modules."""
        for name in names:
            (path,) = (VM / f"kernel-{self.name}").glob(f"**/{name}.ko*")
            image = (
                lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
            )
            self.sh("mkdir -p /modules")
            self.send(image, f"cat >/modules/{name}.ko")

    def send(self, contents, command):
        """Gives bytes to a command. A line of the console can be only so long."""
        text = base64.b64encode(gzip.compress(contents)).decode()
        self.sh(": >packed")
        for at in range(0, len(text), 2000):
            self.sh(f"echo {text[at : at + 2000]} >>packed")
        self.sh(f"base64 -d packed | gunzip | {command}")

    def copy_in(self, *paths):
        """Small files or folders keep their paths."""
        archive = subprocess.check_output(["tar", "-cP", "--exclude=__pycache__", *paths])
        self.send(archive, "tar -xC /")

    def begin_test(self):
        self.tests += 1
        if not self.qemu:
            self.boot()

    def end_test(self):
        if self.qemu:
            log = self.sh("rm -rf ./*; dmesg -c").stdout
            assert not KERNEL_TROUBLE.search(log), log
