/* Opens samplers and clients, and makes the requests that both take. */
#include "module.h"

#include <stackring/client.h>

static void release_sampler(void *sampler)
{
    stackring_sampler_close(sampler);
}

static void release_client(void *client)
{
    stackring_client_close(client);
}

const struct handle_kind sampler_kind = {"sampler", release_sampler};
const struct handle_kind client_kind = {"client", release_client};

static PyObject *open_sampler(PyObject *module, PyObject *arguments)
{
    struct stackring_sampler_options options = {.size = sizeof options};
    struct stackring_sampler *sampler;
    struct stackring_error error;

    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&O&O&O&O&O&O&O&", to_u64, &options.max_memory,
                          to_u64, &options.ring_size, to_u64, &options.table_budget, to_u32,
                          &options.max_depth, to_u32, &options.max_tail_calls, to_u32,
                          &options.snapshot_size, to_u32, &options.latency_ms, to_u32,
                          &options.max_processes, to_u32, &options.max_files, to_u64,
                          &options.flags, to_u64, &options.frames, to_u64, &options.burst_size))
        return NULL;
    /* Python may be busy for long, and a short-lived process's files do not wait. */
    options.flags |= STACKRING_SAMPLER_OWN_THREAD;
    if (WITHOUT_GIL(stackring_sampler_open(&options, &sampler, &error)) < 0)
        return raise_error(&error);
    return handle_new(&sampler_kind, sampler, NULL);
}

static PyObject *open_client(PyObject *module, PyObject *arguments)
{
    struct stackring_client *client;
    struct stackring_error error;
    const char *path;

    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    if (WITHOUT_GIL(stackring_client_open(path, &client, &error)) < 0)
        return raise_error(&error);
    return handle_new(&client_kind, client, NULL);
}

/* One request, to either a sampler or a client. */
struct request {
    PyObject *capsule;
    struct stackring_sampler *sampler;
    struct stackring_client *client;
    struct stackring_error error;
};

static bool begin(struct request *request)
{
    if (handle_is(request->capsule, &sampler_kind))
        request->sampler = handle_get(request->capsule, &sampler_kind);
    else
        request->client = handle_claim(request->capsule, &client_kind);
    return request->sampler || request->client;
}

static PyObject *end(struct request *request, int result)
{
    if (request->client)
        handle_unclaim(request->capsule);
    return int_or_error(result, &request->error);
}

