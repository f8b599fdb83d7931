"""Python's own account of a stack, for the programs that the tests sample."""

import asyncio
import functools
import gc
import json
import re
import sys
import traceback
import types


@functools.lru_cache(None)
def name_of(code):
    """Before 3.11, only a function has a qualified name. It counts if it is a method's."""
    if hasattr(code, "co_qualname"):
        return code.co_qualname
    for function in gc.get_objects():
        if type(function) is types.FunctionType and function.__code__ is code:
            *scopes, name = function.__qualname__.split(".")
            if name == code.co_name and scopes and "<" not in scopes[-1]:
                return function.__qualname__
    return code.co_name


def suspended_frames(task):
    """From the innermost."""
    frames, awaited = [], task.get_coro()
    while awaited is not None:
        for prefix, link in ("cr", "await"), ("ag", "await"), ("gi", "yieldfrom"):
            if hasattr(awaited, f"{prefix}_frame"):
                frames.append(getattr(awaited, f"{prefix}_frame"))
                awaited = getattr(awaited, f"{prefix}_{link}")
                break
        else:
            is_wrapper = re.search("wrapper|send|next|Request", type(awaited).__name__)
            awaited = gc.get_referents(awaited)[0] if is_wrapper else None
    return frames[::-1]


def awaiters_in_graph():
    """From 3.14, asyncio says which tasks await the running one."""
    graph = asyncio.capture_call_graph(limit=1)
    while graph.awaited_by:
        (graph,) = graph.awaited_by
        yield graph.future


def print_stack(frame, awaiters=()):
    """The tasks in `awaiters` each await the one before, and the first the running one."""
    frames = [frame for frame, _ in traceback.walk_stack(frame)]
    if awaiters:
        end = [frame.f_code for frame in frames].index(asyncio.Handle._run.__code__)
        frames[end:end] = [frame for task in awaiters for frame in suspended_frames(task)]
    calls = [[name_of(at.f_code), at.f_code.co_filename, at.f_lineno] for at in frames]
    sys.stdout.write(json.dumps(calls) + "\n")
