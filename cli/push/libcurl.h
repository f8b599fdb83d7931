/*
 * libcurl, loaded only by `push`. It brings some thirty libraries, which would double the start-up
 * of every other command and add 4 MB to a recording.
 */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(X)                                                                       \
    X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_setopt) X(easy_strerror)   \
    X(easy_unescape) X(free) X(slist_append) X(slist_free_all)                                     \
    X(url) X(url_cleanup) X(url_get) X(url_set)
/* clang-format on */

#define LIBCURL_POINTER(name) __typeof__(curl_##name) *(name);
extern struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_POINTER)
} libcurl;

/* Says why, if it fails. */
bool libcurl_load(void);