/* Makes the call that a sampler and a client both have under `name`. */
#define ASK(request, name, argument)                                                               \
    end(request,                                                                                   \
        WITHOUT_GIL(                                                                               \
            (request)->sampler                                                                     \
                ? stackring_sampler_##name((request)->sampler, argument, &(request)->error)        \
                : stackring_client_##name((request)->client, argument, &(request)->error)))

static PyObject *add_target(PyObject *module, PyObject *arguments)
{
    struct stackring_target_options options = {.size = sizeof options};
    struct request request = {0};

    if (!PyArg_ParseTuple(arguments, "OO&O&iO&O&", &request.capsule, to_u32, &options.kind, to_u32,
                          &options.flags, &options.pid, to_optional_text, &options.cgroup, to_u64,
                          &options.tag) ||
        !begin(&request))
        return NULL;
    return ASK(&request, add_target, &options);
}

static PyObject *remove_target(PyObject *module, PyObject *arguments)
{
    struct request request = {0};
    int id;

    if (!PyArg_ParseTuple(arguments, "Oi", &request.capsule, &id) || !begin(&request))
        return NULL;
    return ASK(&request, remove_target, id);
}

static PyObject *enable_event(PyObject *module, PyObject *arguments)
{
    struct stackring_event_options options = {.size = sizeof options};
    struct request request = {0};

    if (!PyArg_ParseTuple(arguments, "OsO&O&", &request.capsule, &options.name, to_u32,
                          &options.frequency, to_u64, &options.period) ||
        !begin(&request))
        return NULL;
    return ASK(&request, enable_event, &options);
}

static PyObject *disable_event(PyObject *module, PyObject *arguments)
{
    struct request request = {0};
    int id;

    if (!PyArg_ParseTuple(arguments, "Oi", &request.capsule, &id) || !begin(&request))
        return NULL;
    return ASK(&request, disable_event, id);
}

static PyObject *connect_program(PyObject *module, PyObject *arguments)
{
    struct stackring_connection connection = {.size = sizeof connection};
    struct request request = {0};

    if (!PyArg_ParseTuple(arguments, "OsO&iiiO&", &request.capsule, &connection.name, to_u32,
                          &connection.unit, &connection.program_fd, &connection.asked_fd,
                          &connection.walker_fd, to_u32, &connection.attach_type) ||
        !begin(&request))
        return NULL;
    return ASK(&request, connect, &connection);
}

static PyObject *set_trace_map(PyObject *module, PyObject *arguments)
{
    struct request request = {0};
    int fd;

    if (!PyArg_ParseTuple(arguments, "Oi", &request.capsule, &fd) || !begin(&request))
        return NULL;
    return ASK(&request, set_trace_map, fd);
}

/* For the requests that take no argument, and that a sampler cannot refuse. */
static PyObject *tell(PyObject *capsule, void (*to_sampler)(struct stackring_sampler *),
                      int (*to_client)(struct stackring_client *, struct stackring_error *))
{
    struct request request = {capsule};

    if (!begin(&request))
        return NULL;
    return end(&request, WITHOUT_GIL(request.sampler ? (to_sampler(request.sampler), 0)
                                                     : to_client(request.client, &request.error)));
}

static PyObject *flush(PyObject *module, PyObject *capsule)
{
    return tell(capsule, stackring_sampler_flush, stackring_client_flush);
}

static PyObject *stop(PyObject *module, PyObject *capsule)
{
    return tell(capsule, stackring_sampler_stop, stackring_client_stop);
}

static PyObject *set_names(PyObject *module, PyObject *arguments)
{
    struct request request = {0};
    uint32_t names;

    if (!PyArg_ParseTuple(arguments, "OO&", &request.capsule, to_u32, &names) ||
        !(request.client = handle_claim(request.capsule, &client_kind)))
        return NULL;
    return end(&request,
               WITHOUT_GIL(stackring_client_set_names(request.client, names, &request.error)));
}

/* The counter at `index`, or None past the last. */
static PyObject *sampler_counter(PyObject *module, PyObject *arguments)
{
    struct stackring_sampler *sampler;
    PyObject *capsule;
    uint32_t index;
    uint64_t value;

    if (!PyArg_ParseTuple(arguments, "OO&", &capsule, to_u32, &index) ||
        !(sampler = handle_get(capsule, &sampler_kind)))
        return NULL;

    const char *name = WITHOUT_GIL(stackring_sampler_counter(sampler, index, &value));

    return name ? Py_BuildValue("sK", name, (unsigned long long)value) : Py_NewRef(Py_None);
}

static PyObject *client_counters(PyObject *module, PyObject *capsule)
{
    struct stackring_client *client = handle_claim(capsule, &client_kind);
    const struct stackring_counter *counters;
    struct stackring_error error;

    if (!client)
        return NULL;

    int count = WITHOUT_GIL(stackring_client_counters(client, &counters, &error));
    PyObject *bytes = count < 0 ? raise_error(&error)
                                : PyBytes_FromStringAndSize((const char *)counters,
                                                            count * (Py_ssize_t)sizeof *counters);

    handle_unclaim(capsule);
    return bytes;
}

PyMethodDef control_functions[] = {
    {"open_sampler", open_sampler, METH_VARARGS},
    {"open_client", open_client, METH_VARARGS},
    {"add_target", add_target, METH_VARARGS},
    {"remove_target", remove_target, METH_VARARGS},
    {"enable_event", enable_event, METH_VARARGS},
    {"disable_event", disable_event, METH_VARARGS},
    {"connect", connect_program, METH_VARARGS},
    {"set_trace_map", set_trace_map, METH_VARARGS},
    {"flush", flush, METH_O},
    {"stop", stop, METH_O},
    {"set_names", set_names, METH_VARARGS},
    {"sampler_counter", sampler_counter, METH_VARARGS},
    {"client_counters", client_counters, METH_O},
    {0},
};
