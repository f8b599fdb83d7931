# A NIF that is built for Debian's release loads in every later one.
add_library(nifs MODULE nifs.c)
stackring_configure(nifs)
target_include_directories(nifs SYSTEM PRIVATE /usr/lib/erlang/usr/include)
set_target_properties(nifs PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
