/* Reads what differs between builds out of the VM's machine code, which has no symbols. */
#pragma once

#include "runtimes/luajit/layout.h"
#include "sampler/runtime/plugin.h"

/* Fills in the offsets and the shapes, and returns the VM's range. It is empty for an unknown VM.
 */
struct sr_range stackring_luajit_read_vm(struct elf_file *file, struct luajit_layout *layout);
