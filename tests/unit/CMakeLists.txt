pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

add_library(unit_image STATIC image.c)
stackring_configure(unit_image)
target_link_libraries(unit_image PUBLIC stackring_sampler_internal PkgConfig::CHECK)

foreach(name cfi containers hazards output space step stream symbols)
  add_executable(${name}_test ${name}_test.c)
  stackring_configure(${name}_test)
  target_link_libraries(${name}_test PRIVATE unit_image)
  add_test(NAME ${name} COMMAND ${name}_test)
endforeach()

# ThreadSanitizer has to see the reader's code too, and cannot run beside the other sanitizers.
if(NOT STACKRING_SANITIZE)
  file(GLOB sources ${PROJECT_SOURCE_DIR}/libring/stream/*.c)
  add_executable(ring_test ring_test.c ${sources})
  stackring_configure(ring_test)
  target_compile_options(ring_test PRIVATE -fsanitize=thread)
  target_link_options(ring_test PRIVATE -fsanitize=thread LINKER:--wrap=getpagesize)
  target_link_libraries(ring_test PRIVATE stackring_ring_internal PkgConfig::CHECK)
  # Older releases of it fail where the kernel randomizes many bits of an address.
  add_test(NAME ring COMMAND setarch -R $<TARGET_FILE:ring_test>)
  set_tests_properties(ring PROPERTIES ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)
endif()
