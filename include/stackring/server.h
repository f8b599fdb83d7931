/* Shares one sampler's stream among readers in other processes. Part of the sampler's library. */
#ifndef STACKRING_SERVER_H
#define STACKRING_SERVER_H

#include <stackring/sampler.h>
#include <stackring/writer.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_server;

/* What the options point to must outlive the server. */
struct stackring_server_options {
    size_t size; /* of this struct */
    const char *socket_path;
    const char *owner; /* who may connect and make any request, as root may; the caller's user */
    const char *group; /* whose members may connect and attach; none. Each is a name or a number. */
    uint32_t names;    /* enum stackring_names */
};

/* Takes the path, even from a dead server's socket. Clients wait until the server starts. */
int stackring_server_open(const struct stackring_server_options *options,
                          struct stackring_server **server, struct stackring_error *error);

/* `symbolizer` is on the reader of the sampler's ring. Both must outlive the server. */
void stackring_server_start(struct stackring_server *server, struct stackring_sampler *sampler,
                            struct stackring_symbolizer *symbolizer);

/* Polls readable when stackring_server_poll() has work. The server owns it. */
int stackring_server_fd(const struct stackring_server *server);

/* Answers a bounded number of requests, and never waits. Call it between batches. */
void stackring_server_poll(struct stackring_server *server);

/* Copies the reader's current batch to each client, or counts it as lost to one that is behind. */
void stackring_server_write(struct stackring_server *server,
                            const struct stackring_record *const *records, size_t count);

/* Ends each client's stream in good order, and removes the socket. They can still read the rest. */
void stackring_server_close(struct stackring_server *server);

#ifdef __cplusplus
}
#endif

#endif
