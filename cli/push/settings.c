#include "cli/push/settings.h"

#include "cli/cli.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "OTEL_EXPORTER_OTLP_"
#define SIGNAL_PATH "v1development/profiles"

static void *needed(void *memory)
{
    if (!memory) {
        say("out of memory; free some");
        exit(EXIT_FAILURE);
    }
    return memory;
}

static char *joined(const char *first, const char *between, const char *second)
{
    char *text;

    return needed(asprintf(&text, "%s%s%s", first, between, second) < 0 ? NULL : text);
}

/* An empty variable counts as unset. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

#define SETTING(name) (variable(PREFIX "PROFILES_" name) ?: variable(PREFIX name))

static char *trimmed(char *text)
{
    size_t length = strlen(text += strspn(text, " \t"));

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* "KEY=VALUE,KEY=VALUE", each percent-encoded. The message leaves them out: they may be secret. */
static void read_pairs(struct settings *settings, const char *name, const char *list,
                       void (*take)(struct settings *settings, const char *key, const char *value))
{
    char *copy = needed(strdup(list ?: "")), *rest = copy;

    for (int position = 1; rest; position++) {
        char *value = trimmed(strsep(&rest, ","));

        if (!*value)
            continue;

        char *key = trimmed(strsep(&value, "="));

        if (!value || !*key)
            usage_error("entry %d of %s is not KEY=VALUE; write a comma in a value as %%2C",
                        position, name);
        key = needed(libcurl.easy_unescape(NULL, key, 0, NULL));
        value = needed(libcurl.easy_unescape(NULL, trimmed(value), 0, NULL));
        take(settings, key, value);
        libcurl.free(key);
        libcurl.free(value);
    }
    free(copy);
}

static void add_header(struct settings *settings, const char *key, const char *value)
{
    if (strpbrk(key, ": \r\n") || strpbrk(value, "\r\n"))
        usage_error("the header '%s' has a character that HTTP forbids; mend " PREFIX "HEADERS",
                    key);

    char *line = joined(key, *value ? ": " : ";", value);

    settings->headers = needed(libcurl.slist_append(settings->headers, line));
    free(line);
}

static void add_attribute(struct settings *settings, const char *key, const char *value)
{
    if (settings->attribute_count == MAX_ATTRIBUTES)
        usage_error("OTEL_RESOURCE_ATTRIBUTES has more than %d entries; give fewer",
                    MAX_ATTRIBUTES);
    settings->attributes[settings->attribute_count++] = joined(key, "=", value);
}

static char *part_of(CURLU *url, CURLUPart part)
{
    char *value = NULL;

    libcurl.url_get(url, part, &value, 0);

    char *copy = needed(strdup(value ?: ""));

    libcurl.free(value);
    return copy;
}

static void read_url(struct settings *settings, const char *given)
{
    const char *base = variable(PREFIX "ENDPOINT"), *exact = variable(PREFIX "PROFILES_ENDPOINT");
    const char *text = given ?: exact ?: base;
    CURLU *url = needed(libcurl.url());

    if (!text)
        usage_error("there is nowhere to push to; give --otlp URL, such as http://localhost:4318");
    if ((strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0) ||
        libcurl.url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
        usage_error("the collector's address is not a URL; give one such as http://localhost:4318");

    char *path = part_of(url, CURLUPART_PATH);
    size_t length = strlen(path);
    char *whole = joined(path, length && path[length - 1] == '/' ? "" : "/", SIGNAL_PATH);

    if (given ? length <= 1 || path[length - 1] == '/' : !exact)
        libcurl.url_set(url, CURLUPART_PATH, whole, 0);
    settings->url = part_of(url, CURLUPART_URL);
    libcurl.url_set(url, CURLUPART_USER, NULL, 0);
    libcurl.url_set(url, CURLUPART_PASSWORD, NULL, 0);
    libcurl.url_set(url, CURLUPART_QUERY, NULL, 0);
    settings->shown_url = part_of(url, CURLUPART_URL);
    free(whole);
    free(path);
    libcurl.url_cleanup(url);
}

static const char *readable(const char *path)
{
    if (path && access(path, R_OK) != 0)
        usage_error("cannot read %s: %m; mend the " PREFIX "* variable that names it", path);
    return path;
}

static void read_transport(struct settings *settings)
{
    const char *timeout = SETTING("TIMEOUT") ?: "10000", *compression = SETTING("COMPRESSION");
    const char *protocol = SETTING("PROTOCOL") ?: "http/protobuf";
    char *end;

    settings->timeout_ms = strtol(timeout, &end, 10);
    if (*end || settings->timeout_ms < 0 || settings->timeout_ms > INT32_MAX)
        usage_error(PREFIX "TIMEOUT cannot be '%s'; give a number of milliseconds", timeout);
    settings->gzip = !compression || strcasecmp(compression, "gzip") == 0;
    if (!settings->gzip && strcasecmp(compression, "none") != 0)
        usage_error(PREFIX "COMPRESSION cannot be '%s'; give gzip or none", compression);
    if (strcasecmp(protocol, "http/protobuf") != 0)
        say("warning: " PREFIX "PROTOCOL is %s, but push speaks only http/protobuf", protocol);
    settings->certificate = readable(SETTING("CERTIFICATE"));
    settings->client_certificate = readable(SETTING("CLIENT_CERTIFICATE"));
    settings->client_key = readable(SETTING("CLIENT_KEY"));
}

void settings_read(struct settings *settings, const char *url)
{
    *settings = (struct settings){0};
    read_url(settings, url);
    read_transport(settings);
    add_header(settings, "Content-Type", "application/x-protobuf");
    if (settings->gzip)
        add_header(settings, "Content-Encoding", "gzip");
    /* This tells libcurl not to wait for leave to send a large body. */
    settings->headers = needed(libcurl.slist_append(settings->headers, "Expect:"));
    read_pairs(settings, PREFIX "HEADERS", SETTING("HEADERS"), add_header);
    read_pairs(settings, "OTEL_RESOURCE_ATTRIBUTES", getenv("OTEL_RESOURCE_ATTRIBUTES"),
               add_attribute);
    if (variable("OTEL_SERVICE_NAME"))
        add_attribute(settings, "service.name", variable("OTEL_SERVICE_NAME"));
}

void settings_free(struct settings *settings)
{
    free(settings->url);
    free(settings->shown_url);
    libcurl.slist_free_all(settings->headers);
    while (settings->attribute_count)
        free(settings->attributes[--settings->attribute_count]);
}
