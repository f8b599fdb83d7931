/*
 * Usage: replay record FOLDER MILLISECONDS COMMAND...
 *        replay mixed|managed RECORDING...
 *        replay step COMMAND...
 * The first form runs a command, stops it at about that interval, and saves a recording of each
 * thread that was running. The second walks recordings, and prints a line for each. The third
 * prints such a line at every instruction of the command's main thread, from one SIGUSR1 that it
 * raises to the next. None needs a privilege.
 */
#include "base/file.h"
#include "tests/replay/recording.h"

#include <dirent.h>
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *proc_path(pid_t pid, const char *name)
{
    static char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return path;
}

static bool is_elf(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char magic[SELFMAG];
    bool has_magic = read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;

    close_fd(&fd);
    return has_magic;
}

static void list_mappings(struct recording *recording, pid_t pid)
{
    FILE *maps = fopen(proc_path(pid, "maps"), "re");
    char line[1024], permissions[5];

    while (maps && fgets(line, sizeof line, maps)) {
        struct recorded_mapping mapping = {0};

        /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %511[^\n]",
                   &mapping.start, &mapping.end, permissions, &mapping.offset, mapping.path) >= 4 &&
            permissions[2] == 'x' && *permissions == 'r') {
            /* Code in a file of another sort is no different from anonymous memory. */
            if (*mapping.path == '/' && !is_elf(mapping.path))
                memset(mapping.path, 0, sizeof mapping.path);
            if (!vector_push(&recording->mappings, mapping))
                abort();
        }
    }
    if (maps)
        fclose(maps);
}

/* Field 28 of proc_pid_stat(5). */
static uint64_t initial_sp(pid_t pid)
{
    FILE *stat = fopen(proc_path(pid, "stat"), "re");
    char line[1024] = "";
    const char *at = stat && fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;

    for (int field = 2; at && field < 28; field++)
        at = strchr(at + 1, ' ');
    if (stat)
        fclose(stat);
    return at ? strtoull(at, NULL, 10) : 0;
}

#ifdef __aarch64__
static bool read_registers(pid_t pid, pid_t tid, struct sr_deferred *thread)
{
    const uint64_t without_authentication = (1ULL << 48) - 1;
    struct unwind_frame *frame = &thread->start.frame;
    struct user_regs_struct r;
    uint64_t pointer;

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&r, sizeof r}) != 0 ||
        ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &(struct iovec){&pointer, sizeof pointer}) != 0)
        return false;
    *frame = (struct unwind_frame){{.value = {[ARM64_SP] = r.sp, [UNWIND_PC] = r.pc},
                                    .known = UNWIND_BIT(UNWIND_PC) | UINT32_MAX},
                                   .exact = true,
                                   .interrupted = true};
    memcpy(frame->registers.value, r.regs, sizeof r.regs);
    thread->start.thread_pointer = pointer;
    thread->thread = (struct unwind_thread){initial_sp(pid), tid == pid ? 0 : pointer,
                                            .address_mask = without_authentication};
    return true;
}
#else
/* False if the thread was asleep in a system call, which is then to be restarted. */
static bool read_registers(pid_t pid, pid_t tid, struct sr_deferred *thread)
{
    const int64_t first_restart = -516, last_restart = -512;
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGS, tid, 0, &r) != 0 ||
        ((int64_t)r.orig_rax >= 0 && (int64_t)r.rax >= first_restart &&
         (int64_t)r.rax <= last_restart))
        return false;
    thread->start.frame = (struct unwind_frame){
        {.value = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
                   r.r12, r.r13, r.r14, r.r15, [UNWIND_PC] = r.rip},
         .known = UNWIND_BIT(UNWIND_PC) | 0xffff},
        .exact = true,
        .interrupted = true};
    thread->start.thread_pointer = r.fs_base;
    thread->thread = (struct unwind_thread){initial_sp(pid), tid == pid ? 0 : r.fs_base,
                                            .address_mask = UINT64_MAX};
    return true;
}
#endif

