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

/* Each call on a client waits for the server's reply, for up to 30 seconds. */
int stackring_client_open(const char *socket_path, struct stackring_client **client,
                          struct stackring_error *error);

/* Readers that it has attached go on. */
void stackring_client_close(struct stackring_client *client);

/* Opens a reader on a new ring of its own, of at least `ring_size` bytes; 0 gives 4 MiB. */
int stackring_client_attach(struct stackring_client *client, uint64_t ring_size,
                            struct stackring_reader **reader, struct stackring_error *error);

/* The rest are for the server's owner, and give others -EPERM. They do as the sampler's calls do.
 */
int stackring_client_add_target(struct stackring_client *client,
                                const struct stackring_target_options *options,
                                struct stackring_error *error);
int stackring_client_remove_target(struct stackring_client *client, int id,
                                   struct stackring_error *error);
int stackring_client_enable_event(struct stackring_client *client,
                                  const struct stackring_event_options *options,
                                  struct stackring_error *error);
int stackring_client_disable_event(struct stackring_client *client, int id,
                                   struct stackring_error *error);
int stackring_client_connect(struct stackring_client *client,
                             const struct stackring_connection *connection,
                             struct stackring_error *error);
int stackring_client_set_trace_map(struct stackring_client *client, int map_fd,
                                   struct stackring_error *error);
int stackring_client_flush(struct stackring_client *client, struct stackring_error *error);
int stackring_client_stop(struct stackring_client *client, struct stackring_error *error);

/* Returns how many there are. They are valid until the client's next call. */
int stackring_client_counters(struct stackring_client *client,
                              const struct stackring_counter **counters,
                              struct stackring_error *error);

/* Chooses the names that go into every client's stream: an enum stackring_names. */
int stackring_client_set_names(struct stackring_client *client, uint32_t names,
                               struct stackring_error *error);

#ifdef __cplusplus
}
#endif

#endif
