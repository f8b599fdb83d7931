# Everything comes from the system. scripts/install-deps lists the packages.
include(${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake)
find_program(STACKRING_PROTOC protoc-c REQUIRED)
find_program(STACKRING_CLANG clang REQUIRED)

# Ubuntu's bpftool on PATH is a wrapper that works only with the running kernel's own tools.
file(GLOB ubuntu_tools /usr/lib/linux-tools/*)
find_program(STACKRING_BPFTOOL bpftool HINTS ${ubuntu_tools} PATHS /usr/sbin /sbin
             NO_CMAKE_FIND_ROOT_PATH REQUIRED)
