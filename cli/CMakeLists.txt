add_executable(stackring
  child.c
  cli.c
  main.c
  output.c
  plan.c
  record.c
  report.c
  status.c
  table.c)
stackring_configure(stackring)
target_link_libraries(stackring PRIVATE stackring::sampler)
set_target_properties(stackring PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
