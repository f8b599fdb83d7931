add_library(stackring_ring STATIC
  base/error.c
  base/file.c
  base/interner.c
  base/map.c
  base/pclntab.c
  base/text.c
  base/vector.c
  elf/elf.c
  elf/go.c
  report/folded.c
  report/json.c
  report/jsonl.c
  report/profile.c
  report/report.c
  report/stats.c
  report/top.c
  stream/capture.c
  stream/definitions.c
  stream/names.c
  stream/reader.c
  stream/record.c
  stream/ring.c
  symbolize/demangle.c
  symbolize/kernel.c
  symbolize/modules.c
  symbolize/symbolizer.c
  symbolize/symbols.c
  symbolize/symtab.c
  writer/sink.c
  writer/writer.c)
add_library(stackring::ring ALIAS stackring_ring)
stackring_configure(stackring_ring)

# The linker takes only the objects that a program uses, and then only the libraries that they do.
target_link_libraries(stackring_ring PRIVATE PkgConfig::LIBELF PkgConfig::LIBURING PkgConfig::JSONC
                      ${STACKRING_LIBIBERTY})
target_link_options(stackring_ring INTERFACE LINKER:--as-needed)
