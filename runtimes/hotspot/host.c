/* HotSpot: finds it and the functions to probe, and waits for it to start. */
#include "base/text.h"
#include "runtimes/hotspot/jvm.h"

static const char *const symbol_names[HOTSPOT_SYMBOLS] = {
    [HOTSPOT_FIELDS] = "gHotSpotVMStructs",
    [HOTSPOT_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [HOTSPOT_FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
    [HOTSPOT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [HOTSPOT_FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
    [HOTSPOT_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [HOTSPOT_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [HOTSPOT_TYPES] = "gHotSpotVMTypes",
    [HOTSPOT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [HOTSPOT_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [HOTSPOT_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    [HOTSPOT_BLOCKER] = "_ZN16java_lang_Thread20_park_blocker_offsetE",
    [HOTSPOT_THREAD_ID] = "_ZN16java_lang_Thread11_tid_offsetE",
    [HOTSPOT_WAITER] = "_ZN23java_lang_VirtualThread20_objectWaiter_offsetE",
    [HOTSPOT_CONTINUATION_RETURN] = "_ZN17ContinuationEntry10_return_pcE",
    [HOTSPOT_CONTINUATION] = "_ZN23java_lang_VirtualThread20_continuation_offsetE",
    [HOTSPOT_TAIL] = "_ZN28jdk_internal_vm_Continuation12_tail_offsetE",
    [HOTSPOT_CHUNK_PARENT] = "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE",
    [HOTSPOT_CHUNK_SP] = "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE",
    [HOTSPOT_CHUNK_BOTTOM] = "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE",
    [HOTSPOT_CHUNK_SIZE] = "_ZN26jdk_internal_vm_StackChunk12_size_offsetE",
    [HOTSPOT_CHUNK_ARGUMENTS] = "_ZN26jdk_internal_vm_StackChunk15_argsize_offsetE",
    [HOTSPOT_CHUNK_STACK] = "_ZN23InstanceStackChunkKlass16_offset_of_stackE",
    [HOTSPOT_STUBS] = "_ZN12StubCodeDesc5_listE",
};

/* A function is probed if its name starts with `start` and has `part` in it. */
static const struct {
    const char *start, *part, *event, *program;
} probed[] = {
    {"_ZN11AllocTracer27send_allocation_in_new_tlab", "HeapWord", "alloc", "sr_on_object"},
    {"_ZN11AllocTracer28send_allocation_outside_tlab", "HeapWord", "alloc", "sr_on_object"},
    /* JDK 8's. Before 8u262 they had other arguments. */
    {"_ZN11AllocTracer33send_allocation_in_new_tlab_event", "HeapWord", "alloc", "sr_on_object"},
    {"_ZN11AllocTracer34send_allocation_outside_tlab_event", "HeapWord", "alloc", "sr_on_object"},
    /*
     * A virtual thread parks, or from JDK 24 leaves its carrier at a monitor: see continuation.cpp.
     */
    {"_Z6freezeI6Config", "", "lock", "sr_on_unmount"},
    {"_ZN12Continuation11try_preemptE", "", "lock", "sr_on_preempt"},
    {"_ZN12Continuation12prepare_thawE", "", "lock", "sr_on_mount"},
    /* It has the monitor. */
    {"_ZN13ObjectMonitor14vthread_epilogE", "", "lock", "sr_on_carried"},
    {"_ZN13ObjectMonitor13VThreadEpilogE", "", "lock", "sr_on_carried"},
    /* It could not leave, and waits on its carrier. */
    {"Unsafe_Park", "", "lock", "sr_on_carried"},
    {"_ZN13ObjectMonitor14enter_internalE", "", "lock", "sr_on_carried"},
    {"_ZN13ObjectMonitor6EnterIE", "", "lock", "sr_on_carried"},
};

static size_t count_probes(const struct runtime_file *found, const char *program)
{
    size_t count = 0;

    for (size_t i = 0; i < RUNTIME_PROBES && found->probes[i].event; i++)
        count += !program || strcmp(found->probes[i].program, program) == 0;
    return count;
}

static void drop_probes(struct runtime_file *found, const char *event)
{
    size_t kept = 0;

    for (size_t i = 0; i < RUNTIME_PROBES; i++)
        if (found->probes[i].event && strcmp(found->probes[i].event, event) != 0)
            found->probes[kept++] = found->probes[i];
    memset(found->probes + kept, 0, (RUNTIME_PROBES - kept) * sizeof *found->probes);
}

static void note_probe(struct runtime_file *found, struct runtime_probe probe)
{
    size_t count = count_probes(found, NULL);

    for (size_t i = 0; i < count; i++)
        if (found->probes[i].address == probe.address)
            return;
    if (count < RUNTIME_PROBES)
        found->probes[count] = probe;
}

/* Functions' parameters vary with the version. A dot marks a part that has been moved out. */
static void note_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
    static const char *const entries[] = {"_ZN8Compiler14compile_methodE",
                                          "_ZN10C2Compiler14compile_methodE"};
    struct runtime_file *found = context;

    if (GELF_ST_TYPE(symbol->st_info) == STT_OBJECT) {
        for (size_t i = 0; i < HOTSPOT_SYMBOLS; i++)
            if (strcmp(name, symbol_names[i]) == 0)
                found->symbols[i] = symbol->st_value;
        return;
    }
    if (strchr(name, '.'))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
        if (starts_with(name, entries[i]))
            found->shared.loops[i] = (struct sr_range){symbol->st_value, symbol->st_size};
    for (size_t i = 0; i < ARRAY_SIZE(probed); i++)
        if (starts_with(name, probed[i].start) && strstr(name, probed[i].part))
            note_probe(found, (struct runtime_probe){probed[i].event, probed[i].program,
                                                     symbol->st_value});
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    stackring_elf_symbols(file, note_symbol, found);
    if (count_probes(found, "sr_on_object") != 2) {
        drop_probes(found, "alloc");
        found->gaps[0] = (struct runtime_gap){"alloc", "the Java heap",
                                              "AllocTracer::send_allocation_in_new_tlab"};
    }
    if (!count_probes(found, "sr_on_unmount") || !count_probes(found, "sr_on_mount") ||
        !found->symbols[HOTSPOT_THREAD_ID]) {
        drop_probes(found, "lock");
        if (found->symbols[HOTSPOT_CONTINUATION])
            found->gaps[1] = (struct runtime_gap){"lock", "the waits of virtual threads",
                                                  "Continuation::prepare_thaw"};
    }
    if (!found->symbols[HOTSPOT_BLOCKER])
        found->gaps[1] = (struct runtime_gap){"lock", "the locks of java.util.concurrent",
                                              "java_lang_Thread::_park_blocker_offset"};
    return true;
}

/*
 * The C library keeps the thread's specific data just above the thread pointer, or on arm64 just
 * below it; and the thread's stack below both.
 */
static int16_t find_thread_slot(const struct hotspot_objects *objects, uint64_t pointer,
                                struct memory *memory)
{
    const uint64_t most_local_storage = 1 << 20;
    uint64_t words[256], top;
    int64_t first = ARCH.has_link_register ? -(int64_t)sizeof words : 0;

    if (!pointer || !memory_read(memory, pointer + (uint64_t)first, words, sizeof words))
        return 0;
    /* On arm64 the first of these words may be on the stack. */
    for (size_t n = 1; n < ARRAY_SIZE(words); n++) {
        size_t i = first ? ARRAY_SIZE(words) - n : n;

        if (words[i] && words[i] != pointer &&
            memory_read(memory, words[i] + objects->thread_stack_base, &top, sizeof top) &&
            top > pointer && top - pointer < most_local_storage && top % SR_BLOCK == 0)
            return (int16_t)(first + (int64_t)(i * sizeof *words));
    }
    return 0;
}

static enum attach_result attach(struct attached_runtime *runtime,
                                 const struct attaching *attaching, struct memory *memory)
{
    const unsigned most_searches = 100;
    struct hotspot_layout *layout = hotspot_layout_of(runtime);
    struct hotspot_names *names = runtime->own = runtime->own ?: calloc(1, sizeof *names);

    if (!names)
        return ATTACH_NO_MEMORY;

    enum attach_result result =
        runtime->shared.code.size ? ATTACH_UNCHANGED : stackring_hotspot_learn(runtime, memory);

    if (!runtime->shared.code.size)
        return result;
    runtime->shared.flags |= SR_RUNTIME_HAS_LIST;
    layout->shows_compiled_method =
        layout->objects.thread_environment &&
        !(attaching->options->flags & STACKRING_SAMPLER_NO_COMPILED_METHOD);
    layout->objects.thread_slot =
        find_thread_slot(&layout->objects, attaching->thread_pointer, memory);
    /* With musl it is never found. */
    names->searches += attaching->thread_pointer != 0;
    if (!layout->objects.thread_slot && names->searches <= most_searches)
        return result;
    runtime->shared.flags |= SR_RUNTIME_IS_READY;
    return ATTACH_CHANGED;
}

static enum code_treatment treat_code(const struct attached_runtime *runtime, bool is_shared)
{
    return runtime->shared.code.size ? CODE_NOT_MINE : CODE_NOT_YET_KNOWN;
}

const struct runtime stackring_runtime_hotspot = {
    .name = "HotSpot",
    .language = "java",
    .frame_type = "jvm",
    .standard_library = "java.*\njavax.*\njdk.*\nsun.*",
    .kind = STACKRING_FRAME_JAVA,
    .flags = SR_RUNTIME_HAS_LOCKS,
    .signature = "gHotSpotVMStructs",
    .launcher = "JLI_Launch",
    .tasks = "virtual threads",
    .detect = detect,
    .describe = stackring_hotspot_describe,
    .attach = attach,
    .treat_code = treat_code,
};
