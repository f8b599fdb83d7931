#define SR_RUNTIME STACKRING_FRAME_PYTHON
#include "bpf/runtime/python.h"

#define list_step sr_python_step
#define code_step(slot_id, slot) STACKRING_END_UNSUPPORTED_RULE
#include "bpf/runtime/pass.h"

WALKER(sr_walk_python)
