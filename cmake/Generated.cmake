# Sources that are made from other files, in the build folder.

# Compiles NAME.proto into `target`, which can then include NAME.pb-c.h.
function(stackring_add_proto target proto)
  get_filename_component(name ${proto} NAME_WE)
  get_filename_component(source ${proto} ABSOLUTE)
  get_filename_component(source_folder ${source} DIRECTORY)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/${name}.pb-c.c ${folder}/${name}.pb-c.h
    COMMAND ${STACKRING_PROTOC} -I${source_folder} --c_out=${folder} ${source}
    DEPENDS ${source} VERBATIM)
  target_sources(${target} PRIVATE ${folder}/${name}.pb-c.c)
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()

# Lets `target` include a text file as NAME.EXT.h, which defines the string NAME_EXT.
function(stackring_add_text target path)
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} identifier)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  file(GENERATE OUTPUT ${folder}/${name}.h CONTENT "static const char ${identifier}[] = \"${bytes}\";\n")
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()

# Lets `target` include system_calls.h: {"NAME", NUMBER} for each that the C library knows.
function(stackring_add_system_calls target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM -include sys/syscall.h -x c /dev/null
                  OUTPUT_VARIABLE macros)
  string(REGEX MATCHALL "define SYS_[a-z0-9_]+" calls "${macros}")
  list(SORT calls)
  list(TRANSFORM calls REPLACE "define SYS_(.*)" "{\"\\1\", SYS_\\1},\n")
  string(JOIN "" calls ${calls})
  file(GENERATE OUTPUT ${folder}/system_calls.h CONTENT "${calls}")
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()
