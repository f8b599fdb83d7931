"""Stacks go through a signal's trampoline into the code that it interrupted."""

import pytest
from oracle import below_main


@pytest.mark.parametrize(
    "mode",
    [pytest.param("plain", marks=pytest.mark.short("6.1-arm64")), "nested", "altstack"],
)
def test_a_handler_leads_to_the_interrupted_code(machine, mode):
    for sample in machine.spin("handler", mode):
        names = below_main(sample)
        ours = [f.function for f in sample.user[: len(names)] if f.module.endswith("/handler")]
        handlers = ["inner_handler"] * (mode == "nested") + ["outer_handler"]
        assert ours == ["leaf", *handlers, "interrupted", "main"]
        trampoline = names.index("outer_handler") + 1
        assert names[trampoline + 1] == "interrupted" and sample.user[trampoline + 1].exact


@pytest.mark.short("6.1-arm64")
def test_registers_that_are_half_replaced_for_a_signal_give_no_stack(machine):
    stream = machine.record(f"-F {5 * machine.frequency} -- raises {1 + 3 * machine.is_guest}")
    samples = [s for s in stream.samples if {"kill", "handler"} & set(s.names) and not s.late]
    assert len(samples) > 1000
    for sample in samples:
        assert below_main(sample)[-3:] == ["kill", "sender", "main"], sample
    assert {s.end for s in stream.samples if not s.late} <= {"complete", "stack_switch"}
