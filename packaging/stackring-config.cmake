# find_package(stackring) gives stackring::ring and stackring::sampler.
include(${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/stackring-targets.cmake)
