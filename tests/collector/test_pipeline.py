"""The receiver in a real Collector, which exports to a second one."""

import os
import signal
import subprocess
import time

import pytest
import yaml
from fleet import DEPLOY, ApiServer, Collector, Containers, manifest, pipeline, served_agent, until
from machines import BUILD
from served import Client, server, spinner


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        options = "--server-side --validate=strict --warnings-as-errors"
        server.kubectl(f"apply {options} -f {DEPLOY}/kubernetes.yaml")
        yield server


def test_the_daemon_set_and_its_pods_pass_validation(cluster):
    template = manifest("DaemonSet")["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": template["spec"]}
    create = "create -n stackring --dry-run=server --validate=strict --warnings-as-errors -f -"
    cluster.kubectl(create, pod)
    assert "stackring" in cluster.kubectl("get -n stackring daemonset").stdout
    wrong = {**pod, "spec": {**pod["spec"], "volumes": []}}
    assert "Not found" in cluster.kubectl(create, wrong, check=False).stderr


def settled(collector):
    """Its counters, once all that the sampler has written has been through the receiver."""

    def when_even():
        before = collector.counters()
        time.sleep(1.5)
        return before["delivered"] == (now := collector.counters())["delivered"] > 0 and now

    return until(when_even)


SERVICES = {
    "checkout": ("/app/deep 5 2", ["OTEL_SERVICE_NAME=checkout"], ["leaf", "down1", "main"]),
    "growing": ("/app/growing 2", [], ["main.descend", "main.grow"]),
    "after": ("/app/spans 1", [], ["in_last", "serve"]),
}


def test_three_services_in_containers_arrive_under_their_names(cluster, folder, store):
    """It has the DaemonSet's configuration and rights. The batch processor takes no profiles, so
    the exporter does the batching."""
    ids = {name: f"{index + 1:064x}" for index, name in enumerate(SERVICES)}
    pods = {name: cluster.add_pod(name, ids[name]) for name in SERVICES}
    token = cluster.kubectl("create token -n stackring stackring").stdout.strip()
    config = yaml.safe_load(manifest("ConfigMap")["data"]["collector.yaml"])
    config["extensions"]["file_storage"]["directory"] = str(folder)
    config["processors"]["k8s_attributes"]["auth_type"] = "kubeConfig"
    config["exporters"]["otlp_grpc"]["sending_queue"]["batch"] = {
        "flush_timeout": "1.2s",
        "min_size": 1 << 20,
    }
    environment = {
        **store.variables,
        "NODE_NAME": "node",
        "KUBECONFIG": cluster.kubeconfig("collector", token),
    }
    with Containers(folder) as containers:
        own = {"targets": containers.targets, "frequency": 499, "interval": "0.5s"}
        config["receivers"]["stackring"] = {**own, "max_request_kib": 8}
        with Collector(folder, "agent", config, environment) as agent:
            for name, (command, variables, _) in SERVICES.items():
                containers.start(ids[name], pods[name], command, variables)
            assert [containers.wait(identity) for identity in ids.values()] == [0, 0, 0]
            counters = settled(agent)
            until(lambda: store.count() >= counters["delivered"])
    assert "forbidden" not in agent.log.read_text()
    assert (
        store.count()
        == counters["delivered"]
        == counters["accepted"]
        == counters["sampler.written"]
    )
    assert counters["sampler.taken"] == counters["delivered"] + counters["lost"]
    for name, (_, _, functions) in SERVICES.items():
        under = [sample for sample in store.samples() if set(functions) <= set(sample.functions)]
        assert sum(len(sample.timestamps) for sample in under) > 50
        expected = {
            "service.name": name,
            "container.id": ids[name],
            "k8s.pod.uid": pods[name],
            "k8s.pod.name": name,
            "k8s.namespace.name": "stackring",
            "k8s.container.name": f"{name}-app",
        }
        for sample in under:
            assert sample.resource.items() >= expected.items()
            assert bool(sample.types["go"]) == (name == "growing")
            assert (sample.trace == "11" * 16) == (name == "after")


def test_restarts_and_a_minute_without_the_store_lose_nothing(folder, store):
    with (
        server("--owner", 10001) as sampler,
        spinner() as target,
        served_agent(folder, store, sampler, targets=[{"pid": target.pid}], frequency=99) as agent,
    ):
        began = time.monotonic()
        for how in signal.SIGTERM, signal.SIGKILL:
            time.sleep(2.5)
            agent.stop(how)
            time.sleep(2)
            agent.start()
        time.sleep(1.5)
        store.stop()
        time.sleep(30)
        agent.stop()
        agent.start()
        time.sleep(30)
        store.start()
        target.kill()
        elapsed = time.monotonic() - began
        settled(agent)
        counters = Client(sampler.socket).counters()
        until(lambda: store.count() >= counters["written"], 120)
    assert store.count() == counters["written"] > 0.9 * 99 * elapsed
    assert (
        sum(len(s.timestamps) for s in store.samples() if "leaf" in s.functions)
        > 0.99 * store.count()
    )


def test_what_a_full_queue_refuses_is_counted(folder, store):
    store.stop()
    retries = {"initial_interval": "0.2s", "max_interval": "0.5s", "max_elapsed_time": 0}
    exporter = {**store.exporter, "sending_queue": {"queue_size": 2}, "retry_on_failure": retries}
    with spinner() as target:
        own = {"targets": [{"pid": target.pid}], "frequency": 499, "interval": "0.2s"}
        with Collector(
            folder, "agent", pipeline({"stackring": own}, {"otlp_grpc": exporter})
        ) as agent:
            until(lambda: agent.counters()["dropped"])
            target.kill()
            counters = settled(agent)
            store.start()
            until(lambda: store.count() >= counters["accepted"])
    assert store.count() == counters["accepted"] == counters["delivered"] - counters["dropped"] > 0


def test_a_collector_that_samples_for_itself_sends_its_last_interval(folder, store):
    events = ["CPU", f"uprobe:{BUILD}/tests/programs/known:probed"]
    own = {
        "targets": [{"pid": os.getpid(), "descendants": True}],
        "events": events,
        "interval": "1h",
    }
    config = pipeline({"stackring": own}, {"otlp_grpc": store.exporter})
    with Collector(folder, "agent", config):
        subprocess.run([BUILD / "tests/programs/known", "probe", "100"], check=True)
    hits = until(lambda: [sample for sample in store.samples() if sample.event == events[1]])
    assert sum(len(sample.timestamps) for sample in hits) == 100
