#include "sampler/runtime/functions.h"

#include "sampler/kernel/answers.h"
#include "sampler/runtime/line_tables.h"

#include <stdio.h>

/* `runtime` is NULL for a module that all runtimes share. */
static struct module *define_module(struct functions *functions, const char *language,
                                    const struct runtime *runtime)
{
    struct encoder *encoder = &functions->output->encoder;
    char path[64];

    snprintf(path, sizeof path, "[%s]", language);

    struct module *module = stackring_module_create(functions->modules, path);

    if (!module)
        return NULL;

    struct stackring_module head = {.id = module->id, .kind = STACKRING_MODULE_RUNTIME};

    stackring_encode_head(encoder, STACKRING_RECORD_MODULE, &head, sizeof head);
    stackring_output_path(functions->output, path);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_LANGUAGE, language);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_FRAME_TYPE,
                          runtime ? runtime->frame_type : "");
    if (runtime && runtime->standard_library)
        stackring_encode_text(encoder, STACKRING_ATTRIBUTE_STANDARD_LIBRARY,
                              runtime->standard_library);
    stackring_output_send(functions->output);
    return module;
}

/* All runtimes share the tables for their stubs and their synthetic frames. NULL on failure. */
static struct intern_table *table_for(struct functions *functions,
                                      const struct attached_runtime *attached,
                                      const struct sr_function *function)
{
    struct cohort *cohort = stackring_cohort_for(&functions->cohorts, attached, function->sharing);
    const struct runtime *runtime = attached->file->runtime;
    uint8_t kind = (uint8_t)function->kind;
    bool is_own = kind == attached->shared.kind;
    struct intern_table added = {is_own ? runtime->language : stackring_frame_kind_name(kind),
                                 .next_address = 1};

    if (!cohort)
        return NULL;
    vector_for_each (table, &cohort->tables)
        if (strcmp(table->language, added.language) == 0)
            return table;
    if (!allocated(functions->common, vector_reserve(&cohort->tables, 1)) ||
        !(added.module = define_module(functions, added.language, is_own ? runtime : NULL)))
        return NULL;
    cohort->tables.items[cohort->tables.count++] = added;
    return vector_last(&cohort->tables);
}

/* A small ring could not hold a long text. */
static void encode_name(struct functions *functions, const char *text)
{
    char cut[SR_MAX_NAME];

    snprintf(cut, sizeof cut, "%.*s", (int)(functions->programs->config.ring_size / 8), text);
    stackring_encode_text(&functions->output->encoder, STACKRING_ATTRIBUTE_NAME, cut);
}

/* The id of a text in the stream, which gets its record the first time. 0 if it is empty. */
static uint32_t string_id(struct functions *functions, struct intern_table *table, const char *text)
{
    size_t known = table->strings.entries.count;
    int index = *text ? stackring_intern(&table->strings, text, strlen(text)) : -1;
    struct stackring_string head = {.module = table->module->id, .id = (uint32_t)index + 1};

    if (!*text || !allocated(functions->common, index >= 0))
        return 0;
    if ((size_t)index == known) {
        stackring_encode_head(&functions->output->encoder, STACKRING_RECORD_STRING, &head,
                              sizeof head);
        encode_name(functions, text);
        stackring_output_send(functions->output);
    }
    return head.id;
}

/* All that tells a function from another. It starts with its scopes, as the stream will have them.
 */
static bool flatten(struct functions *functions, struct intern_table *table,
                    const struct description *description, byte_vector *bytes)
{
    const char *name = description_text(description, description->name);
    uint32_t sizes[] = {(uint32_t)description->scopes.entries.count,
                        (uint32_t)description->rows.count, description->flags};

    for (size_t i = 0; i < description->scopes.entries.count; i++) {
        struct stackring_scope scope =
            *(const struct stackring_scope *)interned_bytes(&description->scopes, i);

        scope.function = string_id(functions, table, description_text(description, scope.function));
        scope.file = string_id(functions, table, description_text(description, scope.file));
        if (!vector_append(bytes, &scope, sizeof scope))
            return false;
    }
    return vector_append(bytes, description->rows.items,
                         description->rows.count * sizeof *description->rows.items) &&
           vector_append(bytes, name, strlen(name)) && vector_append(bytes, sizes, sizeof sizes);
}

/* Gives a new function its addresses. 0 if there are none left. */
static uint64_t add_function(struct functions *functions, struct intern_table *table, uint8_t kind,
                             const struct description *description,
                             const struct stackring_scope *scopes)
{
    uint64_t used = vector_last(&description->rows)->last + 1ULL, size = 1;

    while (size < used)
        size *= 2;

    struct stackring_symbol symbol = {.module = table->module->id,
                                      .address = (table->next_address + 2 * size - 1) & -(2 * size),
                                      .size = size};

    if (symbol.address + 2 * size > SR_MAX_ADDRESS)
        return 0;
    table->next_address = symbol.address + size;
    stackring_encode_head(&functions->output->encoder, STACKRING_RECORD_SYMBOL, &symbol,
                          sizeof symbol);
    encode_name(functions, description_text(description, description->name));
    stackring_output_send(functions->output);
    stackring_line_tables_send(functions->output, symbol.module, symbol.address, description,
                               scopes);
    return sr_function_range(kind, symbol.module, symbol.address, size);
}

static uint64_t define(struct functions *functions, struct intern_table *table, uint8_t kind,
                       const struct description *description)
{
    byte_vector flat = {0};
    int index = !description->is_out_of_memory && vector_reserve(&table->ranges, 1) &&
                        flatten(functions, table, description, &flat)
                    ? stackring_intern(&table->functions, flat.items, flat.count)
                    : -ENOMEM;

    if ((size_t)index == table->ranges.count)
        table->ranges.items[table->ranges.count++] =
            add_function(functions, table, kind, description, (const void *)flat.items);
    vector_free(&flat);
    return allocated(functions->common, index >= 0) ? table->ranges.items[index] : 0;
}

uint64_t stackring_function_range(struct functions *functions,
                                  const struct attached_runtime *runtime,
                                  const struct sr_function *function, struct memory *memory)
{
    /* Samples that were taken before the answer was entered ask again. */
    uint64_t range = stackring_answer_find(functions->programs, function->key);
    uint8_t kind = (uint8_t)function->kind;
    struct intern_table *table = runtime && !range ? table_for(functions, runtime, function) : NULL;
    struct description description = {0};

    /* One sample can bring very many functions, and the tables are trimmed only between samples. */
    if (table &&
        stackring_cohorts_bytes(&functions->cohorts) < 2 * functions->common->shares.functions &&
        runtime->file->runtime->describe(runtime, function, memory, &description))
        range = define(functions, table, kind, &description);
    stackring_description_free(&description);
    /* An id may reach the kernel only after its definition has reached the ring. */
    if (range && output_is_idle(functions->output))
        stackring_answer_enter(functions->programs, function->key, range);
    /* Only its module says what language such a frame is in. */
    return range
               ?: sr_function_range(
                      kind, table && kind == STACKRING_FRAME_MANAGED ? table->module->id : 0, 0, 1);
}
