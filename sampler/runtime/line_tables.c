#include "sampler/runtime/line_tables.h"
#include "base/minmax.h"

/* One record. It has only the scopes that its rows need, under numbers of its own. */
struct part {
    const struct stackring_scope *all;
    uint32_t *numbers; /* for each of `all`: its number in this record, or 0 */
    VECTOR(struct stackring_scope) scopes;
    VECTOR(struct stackring_row) rows;
    uint32_t start; /* the offset of its first address in the function's range */
};

/* A scope's callers come before it. */
static bool add_scope(struct part *part, uint32_t scope)
{
    uint32_t missing[STACKRING_MAX_LINES];
    size_t count = 0;

    for (; scope && !part->numbers[scope] && count < ARRAY_SIZE(missing);
         scope = part->all[scope - 1].caller)
        missing[count++] = scope;
    if (scope && !part->numbers[scope])
        return true;
    while (count--) {
        struct stackring_scope own = part->all[missing[count] - 1];

        own.caller = part->numbers[own.caller];
        if (!vector_push(&part->scopes, own))
            return false;
        part->numbers[missing[count]] = (uint32_t)part->scopes.count;
    }
    return true;
}

static void send_part(struct output *output, struct stackring_line_table head, struct part *part)
{
    head.address += part->start;
    head.size = vector_last(&part->rows)->last + 1ULL;
    stackring_encode_head(&output->encoder, STACKRING_RECORD_LINE_TABLE, &head, sizeof head);
    stackring_encode_attribute(&output->encoder, STACKRING_ATTRIBUTE_SCOPES, part->scopes.items,
                               part->scopes.count * sizeof *part->scopes.items);
    stackring_encode_attribute(&output->encoder, STACKRING_ATTRIBUTE_ROWS, part->rows.items,
                               part->rows.count * sizeof *part->rows.items);
    stackring_output_send(output);
    part->start += (uint32_t)head.size;
    part->scopes.count = part->rows.count = 0;
}

void stackring_line_tables_send(struct output *output, uint16_t module, uint64_t address,
                                const struct description *description,
                                const struct stackring_scope *scopes)
{
    const struct sr_config *config = &output->programs->config;
    size_t most_bytes = MIN(config->ring_size / 8, config->staging_size / 2);
    size_t numbers_size = (description->scopes.entries.count + 1) * sizeof(uint32_t);
    struct stackring_line_table head = {
        .module = module, .flags = description->flags, .address = address};
    /* Consecutive lines count from position 0, so the row for an unknown one is left out. */
    uint32_t first = description->flags & STACKRING_LINE_TABLE_CONSECUTIVE ? 1 : 0;
    struct part part = {scopes, calloc(1, numbers_size), .start = first};

    for (size_t i = first; i < description->rows.count; i++) {
        struct stackring_row row = description->rows.items[i];

        if (!allocated(output->common, part.numbers && add_scope(&part, row.scope) &&
                                           vector_push(&part.rows, (struct stackring_row){
                                                                       row.last - part.start,
                                                                       part.numbers[row.scope]})))
            break;
        if (i + 1 == description->rows.count ||
            part.scopes.count * sizeof *scopes + part.rows.count * sizeof row >= most_bytes) {
            send_part(output, head, &part);
            memset(part.numbers, 0, numbers_size);
        }
    }
    free(part.numbers);
    vector_free(&part.scopes);
    vector_free(&part.rows);
}
