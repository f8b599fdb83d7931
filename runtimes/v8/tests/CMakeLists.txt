add_library(addon MODULE addon.c)
stackring_configure(addon)
set_target_properties(addon PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
