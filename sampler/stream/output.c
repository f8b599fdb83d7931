#include "sampler/stream/output.h"
#include "base/minmax.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

/* Those that come in great numbers wait for a watermark, as samples do. */
static bool wakes_reader(uint16_t type)
{
    return type == STACKRING_RECORD_WATERMARK || type == STACKRING_RECORD_FINISH ||
           type == STACKRING_RECORD_HEADER || type == STACKRING_RECORD_WARNING ||
           type == STACKRING_RECORD_MODULE;
}

/* Returns 0, or the cause of the loss plus one. */
static int emit(const struct programs *programs, enum sr_request request,
                const struct stackring_record *record)
{
    if (record->length > programs->staging.size)
        return 1 + STACKRING_LOSS_TOO_LARGE;
    memcpy(programs->staging.start, (const uint8_t *)record + STACKRING_FRAMING_SIZE,
           record->length);

    int result =
        stackring_programs_request(programs, request, record->length, wakes_reader(record->type));

    return result < 0 ? 1 + STACKRING_LOSS_RING_BUSY : result;
}

void stackring_output_drain(struct output *output)
{
    while (output->sent < output->queue.count) {
        const struct stackring_record *record = (const void *)(output->queue.items + output->sent);

        if (emit(output->programs, SR_EMIT_RECORD, record) != 0)
            break;
        output->sent += record_size(record);
    }
    if (2 * output->sent >= output->queue.count) {
        vector_remove(&output->queue, 0, output->sent);
        output->sent = 0;
    }
}

bool stackring_output_send(struct output *output)
{
    const struct stackring_record *record = stackring_encoded(&output->encoder);

    if (record && output_is_idle(output) && emit(output->programs, SR_EMIT_RECORD, record) == 0)
        return true;
    return allocated(output->common,
                     record && vector_append(&output->queue, record, record_size(record)));
}

void stackring_output_sample(struct output *output, struct sr_counts *counts)
{
    const struct stackring_record *record = stackring_encoded(&output->encoder);
    int result = 1 + STACKRING_LOSS_BACKLOG;

    /* It may not overtake the definitions that it names. */
    stackring_output_drain(output);
    if (allocated(output->common, record))
        result = output_is_idle(output) ? emit(output->programs, SR_EMIT_SAMPLE, record)
                                        : 1 + STACKRING_LOSS_RING_FULL;
    if (result == 0)
        counts->written++;
    else
        counts->lost[result - 1]++;
}

void stackring_output_path(struct output *output, const char *path)
{
    size_t length = strlen(path), limit = MIN(output->programs->config.ring_size / 8, PATH_MAX);

    stackring_encode_text(&output->encoder, STACKRING_ATTRIBUTE_PATH,
                          path + (length > limit ? length - limit : 0));
}

void stackring_output_retire(struct output *output, uint16_t type, uint64_t id)
{
    struct stackring_retirement head = {.type = type, .id = id};

    stackring_encode_head(&output->encoder, STACKRING_RECORD_RETIREMENT, &head, sizeof head);
    stackring_output_send(output);
}

void stackring_output_warn(struct output *output, enum stackring_warning_code code, uint16_t module,
                           const char *format, ...)
{
    struct stackring_warning head = {.code = (uint16_t)code, .module = module};
    char message[640];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_text(logger_of(&output->common->options), STACKRING_LOG_WARNING, message);
    stackring_encode_head(&output->encoder, STACKRING_RECORD_WARNING, &head, sizeof head);
    stackring_encode_text(&output->encoder, STACKRING_ATTRIBUTE_MESSAGE, message);
    stackring_output_send(output);
}

void stackring_output_free(struct output *output)
{
    vector_free(&output->encoder.bytes);
    vector_free(&output->queue);
}
