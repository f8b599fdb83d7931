"""The container image, and a Debian system to run it in. Both are kept in build/images."""

import os
import shutil
import subprocess

from fleet import DEPLOY, make_root
from guest import VM, Guest
from machines import BUILD, ROOT

IMAGES = BUILD / "images"
BUILDAH = f"buildah --root {IMAGES}/storage --runroot {IMAGES}/state --storage-driver vfs"
INIT = """#!/bin/busybox sh
/bin/busybox mount -t tmpfs -o mode=755 system /system
/bin/busybox tar -xf /system.tar -C /system
exec /bin/busybox switch_root /system /lib/systemd/systemd --show-status=no --unit=shell.service
"""
SHELL = """[Unit]
Wants=basic.target
After=basic.target
[Service]
ExecStart=/bin/busybox sh /guest_init
"""


def sh(script, folder=IMAGES):
    folder.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(["bash", "-euc", script], cwd=folder, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout.strip()


def debian(name, *packages):
    """An archive of a small Debian 12, from the mirror that this machine uses."""
    sh(f"""[ -f {name}.tar ] && exit; source {ROOT}/scripts/debian.sh
        mmdebstrap --quiet --mode=root --variant=apt --include={",".join(packages)} \
            bookworm partial.tar "$mirror"; mv partial.tar {name}.tar""")
    return IMAGES / f"{name}.tar"


def build_image():
    """By the recipe. Its two base images are made here, as no registry need be in reach."""
    base, go = debian("base", "ca-certificates"), sh("go env GOROOT GOMODCACHE GOCACHE").split()
    shared = [*zip(go, ("/usr/local/go", "/root/go/pkg/mod", "/root/.cache/go-build"), strict=True)]
    certificates = "/etc/ssl/certs/ca-certificates.crt"
    volumes = " ".join(f"--volume {a}:{b}" for a, b in [*shared, (certificates, "/certificates")])
    (IMAGES / "Containerfile").write_text(f"""FROM scratch
        ADD {base.name} /
        ENV PATH=/usr/local/go/bin:/usr/local/bin:/usr/sbin:/usr/bin SSL_CERT_FILE=/certificates""")
    return sh(f"""mkdir -p context; ln -f {base} Containerfile context
        {BUILDAH} rm --all >&2; {BUILDAH} rmi --all --force >&2
        {BUILDAH} build --quiet -t base context >&2
        {BUILDAH} build --isolation chroot --pull-never {volumes} \
            -t stackring -f {DEPLOY}/Containerfile \
            --build-arg BUILD_IMAGE=localhost/base --build-arg BASE_IMAGE=localhost/base {ROOT} >&2
        {BUILDAH} mount $({BUILDAH} from --pull-never localhost/stackring)""")


def image():
    """Its files, and its description. It is built anew when the source has changed."""
    sources = "base bindings/go bpf cli collector include libring runtimes sampler shim unwind"
    version = sh(f"git ls-files -co --exclude-standard {sources} | xargs cat | cksum", ROOT)
    stamp = IMAGES / "built"
    if not stamp.exists() or stamp.read_text().split("\n")[0] != version:
        stamp.write_text(f"{version}\n{build_image()}")
    description = sh(f"{BUILDAH} inspect --type image localhost/stackring")
    return stamp.read_text().split("\n")[1], description


class SystemdGuest(Guest):
    """systemd is its first process. It has the image's files in /image, and the units installed."""

    def __init__(self, folder, image_root):
        self.name, self.arch, self.qemu, self.tests = "6.12", "amd64", None, 1
        self.hardware, self.patience = "-smp 2 -m 4096", 300
        libraries = "libdw1 libelf1 libjson-c5 libmd0 libprotobuf-c1 liburing2".split()
        system = debian("system", "systemd", "dbus", "runc", *libraries)
        busybox = next((VM / "busybox-amd64").glob("**/bin/busybox"))
        make_root(folder / "system/workload", "deep")
        (folder / "init").write_text(INIT)
        (folder / "shell.service").write_text(SHELL)
        sh(
            f"""tar -xf {system} -C system; cp -a {image_root} system/image
            install -D {busybox} system/bin/busybox; cp {ROOT}/tests/e2e/guest_init system
            : >system/environment; ln system/image/usr/local/bin/* system/usr/local/bin
            cp shell.service {DEPLOY}/*.service system/etc/systemd/system
            install -D -m 644 -t system/etc/stackring {DEPLOY}/collector.yaml
            mkdir -p root/system; install -D {busybox} root/bin/busybox; install init root
            chmod 755 system; tar -cf root/system.tar -C system .
            cd root; find . | cpio --quiet -o -H newc >../initramfs""",
            folder,
        )
        shutil.rmtree(folder / "system")
        os.unlink(folder / "root/system.tar")
        self.initramfs = folder / "initramfs"
