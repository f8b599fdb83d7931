#define SR_RUNTIME STACKRING_FRAME_PHP
#include "bpf/runtime/php.h"

#define list_step sr_php_step
#define code_step(slot_id, slot) STACKRING_END_UNSUPPORTED_RULE
#include "bpf/runtime/pass.h"

WALKER(sr_walk_php)
