/*
 * The terminal as a screen. It is given back as it was on every way out: a return, a fatal signal,
 * and a suspension. Whatever else is written for the terminal meanwhile is shown afterwards.
 */
#pragma once

#include <stdbool.h>

enum key {
    KEY_NONE = 0,
    KEY_UP = 0x100,
    KEY_DOWN,
    KEY_FORWARD, /* Enter, or the right arrow */
    KEY_BACK,    /* Escape, Backspace, or the left arrow */
    KEY_GONE,    /* the terminal has been closed */
};

struct screen_size {
    unsigned rows, columns;
};

/* Whether standard input and output are a terminal that can be drawn on. */
bool terminal_is_usable(void);

/* Makes the file that holds back such output, and returns its descriptor. Says what went wrong. */
int terminal_open_backlog(void);

void terminal_enter(void);
void terminal_leave(void);

/* Writes out the backlog so far. */
void terminal_show_backlog(void);

/* Whether the screen has to be drawn again, after a change of size or a suspension. */
bool terminal_needs_drawing(void);

struct screen_size terminal_size(void);

/* Reads what has been typed, and calls `take` with each character or enum key. */
void terminal_read_keys(void (*take)(void *context, int key), void *context);
