#define SR_RUNTIME STACKRING_FRAME_JAVA
#include "bpf/runtime/hotspot_threads.h"

#define list_step sr_hotspot_list
#ifdef __TARGET_ARCH_arm64
#define code_step(slot_id, slot) STACKRING_END_UNSUPPORTED_RULE
#else
#include "bpf/runtime/hotspot.h"
#define code_step hotspot_step
#endif
#include "bpf/runtime/pass.h"

WALKER(sr_walk_java)
