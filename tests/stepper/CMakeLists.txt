pkg_check_modules(UNWINDERS REQUIRED IMPORTED_TARGET libunwind-ptrace libunwind-generic libdw)

add_executable(stepper libraries.c main.c ours.c)
stackring_configure(stepper)
target_link_libraries(stepper PRIVATE stackring_sampler_internal PkgConfig::UNWINDERS)
