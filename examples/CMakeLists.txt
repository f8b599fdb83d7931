add_executable(embed embed.c)
stackring_configure(embed)
target_link_libraries(embed PRIVATE stackring::sampler)

add_executable(slow_writes slow_writes.c)
stackring_configure(slow_writes)
stackring_add_skeleton(slow_writes slow_writes ${CMAKE_CURRENT_SOURCE_DIR}/slow_writes.bpf.c)
target_link_libraries(slow_writes PRIVATE stackring::sampler PkgConfig::STACKRING_BPF)
