add_library(stackring_ring_internal STATIC
  ../base/access.c
  ../base/error.c
  ../base/file.c
  ../base/interner.c
  ../base/map.c
  ../base/pclntab.c
  ../base/ranges.c
  ../base/remote.c
  ../base/signals.c
  ../base/thread.c
  ../base/text.c
  ../base/vector.c
  client/client.c
  client/message.c
  elf/compressed.c
  elf/elf.c
  elf/exports.c
  elf/go.c
  elf/hash.c
  elf/identity.c
  elf/minidebug.c
  elf/symbols.c
  elf/vdso.c
  report/approximate.c
  report/builds.c
  report/clones.c
  report/filter.c
  report/firefox/firefox.c
  report/firefox/shared.c
  report/firefox/tables.c
  report/firefox/threads.c
  report/folded.c
  report/in_use.c
  report/json.c
  report/interval.c
  report/jsonl.c
  report/labels.c
  report/nothing.c
  report/otlp/dictionary.c
  report/otlp/frame_type.c
  report/otlp/requests.c
  report/otlp/resource.c
  report/page/page.c
  report/page/samples.c
  report/parts.c
  report/pattern.c
  report/perf_script.c
  report/pprof.c
  report/profile.c
  report/profile_process.c
  report/protobuf.c
  report/rank/blame.c
  report/rank/find.c
  report/rank/noise.c
  report/rank/rank.c
  report/report.c
  report/source_frame.c
  report/spool.c
  report/stack_filter.c
  report/stats.c
  report/streams.c
  report/top/comparison.c
  report/top/text.c
  report/top/top.c
  report/warnings.c
  stream/capture.c
  stream/definitions.c
  stream/held.c
  stream/join.c
  stream/joined.c
  stream/labels.c
  stream/line_table.c
  stream/lookup.c
  stream/names.c
  stream/pair.c
  stream/reader.c
  stream/record.c
  stream/ring.c
  stream/service.c
  stream/warnings.c
  symbolize/code.c
  symbolize/debuginfod.c
  symbolize/demangle.c
  symbolize/debug_file.c
  symbolize/dwarf.c
  symbolize/failure.c
  symbolize/fde_ranges.c
  symbolize/finder.c
  symbolize/folders.c
  symbolize/go_lines.c
  symbolize/jit.c
  symbolize/kernel.c
  symbolize/kernel_names.c
  symbolize/load.c
  symbolize/package.c
  symbolize/perf_map.c
  symbolize/plt.c
  symbolize/search.c
  symbolize/split.c
  symbolize/symbolizer.c
  symbolize/symbols.c
  symbolize/symtab.c
  version.c
  writer/in_memory.c
  writer/namer.c
  writer/relay.c
  writer/sink.c
  writer/sums.c
  writer/writer.c)
stackring_configure(stackring_ring_internal)
stackring_add_proto(stackring_ring_internal report/otlp/otlp.proto)
stackring_add_proto(stackring_ring_internal report/pprof.proto)
stackring_add_text(stackring_ring_internal report/page/page.html)
foreach(script boxes compare data graph heading main select svg timeline tracks tree words)
  stackring_add_text(stackring_ring_internal report/page/${script}.js)
endforeach()

stackring_add_static_library(ring)
stackring_add_member(stackring_ring reader HEADERS version reader client FROM stackring_ring_internal)
stackring_add_member(stackring_ring symbolizer HEADERS symbolizer relay
                     FROM stackring_ring_internal)
stackring_add_member(stackring_ring report HEADERS report ranking FROM stackring_ring_internal)
stackring_add_member(stackring_ring writer HEADERS writer FROM stackring_ring_internal)
foreach(library stackring_ring_internal stackring_ring)
  target_link_libraries(${library} PRIVATE PkgConfig::STACKRING_RING PkgConfig::STACKRING_URING
                        stackring::iberty Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${library} INTERFACE LINKER:--as-needed)
endforeach()

set(headers version reader client symbolizer relay report ranking writer)
set(STACKRING_RING_HEADERS ${headers} PARENT_SCOPE)
stackring_add_shared_library(ring_shared stackring-ring HEADERS ${headers}
                             FROM stackring_ring_internal)
