add_executable(stackring
  analysis.c
  annotate/annotate.c
  annotate/files.c
  annotate/instructions.c
  annotate/listing.c
  annotate/objdump.c
  arguments.c
  captures.c
  child.c
  cli.c
  diff.c
  doctor.c
  draft.c
  family.c
  filters.c
  formats.c
  invoker.c
  main.c
  naming.c
  output.c
  packages.c
  plan.c
  progress.c
  processes.c
  push/exporter.c
  push/libcurl.c
  push/push.c
  push/request.c
  push/settings.c
  record.c
  record_report.c
  report.c
  serve.c
  session.c
  shim.c
  status.c
  streams.c
  symbolize.c
  table.c
  top/terminal.c
  top/top.c
  top/view.c)
stackring_configure(stackring)
stackring_add_proto(stackring push/reply.proto)
pkg_check_modules(LIBCURL REQUIRED libcurl>=7.68)
target_include_directories(stackring SYSTEM PRIVATE ${LIBCURL_INCLUDE_DIRS})
target_link_libraries(stackring PRIVATE stackring::sampler PkgConfig::STACKRING_RING Threads::Threads
                      ${CMAKE_DL_LIBS})
set_target_properties(stackring PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
