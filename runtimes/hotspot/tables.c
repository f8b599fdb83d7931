/* Reads a JVM's layout from the tables that it exports for debuggers: see its vmStructs.cpp. */
#include "base/minmax.h"
#include "runtimes/hotspot/jvm.h"

#include <stdio.h>

enum {
    MAX_ENTRIES = 8192,
    MAX_NAME = 96,
};

struct vm_tables {
    struct memory *memory;
    const struct attached_runtime *runtime;
    struct map values; /* by the hash of "Type::field" or "Type": an offset, address or size, + 1 */
    bool is_lacking;
};

static uint64_t read_number(struct vm_tables *tables, uint64_t address, size_t size)
{
    return memory_number(tables->memory, address, size);
}

static uint64_t address_of(const struct vm_tables *tables, enum hotspot_symbol symbol)
{
    uint64_t address = tables->runtime->file->symbols[symbol];

    return address ? tables->runtime->bias + address : 0;
}

static uint64_t exported(struct vm_tables *tables, enum hotspot_symbol symbol)
{
    return read_number(tables, address_of(tables, symbol), 8);
}

static const char *text_at(struct vm_tables *tables, uint64_t pointer, char text[MAX_NAME])
{
    return memory_text(tables->memory, read_number(tables, pointer, 8), text, MAX_NAME);
}

static bool keep(struct vm_tables *tables, const char *name, uint64_t value)
{
    return value == UINT64_MAX ||
           stackring_map_put_number(&tables->values, stackring_map_hash(name, strlen(name)),
                                    value + 1);
}

/* False if they have yet to be filled in. */
static bool read_tables(struct vm_tables *tables)
{
    uint64_t at[HOTSPOT_EXPORTED];
    char type[MAX_NAME], field[MAX_NAME], name[2 * MAX_NAME + 2];
    size_t fields = 0, types = 0;

    for (size_t i = 0; i < HOTSPOT_EXPORTED; i++)
        at[i] = exported(tables, i);
    for (uint64_t entry = at[HOTSPOT_FIELDS];
         fields < MAX_ENTRIES && *text_at(tables, entry + at[HOTSPOT_FIELD_TYPE], type);
         entry += at[HOTSPOT_FIELD_STRIDE], fields++) {
        bool is_static = read_number(tables, entry + at[HOTSPOT_FIELD_IS_STATIC], 4);

        snprintf(name, sizeof name, "%s::%s", type,
                 text_at(tables, entry + at[HOTSPOT_FIELD_NAME], field));
        if (!keep(tables, name,
                  read_number(tables,
                              entry + at[is_static ? HOTSPOT_FIELD_ADDRESS : HOTSPOT_FIELD_OFFSET],
                              8)))
            return false;
    }
    for (uint64_t entry = at[HOTSPOT_TYPES];
         types < MAX_ENTRIES && *text_at(tables, entry + at[HOTSPOT_TYPE_NAME], type);
         entry += at[HOTSPOT_TYPE_STRIDE], types++)
        if (!keep(tables, type, read_number(tables, entry + at[HOTSPOT_TYPE_SIZE], 8)))
            return false;
    return fields && types;
}

/* The value, plus one, of the first of these names that the JVM has; spaces separate them. */
static uint64_t look_up(const struct vm_tables *tables, const char *names)
{
    uint64_t found = 0;

    for (size_t length; *names && !found; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        found = map_get_number(&tables->values, stackring_map_hash(names, length));
    }
    return found;
}

static uint64_t needed(struct vm_tables *tables, const char *names)
{
    uint64_t found = look_up(tables, names);

    tables->is_lacking |= !found;
    return found - 1;
}

#define AT(names) ((uint16_t)needed(tables, names))
#define IF_ANY(names) ((uint16_t)((look_up(tables, names) ?: 1) - 1))
#define VALUE(names, size) read_number(tables, needed(tables, names), size)

static struct hotspot_pointer pointer(struct vm_tables *tables, const char *address,
                                      const char *offset)
{
    bool is_address = look_up(tables, address);

    return (struct hotspot_pointer){AT(is_address ? address : offset), is_address};
}

