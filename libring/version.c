#include <stackring/version.h>

const char *stackring_version(void)
{
    return STACKRING_VERSION;
}
