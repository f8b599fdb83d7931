/* Loads the runtimes' walkers and probes for one event. */
#include "base/text.h"
#include "sampler/checks/checks.h"
#include "sampler/kernel/walker.h"

#include <bpf/bpf.h>

/* Lets tail calls reach it. */
static int enlist(const struct object *object, uint32_t number, const struct bpf_program *program)
{
    int fd = bpf_program__fd(program);

    return bpf_map_update_elem(bpf_object__find_map_fd_by_name(object->bpf, "sr_passes"), &number,
                               &fd, BPF_ANY);
}

static int open_file(const struct walker *walker, const struct object *maps, uint32_t number,
                     struct object_file file, struct object *object)
{
    /* libbpf names a map of global variables after its object. */
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "sr_plugin");
    struct sr_config config = walker->config;

    config.walker = number;
    return stackring_object_prepare(
        object, bpf_object__open_mem(file.start, (size_t)(file.end - file.start), &options),
        &config, maps, NULL);
}

/* bpf/runtime.h gives every walker's object a program for each prefix. */
static struct bpf_program *find_entry(const struct object *object, const char *prefix)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, object->bpf)
        if (starts_with(bpf_program__name(program), prefix))
            break;
    return program;
}

/* Leaves the object closed: the array of passes holds the program, and that holds its maps. */
static int load_entry(const struct walker *walker, const struct object *maps, uint32_t number,
                      const char *prefix, struct object *object)
{
    int result =
        open_file(walker, maps, number, walker->runtime_plan.objects[number - 1].walker, object);

    if (result == 0) {
        struct bpf_program *program = find_entry(object, prefix);

        stackring_walker_choose(walker, program);
        result = stackring_object_load(object) ?: enlist(object, number, program);
    }
    bpf_object__close(object->bpf);
    object->bpf = NULL;
    return result;
}

/* A probe's section is uprobe/EVENT. Leaves the object closed unless some have been loaded. */
static int load_probes(const struct walker *walker, const struct object *maps, uint32_t number,
                       struct object_file file, struct object *object)
{
    int result = open_file(walker, maps, number, file, object);
    struct bpf_program *program;
    bool has_any = false;

    if (result == 0) {
        bpf_object__for_each_program (program, object->bpf) {
            if (strcmp(basename(bpf_program__section_name(program)), walker->runtime_plan.event) ==
                0) {
                stackring_walker_choose(walker, program);
                has_any = true;
            }
        }
    }
    if (has_any && (result = stackring_object_load(object)) == 0)
        return 0;
    bpf_object__close(object->bpf);
    object->bpf = NULL;
    return result;
}

void stackring_walker_load_runtime(const struct walker *walker, const struct object *maps,
                                   uint32_t number, struct runtime_programs *loaded)
{
    if (!walker->has_tail_calls) {
        stackring_fail_no_tail_calls(&loaded->failure);
        return;
    }

    const struct runtime_objects *files = &walker->runtime_plan.objects[number - 1];
    struct object *object = &loaded->probes;
    int result = load_entry(walker, maps, number, "sr_walk_", object);

    loaded->walker = object->verified[0];
    if (result == 0 && walker->is_uprobe && files->probes.start != files->probes.end)
        result = load_probes(walker, maps, number, files->probes, object);
    if (result < 0)
        stackring_diagnose("load its BPF program", -result, object->verifier_log, &loaded->failure);
}

void stackring_walker_load_witness(const struct walker *walker, uint32_t number)
{
    struct object object;

    if (walker->has_tail_calls)
        load_entry(walker, &walker->native, number, "sr_witness_", &object);
}

void stackring_walker_load_runtimes(struct walker *walker, const struct object *maps)
{
    for (uint32_t number = 1; number <= walker->runtime_plan.count; number++) {
        if (!vector_push(&walker->runtimes, (struct runtime_programs){0}))
            return;
        if (walker->runtime_plan.chosen & runtime_bit(number))
            stackring_walker_load_runtime(walker, maps, number, vector_last(&walker->runtimes));
    }
}
