"""Who a process is: what it says of itself, and what its cgroups say."""

import json
import random
import shlex

import pytest
from cgroups import inside
from machines import ROOT
from oracle import assert_one_line
from otlp import Request

PUBLISHER = f"/usr/bin/python3 {ROOT}/tests/programs/spans.py 0.05"
ID, OTHER_ID = "c0ffee00" * 8, "0ddba11a" * 8
UID = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"


def reported(host, options=""):
    lines = host.sh(f"stackring report out --format jsonl {options}").stdout.splitlines()
    return [json.loads(line) for line in lines]


def labels_under(host, environment, command="deep 3 0.05", function="leaf", options=""):
    stream = host.record(f"{options} -- env {environment} {command}")
    (labels,) = {json.dumps(sample.process.labels) for sample in stream.under(function)}
    return json.loads(labels), stream.warnings


@pytest.mark.parametrize(
    ("name", "attributes", "labels"),
    [
        ("api", "service.name=loses,zone=a%3Db", {"service.name": "api", "zone": "a=b"}),
        ("", " zone = a , ,service.name=api,zone=b\r\n", {"service.name": "api", "zone": "b"}),
        ("unknown_service:java", "", {}),
        ("api", "zone=a,broken", {"service.name": "api"}),
        ("api", "zone=100%", {"service.name": "api"}),
    ],
)
def test_the_standard_variables_say_who_it_is(host, name, attributes, labels):
    environment = f"OTEL_RESOURCE_ATTRIBUTES={shlex.quote(attributes)} OTEL_SERVICE_NAME={name}"
    found, warnings = labels_under(host, environment)
    assert found == labels
    assert bool(warnings) == (bool(attributes) and "zone" not in labels)


def test_no_other_variable_is_kept_unless_it_is_listed(host):
    environment = "TOKEN=hunter2 OTEL_EXPORTER_OTLP_HEADERS=hunter2 TEAMS=hunter2 TEAM=red"
    labels, _ = labels_under(host, environment, options="--variable TEAM --variable ABSENT")
    assert labels == {"process.environment_variable.TEAM": "red"}
    assert b"hunter2" not in host.fetch("out")
    refusal = host.sh("stackring record --variable TOKEN=hunter2 -- true", check=False)
    assert_one_line(refusal, "name alone")
    assert "hunter2" not in refusal.stderr


def test_too_many_attributes_leave_the_name(host):
    attributes = ",".join(f"key{i}={'v' * 100}" for i in range(500))
    labels, warnings = labels_under(host, f"OTEL_RESOURCE_ATTRIBUTES=service.name=api,{attributes}")
    assert labels["service.name"] == "api" and 40 < len(labels) < 128
    assert "left out" in warnings[0]


def test_a_title_does_not_hide_the_environment(host):
    host.sh("""mkfifo go; OTEL_SERVICE_NAME=web titled 0.3 <go >said & target=$!; exec 3>go
        until [ -s said ]; do sleep 0.02; done; grep -c OTEL /proc/$target/environ && exit 1
        stackring record -o out -F 999 -p $target --descendants &
        until [ -s out ]; do sleep 0.05; done; echo >&3; wait $!""")
    samples = host.stream().under("in_worker") + host.stream().under("in_master")
    assert {sample.process.labels.get("service.name") for sample in samples} == {"web"}


def test_a_process_that_has_gone_is_taken_to_be_of_its_parents_service(host):
    script = "kill -STOP $PPID; deep 3 0.03; kill -CONT $PPID; sleep 0.3"
    labels, _ = labels_under(host, "OTEL_SERVICE_NAME=batch", f"sh -c '{script}'")
    assert labels == {"service.name": "batch"}


def test_a_process_without_an_environment_has_none_of_its_parents(host):
    command = "sh -c 'env -i $PROGRAMS/deep 3 0.2; true'"
    assert labels_under(host, "OTEL_SERVICE_NAME=outer", command)[0] == {}
    assert {sample["service"] for sample in reported(host, "--service DE*")} == {"deep"}


