"""Which BPF programs a sampler has in the kernel."""

import json
import re


def list_programs(pid, name="programs"):
    return f"cat /proc/{pid}/fdinfo/* >{name}.own; bpftool -j prog >{name}"


def listed_programs(host, name="programs"):
    """Their names. Each event has programs of its own, so a name can come several times."""
    own = host.fetch(f"{name}.own").decode()
    maps = set(map(int, re.findall(r"^map_id:\s(\d+)", own, re.M)))
    programs = json.loads(host.fetch(name))
    return [program["name"] for program in programs if maps & set(program.get("map_ids", []))]
