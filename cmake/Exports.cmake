# Makes the libraries that users link. They export the functions of the public headers, and no other
# symbol. They are made from internal archives, which only the tests use as they are.

# Given only archives, lld cannot tell which machine to link for.
file(GENERATE OUTPUT nothing.c CONTENT "typedef int nothing;\n")
add_library(stackring_nothing OBJECT ${CMAKE_CURRENT_BINARY_DIR}/nothing.c)
stackring_configure(stackring_nothing)

# Sets `variable` to the functions that the headers NAME.h declare, but for the inline ones.
function(stackring_public_functions variable)
  set(functions)
  foreach(name ${ARGN})
    set(header ${PROJECT_SOURCE_DIR}/include/stackring/${name}.h)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(READ ${header} text)
    string(REGEX REPLACE "/\\*([^*]|\\*+[^*/])*\\*+/|static inline [^{]*" "" text "${text}")
    string(REGEX MATCHALL "stackring_[a-z_]+\\(" found "${text}")
    list(APPEND functions ${found})
  endforeach()
  string(REPLACE "(" "" functions "${functions}")
  set(${variable} ${functions} PARENT_SCOPE)
endfunction()

# Adds the object `member` to a static library. It has the functions of some HEADERS, and a private
# copy of all that they need FROM some archives. A linker takes only the members that a program
# uses, so the program needs only the libraries that those members do.
function(stackring_add_member library member)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "HEADERS;FROM")
  stackring_public_functions(functions ${given_HEADERS})
  list(TRANSFORM functions PREPEND --undefined= OUTPUT_VARIABLE wanted)
  list(TRANSFORM functions PREPEND --keep-global-symbol= OUTPUT_VARIABLE kept)
  list(TRANSFORM given_FROM REPLACE "^[a-z_]+$" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  add_custom_command(
    OUTPUT ${member}.o
    COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:stackring_nothing> ${wanted} ${archives} -o ${member}.o
    COMMAND ${CMAKE_OBJCOPY} ${kept} ${member}.o
    DEPENDS stackring_nothing $<TARGET_OBJECTS:stackring_nothing> ${given_FROM}
    VERBATIM)
  target_sources(${library} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${member}.o)
endfunction()

# A static library that is yet to get its members.
function(stackring_add_static_library name)
  add_library(stackring_${name} STATIC)
  add_library(stackring::${name} ALIAS stackring_${name})
  set_target_properties(stackring_${name} PROPERTIES LINKER_LANGUAGE C EXPORT_NAME ${name})
  stackring_configure(stackring_${name})
endfunction()

# The shared library libFILE.so, with the functions of some HEADERS, FROM some internal archives.
function(stackring_add_shared_library name file)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "HEADERS;FROM")
  stackring_public_functions(functions ${given_HEADERS})
  list(TRANSFORM functions PREPEND LINKER:--undefined= OUTPUT_VARIABLE wanted)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${file}.map)
  file(GENERATE OUTPUT ${exports} CONTENT "{ global: ${functions}; local: *; };\n")

  add_library(stackring_${name} SHARED ${PROJECT_SOURCE_DIR}/libring/version.c)
  add_library(stackring::${name} ALIAS stackring_${name})
  stackring_configure(stackring_${name})
  target_link_libraries(stackring_${name} PRIVATE ${given_FROM})
  target_link_options(stackring_${name} PRIVATE ${wanted} LINKER:--version-script=${exports}
                      LINKER:-Bsymbolic-functions)
  set_target_properties(
    stackring_${name} PROPERTIES OUTPUT_NAME ${file} EXPORT_NAME ${name} LINK_DEPENDS ${exports}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endfunction()

# libbpf has one print callback for a whole process. With a copy of its own, the sampler leaves the
# host's alone. This sets `variable` to that copy, or to nothing if the system has no static libbpf
# that can go into a shared object. Debian's can, once it no longer refers to `stderr`.
function(stackring_copy_libbpf variable)
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/libbpf_copy.a)
  set(${variable} "" PARENT_SCOPE)
  find_library(STACKRING_STATIC_BPF libbpf.a HINTS ${STACKRING_BPF_LIBRARY_DIRS})
  if(NOT STACKRING_STATIC_BPF)
    return()
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${STACKRING_STATIC_BPF})
  execute_process(COMMAND ${CMAKE_OBJCOPY} --redefine-sym stderr=stackring_libbpf_stderr
                          ${STACKRING_STATIC_BPF} ${copy}.new)
  configure_file(${copy}.new ${copy} COPYONLY)
  execute_process(
    COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib ${copy} -o ${copy}.new
            -Wl,-Bsymbolic,--defsym=stackring_libbpf_stderr=bpf_object__load,--undefined=bpf_object__load
    RESULT_VARIABLE has_failed ERROR_QUIET)
  if(NOT has_failed)
    set(${variable} ${copy} PARENT_SCOPE)
  endif()
endfunction()
