# libFuzzer targets. scripts/fuzz builds and runs them. What follows a name is replaced by a stand-in.
function(fuzz_target name)
  add_executable(fuzz_${name} ${name}.c)
  stackring_configure(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE stackring_server_internal PkgConfig::STACKRING_RING)
  list(TRANSFORM ARGN PREPEND LINKER:--wrap=stackring_)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer ${ARGN})
endfunction()

foreach(name capture cfi context elf go maps perf_map records step)
  fuzz_target(${name})
endforeach()
fuzz_target(handshake sampler_begin_target sampler_remove_target sampler_next_target
            sampler_begin_event sampler_disable_event sampler_disable_target_event
            sampler_begin_connection sampler_open_file sampler_set_trace_map sampler_counter
            sampler_flush sampler_stop)
if(TARGET recording)
  fuzz_target(walker)
  target_link_libraries(fuzz_walker PRIVATE recording)
  add_dependencies(fuzz_walker replay)
endif()
