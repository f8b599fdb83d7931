add_executable(embed embed.c)
stackring_configure(embed)
target_link_libraries(embed PRIVATE stackring::sampler)
