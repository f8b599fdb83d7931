/* What a process says of itself: as a process context's payload, and as a list in a variable. */
#include "bpf/contract/context.h"
#include "sampler/identity/payload.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct resource resource = {.most_bytes = MAX_RESOURCE_BYTES};
    struct payload payload = {&resource};
    char *list = strndup((const char *)data, size);
    size_t texts = 0;

    stackring_payload_decode(&payload, data, size);
    stackring_resource_add_list(&resource, list);
    vector_for_each (byte, &resource.labels)
        texts += !*byte;
    REQUIRE(texts == 2 * resource.types.count && resource.types.count <= MAX_PROCESS_LABELS);
    REQUIRE(resource.labels.count <= MAX_RESOURCE_BYTES && payload.keys.count % SR_KEY_WORDS == 0);
    vector_free(&payload.keys);
    stackring_resource_free(&resource);
    free(list);
    return 0;
}
