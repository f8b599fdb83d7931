add_library(recording STATIC recording.c walk.c)
stackring_configure(recording)
target_link_libraries(recording PUBLIC stackring_sampler_internal)

add_executable(replay main.c)
stackring_configure(replay)
target_link_libraries(replay PRIVATE recording)
