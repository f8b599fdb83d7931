/*
 * One status line on standard error, which is rewritten in place while something takes long. Any
 * thread may call these, and neither changes errno.
 */
#pragma once

/*
 * Draws the line, with control characters escaped, and cut to the terminal's width. It does nothing
 * unless standard error is a terminal, during the process's first half second, or within a tenth of
 * a second of the last drawing. So it is cheap enough to call for each batch of records.
 */
__attribute__((format(printf, 1, 2))) void progress_show(const char *format, ...);

/* Erases the line, if there is one. Call it before anything else is written to the terminal. */
void progress_clear(void);
