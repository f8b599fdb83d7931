# Puts the shared library into the package. The root's pyproject.toml drives this.
cmake_minimum_required(VERSION 3.18)
project(stackring_python LANGUAGES C)

get_filename_component(root ../.. ABSOLUTE)
add_subdirectory(${root} stackring EXCLUDE_FROM_ALL)
add_custom_target(library ALL DEPENDS stackring_shared)
install(PROGRAMS $<TARGET_FILE:stackring_shared> DESTINATION stackring RENAME libstackring.so)
