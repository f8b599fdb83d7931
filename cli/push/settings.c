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

static char *trimmed(char *text)
{
    size_t length = strlen(text += strspn(text, " \t"));

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* A bad value gets a warning, and counts as unset: so says OpenTelemetry's specification. */
static const char *checked(const char *name, const char *(*fault_in)(const char *value))
{
    const char *value = variable(name), *fault = value ? fault_in(value) : NULL;

    if (fault)
        say("warning: %s is ignored, as %s", name, fault);
    return fault ? NULL : value;
}

#define SETTING(name, fault_in)                                                                    \
    (checked(PREFIX "PROFILES_" name, fault_in) ?: checked(PREFIX name, fault_in))

/* NULL if an escape in it is malformed. */
static char *unescaped(char *text)
{
    for (const char *at = text; (at = strchr(at, '%')); at++)
        if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
            return NULL;
    return needed(libcurl.easy_unescape(NULL, trimmed(text), 0, NULL));
}

/* Returns what is wrong with the pair, or NULL. Without `settings`, it only checks that. */
typedef const char *pair_taker(struct settings *settings, const char *key, const char *value);

/* "KEY=VALUE,KEY=VALUE", each percent-encoded. No message shows them: they may be secret. */
static const char *read_pairs(struct settings *settings, const char *list, pair_taker *take)
{
    char *copy = needed(strdup(list ?: "")), *rest = copy;
    const char *fault = NULL;

    for (size_t count = 0; rest && !fault;) {
        char *entry = trimmed(strsep(&rest, ","));

        if (!*entry)
            continue;

        char *key = unescaped(strsep(&entry, "=")), *value = entry ? unescaped(entry) : NULL;

        if (!key || !*key || !value)
            fault = "an entry is not KEY=VALUE; write ',' and '%' in a value as %2C and %25";
        else if (++count == MAX_ATTRIBUTES)
            fault = "it has too many entries; give up to 255";
        else
            fault = take(settings, key, value);
        libcurl.free(key);
        libcurl.free(value);
    }
    free(copy);
    return fault;
}

static const char *add_header(struct settings *settings, const char *key, const char *value)
{
    if (strpbrk(key, ": \r\n") || strpbrk(value, "\r\n"))
        return "a header has a character that HTTP forbids; mend it";
    if (settings) {
        char *line = joined(key, *value ? ": " : ";", value);

        settings->headers = needed(libcurl.slist_append(settings->headers, line));
        free(line);
    }
    return NULL;
}

static const char *add_attribute(struct settings *settings, const char *key, const char *value)
{
    if (strchr(key, '='))
        return "a key has '=' in it; choose another";
    if (settings)
        settings->attributes[settings->attribute_count++] = joined(key, "=", value);
    return NULL;
}

static const char *fault_in_headers(const char *list)
{
    return read_pairs(NULL, list, add_header);
}

static const char *fault_in_attributes(const char *list)
{
    return read_pairs(NULL, list, add_attribute);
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

/* To go on without it would trust other servers than the user means to, or get no access. */
static const char *must_be_readable(const char *path)
{
    if (access(path, R_OK) != 0)
        usage_error("cannot read %s: %m; mend the " PREFIX "* variable that names it", path);
    return NULL;
}

static bool is_word(const char *text, const char *word)
{
    char *copy = needed(strdup(text));
    bool is_same = strcasecmp(trimmed(copy), word) == 0;

    free(copy);
    return is_same;
}

static const char *fault_in_timeout(const char *text)
{
    char *end;
    long milliseconds = strtol(text, &end, 10);

    return end == text || !is_word(end, "") || milliseconds < 0 || milliseconds > INT32_MAX
               ? "it is not a number of milliseconds; give one such as 10000"
               : NULL;
}

static const char *fault_in_compression(const char *text)
{
    return is_word(text, "gzip") || is_word(text, "none") ? NULL : "it is neither gzip nor none";
}

static const char *fault_in_protocol(const char *text)
{
    return is_word(text, "http/protobuf") ? NULL : "push speaks only http/protobuf";
}

static void read_transport(struct settings *settings)
{
    settings->timeout_ms = strtol(SETTING("TIMEOUT", fault_in_timeout) ?: "10000", NULL, 10);
    settings->gzip = is_word(SETTING("COMPRESSION", fault_in_compression) ?: "gzip", "gzip");
    (void)SETTING("PROTOCOL", fault_in_protocol);
    settings->certificate = SETTING("CERTIFICATE", must_be_readable);
    settings->client_certificate = SETTING("CLIENT_CERTIFICATE", must_be_readable);
    settings->client_key = SETTING("CLIENT_KEY", must_be_readable);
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
    read_pairs(settings, SETTING("HEADERS", fault_in_headers), add_header);
    read_pairs(settings, checked("OTEL_RESOURCE_ATTRIBUTES", fault_in_attributes), add_attribute);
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
