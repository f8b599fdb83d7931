/* Where and how to export, from the command line and the standard OTEL_* variables. */
#pragma once

#include "cli/push/libcurl.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_ATTRIBUTES = 256
};

struct settings {
    char *url;
    char *shown_url; /* without a password or a query */
    struct curl_slist *headers;
    const char *certificate, *client_certificate, *client_key;
    long timeout_ms;
    bool gzip;
    char *attributes[MAX_ATTRIBUTES]; /* each KEY=VALUE; of two for a key, the later counts */
    size_t attribute_count;
};

/* `url` may be NULL. Exits on a mistake. */
void settings_read(struct settings *settings, const char *url);
void settings_free(struct settings *settings);
