/*
 * Gives a sample the trace, span and labels of its thread context: see contract/context.h. All of
 * that is the process's own memory, and untrusted.
 *
 * The sampler finds the variable and the keys. Until it has, a sample is deferred, and takes along
 * whatever the thread's storage points to that looks like a record. The sampler picks the right
 * one.
 */
#pragma once

#include "bpf/sample/labels.h"
#include "bpf/sample/platform.h"

enum {
    MOST_ENTRIES = 64,          /* a record with more is left to the sampler */
    SEARCHED_STATIC_TLS = 4096, /* bytes */
    SEARCHED_DTV_WORDS = 64,
};

UNWIND_INLINE uint64_t read_user_word(void *unused, uint64_t address)
{
    return user_word(address);
}

/* The pointer that the current thread has at a place, or 0. */
GLOBAL uint64_t sr_read_tls(uint64_t place)
{
    uint64_t address = sr_tls_address((union sr_tls_place){.word = place},
                                      arch_thread_pointer(current_task()), read_user_word, NULL);

    return address ? user_word(address) : 0;
}

UNWIND_INLINE bool read_record(struct sr_thread_record *record, uint64_t address)
{
    return address && bpf_probe_read_user(record, sizeof *record, (const void *)address) == 0 &&
           record->valid == 1;
}

/* Where the entry after the one at `at` starts, or 0 if that one is not whole. */
UNWIND_INLINE uint64_t next_entry(const struct context_scratch *context, uint64_t at)
{
    uint64_t next = at + 2 + context->entries[at + 1];

    return next <= context->record.size ? next : 0;
}

/* Both of these return the next entry, as above. Of several entries for a key, the last counts. */
GLOBAL uint64_t sr_note_entry(uint32_t slot_id, uint64_t at)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || at > CONTEXT_ENTRY_BYTES)
        return 0;

    uint64_t next = next_entry(&slot->context, at);

    if (next)
        slot->context.last_entries[slot->context.entries[at]] = (uint16_t)at;
    return next;
}

/* Appends up to `length` bytes of a text, and a zero byte. False if the labels are full. */
GLOBAL int sr_add_label_text(uint32_t slot_id, uint64_t text, uint64_t length)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    /* The verifier knows only that the text ends within the slot, whose record goes on. */
    uint64_t at = slot ? slot->label_end : 0, end = 8ULL * SR_EARLY_ATTRIBUTE_WORDS;

    OPAQUE(at);
    if (!slot || at > end || at + length + 1 > slot->label_start + SR_CONTEXT_LABEL_BYTES)
        return false;

    char *into = (char *)slot->record.attributes + at;
    long size = bpf_probe_read_kernel_str(into, (uint32_t)AT_MOST(length, UINT8_MAX) + 1,
                                          (const void *)text);

    slot->label_end += (uint64_t)size;
    return size > 0;
}

GLOBAL uint64_t sr_add_entry(uint32_t slot_id, uint64_t at)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot || at > CONTEXT_ENTRY_BYTES)
        return 0;

    struct context_scratch *context = &slot->context;
    uint64_t next = next_entry(context, at), index = context->entries[at];
    const char *key = array_at(&sr_arena, context->keys + (uint32_t)index * SR_KEY_WORDS);

    if (!next || context->last_entries[index] != at || index >= context->key_count || !key || !*key)
        return next;
    if (context->labels++ == SR_CONTEXT_LABELS ||
        !sr_add_label_text(slot_id, as_number(slot, key), SR_LABEL_TEXT) ||
        !sr_add_label_text(slot_id, as_number(slot, &context->entries[at + 2]), next - at - 2))
        context->state = CONTEXT_UNREAD;
    return next;
}

GLOBAL int sr_add_context_labels(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return 0;

    uint64_t at = 0;

    for (int i = 0; i < MOST_ENTRIES && (at = sr_note_entry(slot_id, at)); i++)
        continue;
    slot->context.labels = 0;
    /* Only the sampler can join them to an event's own. */
    slot->context.state = at || slot->record.has_labels ? CONTEXT_UNREAD : CONTEXT_DONE;
    if (slot->context.state == CONTEXT_UNREAD)
        return 0;
    begin_labels(slot);
    for (int i = 0; i < MOST_ENTRIES && (at = sr_add_entry(slot_id, at)); i++)
        continue;
    if (slot->context.state == CONTEXT_UNREAD)
        slot->label_start = 0;
    else if (sr_end_labels(slot_id))
        slot->context.state = CONTEXT_HAS_LABELS;
    return 0;
}

GLOBAL int sr_is_unchanged(uint32_t watched)
{
    uint64_t address = arena_word(watched);

    return !address || user_word(address) == arena_word(watched + 1);
}

#define CONTEXT_WORD(first, field) ((first) + __builtin_offsetof(struct sr_context, field) / 8)

