# find_package(stackring) gives the static libraries stackring::ring and stackring::sampler, and the
# shared ones stackring::ring_shared and stackring::shared.
include(${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/stackring-targets.cmake)
