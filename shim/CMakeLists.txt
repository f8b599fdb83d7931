# The sampler's library carries this file's bytes. It runs inside other programs, so it is built the
# same way whatever the build type: its calls have to become jumps.
add_library(stackring_shim MODULE shim.c)
target_include_directories(stackring_shim PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(stackring_shim PRIVATE _GNU_SOURCE)
target_compile_options(stackring_shim PRIVATE ${STACKRING_WARNINGS} -O2 -g0 -foptimize-sibling-calls
                       -fvisibility=hidden -fno-builtin -fno-sanitize=all -fasynchronous-unwind-tables)
set_target_properties(stackring_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/shim
                      DEBUG_POSTFIX "")
target_link_options(stackring_shim PRIVATE -s LINKER:-z,now)
target_link_libraries(stackring_shim PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
