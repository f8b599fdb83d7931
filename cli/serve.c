/* stackring serve */
#include "cli/session.h"

#include <stackring/server.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: stackring serve --socket PATH [OPTION]... [-p PID | --cgroup PATH | -a | -- "
    "COMMAND...]\n"
    "Samples call stacks, and gives each reader that connects a ring of its own. Without a "
    "target,\n"
    "it samples nothing until its owner adds one.\n"
    "\n"
    "      --socket PATH       the Unix socket to listen on\n"
    "      --owner USER        who may connect, and change targets and events (this user)\n"
    "      --group GROUP       its members may connect and read\n"
    "      --names WHICH       to put in the stream: functions (the default), all or none;\n"
    "                          all adds lines and inlined calls\n";

static const char examples[] =
    "  sudo stackring serve --socket /run/stackring.sock --group adm -a -F 19\n"
    "  sudo stackring serve --socket agent.sock --owner $USER\n";

struct serving {
    struct stackring_server_options options;
    struct stackring_server *server;
};

enum {
    SOCKET = FIRST_OWN_OPTION,
    OWNER,
    GROUP,
    NAMES
};

static uint32_t names_argument(void)
{
    static const char *const choices[] = {[STACKRING_NAMES_FUNCTIONS] = "functions",
                                          [STACKRING_NAMES_ALL] = "all",
                                          [STACKRING_NAMES_NONE] = "none"};

    for (uint32_t i = 0; i < COUNT(choices); i++)
        if (strcmp(optarg, choices[i]) == 0)
            return i;
    usage_error("--names cannot be '%s'; give functions, all or none", optarg);
}

static void take_option(void *context, int option)
{
    struct stackring_server_options *options = &((struct serving *)context)->options;

    if (option == SOCKET)
        options->socket_path = optarg;
    else if (option == OWNER)
        options->owner = optarg;
    else if (option == GROUP)
        options->group = optarg;
    else
        options->names = names_argument();
}

static bool open_server(void *context)
{
    struct serving *serving = context;
    struct stackring_error error;

    return succeeded(stackring_server_open(&serving->options, &serving->server, &error), &error);
}

static bool begin(void *context, const struct session_streams *streams, int *fd)
{
    struct serving *serving = context;

    stackring_server_start(serving->server, streams->sampler, streams->symbolizer);
    *fd = stackring_server_fd(serving->server);
    say("listening on %s", serving->options.socket_path);
    return true;
}

static bool on_readable(void *context)
{
    stackring_server_poll(((struct serving *)context)->server);
    return true;
}

static bool take(void *context, const struct stackring_record *const *records, size_t count)
{
    stackring_server_write(((struct serving *)context)->server, records, count);
    return true;
}

static bool end(void *context, char *where, size_t size)
{
    snprintf(where, size, "served");
    return true;
}

static void close_server(void *context)
{
    stackring_server_close(((struct serving *)context)->server);
}

int run_serve(int argc, char **argv)
{
    struct serving serving = {.options.size = sizeof serving.options};
    struct plan_extension own = {
        help,
        examples,
        .options =
            {
                {"socket", required_argument, NULL, SOCKET},
                {"owner", required_argument, NULL, OWNER},
                {"group", required_argument, NULL, GROUP},
                {"names", required_argument, NULL, NAMES},
            },
        take_option,
        &serving,
        .frequency = 99,
        .may_have_no_target = true,
    };
    struct consumer consumer = {&serving, .open = open_server, begin,       on_readable,
                                take,     .end = end,          close_server};
    struct plan plan;

    plan_parse(&plan, &own, argc, argv);
    /* Clients may keep time by the watermarks. */
    plan_keep_watermarks_punctual(&plan);
    if (!serving.options.socket_path)
        usage_error("there is nowhere to listen; give --socket PATH");
    return session_run(&plan, &consumer);
}
