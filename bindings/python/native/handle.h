/*
 * A C object that Python owns, in a capsule.
 *
 * A handle cannot be closed, only dropped. A call holds a reference to its arguments, and a handle
 * to what it was made from. So whatever the order and the thread, nothing is freed while in use.
 */
#pragma once

#include "convert.h"

#include <stdbool.h>

struct handle_kind {
    const char *name;
    void (*release)(void *object); /* runs without the GIL */
};

/* Takes over `object`, even if it fails. `owner`, which may be NULL, will outlive the object. */
PyObject *handle_new(const struct handle_kind *kind, void *object, PyObject *owner);

bool handle_is(PyObject *capsule, const struct handle_kind *kind);

/* The object, or NULL if it has raised. */
void *handle_get(PyObject *capsule, const struct handle_kind *kind);

/*
 * The same, for an object that only one thread may use until handle_unclaim(). The package's locks
 * make threads take turns; this turns a mistake in them into an exception.
 */
void *handle_claim(PyObject *capsule, const struct handle_kind *kind);
void handle_unclaim(PyObject *capsule);
