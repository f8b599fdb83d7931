/* Names LuaJIT's functions as debug.traceback() does. */
#pragma once

#include "sampler/runtime/plugin.h"

bool stackring_luajit_describe(const struct attached_runtime *runtime,
                               const struct sr_function *function, struct memory *memory,
                               struct description *description);