/*
 * For a process whose snapshot holds, and has a context. Reads the record, and adds its trace. Its
 * labels have to wait, as they come after all other attributes. Says whether it had a trace.
 */
GLOBAL int sr_read_thread_context(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (!slot)
        return false;

    struct context_scratch *context = &slot->context;
    uint32_t first = slot->known.snapshot.context;

    if (!sr_is_unchanged(CONTEXT_WORD(first, watched[0])) ||
        !sr_is_unchanged(CONTEXT_WORD(first, watched[1]))) {
        context->state = CONTEXT_UNREAD;
        return false;
    }

    uint64_t place = arena_word(CONTEXT_WORD(first, place));
    uint64_t address = place ? sr_read_tls(place) : 0;

    if (!read_record(&context->record, address))
        return false;

    uint64_t size = context->record.size;

    OPAQUE(size);
    if (size > CONTEXT_ENTRY_BYTES) {
        context->state = CONTEXT_UNREAD;
        return false;
    }
    context->keys = first + sizeof(struct sr_context) / 8;
    context->key_count = (uint32_t)arena_word(CONTEXT_WORD(first, key_count));
    if (size && bpf_probe_read_user(context->entries, (uint32_t)size,
                                    (const void *)(address + sizeof context->record)) == 0)
        context->state = CONTEXT_HAS_ENTRIES;
    return add_trace_ids(&slot->record, (const uint64_t *)&context->record);
}

/* Attaches what `address` points to, if that looks like a record. */
GLOBAL int sr_attach_record(uint32_t slot_id, uint64_t address, uint64_t place)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);

    if (slot && address >> 16 && !(address >> 56) && address % 2 == 0 &&
        read_record(&slot->context.record, address))
        sr_attach(slot_id, SR_ATTACHED_CONTEXT, place, address,
                  sizeof slot->context.record + slot->context.record.size);
    return 0;
}

/* Tries each word of a stretch of thread-local storage, which starts at a place. */
GLOBAL int sr_search_tls(uint32_t slot_id, uint64_t address, uint32_t offset, uint32_t entry)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    const uint32_t words = sizeof slot->context.words / 8;

    if (!slot || bpf_probe_read_user(slot->context.words, 8 * words, (const void *)address) != 0)
        return 0;
    NO_UNROLL
    for (uint32_t i = 0; i < words; i++) {
        uint64_t word = slot->context.words[i];

        if (word)
            sr_attach_record(slot_id, word, (uint32_t)(offset + 8 * i) | (uint64_t)entry << 32);
    }
    return 0;
}

/* Enough for either layout: glibc has the count before the vector, and musl in its first word. */
GLOBAL uint64_t sr_dtv_words(uint64_t vector)
{
    const uint64_t most_libraries = 4096;
    uint64_t glibc = user_word(vector - SR_GLIBC_DTV_ENTRY), musl = user_word(vector);

    glibc = glibc < most_libraries ? 2 * glibc + 1 : 0;
    return musl < most_libraries && musl >= glibc ? musl + 1 : glibc;
}

GLOBAL int sr_search_dynamic_tls(uint32_t slot_id, uint64_t vector, uint32_t entry)
{
    uint64_t block = user_word(vector + entry);

    return block + 1 > 1 << 16 ? sr_search_tls(slot_id, block, 0, entry) : 0;
}

/* For a sample that is being deferred. */
GLOBAL int sr_attach_thread_context(uint32_t slot_id)
{
    struct sr_slot *slot = array_at(&sr_slots, slot_id);
    uint32_t first = slot ? slot->known.snapshot.context : 0;
    uint64_t place = first ? arena_word(CONTEXT_WORD(first, place)) : 0;
    uint64_t thread_pointer = arch_thread_pointer(current_task());

    if (place)
        return sr_attach_record(slot_id, sr_read_tls(place), place);
    /* Static TLS lies below the thread pointer on x86-64, and above it on arm64. */
    NO_UNROLL
    for (uint32_t done = 0; done < SEARCHED_STATIC_TLS; done += sizeof slot->context.words) {
        int32_t offset = (int32_t)done - (ARCH.has_link_register ? 0 : SEARCHED_STATIC_TLS);

        sr_search_tls(slot_id, thread_pointer + (uint64_t)(int64_t)offset, (uint32_t)offset, 0);
    }

    uint64_t vector = user_word(thread_pointer + (uint64_t)sr_dtv_offset(false));
    uint64_t words = vector ? sr_dtv_words(vector) : 0;

    NO_UNROLL
    for (uint32_t i = 1; i < SEARCHED_DTV_WORDS; i++) {
        OPAQUE(words);
        if (i >= words)
            break;
        sr_search_dynamic_tls(slot_id, vector, 8 * i);
    }
    return 0;
}