static void read_flags(struct vm_tables *tables, struct hotspot_objects *objects,
                       struct hotspot_names *names)
{
    uint8_t uses_zgc = false, is_generational = names->version >= 24; /* from then on, always */
    const struct {
        const char *name;
        uint8_t *value;
    } wanted[] = {{"UseCompressedOops", &objects->has_narrow_objects},
                  {"UseCompressedClassPointers", &objects->has_narrow_classes},
                  {"UseCompactObjectHeaders", &objects->has_compact_headers},
                  {"UseZGC", &uses_zgc},
                  {"ZGenerational", &is_generational},
                  {"DebugNonSafepoints", &names->describes_all_code}};
    uint64_t flag = VALUE("JVMFlag::flags Flag::flags", 8);
    uint64_t stated = VALUE("JVMFlag::numFlags Flag::numFlags", 8);
    uint64_t count = MIN(stated, MAX_ENTRIES);
    char name[MAX_NAME];

    objects->has_narrow_classes = true; /* where there is no choice */
    for (; count && !tables->is_lacking; count--, flag += AT("JVMFlag Flag")) {
        text_at(tables, flag + AT("JVMFlag::_name Flag::_name"), name);
        for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
            if (strcmp(name, wanted[i].name) == 0)
                *wanted[i].value = (uint8_t)read_number(
                    tables, read_number(tables, flag + AT("JVMFlag::_addr Flag::_addr"), 8), 1);
    }
    objects->has_colored_pointers = uses_zgc && is_generational;
}

static void read_objects(struct vm_tables *tables, unsigned version,
                         struct hotspot_objects *objects)
{
    *objects = (struct hotspot_objects){
        .object_base = VALUE(
            "CompressedOops::_base CompressedOops::_narrow_oop._base Universe::_narrow_oop._base",
            8),
        .object_shift = (uint8_t)VALUE("CompressedOops::_shift CompressedOops::_narrow_oop._shift "
                                       "Universe::_narrow_oop._shift",
                                       1),
        .class_base =
            VALUE("CompressedKlassPointers::_base CompressedKlassPointers::_narrow_klass._base "
                  "Universe::_narrow_klass._base",
                  8),
        .class_shift = (uint8_t)VALUE(
            "CompressedKlassPointers::_shift CompressedKlassPointers::_narrow_klass._shift "
            "Universe::_narrow_klass._shift",
            1),
        .blocker_field = address_of(tables, HOTSPOT_BLOCKER),
        .id_field = address_of(tables, HOTSPOT_THREAD_ID),
        .waiter_field = address_of(tables, HOTSPOT_WAITER),
        .thread_stack_base = AT("JavaThread::_stack_base Thread::_stack_base"),
        .thread_stack_size = AT("JavaThread::_stack_size Thread::_stack_size"),
        .thread_last_sp = AT("JavaThread::_anchor") + AT("JavaFrameAnchor::_last_Java_sp"),
        .thread_monitor =
            AT("JavaThread::_current_pending_monitor Thread::_current_pending_monitor"),
        .thread_object = AT("JavaThread::_threadObj"),
        .thread_virtual = IF_ANY("JavaThread::_vthread"),
        .thread_environment = IF_ANY("CompilerThread::_env"),
        .class_name = AT("Klass::_name"),
        .symbol_length = AT("Symbol::_length"),
        .symbol_text = AT("Symbol::_body"),
        .has_handles = version >= 16,
    };
}

static void read_heaps(struct vm_tables *tables, struct hotspot_layout *layout,
                       struct sr_range *code)
{
    uint64_t list = look_up(tables, "CodeCache::_heaps") ? VALUE("CodeCache::_heaps", 8) : 0;
    uint64_t count =
        list ? read_number(tables, list + AT("GrowableArrayBase::_len GenericGrowableArray::_len"),
                           4)
             : 1;
    uint64_t heaps = list ? read_number(tables, list + AT("GrowableArray<int>::_data"), 8)
                          : needed(tables, "CodeCache::_heap");
    uint64_t low = UINT64_MAX, high = 0;

    tables->is_lacking |= count > HOTSPOT_HEAPS;
    for (size_t i = 0; i < count && i < HOTSPOT_HEAPS; i++) {
        uint64_t heap = read_number(tables, heaps + 8 * i, 8),
                 memory = heap + AT("CodeHeap::_memory");
        uint64_t start = read_number(tables, memory + AT("VirtualSpace::_low"), 8);
        uint64_t end = read_number(tables, memory + AT("VirtualSpace::_high_boundary"), 8);

        layout->heaps[i].start = start;
        layout->heaps[i].size = end - start;
        layout->heaps[i].segments =
            read_number(tables, heap + AT("CodeHeap::_segmap") + AT("VirtualSpace::_low"), 8);
        layout->segment_shift =
            (uint16_t)read_number(tables, heap + AT("CodeHeap::_log2_segment_size"), 1);
        low = MIN(low, start);
        high = MAX(high, end);
    }
    *code = (struct sr_range){low, high - low};
}

