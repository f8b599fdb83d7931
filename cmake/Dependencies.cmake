# Everything comes from the system. scripts/install-deps lists the packages.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET GLOBAL libbpf>=1.1)
pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET GLOBAL libelf)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET GLOBAL libdw>=0.186)
pkg_check_modules(LIBLZMA REQUIRED IMPORTED_TARGET GLOBAL liblzma)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(PROTOBUFC REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
pkg_check_modules(LIBURING REQUIRED IMPORTED_TARGET GLOBAL liburing)
pkg_check_modules(LIBMD REQUIRED IMPORTED_TARGET GLOBAL libmd)
pkg_check_modules(JSONC REQUIRED IMPORTED_TARGET GLOBAL json-c>=0.14)
find_library(STACKRING_LIBIBERTY NAMES iberty_pic iberty REQUIRED)
find_program(STACKRING_PROTOC protoc-c REQUIRED)
find_program(STACKRING_CLANG clang REQUIRED)

# Ubuntu's bpftool on PATH is a wrapper that works only with the running kernel's own tools.
file(GLOB ubuntu_tools /usr/lib/linux-tools/*)
find_program(STACKRING_BPFTOOL bpftool HINTS ${ubuntu_tools} PATHS /usr/sbin /sbin
             NO_CMAKE_FIND_ROOT_PATH REQUIRED)
