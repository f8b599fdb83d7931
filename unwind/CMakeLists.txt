# Part of stackring::sampler. On its own it needs only libring/base/.
add_library(stackring_unwind OBJECT
  builder.c
  cfi/entry.c
  cfi/lower.c
  cfi/program.c
  compile.c
  expression.c
  gaps.c
  pack.c
  print.c)
stackring_configure(stackring_unwind)
