add_executable(bench_walker walker.c)
stackring_configure(bench_walker)
stackring_add_skeleton(bench_walker baseline ${CMAKE_CURRENT_SOURCE_DIR}/baseline.bpf.c)
target_link_libraries(bench_walker PRIVATE stackring::sampler PkgConfig::STACKRING_BPF)

sampled(chain chain.c FLAGS -I${PROJECT_SOURCE_DIR})
sampled(chain_fp chain.c FLAGS -I${PROJECT_SOURCE_DIR} -fno-omit-frame-pointer)

add_executable(bench_syscalls syscalls.c)
stackring_configure(bench_syscalls)
target_link_libraries(bench_syscalls PRIVATE stackring::sampler)

add_executable(bench_decode decode.c)
stackring_configure(bench_decode)
# Both loops are tiny, and one that happens to straddle a cache line takes twice as long.
target_compile_options(bench_decode PRIVATE -falign-loops=64)
target_link_libraries(bench_decode PRIVATE stackring::ring)
