/* The BPF programs that were there before the sideband began, named as /proc/kallsyms would. */
#include "base/minmax.h"
#include "base/text.h"
#include "sampler/module/kernel_ranges.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MAX_FUNCTIONS = 256 /* the kernel's limit for a program */
};

struct generated_code *stackring_generated_code_new(struct range range, const char *name)
{
    struct generated_code *code = calloc(1, sizeof *code + strlen(name) + 1);

    if (code) {
        code->range = range;
        memcpy(code->name, name, strlen(name) + 1);
    }
    return code;
}

static void add_program(struct range_set *generated, int fd)
{
    uint64_t addresses[MAX_FUNCTIONS] = {0};
    uint32_t sizes[MAX_FUNCTIONS] = {0};
    uint8_t tags[MAX_FUNCTIONS][BPF_TAG_SIZE] = {0};
    struct bpf_func_info functions[MAX_FUNCTIONS] = {0};
    struct bpf_prog_info info = {
        .nr_jited_ksyms = MAX_FUNCTIONS,
        .jited_ksyms = (uintptr_t)addresses,
        .nr_jited_func_lens = MAX_FUNCTIONS,
        .jited_func_lens = (uintptr_t)sizes,
        .nr_prog_tags = MAX_FUNCTIONS,
        .prog_tags = (uintptr_t)tags,
        .nr_func_info = MAX_FUNCTIONS,
        .func_info_rec_size = sizeof *functions,
        .func_info = (uintptr_t)functions,
    };
    uint32_t size = sizeof info;

    if (bpf_obj_get_info_by_fd(fd, &info, &size) != 0)
        return;

    struct btf *btf = info.btf_id ? btf__load_from_kernel_by_id(info.btf_id) : NULL;

    for (uint32_t i = 0; i < MIN(info.nr_jited_ksyms, MAX_FUNCTIONS); i++) {
        const struct btf_type *type =
            btf && i < info.nr_func_info ? btf__type_by_id(btf, functions[i].type_id) : NULL;
        const char *own = type ? btf__name_by_offset(btf, type->name_off) : info.name;
        struct range range = {addresses[i], sizes[i]};
        char name[256], tag[2 * BPF_TAG_SIZE + 1];

        if (!range.start || !range_is_valid(range) || stackring_ranges_find(generated, range))
            continue;
        snprintf(name, sizeof name, "bpf_prog_%s%s%s",
                 stackring_text_hex(tags[i], BPF_TAG_SIZE, tag), own && *own ? "_" : "", own ?: "");

        struct generated_code *code = stackring_generated_code_new(range, name);

        if (code)
            stackring_ranges_replace(generated, &code->range);
    }
    btf__free(btf);
}

void stackring_generated_code_list(struct range_set *generated)
{
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        int fd = bpf_prog_get_fd_by_id(id);

        if (fd >= 0) {
            add_program(generated, fd);
            close(fd);
        }
    }
}
