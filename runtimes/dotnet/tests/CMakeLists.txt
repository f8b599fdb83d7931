add_executable(assemblies assemblies.c)
stackring_configure(assemblies)
target_link_libraries(assemblies PRIVATE stackring_sampler_internal)

# The tests run the sanitized one, and scripts/build-sanitized names no runtime's targets.
if(STACKRING_SANITIZE)
  add_dependencies(host assemblies)
endif()
