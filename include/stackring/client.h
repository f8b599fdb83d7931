/* Talks to `stackring serve`. Needs no privilege, and no library but libc. */
#ifndef STACKRING_CLIENT_H
#define STACKRING_CLIENT_H

#include <stackring/protocol.h>
#include <stackring/sampler.h>
#include <stackring/writer.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_client;

/* Connects. This call, and each later one, waits for the server for up to 30 seconds. */
int stackring_client_open(const char *socket_path, struct stackring_client **client,
                          struct stackring_error *error);

/* The same with another limit; 0 selects that default. After -ETIMEDOUT, connect again. */
int stackring_client_open_with_timeout(const char *socket_path, uint32_t timeout_ms,
                                       struct stackring_client **client,
                                       struct stackring_error *error);

/* Hangs up. Readers that it has attached go on. */
void stackring_client_close(struct stackring_client *client);

/* Opens a reader on a new ring of its own, of at least `ring_size` bytes; 0 gives 4 MiB. */
int stackring_client_attach(struct stackring_client *client, uint64_t ring_size,
                            struct stackring_reader **reader, struct stackring_error *error);

/*
 * The same for a ring that has a name, and outlives its reader. If this user has had one of that
 * name, the stream goes on from its last stackring_reader_commit(): each sample since then is
 * delivered again, or counted as lost. A reader that still has the ring is cut off. Returns 1 if
 * the ring was resumed, and 0 if it is new.
 */
int stackring_client_resume(struct stackring_client *client, const char *name, uint64_t ring_size,
                            struct stackring_reader **reader, struct stackring_error *error);

/* Ends this user's ring of that name, and frees what the server keeps for it. */
int stackring_client_forget_ring(struct stackring_client *client, const char *name,
                                 struct stackring_error *error);

/* These do what the sampler's calls do. They are for the server's owner; others get -EPERM. */
int stackring_client_add_target(struct stackring_client *client,
                                const struct stackring_target_options *options,
                                struct stackring_error *error);
int stackring_client_remove_target(struct stackring_client *client, int id,
                                   struct stackring_error *error);
int stackring_client_next_target(struct stackring_client *client, int after,
                                 struct stackring_target_info *info, struct stackring_error *error);
int stackring_client_enable_event(struct stackring_client *client,
                                  const struct stackring_event_options *options,
                                  struct stackring_error *error);
int stackring_client_disable_event(struct stackring_client *client, int id,
                                   struct stackring_error *error);
int stackring_client_disable_target_event(struct stackring_client *client, int id, int target,
                                          struct stackring_error *error);
int stackring_client_connect(struct stackring_client *client,
                             const struct stackring_connection *connection,
                             struct stackring_error *error);
int stackring_client_set_trace_map(struct stackring_client *client, int map_fd,
                                   struct stackring_error *error);
int stackring_client_open_file(struct stackring_client *client, const char *id,
                               struct stackring_error *error);
int stackring_client_flush(struct stackring_client *client, struct stackring_error *error);
int stackring_client_stop(struct stackring_client *client, struct stackring_error *error);

/* For the owner. Returns how many counters there are, valid until the client's next call. */
int stackring_client_counters(struct stackring_client *client,
                              const struct stackring_counter **counters,
                              struct stackring_error *error);

/* For the owner. Chooses the names that go into every client's stream: an enum stackring_names. */
int stackring_client_set_names(struct stackring_client *client, uint32_t names,
                               struct stackring_error *error);

#ifdef __cplusplus
}
#endif

#endif
