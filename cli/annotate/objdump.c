/* Disassembles through binutils. It gets bare bytes, and so never parses an untrusted ELF file. */
#include "cli/annotate/annotate.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* An instruction's line is "ADDRESS:<tab>TEXT". */
static bool add_line(struct disassembly *result, char *line)
{
    char *text;
    struct instruction added = {strtoull(line, &text, 16)};

    if (text == line || strncmp(text, ":\t", 2) != 0)
        return true;
    snprintf(added.text, sizeof added.text, "%.*s", (int)strcspn(text + 2, "\n"), text + 2);
    if (result->count % 1024 == 0) {
        struct instruction *grown =
            reallocarray(result->instructions, result->count + 1024, sizeof added);

        if (!grown)
            return say_no_memory();
        result->instructions = grown;
    }
    result->instructions[result->count++] = added;
    return true;
}

static bool run(int input, int output, uint64_t address, uint16_t machine)
{
    char *program = getenv("OBJDUMP") ?: "objdump", start[48];
    char *arguments[] = {program,
                         "--disassemble-all",
                         "--disassemble-zeroes",
                         "--no-show-raw-insn",
                         "--target=binary",
                         machine == EM_AARCH64 ? "--architecture=aarch64"
                                               : "--architecture=i386:x86-64",
                         start,
                         "/dev/stdin",
                         NULL};
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid;

    snprintf(start, sizeof start, "--adjust-vma=0x%" PRIx64, address);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);

    int failure = posix_spawnp(&pid, program, &actions, NULL, arguments, environ);

    posix_spawn_file_actions_destroy(&actions);
    if (failure) {
        say("cannot run %s: %s; install binutils, or set OBJDUMP", program, strerror(failure));
        return false;
    }
    waitpid(pid, &status, 0);
    if (status)
        say("%s has failed; for another machine's code, install binutils-multiarch or set OBJDUMP",
            program);
    return !status;
}

bool disassemble(const void *code, size_t size, uint64_t address, uint16_t machine,
                 struct disassembly *result)
{
    int input = memfd_create("code", MFD_CLOEXEC), output = memfd_create("text", MFD_CLOEXEC);
    FILE *text = output < 0 ? NULL : fdopen(output, "r");
    bool done = input >= 0 && text && write(input, code, size) == (ssize_t)size;
    char line[512];

    *result = (struct disassembly){0};
    if (!done)
        say("cannot pass the code to objdump: %m; raise ulimit -n or -f");
    done = done && run(input, output, address, machine) && fseek(text, 0, SEEK_SET) == 0;
    while (done && fgets(line, sizeof line, text))
        done = add_line(result, line);
    if (text)
        fclose(text);
    if (input >= 0)
        close(input);
    return done;
}