/* Prints the stack of a stopped thread. With a folder, it also saves there what both walks read. */
static void record_thread(pid_t pid, pid_t tid, const char *folder, FILE *out)
{
    static unsigned count;
    struct recording *recording = recording_new(open(proc_path(pid, "mem"), O_RDONLY | O_CLOEXEC));
    bool is_stopped = read_registers(pid, tid, &recording->thread);
    char path[PATH_MAX];

    if (is_stopped) {
        list_mappings(recording, pid);
        recording_walk(recording, false, out);
    }
    if (is_stopped && folder) {
        recording_walk(recording, true, out);
        snprintf(path, sizeof path, "%s/%05u", folder, count++);
        recording_save(recording, path);
    }
    close(recording->live);
    recording_free(recording);
}

struct stopped_thread {
    pid_t tid;
    int signal_number; /* that it was about to get */
};

/* Sets `status` if the process has ended. */
static void record_threads(pid_t pid, const char *folder, FILE *nowhere, int *status)
{
    VECTOR(struct stopped_thread) stopped = {0};
    DIR *threads = opendir(proc_path(pid, "task"));

    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        int state;

        if (!tid || ptrace(PTRACE_SEIZE, tid, 0, 0) != 0 ||
            ptrace(PTRACE_INTERRUPT, tid, 0, 0) != 0 || waitpid(tid, &state, __WALL) < 0)
            continue;
        if (!WIFSTOPPED(state))
            *status = tid == pid ? state : *status;
        else if (!vector_push(&stopped,
                              (struct stopped_thread){tid, state >> 16 ? 0 : WSTOPSIG(state)}))
            abort();
    }
    if (threads)
        closedir(threads);
    vector_for_each (thread, &stopped)
        record_thread(pid, thread->tid, folder, nowhere);
    /* One that has been killed meanwhile is its tracer's to reap. */
    vector_for_each (thread, &stopped)
        if (ptrace(PTRACE_DETACH, thread->tid, 0, (long)thread->signal_number) != 0 &&
            thread->tid != pid)
            waitpid(thread->tid, NULL, __WALL);
    vector_free(&stopped);
}

static int record(const char *folder, unsigned interval_ms, char **command)
{
    FILE *nowhere = fopen("/dev/null", "we");
    unsigned seed = 1;
    pid_t pid = fork();
    int status = -1;

    if (pid == 0) {
        execvp(*command, command);
        err(EXIT_FAILURE, "%s", *command);
    }
    while (status == -1) {
        /* At uneven intervals, so as not to keep step with threads that take turns. */
        usleep(interval_ms * (500 + (unsigned)rand_r(&seed) % 1000));
        if (waitpid(pid, &status, WNOHANG) == 0)
            record_threads(pid, folder, nowhere, &status);
    }
    fclose(nowhere);
    return status != 0;
}

static int step(char **command)
{
    pid_t pid = fork();
    bool is_stepping = false;
    int status;

    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(*command, command);
        err(EXIT_FAILURE, "%s", *command);
    }
    while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status)) {
        int number = WSTOPSIG(status);

        is_stepping ^= number == SIGUSR1;
        if (is_stepping)
            record_thread(pid, pid, NULL, stdout);
        ptrace(is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, pid, 0,
               number == SIGUSR1 || number == SIGTRAP ? 0L : (long)number);
    }
    return status != 0;
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "step") == 0)
        return step(argv + 2);
    if (argc > 4 && strcmp(argv[1], "record") == 0)
        return record(argv[2], (unsigned)strtoul(argv[3], NULL, 10), argv + 4);
    for (int i = 2; i < argc; i++) {
        struct recording *recording = recording_load(argv[i]);

        recording_walk(recording, strcmp(argv[1], "managed") == 0, stdout);
        recording_free(recording);
    }
    return argc < 3;
}
