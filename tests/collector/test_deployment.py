"""In a guest, the units and the image sample the whole machine with the documented privilege."""

import json
import re
import signal

import pytest
from fleet import container_spec, manifest, samples_in, store_config
from images import SystemdGuest, image
from machines import ROOT

STORE = "127.0.0.1:4317"
VARIABLES = [f"STACKRING_STORE={STORE}", "STACKRING_INSECURE=true"]
CONTAINER = "c0ffee00" * 8
BITS = {"CHOWN": 0, "DAC_READ_SEARCH": 2, "SYS_PTRACE": 19, "SYS_NICE": 23, "SYSLOG": 34}
BITS |= {"PERFMON": 38, "BPF": 39, "CHECKPOINT_RESTORE": 40}
DOCUMENTED = set(re.findall(r"^\| `CAP_(\w+)`", (ROOT / "docs/fleet.md").read_text(), re.M))


@pytest.fixture(scope="module")
def built():
    signal.alarm(1800)
    return image()


@pytest.fixture(scope="module")
def system(built, tmp_path_factory):
    """It runs a store, a service, and a container of another user's."""
    guest = SystemdGuest(tmp_path_factory.mktemp("system"), built[0])
    guest.boot()
    spec = container_spec(
        "/workload",
        ["/app/deep", "3", "999"],
        ["OTEL_SERVICE_NAME=shop"],
        cgroup=f"/docker/{CONTAINER}",
    )
    guest.send(json.dumps(spec).encode(), "cat >config.json")
    guest.send(json.dumps(store_config(STORE, "/tmp/store.jsonl")).encode(), "cat >/store.yaml")
    # Debian's kernels would otherwise ask for CAP_SYS_ADMIN.
    guest.sh("""sysctl kernel.perf_event_paranoid=2; ip link set lo up
        systemd-run -u store otelcol-stackring --feature-gates=service.profilesSupport \
            --config=/store.yaml --set=service.telemetry.metrics.level=none
        systemd-run -u billing -p DynamicUser=yes -p CPUQuota=15% dd if=/dev/zero of=/dev/null
        systemd-run -u workload runc run --bundle $PWD workload
        until [ -e /tmp/store.jsonl ]; do sleep 1; done""")
    yield guest
    guest.stop()


def status_of(system, name):
    pid = re.findall(
        rf"^ *(\d+) (?:\S*/|{{.*}} )?{name}", system.sh("ps -o pid,args").stdout, re.M
    )[-1]
    text = system.sh(f"cat /proc/{pid}/status").stdout
    return dict(re.findall(r"(\w+):\s*(\w+)", text))


def assert_privilege(system, capabilities):
    sampler = status_of(system, "stackring serve")
    collector = status_of(system, "otelcol-stackring.*collector.yaml")
    assert int(sampler["CapBnd"], 16) == sum(1 << BITS[name] for name in capabilities)
    assert (int(collector["CapBnd"], 16), collector["NoNewPrivs"]) == (0, "1")
    assert collector["Uid"] != "0"


def assert_profiles(system):
    """Waits for what is sampled from now on."""
    system.sh(""": >/tmp/store.jsonl; for _ in $(seq 200); do
        [ $(grep -c leaf /tmp/store.jsonl) -lt 2 ] || exit 0; sleep 1; done
        journalctl -n 60 --no-pager; exit 1""")
    samples = list(samples_in(system.fetch("/tmp/store.jsonl").decode()))
    shop = [sample for sample in samples if sample.functions[:1] == ["leaf"]]
    owners = {(s.resource["service.name"], s.resource["container.id"]) for s in shop}
    assert owners == {("shop", CONTAINER)}
    assert all("main" in sample.functions and "_start" in sample.functions for sample in shop)
    billing = [sample for sample in samples if sample.resource["service.name"] == "billing"]
    assert {sample.resource["process.executable.name"] for sample in billing} == {"dd"}
    assert any("do_syscall_64" in sample.functions for sample in billing)
    metrics = system.sh("wget -qO- http://127.0.0.1:8898/metrics").stdout
    assert re.search(r"^otelcol_receiver_stackring_accepted_samples\S* [1-9]", metrics, re.M)
    assert "0" not in {sample.resource["process.pid"] for sample in samples}


def test_the_units_run_under_systemd(system):
    system.sh(f"""printf '%s\\n' {" ".join(VARIABLES)} >/etc/stackring/environment
        systemd-analyze verify stackring-collector.service stackring-sampler.service
        systemctl start stackring-collector""")
    assert_profiles(system)
    assert_privilege(system, DOCUMENTED - {"CHOWN"})
    system.sh("systemctl restart stackring-sampler")
    assert_profiles(system)
    system.sh("systemctl stop stackring-sampler stackring-collector")
    shown = system.sh("systemctl show -p Result -p NRestarts stackring-sampler stackring-collector")
    assert shown.stdout.split() == ["Result=success", "NRestarts=0"] * 2


def test_the_image_runs_as_the_daemon_set_has_it(system, built):
    """The Collector has the image's own configuration, as the guest has no API server."""
    pod = manifest("DaemonSet")["spec"]["template"]["spec"]
    defaults = json.loads(built[1])["OCIv1"]["config"]
    system.sh("mkdir -m 1777 socket; mkdir queue")
    for container in *pod["initContainers"], *pod["containers"]:
        name, rights = container["name"], container["securityContext"]
        mounts = [
            (
                f"/tmp/{system.tests}/{m['name']}",
                m["mountPath"],
                "ro" if m.get("readOnly") else "rw",
            )
            for m in container["volumeMounts"]
            if m["name"] in ("socket", "queue")
        ]
        command = container.get("command", defaults["Cmd"])
        held = rights["capabilities"].get("add", [])
        spec = container_spec("/image", command, VARIABLES, rights["runAsUser"], held, mounts)
        system.send(json.dumps(spec).encode(), f"(mkdir {name}; cat >{name}/config.json)")
        system.sh(
            f"systemd-run {'--wait' * (name == 'own-queue')} runc run --bundle $PWD/{name} {name}"
        )
    assert_profiles(system)
    assert_privilege(system, DOCUMENTED)
