/* What this machine's distribution offers for the files that it has stripped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    PACKAGE_SIZE = 128
};

struct debug_package {
    const char *path;        /* of a file here; NULL to leave this element out */
    char name[PACKAGE_SIZE]; /* of the package with its debug file; empty if it is not known */
    bool is_packaged;        /* the file seems to be the distribution's */
};

/* Fills in the rest of each element. Only the files that dpkg has installed get a name. */
void packages_find(struct debug_package *packages, size_t count);

struct distribution {
    const char *id;         /* as in os-release */
    const char *debuginfod; /* its server */
    const char *install;    /* how to install a debug package; or NULL */
};

/* NULL if it is none that is known. */
const struct distribution *packages_distribution(void);
