add_executable(stackring
  child.c
  cli.c
  doctor.c
  main.c
  output.c
  plan.c
  pump.c
  record.c
  report.c
  status.c
  table.c)
stackring_configure(stackring)
target_link_libraries(stackring PRIVATE stackring::sampler Threads::Threads)
set_target_properties(stackring PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
