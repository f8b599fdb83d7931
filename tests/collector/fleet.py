"""The parts of a small fleet, all on loopback: Collectors, containers, an API server."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from collections import Counter, namedtuple
from pathlib import Path

import yaml
from guest import install_with_libraries
from machines import BUILD, ROOT

COLLECTOR = BUILD / "collector/otelcol-stackring"
KUBERNETES = BUILD / "kubernetes/bin"
DEPLOY = ROOT / "collector/deploy"
MANIFESTS = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))

Sample = namedtuple("Sample", "resource event functions types trace timestamps")


def manifest(kind):
    return next(one for one in MANIFESTS if one["kind"] == kind)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it has not come about"
        time.sleep(0.1)
    return result


class Collector:
    """It can be stopped, and started again."""

    def __init__(self, folder, name, config, environment=(), **how):
        self.port, self.log, self.process = free_port(), folder / f"{name}.log", None
        self.path, self.how = folder / f"{name}.yaml", {"env": dict(environment), **how}
        self.config = config
        reader = {"pull": {"exporter": {"prometheus": {"host": "127.0.0.1", "port": self.port}}}}
        config["service"]["telemetry"] = {"metrics": {"readers": [reader]}}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.path.write_text(json.dumps(self.config))
        command = [COLLECTOR, "--feature-gates=service.profilesSupport", "--config", self.path]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, **self.how)
        until(lambda: "Everything is ready" in self.log.read_text() or self.process.poll())
        assert not self.process.poll(), self.log.read_text()
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(60) in (0, -signal.SIGKILL), self.log.read_text()

    def counters(self):
        """The receiver's four, and the sampler's."""
        text = LOCAL.open(f"http://127.0.0.1:{self.port}/metrics").read().decode()
        pattern = r'^otelcol_receiver_stackring_(?:(\w+)_samples|.*counter="(\w+)").* (\S+)$'
        found = re.findall(pattern, text, re.M)
        return {own or f"sampler.{other}": int(float(value)) for own, other, value in found}


def pipeline(receiver, exporter, processors=()):
    parts = {"receivers": receiver, "processors": dict(processors), "exporters": exporter}
    names = {kind: list(components) for kind, components in parts.items()}
    return {**parts, "service": {"pipelines": {"profiles": names}}}


def served_agent(folder, store, sampler, **receiver):
    """As it is deployed. Its user may not be able to reach the build, so it runs a copy."""
    config = yaml.safe_load((DEPLOY / "collector.yaml").read_text())
    config["extensions"]["file_storage"]["directory"] = str(folder)
    config["receivers"]["stackring"] = {"socket": str(sampler.socket), "interval": "1s", **receiver}
    how = {
        "user": 10001,
        "group": 10001,
        "extra_groups": [],
        "executable": shutil.copy(COLLECTOR, folder),
    }
    return Collector(folder, "agent", config, {**store.variables, "GOMEMLIMIT": "200MiB"}, **how)


def store_config(address, path):
    receiver = {"otlp": {"protocols": {"grpc": {"endpoint": address}}}}
    return pipeline(
        receiver, {"file": {"path": str(path), "append": True, "flush_interval": "0.1s"}}
    )


class Store(Collector):
    """A second Collector, which writes down what it gets."""

    def __init__(self, folder):
        self.address, self.file = f"127.0.0.1:{free_port()}", folder / "store.jsonl"
        super().__init__(folder, "store", store_config(self.address, self.file))
        self.variables = {"STACKRING_STORE": self.address, "STACKRING_INSECURE": "true"}
        self.exporter = {"endpoint": self.address, "tls": {"insecure": True}}

    def samples(self):
        return list(samples_in(self.file.read_text()))

    def count(self):
        return sum(len(sample.timestamps) for sample in self.samples())


def samples_in(text):
    """Of the file exporter's lines. The last may not be whole yet."""
    for request in map(json.loads, text.split("\n")[:-1]):
        tables = Tables(request["dictionary"])
        for part in request["resourceProfiles"]:
            resource = dict(map(tables.pair, part["resource"]["attributes"]))
            for profile in (one for scope in part["scopeProfiles"] for one in scope["profiles"]):
                event = tables.at("string", profile["sampleType"], "typeStrindex")
                for sample in profile["samples"]:
                    trace = tables.at("link", sample, "linkIndex").get("traceId")
                    own = *tables.frames(sample), trace, sample["timestampsUnixNano"]
                    yield Sample(resource, event, *own)


class Tables:
    def __init__(self, dictionary):
        self.all = dictionary

    def at(self, table, message, field):
        return self.all[f"{table}Table"][message.get(field, 0)]

    def pair(self, pair):
        ((kind, value),) = pair["value"].items()
        value = self.all["stringTable"][value] if kind == "stringValueStrindex" else value
        return pair.get("key") or self.at("string", pair, "keyStrindex"), value

    def frames(self, sample):
        names, types = [], Counter()
        for index in self.at("stack", sample, "stackIndex")["locationIndices"]:
            location = self.all["locationTable"][index]
            types[self.pair(self.all["attributeTable"][location["attributeIndices"][0]])[1]] += 1
            for line in location.get("lines", []):
                names.append(
                    self.at("string", self.at("function", line, "functionIndex"), "nameStrindex")
                )
        return names, types