static void read_layout(struct vm_tables *tables, unsigned version, struct hotspot_layout *layout)
{
    const int16_t word = 8;

    read_objects(tables, version, &layout->objects);
    layout->code_begin = pointer(tables, "CodeBlob::_code_begin", "CodeBlob::_code_offset");
    layout->deoptimized =
        pointer(tables, "CompiledMethod::_deopt_handler_begin",
                "nmethod::_deopt_handler_entry_offset nmethod::_deopt_handler_offset "
                "nmethod::_deoptimize_offset");
    /* From JDK 26, the calls of method handles have no handler of their own. */
    layout->deoptimized_handle =
        look_up(tables, "nmethod::_deopt_handler_entry_offset")
            ? layout->deoptimized
            : pointer(tables, "CompiledMethod::_deopt_mh_handler_begin",
                      "nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset");
    layout->block_size = AT("HeapBlock");
    layout->blob_name = AT("CodeBlob::_name");
    layout->blob_header_size = AT("CodeBlob::_header_size");
    layout->blob_frame_size = AT("CodeBlob::_frame_size");
    layout->blob_frame_complete = AT("CodeBlob::_frame_complete_offset");
    layout->nmethod_size = AT("nmethod");
    layout->nmethod_id = AT("nmethod::_compile_id");
    layout->nmethod_original_pc = AT("nmethod::_orig_pc_offset");
    layout->method_constants = AT("Method::_constMethod");
    layout->constants_size = AT("ConstMethod");
    layout->constants_pool = AT("ConstMethod::_constants");
    layout->constants_code_size = AT("ConstMethod::_code_size");
    layout->constants_length = AT("ConstMethod::_constMethod_size");
    layout->constants_name = AT("ConstMethod::_name_index");
    layout->pool_size = AT("ConstantPool");
    layout->pool_holder = AT("ConstantPool::_pool_holder");
    layout->wrapper_anchor = AT("JavaCallWrapper::_anchor");
    layout->anchor_sp = AT("JavaFrameAnchor::_last_Java_sp");
    layout->anchor_pc = AT("JavaFrameAnchor::_last_Java_pc");
    layout->anchor_fp = AT("JavaFrameAnchor::_last_Java_fp");
    layout->environment_task = IF_ANY("ciEnv::_task");
    layout->task_method = IF_ANY("CompileTask::_method");
    /* The tables do not have these. JDK 9 gave the frame one more slot, and on arm64 two. */
    layout->frame_bytecode = (int16_t)((version <= 8             ? -7
                                        : ARCH.has_link_register ? -9
                                                                 : -8) *
                                       word);
    layout->frame_wrapper = (int16_t)((ARCH.has_link_register ? -8 : -6) * word);
    layout->caller_sp_register = version < 20 ? 13 : 19;
    layout->continuation_return = address_of(tables, HOTSPOT_CONTINUATION_RETURN);
    layout->continuation_field = address_of(tables, HOTSPOT_CONTINUATION);
    layout->tail_field = address_of(tables, HOTSPOT_TAIL);
    layout->chunk_parent_field = address_of(tables, HOTSPOT_CHUNK_PARENT);
    layout->chunk_sp_field = address_of(tables, HOTSPOT_CHUNK_SP);
    layout->chunk_bottom_field =
        address_of(tables, HOTSPOT_CHUNK_BOTTOM) ?: address_of(tables, HOTSPOT_CHUNK_SIZE);
    layout->chunk_arguments_field = address_of(tables, HOTSPOT_CHUNK_ARGUMENTS);
    layout->chunk_stack_field = address_of(tables, HOTSPOT_CHUNK_STACK);
    tables->is_lacking |= layout->nmethod_size >= SR_LARGE_OBJECT_SIZE;
}

