"""Stacks go through a signal's trampoline into the code that it interrupted."""

import pytest
from oracle import below_main


@pytest.mark.parametrize(
    "mode", [pytest.param("plain", marks=pytest.mark.short), "nested", "altstack"]
)
def test_a_handler_leads_to_the_interrupted_code(machine, mode):
    samples = machine.record(f"-- handler {0.5 * machine.slowness} {mode}").where("leaf")
    assert {sample.late for sample in samples} == {True, False}
    for sample in samples:
        names = below_main(sample)
        ours = [f.function for f in sample.user[: len(names)] if f.module.endswith("/handler")]
        handlers = ["inner_handler"] * (mode == "nested") + ["outer_handler"]
        assert ours == ["leaf", *handlers, "interrupted", "main"]
        trampoline = names.index("outer_handler") + 1
        assert names[trampoline + 1] == "interrupted" and sample.user[trampoline + 1].exact
