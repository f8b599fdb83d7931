set(STACKRING_WARNINGS -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla
    -Wno-unused-parameter -Wno-missing-field-initializers $<$<BOOL:${STACKRING_WERROR}>:-Werror>)

# The settings for all of the project's own C code.
function(stackring_configure target)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE ${STACKRING_WARNINGS} -Wformat=2 -Wmissing-prototypes)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}
                             PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # Symbols are made local in machine code, which an object for link-time optimization lacks.
  target_compile_options(${target} PRIVATE -fno-lto)
  if(STACKRING_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${STACKRING_SANITIZE}
                           -fno-sanitize-recover=all)
    target_link_options(${target} PUBLIC -fsanitize=${STACKRING_SANITIZE})
  endif()
  if(STACKRING_FUZZ)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()
