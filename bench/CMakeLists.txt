foreach(name gaps loop mallocs ring stall syscalls walker)
  add_executable(bench_${name} ${name}.c)
  stackring_configure(bench_${name})
  target_link_libraries(bench_${name} PRIVATE stackring::sampler PkgConfig::STACKRING_BPF Threads::Threads)
endforeach()
stackring_add_skeleton(bench_walker baseline ${CMAKE_CURRENT_SOURCE_DIR}/baseline.bpf.c)
add_dependencies(bench_ring bench_walker)
target_include_directories(bench_ring PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/bpf)

sampled(chain chain.c FLAGS -I${PROJECT_SOURCE_DIR})
sampled(chain_fp chain.c FLAGS -I${PROJECT_SOURCE_DIR} -fno-omit-frame-pointer)

add_library(fleet STATIC fleet.c)
stackring_configure(fleet)

add_executable(bench_decode decode.c)
stackring_configure(bench_decode)
# Both loops are tiny, and one that happens to straddle a cache line takes twice as long.
target_compile_options(bench_decode PRIVATE -falign-loops=64)
target_link_libraries(bench_decode PRIVATE stackring::ring)
