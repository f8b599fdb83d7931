/* Values and errors, between Python's form and the library's. */
#pragma once

#include <Python.h>

#include <stackring/error.h>

/* Evaluates `call`, which must not touch Python's objects, while other threads run. */
#define WITHOUT_GIL(call)                                                                          \
    ({                                                                                             \
        PyThreadState *state_ = PyEval_SaveThread();                                               \
        __auto_type result_ = (call);                                                              \
        PyEval_RestoreThread(state_);                                                              \
        result_;                                                                                   \
    })

/* Converters for "O&". Unlike "I" and "K", the first two refuse a number that does not fit. */
int to_u32(PyObject *object, void *number);
int to_u64(PyObject *object, void *number);
int to_optional_text(PyObject *bytes_or_none, void *text);

/* Borrows the strings of a tuple of bytes. The caller frees the array. NULL if it has raised. */
const char **borrow_texts(PyObject *tuple, size_t *count);

/* Raises the exception that stands for `error`, and returns NULL. */
PyObject *raise_error(const struct stackring_error *error);

/* What a call of the library returned, as an int or as an exception. */
PyObject *int_or_error(int result, const struct stackring_error *error);
