# What `cmake --install` and `cpack` deliver.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stackring)
install(TARGETS stackring_ring stackring_sampler stackring_ring_shared stackring_shared
        EXPORT stackring-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/stackring TYPE INCLUDE)
install(EXPORT stackring-targets NAMESPACE stackring:: DESTINATION ${package_folder})
write_basic_package_version_file(stackring-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES packaging/stackring-config.cmake cmake/Libraries.cmake
        ${PROJECT_BINARY_DIR}/stackring-config-version.cmake DESTINATION ${package_folder})

# The .pc files find the prefix from their own place, so `--prefix` may move them.
file(RELATIVE_PATH pc_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
string(REGEX REPLACE "/$" "" pc_prefix ${pc_prefix})
string(REGEX REPLACE "^.*/lib([^/]*)\\.[a-z]+$" "\\1" iberty ${STACKRING_IBERTY})
foreach(name stackring stackring-ring stackring-shared)
  configure_file(packaging/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

install(FILES README.md CHANGELOG.md SPEC.md LICENSE TYPE DOC)
if(STACKRING_COMMAND)
  install(TARGETS stackring)
  install(FILES packaging/stackring.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES packaging/completion.bash RENAME stackring
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES examples/stackring.service DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
endif()

if(is_top_level)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The stackring project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "whole call stacks of unmodified programs, from BPF")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "A sampling profiler that needs no frame pointers, with the\nlibraries and headers to embed it.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libcurl4)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
  string(JOIN ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS pkg-config libbpf-dev libdw-dev libelf-dev
         libiberty-dev libjson-c-dev liblzma-dev libmd-dev libprotobuf-c-dev liburing-dev libzstd-dev
         zlib1g-dev)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
