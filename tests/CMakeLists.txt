add_subdirectory(programs)

add_executable(driver e2e/driver.c)
stackring_configure(driver)
target_link_libraries(driver PRIVATE stackring::sampler)

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(unit)
  if(STACKRING_BPF_ARCH STREQUAL x86)
    add_subdirectory(stepper)
  endif()
endif()
