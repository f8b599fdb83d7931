#include "base/text.h"

#include <stackring/reader.h>

#include <iconv.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* The length of the UTF-8 character at `text`, or 0. Unlike mbrtowc(), iconv() needs no locale. */
static size_t decode(const char *text, wchar_t *character)
{
    char *in = (char *)text, *out = (char *)character;
    size_t in_left = strnlen(text, MB_LEN_MAX), out_left = sizeof *character;
    iconv_t converter = iconv_open("WCHAR_T", "UTF-8");

    if ((intptr_t)converter == -1)
        return 0;
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
    return out_left == 0 && *character <= 0x10ffff ? (size_t)(in - text) : 0;
}

static bool is_plain(wchar_t character, enum text_style style)
{
    /* The last two ranges end a line, or reverse the text around them. */
    bool control = character < 0x20 || (character >= 0x7f && character < 0xa0) ||
                   (character >= 0x2028 && character <= 0x202e) ||
                   (character >= 0x2066 && character <= 0x2069);

    return style == TEXT_UTF8 || !(control || (style == TEXT_FOLDED && character == ';'));
}

char *stackring_text_escape(const char *text, enum text_style style, char *buffer, size_t size)
{
    size_t used = 0;

    if (size == 0)
        return buffer;
    while (*text) {
        wchar_t character = (unsigned char)*text;
        size_t length = character < 0x80 ? 1 : decode(text, &character);
        bool plain = length && is_plain(character, style);

        if (used + (plain ? length : TEXT_GROWTH) >= size)
            break;
        if (plain) {
            while (length--)
                buffer[used++] = *text++;
        } else {
            used += (size_t)sprintf(buffer + used, "\\x%02x", (unsigned char)*text++);
        }
    }
    buffer[used] = '\0';
    return buffer;
}

void stackring_text_print_json(const char *json, FILE *out)
{
    const char *unwritten = json;

    for (size_t length; *json; json += length) {
        wchar_t character = (unsigned char)*json;

        length = character < 0x80 ? 1 : decode(json, &character) ?: 1;
        if (is_plain(character, TEXT_TERMINAL))
            continue;
        fwrite(unwritten, 1, (size_t)(json - unwritten), out);
        fprintf(out, "\\u%04x", (unsigned)character);
        unwritten = json + length;
    }
    fputs(unwritten, out);
}

size_t stackring_text_plain_length(const char *text)
{
    const char *end = text;

    while (*end >= ' ' && *end <= '~' && *end != ';')
        end++;
    return (size_t)(end - text);
}

char *stackring_text_copy(const char *text, enum text_style style)
{
    size_t size = TEXT_GROWTH * strlen(text) + 1;
    char *buffer = malloc(size);

    return buffer ? stackring_text_escape(text, style, buffer, size) : NULL;
}

char *stackring_text_hex(const void *bytes, size_t size, char *buffer)
{
    for (size_t i = 0; i < 2 * size; i++)
        buffer[i] =
            "0123456789abcdef"[((const unsigned char *)bytes)[i / 2] >> (i % 2 ? 0 : 4) & 15];
    buffer[2 * size] = '\0';
    return buffer;
}

char *stackring_escape(const char *text, char *buffer, size_t size)
{
    return stackring_text_escape(text, TEXT_TERMINAL, buffer, size);
}
