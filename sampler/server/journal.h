/*
 * What a server keeps so that a ring can be resumed: a private copy of the records that the client
 * has not committed, and a reader that has seen all those before them.
 */
#pragma once

#include "libring/writer/relay.h"

struct journal {
    struct stackring_reader *past;
    byte_vector records;
    size_t head;       /* bytes at the front of `records` that `past` has seen */
    uint64_t position; /* of the next, in the ring */
    size_t most;       /* bytes; past it, the oldest records are forgotten */
    struct map lost; /* by event: the samples and losses among those, until a commit covers them */
};

/* NULL when out of memory. The other calls then return false. */
struct journal *stackring_journal_open(size_t most);
void stackring_journal_close(struct journal *journal);

bool stackring_journal_add(struct journal *journal, const struct stackring_record *record);

/* The client has stored all before that position. One that has been passed already is ignored. */
bool stackring_journal_commit(struct journal *journal, uint64_t position);

/* Forgets what is too much, but nothing from that position on. */
bool stackring_journal_trim(struct journal *journal, uint64_t unread);

/*
 * Sends its records to `outlet` as a stream that begins at the last commit, and has `relay`, which
 * has made them, go on with that stream. The journal is then used up.
 */
bool stackring_journal_replay(struct journal *journal, struct outlet outlet, struct relay *relay);
