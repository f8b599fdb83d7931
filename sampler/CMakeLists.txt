add_library(stackring_sampler_internal STATIC
  $<TARGET_OBJECTS:stackring_unwind>
  calls.c
  changes.c
  checks/kernel.c
  checks/optional.c
  checks/required.c
  checks/uprobes.c
  common/options.c
  common/priority.c
  common/workers.c
  counters.c
  deferred/attachments.c
  deferred/copy.c
  deferred/deferred.c
  deferred/early.c
  deferred/learn.c
  deferred/source.c
  deferred/walk.c
  doctor.c
  event/alloc.c
  event/alloc_fallback.c
  event/allocators.c
  event/clock.c
  event/connect.c
  event/counts.c
  event/events.c
  event/kernel_probes.c
  event/lineage.c
  event/loading.c
  event/misses.c
  event/names.c
  event/opening.c
  event/perf.c
  event/placement.c
  event/probe_sites.c
  event/retiring.c
  event/runtime_loading.c
  event/runtimes.c
  event/settings.c
  event/tracing_code.c
  event/uprobe.c
  identity/environment.c
  identity/identity.c
  identity/payload.c
  identity/process_context.c
  identity/resource.c
  identity/thread_context.c
  identity/tls.c
  kernel/answers.c
  kernel/arena.c
  kernel/chunks.c
  kernel/libbpf_log.c
  kernel/object.c
  kernel/programs.c
  kernel/runtime_walkers.c
  kernel/tracefs.c
  kernel/uprobes.c
  kernel/walker.c
  module/compaction.c
  module/define.c
  module/elf_table.c
  module/files.c
  module/generated_code.c
  module/go_labels.c
  module/kernel_code.c
  module/landmarks.c
  module/module.c
  module/tables.c
  parts.c
  perf/counter.c
  perf/cpus.c
  perf/names.c
  process/copied.c
  process/family.c
  process/maps.c
  process/memory.c
  process/open.c
  process/process.c
  process/publish.c
  process/resolve.c
  process/roots.c
  process/scan.c
  process/sideband.c
  process/space.c
  process/threads.c
  process/tree.c
  progress.c
  runtime/cohorts.c
  runtime/description.c
  runtime/functions.c
  runtime/line_tables.c
  runtime/loops.c
  runtime/registry.c
  runtime/runtimes.c
  runtime/starting.c
  runtime/texts.c
  runtime/uncovered.c
  sampler.c
  snapshot/describe.c
  snapshot/snapshots.c
  stream/cgroup_paths.c
  stream/cgroups.c
  stream/output.c
  stream/timeline.c
  target/exits.c
  target/listing.c
  target/patterns.c
  target/targets.c
  turns.c
  wait/adopt.c
  wait/classify.c
  wait/goroutines.c
  wait/kernel_stack.c
  wait/lock.c
  wait/offcpu.c
  wait/roles.c
  wait/waits.c
  wait/wall.c
  walk/native.c)
set(internal stackring_sampler_internal)
stackring_configure(${internal})
stackring_copy_libbpf(libbpf_copy)
target_link_libraries(${internal} PUBLIC stackring_ring_internal
                      PRIVATE ${libbpf_copy} PkgConfig::STACKRING_BPF PkgConfig::STACKRING_RING)
# The copy needs that symbol, and comes later on a linker's command line.
target_link_options(stackring_sampler_internal INTERFACE LINKER:--undefined=stackring_libbpf_stderr)

stackring_add_skeleton(${internal} sr_hooks ${PROJECT_SOURCE_DIR}/bpf/hooks.bpf.c)
stackring_add_skeleton(${internal} sr_events ${PROJECT_SOURCE_DIR}/bpf/events.bpf.c)
stackring_add_skeleton(${internal} sr_event_maps ${PROJECT_SOURCE_DIR}/bpf/event_maps.bpf.c)
stackring_add_runtimes(${internal} runtime/registry.c)

add_dependencies(${internal} stackring_shim)
set(shim_file ${PROJECT_BINARY_DIR}/shim/libstackring_shim.so)
set_source_files_properties(event/alloc.c PROPERTIES OBJECT_DEPENDS ${shim_file}
                            COMPILE_DEFINITIONS SHIM_FILE="${shim_file}")
stackring_add_system_calls(${internal})

# The server uses only the sampler's public functions.
add_library(stackring_server_internal STATIC
  server/feed.c
  server/journal.c
  server/listener.c
  server/requests.c
  server/rings.c
  server/server.c)
stackring_configure(stackring_server_internal)
target_link_libraries(stackring_server_internal PUBLIC ${internal})

stackring_add_static_library(sampler)
stackring_add_member(stackring_sampler sampler HEADERS sampler doctor table
                     FROM ${internal} stackring_ring_internal ${libbpf_copy})
stackring_add_member(stackring_sampler server HEADERS server
                     FROM stackring_server_internal stackring_ring_internal)
target_link_libraries(stackring_sampler PUBLIC stackring_ring PRIVATE PkgConfig::STACKRING_BPF)

stackring_add_shared_library(shared stackring FROM stackring_server_internal
                             HEADERS ${STACKRING_RING_HEADERS} sampler doctor table server)