static void read_names(struct vm_tables *tables, struct hotspot_names *names)
{
    names->scopes =
        pointer(tables, "CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset");
    names->pcs = AT("nmethod::_scopes_pcs_offset");
    names->immutable_data = IF_ANY("nmethod::_immutable_data");
    names->pcs_end = AT(names->immutable_data ? "nmethod::_scopes_data_offset"
                                              : "nmethod::_dependencies_offset");
    names->mutable_data = IF_ANY("CodeBlob::_mutable_data");
    names->nmethod_metadata =
        AT(names->mutable_data ? "CodeBlob::_relocation_size" : "nmethod::_metadata_offset");
    if (names->immutable_data && !names->mutable_data)
        names->blob_data = AT("CodeBlob::_data_offset");
    names->nmethod_method = AT("nmethod::_method CompiledMethod::_method");
    names->pc_size = AT("PcDesc");
    names->pc_offset = AT("PcDesc::_pc_offset");
    names->pc_scope = AT("PcDesc::_scope_decode_offset");
    names->constants_flags = AT("ConstMethod::_flags ConstMethod::_flags._flags");
    names->stubs = address_of(tables, HOTSPOT_STUBS);
    names->is_source_in_pool = look_up(tables, "ConstantPool::_source_file_name_index");
    names->source_file =
        AT("ConstantPool::_source_file_name_index InstanceKlass::_source_file_name_index");
    tables->is_lacking |= !names->pc_size;
}

/* False until the interpreter has been generated. From JDK 10 its buffer is then cut to size. */
static bool read_interpreter(struct vm_tables *tables, const struct hotspot_names *names,
                             struct hotspot_layout *layout)
{
    const uint64_t alignment = 256;
    uint64_t queue = read_number(tables, names->interpreter_queue, 8);
    uint64_t start = read_number(tables, queue + names->queue_buffer, 8);
    uint64_t size = read_number(tables, queue + names->queue_limit, 4);
    uint64_t used = read_number(tables, queue + names->queue_end, 4), entries = 0, step = 1;
    char description[MAX_NAME];

    if (!start || (names->version > 8 && size - used > alignment))
        return false;
    for (uint64_t at = start, i = 0; at < start + used && step && i < MAX_ENTRIES;
         at += step, i++) {
        bool is_entry =
            strstr(text_at(tables, at + names->codelet_description, description), "method entry");

        if (entries && !is_entry) {
            layout->interpreter = (struct sr_range){start, size};
            layout->method_entries = (struct sr_range){entries, at - entries};
            layout->call_stub_return = read_number(tables, names->call_stub_return, 8);
            return true;
        }
        entries = entries ?: is_entry ? at : 0;
        step = read_number(tables, at + names->codelet_size, 4);
    }
    return false;
}

static void read_start(struct vm_tables *tables, struct hotspot_names *names)
{
    uint64_t major = VALUE("Abstract_VM_Version::_vm_major_version", 4);

    /* JDK 8 has HotSpot 25, and none of the later ones' heaps. */
    names->version = (uint16_t)(major == 25 && !look_up(tables, "CodeCache::_heaps") ? 8 : major);
    names->interpreter_queue = needed(tables, "AbstractInterpreter::_code");
    names->call_stub_return = needed(tables, "StubRoutines::_call_stub_return_address");
    names->queue_buffer = AT("StubQueue::_stub_buffer");
    names->queue_limit = AT("StubQueue::_buffer_limit");
    names->queue_end = AT("StubQueue::_queue_end");
    names->codelet_size = AT("InterpreterCodelet::_size");
    names->codelet_description = AT("InterpreterCodelet::_description");
}

enum attach_result stackring_hotspot_learn(struct attached_runtime *runtime, struct memory *memory)
{
    const unsigned most_readings = 200;
    struct vm_tables tables = {memory, runtime};
    struct hotspot_layout *layout = hotspot_layout_of(runtime);
    struct hotspot_names *names = runtime->own;
    struct sr_range code = {0};

    /* The tables take milliseconds to read, so once they are whole, that waits for the start. */
    if (names->is_starting && !read_interpreter(&tables, names, layout))
        return ATTACH_UNCHANGED;

    bool is_read = read_tables(&tables);

    read_start(&tables, names);
    names->is_starting = !tables.is_lacking;
    if (names->is_starting && names->version && read_interpreter(&tables, names, layout)) {
        read_layout(&tables, names->version, layout);
        read_flags(&tables, &layout->objects, names);
        read_names(&tables, names);
        read_heaps(&tables, layout, &code);
        tables.is_lacking |= names->version < 8;
    }
    stackring_map_free(&tables.values, NULL);
    /* A process that has just exited lacks everything. */
    if (!is_read || !exported(&tables, HOTSPOT_FIELDS))
        return ATTACH_UNCHANGED;
    if ((tables.is_lacking && code.size) || ++names->readings > most_readings) {
        runtime->version = names->version;
        return ATTACH_REFUSED;
    }
    runtime->shared.code = code;
    return code.size ? ATTACH_CHANGED : ATTACH_UNCHANGED;
}
