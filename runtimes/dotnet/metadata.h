/* Names a method from the metadata of its assembly. It reads only the rows that a search visits. */
#pragma once

#include "runtimes/dotnet/image.h"

/*
 * The method of a MethodDef row (from 1) as Namespace.Outer.Inner.Method, with each name as the
 * metadata has it. The whole is cut to fit. False if there is no such row, or it cannot be read.
 */
bool stackring_dotnet_method_name(struct memory *memory, struct extent metadata, uint32_t row,
                                  char name[SR_MAX_NAME]);