def test_the_process_context_counts_for_more_and_keeps_its_types(host):
    host.record(f"-- env OTEL_SERVICE_NAME=early OTEL_RESOURCE_ATTRIBUTES=zone=a {PUBLISHER}")
    host.sh("stackring report out --format otlp -o otlp")
    request = Request(host.fetch("otlp"))
    expected = {"service.name": "from-python", "workers": -1, "is.canary": True, "share": 0.1}
    for sample in request.under("in_first"):
        assert sample.resource.items() >= {**expected, "zone": "a"}.items()
        assert sample.resource["process.pid"] != 1
    assert "early" in {resource["service.name"] for resource in request.resources}
    assert len(reported(host, "--label workers=-1")) == len(reported(host, "--service from-python"))


@pytest.mark.parametrize("payload", ["0aff7f", random.Random(1).randbytes(300).hex()])
def test_a_damaged_context_is_ignored(host, payload):
    environment = f"OTEL_SERVICE_NAME=api PAYLOAD={payload}"
    labels, warnings = labels_under(host, environment, PUBLISHER, "in_first")
    assert labels == {"service.name": "api"} and "damaged" in warnings[0]


PATHS = {
    "system.slice/nginx.service": ("nginx", None, None),
    "system.slice/system-db.slice/db@15-main.service/payload": ("db", None, None),
    "user.slice/user@1000.service/app.slice/terminal.scope": ("deep", None, None),
    f"system.slice/docker-{ID}.scope/system.slice/cron.service": ("cron", ID, None),
    f"kubepods/burstable/pod{UID}/{ID}": ("deep", ID, UID),
    f"kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice/crio-{ID}.scope": ("deep", ID, UID),
    f"containerd.service/kubepods-pod{UID}.slice:cri-containerd:{ID}": ("deep", ID, UID),
    f"kubepods/pod{'ab' * 16}/{ID}": ("deep", ID, "ab" * 16),
    f"other/pod{UID}": ("deep", None, None),
}


def test_a_cgroup_gives_the_service_the_container_and_the_pod(host, cgroup):
    runs = [f"({inside(cgroup / path)} deep 3 0.03)" for path in PATHS]
    (host.folder / "run").write_text("\n".join(runs))
    host.record("-- bash -e run")
    found = {
        sample["cgroup"].split(f"{cgroup.name}/")[1]: (
            sample["service"],
            sample["container_id"],
            sample["pod_uid"],
        )
        for sample in reported(host)
        if any(frame["function"] == "leaf" for frame in sample["frames"])
    }
    assert found == PATHS
    assert reported(host, "--service nginx.service") == reported(host, "--service Nginx") != []


@pytest.mark.short("6.1")
def test_a_v1_cgroup_gives_the_container_and_is_a_target(guest):
    """The two are in one cgroup of the v2 hierarchy, as under a runtime that knows only v1."""
    guest.sh(f"""mkdir /v1; mount -t cgroup -o none,name=test test /v1
        mkdir -p /v1/docker/{ID} /v1/kubepods/pod{UID}/{OTHER_ID}
        run() {{ sh -c "echo \\$\\$ >/v1/$1/cgroup.procs; exec $2 3 9"; }}
        run docker/{ID} deep & run kubepods/pod{UID}/{OTHER_ID} deep & run . deep &
        stackring record -o out -F 149 --cgroup '/docker/*' --cgroup '/kube*' --duration 1.5
        killall deep; wait; stackring report out --format otlp -o otlp""")
    resources = [sample.resource for sample in Request(guest.fetch("otlp")).under("leaf")]
    found = {(r["container.id"], r.get("k8s.pod.uid")) for r in resources}
    assert found == {(ID, None), (OTHER_ID, UID)}
    assert any(f":name=test:/docker/{ID}\n0::/" in r["process.linux.cgroup"] for r in resources)
