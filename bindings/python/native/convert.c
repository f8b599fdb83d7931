#include "convert.h"

int to_u64(PyObject *object, void *number)
{
    PyObject *index = PyNumber_Index(object);

    if (!index)
        return 0;
    *(uint64_t *)number = PyLong_AsUnsignedLongLong(index);
    Py_DECREF(index);
    return !PyErr_Occurred();
}

int to_u32(PyObject *object, void *number)
{
    uint64_t wide;

    if (!to_u64(object, &wide))
        return 0;
    if (wide > UINT32_MAX) {
        PyErr_Format(PyExc_OverflowError, "%R does not fit in 32 bits", object);
        return 0;
    }
    *(uint32_t *)number = (uint32_t)wide;
    return 1;
}

int to_optional_text(PyObject *bytes_or_none, void *text)
{
    *(char **)text = NULL;
    return bytes_or_none == Py_None || PyBytes_AsStringAndSize(bytes_or_none, text, NULL) == 0;
}

const char **borrow_texts(PyObject *tuple, size_t *count)
{
    Py_ssize_t size = PyTuple_Size(tuple);

    if (size < 0)
        return NULL;

    char **texts = calloc((size_t)size + 1, sizeof *texts);

    if (!texts) {
        PyErr_NoMemory();
        return NULL;
    }
    for (Py_ssize_t i = 0; i < size; i++) {
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &texts[i], NULL) < 0) {
            free(texts);
            return NULL;
        }
    }
    *count = (size_t)size;
    return (const char **)texts;
}

/* The classes are written in Python, as the reader that needs no extension raises them too. */
PyObject *raise_error(const struct stackring_error *error)
{
    PyObject *errors = PyImport_ImportModule("stackring._errors");
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "from_library", "iy", -error->code, error->message)
               : NULL;

    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(errors);
    return NULL;
}

PyObject *int_or_error(int result, const struct stackring_error *error)
{
    return result < 0 ? raise_error(error) : PyLong_FromLong(result);
}
