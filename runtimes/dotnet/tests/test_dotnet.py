"""CoreCLR's frames, against what the runtime itself says."""

from collections import Counter

import pytest
from managed import calls, names, share
from oracle import X86_ONLY

from runtimes.dotnet.tests.commands import SDKS, run

pytestmark = X86_ONLY
TIERS = {
    "tiered": "",
    "optimized": "DOTNET_TieredCompilation=0",
    "compiled": "DOTNET_ReadyToRun=0 DOTNET_EnableWriteXorExecute=0 DOTNET_EnableDiagnostics=0",
}
LEAF, HANDLERS = "Sights.Tour.Leaf", "Sights.Tour.Handlers"


class Account:
    """The stacks that the tour has printed."""

    def __init__(self, machine):
        lines = machine.fetch("oracle").decode().splitlines()
        stacks = [[text.split("|") for text in line.split("\t")] for line in lines]
        self.externs = {call[0] for stack in stacks for call in stack if call[3] == "True"}
        self.stacks = [
            self.comparable(
                [(name, file or None, int(line) or None) for name, file, line, _ in stack]
            )
            for stack in stacks
        ]

    def comparable(self, stack):
        """
        The leaf's own line moves. In a handler, the runtime gives the line that the method has
        left. It also lists an extern method that has no frame, even twice.
        """
        return tuple(
            call[:2] if call[0] in (LEAF, HANDLERS) else call
            for call in stack
            if call[0] not in self.externs
        )


@pytest.mark.parametrize("tier, frames", zip(TIERS, ["mixed", "managed", "mixed"], strict=True))
@pytest.mark.parametrize("sdk", SDKS)
def test_stacks_are_the_runtimes_own(host, sdk, tier, frames):
    tour = f"env {TIERS[tier]} {run(sdk)} Tour 0.04 10 2000"
    stream = host.record(f"--frames {frames} --ring-size 64M -- {tour} >oracle")
    account = Account(host)
    expected = account.stacks
    assert [len(stack) for stack in expected[:2]] == [10, 2000]
    samples = [sample for sample in stream.samples if names(sample)[:1] == [LEAF]]
    seen = Counter(account.comparable(calls(sample)) for sample in samples)
    for s in set(seen) - set(expected):
        print("SEEN", seen[s], [(n, l[-1]) for n, *l in s[:14]])
    for s in set(expected) - set(seen):
        print("WANT", [(n, l[-1]) for n, *l in s[:14]])
    print(Counter(s.end for s in stream.samples), share(samples, lambda s: s.late))
    for s in [s for s in stream.samples if s.end != "complete"][:5]:
        print(s.end, s.names[:8], s.user[-2:])
    assert seen.keys() == set(expected)
    assert {sample.end for sample in samples} == {"complete"}
