/* The version of stackring. Every package takes its own from here. */
#ifndef STACKRING_VERSION_H
#define STACKRING_VERSION_H

#ifdef __cplusplus
extern "C" {
#endif

/* The version of these headers. */
#define STACKRING_VERSION "1.1.0"

/* The version of the library that is running, which for a shared library may be a later one. */
const char *stackring_version(void);

#ifdef __cplusplus
}
#endif

#endif