def container_spec(
    root, command, environment=(), uid=1234, capabilities=(), mounts=(), cgroup=None
):
    """For runc. Without a cgroup, it shares the host's processes and network."""
    held = [f"CAP_{name}" for name in capabilities]
    own = [("proc", "/proc", []), ("tmpfs", "/dev", []), ("sysfs", "/sys", ["ro"])]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(root), "readonly": True},
        "process": {
            "args": command,
            "env": ["PATH=/usr/local/bin:/usr/bin:/bin", *environment],
            "cwd": "/",
            "user": {"uid": uid, "gid": uid},
            "noNewPrivileges": True,
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), held),
        },
        "mounts": [{"type": t, "source": t, "destination": to, "options": o} for t, to, o in own]
        + [{"source": one, "destination": to, "options": ["bind", how]} for one, to, how in mounts],
        "linux": {
            "namespaces": [
                {"type": t} for t in ["mount", "cgroup", *["pid", "network"] * bool(cgroup)]
            ],
            "maskedPaths": ["/proc/kcore", "/proc/keys", "/sys/firmware"],
            **({"cgroupsPath": cgroup} if cgroup else {}),
        },
    }


def make_root(root, *programs):
    """The test programs are in /app, where no path of the host's leads to them."""
    for name in programs:
        source = BUILD / "tests/programs" / name
        install_with_libraries(
            f"/app/{name}", root, Path("/"), f"{os.uname().machine}-linux-gnu", source
        )
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)


class Containers:
    """Their cgroups are named as the kubelet's, below one of their own beside this process's."""

    def __init__(self, folder):
        self.folder, self.name, self.running = folder, f"stackring-test-{os.getpid()}", {}
        make_root(folder / "root", "deep", "growing", "inlined", "spans")
        own = {
            Path(line.split(":", 2)[2]) for line in Path("/proc/self/cgroup").read_text().split()
        }
        self.places = {place / self.name for path in own for place in (path, path.parent)}
        self.targets = [{"cgroup": f"{place}/kubepods/pod*"} for place in sorted(self.places)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for identity in list(self.running):
            self.runc("delete", "--force", identity).wait()
            self.wait(identity)
        self.tidy("kubepods")
        self.tidy("")

    def runc(self, *arguments):
        command = ["runc", "--root", self.folder / "state", *arguments]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    def start(self, identity, pod, command, environment=()):
        cgroup = f"{self.name}/kubepods/pod{pod}/{identity}"
        spec = container_spec(self.folder / "root", command.split(), environment, cgroup=cgroup)
        (bundle := self.folder / identity).mkdir()
        (bundle / "config.json").write_text(json.dumps(spec))
        self.running[identity] = pod, self.runc("run", "--no-pivot", "--bundle", bundle, identity)

    def wait(self, identity):
        pod, process = self.running.pop(identity)
        process.wait()
        self.tidy(f"kubepods/pod{pod}")
        return process.returncode

    def tidy(self, below):
        """runc leaves the cgroups above a container's."""
        for mount in re.findall(r"(\S+) cgroup2? ", Path("/proc/mounts").read_text()):
            for place in self.places:
                with contextlib.suppress(OSError):
                    os.rmdir(f"{mount}{place}/{below}")


class ApiServer:
    """kube-apiserver and its etcd. There are no nodes and no controllers."""

    def __init__(self, folder):
        self.folder, self.port, self.processes = folder, free_port(), []

    def __enter__(self):
        folder, (client, peer) = self.folder, (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
        (folder / "tokens").write_text("test,admin,1,system:masters\n")
        commands = f"""etcd --data-dir {folder}/etcd --listen-client-urls {client}
            --advertise-client-urls {client} --listen-peer-urls {peer}
            --initial-advertise-peer-urls {peer} --initial-cluster default={peer};
            kube-apiserver --etcd-servers {client} --cert-dir {folder} --secure-port {self.port}
            --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none
            --token-auth-file {folder}/tokens --authorization-mode RBAC
            --service-account-key-file {folder}/key --service-account-signing-key-file {folder}/key
            --service-account-issuer test --service-cluster-ip-range 10.0.0.0/24"""
        for name, *arguments in map(str.split, commands.split(";")):
            with (folder / f"{name}.log").open("w") as log:
                self.processes.append(subprocess.Popen([KUBERNETES / name, *arguments], stderr=log))
        self.admin = self.kubeconfig("admin", "test")
        try:
            until(lambda: self.kubectl("get --raw /readyz", check=False).returncode == 0)
        except AssertionError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def kubeconfig(self, name, token):
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "own", "user": {"token": token}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
            "current-context": "own",
        }
        (self.folder / name).write_text(json.dumps(config))
        return self.folder / name

    def kubectl(self, arguments, given=None, check=True):
        command = [KUBERNETES / "kubectl", "--kubeconfig", self.admin, *arguments.split()]
        result = subprocess.run(
            command,
            input=json.dumps(given),
            capture_output=True,
            text=True,
            env={"HOME": self.folder},
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def add_pod(self, name, container_id):
        """As the kubelet of the node "node" would report it. Returns its uid."""
        spec = {
            "nodeName": "node",
            "serviceAccountName": "stackring",
            "containers": [{"name": f"{name}-app", "image": name}],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        made = json.loads(self.kubectl("create -n stackring -o json -f -", pod).stdout)
        state = {"name": f"{name}-app", "containerID": f"containerd://{container_id}"}
        state |= {"image": name, "imageID": name, "ready": True, "restartCount": 0}
        patch = {"status": {"containerStatuses": [state]}}
        self.kubectl(
            f"patch -n stackring pod {name} --subresource status --patch-file /dev/stdin", patch
        )
        return made["metadata"]["uid"]
