pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

add_library(unit_image STATIC image.c)
stackring_configure(unit_image)
target_link_libraries(unit_image PUBLIC stackring::sampler PkgConfig::CHECK)

foreach(name cfi containers lockup step stream symbols)
  add_executable(${name}_test ${name}_test.c)
  stackring_configure(${name}_test)
  target_link_libraries(${name}_test PRIVATE unit_image)
  add_test(NAME ${name} COMMAND ${name}_test)
endforeach()
