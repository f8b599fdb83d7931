/* What each file adds to the module. _native.pyi describes the functions. */
#pragma once

#include "handle.h"

extern PyMethodDef control_functions[], reader_functions[], report_functions[], tally_functions[],
    writer_functions[];

extern const struct handle_kind sampler_kind, client_kind, reader_kind, report_kind, tally_kind,
    writer_kind;
