#include "sampler/kernel/diagnose.h"

#include <string.h>

int stackring_diagnose(const char *action, int code, const char *log, struct stackring_error *error)
{
    size_t length = strlen(log);

    if (length)
        return fail(error, code, "cannot %s: %m: %s", action,
                    log + (length > 400 ? length - 400 : 0));
    return fail(error, code, "cannot %s: %m; run as root, or with CAP_BPF and CAP_PERFMON", action);
}
