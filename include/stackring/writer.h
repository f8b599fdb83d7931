/* Writes a stream to a capture. Links against liburing and libelf. */
#ifndef STACKRING_WRITER_H
#define STACKRING_WRITER_H

#include <stackring/reader.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_writer;

struct stackring_writer_options {
    size_t size; /* of this struct */
    /*
     * The capture keeps the name of each function that has a frame in it, so that it outlives the
     * files. This call supplies a module's file: a descriptor, which the writer then owns, or a
     * negative value to have it opened by its path. Optional.
     */
    int (*open_module)(void *context, uint16_t id);
    void *context;
};

/*
 * Starts a capture of `reader`'s stream on a duplicate of `fd`, with the definitions that are live
 * now. Call it between batches. The reader must outlive the writer.
 */
int stackring_writer_open(int fd, const struct stackring_reader *reader,
                          const struct stackring_writer_options *options,
                          struct stackring_writer **writer, struct stackring_error *error);

/*
 * Copies the reader's current batch. The bytes go out in the background, at each watermark at the
 * latest; the call waits for the disk only when 64 MiB are queued, or if io_uring is blocked.
 */
int stackring_writer_write(struct stackring_writer *writer,
                           const struct stackring_record *const *records, size_t count,
                           struct stackring_error *error);

/* Writes out what is queued, and frees the writer whether or not that works. */
int stackring_writer_close(struct stackring_writer *writer, struct stackring_error *error);

#ifdef __cplusplus
}
#endif

#endif
