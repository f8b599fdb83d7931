#include "libring/report/protobuf.h"
#include "base/minmax.h"

#include <zlib.h>

void stackring_pack(struct profile *profile, byte_vector *out, const ProtobufCMessage *message)
{
    if (vector_reserve(out, protobuf_c_message_get_packed_size(message)))
        out->count += protobuf_c_message_pack(message, out->items + out->count);
    else
        profile->out_of_memory = true;
}

static bool write_gzip(const byte_vector *bytes, FILE *out)
{
    const int gzip_window = 16 + MAX_WBITS;
    z_stream stream = {.next_in = bytes->items};
    uint8_t packed[32 << 10];
    int state = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY);

    while (state == Z_OK) {
        size_t left = bytes->count - stream.total_in;

        stream.avail_in = (uInt)MIN(left, UINT32_MAX);
        stream.next_out = packed;
        stream.avail_out = sizeof packed;
        state = deflate(&stream, left == stream.avail_in ? Z_FINISH : Z_NO_FLUSH);
        fwrite(packed, 1, sizeof packed - stream.avail_out, out);
    }
    deflateEnd(&stream);
    return state == Z_STREAM_END;
}

bool stackring_report_emit(struct stackring_report *report, byte_vector *bytes, bool gzip)
{
    bool done = !report->profile.out_of_memory && (!gzip || write_gzip(bytes, report->out));

    if (done && !gzip)
        fwrite(bytes->items, 1, bytes->count, report->out);
    vector_free(bytes);
    return done;
}
