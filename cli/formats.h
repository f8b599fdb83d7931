/* The names of the formats, as the command line gives them. */
#pragma once

/* The argument of --format. Exits on a mistake. */
const char *format_argument(void);

/* The format that a file's extension stands for, or NULL. Exits if it is one that none can fill. */
const char *format_of_file(const char *path);
