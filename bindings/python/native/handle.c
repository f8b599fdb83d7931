#include "handle.h"

#include <unistd.h>

struct handle {
    const struct handle_kind *kind;
    void *object;
    PyObject *owner;
    pid_t pid;
    bool is_claimed; /* guarded by the GIL */
};

static struct handle *handle_of(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
}

static void release(const struct handle_kind *kind, void *object)
{
    PyThreadState *state = PyEval_SaveThread();

    kind->release(object);
    PyEval_RestoreThread(state);
}

static void destroy(PyObject *capsule)
{
    struct handle *handle = handle_of(capsule);

    /* A forked child lacks the sampler's threads, and shares its parent's ring position. */
    if (handle->pid == getpid())
        release(handle->kind, handle->object);
    Py_XDECREF(handle->owner);
    free(handle);
}

PyObject *handle_new(const struct handle_kind *kind, void *object, PyObject *owner)
{
    struct handle *handle = malloc(sizeof *handle);
    PyObject *capsule = handle ? PyCapsule_New(handle, kind->name, destroy) : PyErr_NoMemory();

    if (!capsule) {
        release(kind, object);
        free(handle);
        return NULL;
    }
    *handle = (struct handle){kind, object, Py_XNewRef(owner), getpid()};
    return capsule;
}

bool handle_is(PyObject *capsule, const struct handle_kind *kind)
{
    return PyCapsule_IsValid(capsule, kind->name);
}

void *handle_get(PyObject *capsule, const struct handle_kind *kind)
{
    struct handle *handle = PyCapsule_GetPointer(capsule, kind->name);

    if (handle && handle->pid != getpid())
        return PyErr_Format(PyExc_RuntimeError,
                            "this %s belongs to the process that forked this one; open another",
                            kind->name);
    return handle ? handle->object : NULL;
}

void *handle_claim(PyObject *capsule, const struct handle_kind *kind)
{
    void *object = handle_get(capsule, kind);

    if (!object)
        return NULL;
    if (handle_of(capsule)->is_claimed)
        return PyErr_Format(PyExc_RuntimeError, "this %s is in use", kind->name);
    handle_of(capsule)->is_claimed = true;
    return object;
}

void handle_unclaim(PyObject *capsule)
{
    handle_of(capsule)->is_claimed = false;
}
