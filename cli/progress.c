#include "cli/progress.h"

#include <stackring/reader.h>

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    QUIET_START_MS = 500,
    REDRAW_MS = 100,
    DEFAULT_COLUMNS = 80,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t next_drawing_ms;
static bool is_shown;

static uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

__attribute__((constructor)) static void note_start(void)
{
    next_drawing_ms = now_ms() + QUIET_START_MS;
}

/*
 * How many bytes of `text` fit. A line that wrapped could not be rewritten, and some terminals wrap
 * as soon as the last column is filled. No UTF-8 character takes more columns than it has bytes.
 */
static int fitting_length(const char *text)
{
    struct winsize window;
    bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col;
    size_t length = strnlen(text, (has_width ? window.ws_col : DEFAULT_COLUMNS) - 1U);

    while (length && ((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    return (int)length;
}

static void draw(const char *raw)
{
    char safe[1024];

    stackring_escape(raw, safe, sizeof safe);
    fprintf(stderr, "\r%.*s\033[K", fitting_length(safe), safe);
    is_shown = true;
}

void progress_show(const char *format, ...)
{
    int saved_errno = errno;
    uint64_t now = now_ms();

    pthread_mutex_lock(&lock);
    if (now >= next_drawing_ms) {
        char raw[1024];
        va_list arguments;

        next_drawing_ms = now + REDRAW_MS;
        va_start(arguments, format);
        vsnprintf(raw, sizeof raw, format, arguments);
        va_end(arguments);
        if (isatty(STDERR_FILENO))
            draw(raw);
    }
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
}

void progress_clear(void)
{
    int saved_errno = errno;

    pthread_mutex_lock(&lock);
    if (is_shown)
        fputs("\r\033[K", stderr);
    is_shown = false;
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
}
