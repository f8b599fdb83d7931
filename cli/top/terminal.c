#include "cli/top/terminal.h"

#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* ECMA-48 with xterm's private modes: the alternate screen, the cursor, and the wrapping of lines.
 */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"

/* Signal handlers need these. */
static struct termios original;
static volatile sig_atomic_t is_entered, needs_drawing;
static int backlog = -1, real_error = -1;

bool terminal_is_usable(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
           strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

int terminal_open_backlog(void)
{
    FILE *file = tmpfile();

    backlog = file ? fcntl(fileno(file), F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (backlog < 0)
        say("cannot make a temporary file: %m; make room in /tmp, or give --batch");
    else if (isatty(STDERR_FILENO))
        real_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (file)
        fclose(file);
    return backlog;
}

static void put(const char *codes)
{
    if (write(STDOUT_FILENO, codes, strlen(codes)) < 0)
        return; /* the terminal has gone */
}

static void take_over(void)
{
    struct termios raw = original;

    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = raw.c_cc[VTIME] = 0;
    is_entered = needs_drawing = true;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    if (real_error >= 0)
        dup2(backlog, STDERR_FILENO);
    put(ENTER);
}

void terminal_leave(void)
{
    if (!is_entered)
        return;
    put(LEAVE);
    tcsetattr(STDIN_FILENO, TCSANOW, &original);
    if (real_error >= 0)
        dup2(real_error, STDERR_FILENO);
    is_entered = false;
}

/* Lets the signal do what it would have done. Only a suspension comes back from that. */
static void on_signal(int number)
{
    struct sigaction own;
    bool was_entered = is_entered;
    int saved_errno = errno;

    terminal_leave();
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &own);
    raise(number);
    sigaction(number, &own, NULL);
    if (was_entered)
        take_over();
    errno = saved_errno;
}

static void on_resize(int number)
{
    needs_drawing = true;
}

void terminal_enter(void)
{
    /* These neither end nor suspend a process, or come when it has no right to the terminal. */
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGTTIN, SIGTTOU};
    struct sigaction known;

    tcgetattr(STDIN_FILENO, &original);
    for (int number = 1; number < NSIG; number++) {
        bool is_left = sigaction(number, NULL, &known) != 0 || known.sa_handler != SIG_DFL;

        for (size_t i = 0; i < COUNT(harmless); i++)
            is_left |= number == harmless[i];
        if (!is_left)
            sigaction(
                number,
                &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_NODEFER | SA_RESTART},
                NULL);
    }
    signal(SIGWINCH, on_resize);
    take_over();
}

void terminal_show_backlog(void)
{
    static off_t shown;
    char bytes[8192];

    for (ssize_t size; backlog >= 0 && (size = pread(backlog, bytes, sizeof bytes, shown)) > 0;
         shown += size)
        fwrite(bytes, 1, (size_t)size, stdout);
    fflush(stdout);
}

bool terminal_needs_drawing(void)
{
    bool needs = needs_drawing;

    needs_drawing = false;
    return needs;
}

struct screen_size terminal_size(void)
{
    struct winsize window = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    return (struct screen_size){window.ws_row ?: 24, window.ws_col ?: 80};
}

/* Moves past the sequence that follows an escape. */
static int take_sequence(const char **at)
{
    if (**at != '[' && **at != 'O')
        return KEY_BACK;
    *at += 1 + strspn(*at + 1, "0123456789;");

    char final = **at;

    *at += final != '\0';
    return final == 'A'   ? KEY_UP
           : final == 'B' ? KEY_DOWN
           : final == 'C' ? KEY_FORWARD
           : final == 'D' ? KEY_BACK
                          : KEY_NONE;
}

void terminal_read_keys(void (*take)(void *context, int key), void *context)
{
    char typed[256] = "";

    if (read(STDIN_FILENO, typed, sizeof typed - 1) <= 0 && !isatty(STDIN_FILENO))
        take(context, KEY_GONE);
    for (const char *at = typed; *at;) {
        int key = (unsigned char)*at++;

        if (key == '\033')
            key = take_sequence(&at);
        else if (key == '\n' || key == '\r')
            key = KEY_FORWARD;
        else if (key == '\b' || key == 0x7f)
            key = KEY_BACK;
        take(context, key);
    }
}
