#include "base/minmax.h"
#include "sampler/checks/checks.h"
#include "sampler/kernel/libbpf_log.h"
#include "sampler/sampler.h"

struct examination {
    void (*report)(void *context, const struct stackring_finding *finding);
    void *context;
    enum stackring_health worst;
};

static void find(struct examination *examination, const char *name, struct check_result result)
{
    struct stackring_finding finding = {name, result.health, result.detail, result.remedy};

    examination->worst = MAX(examination->worst, result.health);
    examination->report(examination->context, &finding);
}

static void run_checks(struct examination *examination, const struct check *check)
{
    for (; check->name; check++)
        find(examination, check->name, check->run());
}

static void list_program(struct examination *examination, const struct verified *program)
{
    find(examination, "program",
         stackring_check_result(STACKRING_HEALTH_OK, NULL,
                                "%s loads: the verifier processed %u instructions", program->name,
                                program->processed));
}

static void list_programs(struct examination *examination, const struct object *object)
{
    for (const struct verified *program = object->verified; program->name[0]; program++)
        list_program(examination, program);
}

static void examine_runtimes(struct examination *examination, const struct walker *walker)
{
    for (size_t i = 0; i < walker->runtimes.count; i++) {
        const struct runtime_programs *loaded = &walker->runtimes.items[i];

        if (!loaded->failure.message[0])
            list_program(examination, &loaded->walker);
        else
            find(examination, "program",
                 stackring_check_result(STACKRING_HEALTH_LIMITED, NULL, "no %s frames: %s",
                                        stackring_plugins[i].runtime->language,
                                        loaded->failure.message));
    }
}

static void examine_programs(struct examination *examination, const struct programs *programs,
                             struct walker *walker)
{
    uint32_t reach = programs_reach(programs);

    list_programs(examination, &programs->hooks);
    list_programs(examination, &walker->native);
    examine_runtimes(examination, walker);
    find(examination, "depth",
         stackring_check_result(
             reach < programs->config.max_depth ? STACKRING_HEALTH_LIMITED : STACKRING_HEALTH_OK,
             DEPTH_REMEDY, "the kernel can walk %u frames", MIN(reach, STACKRING_MAX_DEPTH)));
    if (programs->mapping_hook != HOOK_SYSTEM_CALL)
        find(examination, "mapping_hook",
             stackring_check_result(
                 STACKRING_HEALTH_OK, NULL, "%s notices new code",
                 programs->mapping_hook == HOOK_FEXIT ? "fexit" : "the mmap lock's tracepoint"));
    else
        find(examination, "mapping_hook",
             stackring_check_result(
                 STACKRING_HEALTH_LIMITED,
                 "use a kernel that allows fexit programs (on arm64, 6.4 or later), "
                 "with preempt=voluntary or none, and mount debugfs to show that",
                 "a hook on every system call notices new code"));
}

/* The sampler has had no request yet, so its thread does not look at the runtimes. */
static int enable_with_all_walkers(struct stackring_sampler *sampler, struct stackring_error *error)
{
    sampler->runtimes.expected = ~(runtime_set)0;
    return stackring_sampler_enable_event(sampler, NULL, error);
}

int stackring_doctor(const struct stackring_sampler_options *given,
                     void (*report)(void *context, const struct stackring_finding *finding),
                     void *context, struct stackring_error *error)
{
    struct examination examination = {report, context};
    struct stackring_sampler_options options;
    struct stackring_sampler *sampler = NULL;
    struct stackring_error failure;
    int result = stackring_options_read(&options, sizeof options, given, error);

    if (result < 0)
        return result;
    options.size = sizeof options;

    struct logger logger = logger_of(&options);
    const struct logger *outer = stackring_libbpf_log_begin(&logger);

    /* Only without a log are the verifier's statistics kept. */
    options.log = NULL;
    if (!(options.flags & STACKRING_SAMPLER_UNSAFE_KERNEL))
        find(&examination, "kernel", stackring_check_kernel());
    run_checks(&examination, stackring_required_checks);
    if (examination.worst != STACKRING_HEALTH_BROKEN) {
        if (stackring_sampler_open(&options, &sampler, &failure) == 0 &&
            enable_with_all_walkers(sampler, &failure) > 0)
            examine_programs(&examination, &sampler->programs,
                             &sampler->events.all.items[0]->walker);
        else
            find(&examination, "program",
                 stackring_check_result(STACKRING_HEALTH_BROKEN, NULL, "%s", failure.message));
        stackring_sampler_close(sampler);
    }
    run_checks(&examination, stackring_optional_checks);
    stackring_libbpf_log_end(outer);
    return (int)examination.worst;
}
