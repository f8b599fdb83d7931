/* Reads a process context by the protocol of OTEP 4719. */
#include "sampler/identity/identity.h"
#include "sampler/identity/payload.h"

enum {
    CONTEXT_VERSION = 2,
    MAX_PAYLOAD = 1 << 20,
};

/* It is all zeros if it cannot be read. */
static bool read_header(const struct process *process, struct memory *memory,
                        struct sr_context_header *header)
{
    *header = (struct sr_context_header){0};
    memory_refresh(memory, process->context.address, sizeof *header);
    return process->context.address &&
           memory_read(memory, process->context.address, header, sizeof *header);
}

bool stackring_context_is_there(const struct process *process, struct memory *memory)
{
    struct sr_context_header header;

    return read_header(process, memory, &header) && header.signature == SR_CONTEXT_SIGNATURE;
}

bool stackring_context_has_changed(const struct process *process, struct memory *memory)
{
    struct sr_context_header header;

    read_header(process, memory, &header);
    return header.published_ns != process->context.published_ns;
}

static void keep_keys(struct identities *identities, struct process *process,
                      struct payload *payload)
{
    struct processes *processes = identities->processes;
    word_vector *keys = &process->context.keys;

    process->context.searched_mappings = 0;
    process->context.has_thread_contexts = payload->schema == SCHEMA_TLS;
    if (payload->schema == SCHEMA_OTHER)
        stackring_identity_warn(identities, process, TROUBLE_SCHEMA);
    if (!allocated(identities->common, processes->bytes < identities->common->shares.mappings))
        return;
    processes->bytes += sizeof(uint64_t) * (payload->keys.count - keys->count);
    vector_free(keys);
    *keys = payload->keys;
    payload->keys = (word_vector){0};
}

/* False if it has changed meanwhile. The kernel then defers the next sample too. */
static bool read_payload(struct identities *identities, struct process *process,
                         struct memory *memory, const struct sr_context_header *header,
                         struct resource *resource)
{
    bool is_sound = header->version == CONTEXT_VERSION && header->payload_size <= MAX_PAYLOAD;
    void *bytes = is_sound ? malloc(header->payload_size + 1) : NULL;
    struct payload payload = {resource};

    if (is_sound && !allocated(identities->common, bytes))
        return false;
    memory_refresh(memory, header->payload, SIZE_MAX);
    is_sound = is_sound && memory_read(memory, header->payload, bytes, header->payload_size);

    bool has_changed = stackring_context_has_changed(process, memory);

    is_sound =
        is_sound && !has_changed && stackring_payload_decode(&payload, bytes, header->payload_size);
    if (is_sound)
        keep_keys(identities, process, &payload);
    else
        resource->labels.count = resource->types.count = 0;
    if (!is_sound && !has_changed)
        stackring_identity_warn(identities, process, TROUBLE_DAMAGED);
    vector_free(&payload.keys);
    free(bytes);
    return is_sound;
}

bool stackring_context_read(struct identities *identities, struct process *process,
                            struct memory *memory, struct resource *resource)
{
    struct sr_context_header header;
    bool is_mapped = read_header(process, memory, &header);

    process->context.published_ns = header.published_ns;
    /* One that has yet to be written is watched until it has a timestamp. */
    if (!is_mapped || (header.published_ns && header.signature != SR_CONTEXT_SIGNATURE))
        process->context.address = 0;
    return process->context.address && header.published_ns &&
           read_payload(identities, process, memory, &header, resource);
}
