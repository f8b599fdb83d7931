#include "libring/report/otlp/otlp.h"

#include <inttypes.h>

enum {
    MOST_FRAMING = 1 + 5 /* bytes of an element's tag and length */
};

static uint32_t add_bytes(struct dictionary *dictionary, enum table table, const void *bytes,
                          size_t size)
{
    size_t before = dictionary->tables[table].entries.count;
    int index = stackring_intern(&dictionary->tables[table], bytes ?: "", size);

    dictionary->profile->out_of_memory |= index < 0;
    dictionary->size += index == (int)before ? (size < 128 ? 2 : MOST_FRAMING) + size : 0;
    return index < 0 ? 0 : (uint32_t)index;
}

static uint32_t add(struct dictionary *dictionary, enum table table,
                    const ProtobufCMessage *element)
{
    dictionary->element.count = 0;
    stackring_pack(dictionary->profile, &dictionary->element, element);
    return add_bytes(dictionary, table, dictionary->element.items, dictionary->element.count);
}

/* Adds what one of the profile's ids stands for, unless that has been done. */
static uint32_t add_once(struct dictionary *dictionary, enum table table, uint32_t id,
                         uint32_t (*describe)(struct dictionary *dictionary, uint32_t id))
{
    uintptr_t known = map_get_number(&dictionary->known[table], id);

    if (!known) {
        known = describe(dictionary, id) + 1ULL;
        dictionary->profile->out_of_memory |=
            !stackring_map_put_number(&dictionary->known[table], id, known);
    }
    return (uint32_t)(known - 1);
}

void stackring_otlp_dictionary_open(struct dictionary *dictionary, struct profile *profile)
{
    *dictionary = (struct dictionary){profile, .size = MOST_FRAMING};
    /* Element 0 of each table stands for none. */
    for (enum table table = 0; table < TABLE_COUNT; table++)
        if (table != LINKS)
            add_bytes(dictionary, table, "", 0);
    stackring_otlp_link(dictionary, (struct stackring_trace){0});
}

uint32_t stackring_otlp_text(struct dictionary *dictionary, const char *text)
{
    return add_bytes(dictionary, STRINGS, text, strlen(text));
}

static uint32_t add_string(struct dictionary *dictionary, uint32_t id)
{
    return stackring_otlp_text(dictionary, profile_text(dictionary->profile, id));
}

uint32_t stackring_otlp_link(struct dictionary *dictionary, struct stackring_trace trace)
{
    Stackring__Otlp__Link link = STACKRING__OTLP__LINK__INIT;

    link.trace_id = (ProtobufCBinaryData){sizeof trace.trace_id, trace.trace_id};
    link.span_id = (ProtobufCBinaryData){sizeof trace.span_id, trace.span_id};
    return add(dictionary, LINKS, &link.base);
}

static void list_value(struct dictionary *dictionary, struct attribute_list *list, const char *key,
                       Stackring__Otlp__Value value)
{
    Stackring__Otlp__Attribute attribute = STACKRING__OTLP__ATTRIBUTE__INIT;

    attribute.key_strindex = stackring_otlp_text(dictionary, key);
    attribute.value = &value;
    for (size_t i = 0; i < list->count; i++)
        if (list->keys[i] == attribute.key_strindex)
            return;
    list->keys[list->count] = attribute.key_strindex;
    list->indices[list->count++] = add(dictionary, ATTRIBUTES, &attribute.base);
}

void stackring_otlp_list_text(struct dictionary *dictionary, struct attribute_list *list,
                              const char *key, const char *text)
{
    if (*text)
        list_value(dictionary, list, key, text_value(text));
}

void stackring_otlp_list_number(struct dictionary *dictionary, struct attribute_list *list,
                                const char *key, uint64_t number)
{
    list_value(dictionary, list, key, integer_value((int64_t)number));
}

/* A mapping must have a build id. So what is not a file, or could not be read, has none. */
static uint32_t describe_mapping(struct dictionary *dictionary, uint32_t id)
{
    const struct profile *profile = dictionary->profile;
    const struct profile_mapping *own = interned_bytes(&profile->mappings, id);
    Stackring__Otlp__Mapping mapping = STACKRING__OTLP__MAPPING__INIT;
    struct attribute_list list = {0};

    stackring_otlp_list_text(dictionary, &list, "process.executable.build_id.gnu",
                             profile_text(profile, own->gnu_build_id));
    stackring_otlp_list_text(dictionary, &list, "process.executable.build_id.go",
                             profile_text(profile, own->go_build_id));
    stackring_otlp_list_text(dictionary, &list, "process.executable.build_id.htlhash",
                             profile_text(profile, own->file_hash));
    if (!list.count)
        return 0;
    mapping.memory_start = own->start;
    mapping.memory_limit = own->limit;
    mapping.file_offset = own->offset;
    mapping.filename_strindex = add_string(dictionary, own->path);
    mapping.n_attribute_indices = list.count;
    mapping.attribute_indices = list.indices;
    return add(dictionary, MAPPINGS, &mapping.base);
}

static uint32_t describe_function(struct dictionary *dictionary, uint32_t id)
{
    const struct profile_function *own = interned_bytes(&dictionary->profile->functions, id);
    Stackring__Otlp__Function function = STACKRING__OTLP__FUNCTION__INIT;

    function.name_strindex = add_string(dictionary, own->name);
    function.system_name_strindex = own->linker_name == own->name
                                        ? function.name_strindex
                                        : add_string(dictionary, own->linker_name);
    function.filename_strindex = add_string(dictionary, own->file);
    function.start_line = own->start_line;
    return add(dictionary, FUNCTIONS, &function.base);
}

/* Without a name or a mapping, nothing else would tell where the frame is. */
static uint32_t name_by_module(struct dictionary *dictionary, const struct placed_frame *frame)
{
    const struct profile_mapping *own =
        interned_bytes(&dictionary->profile->mappings, frame->mapping - 1);
    Stackring__Otlp__Function function = STACKRING__OTLP__FUNCTION__INIT;
    char *name;

    if (asprintf(&name, "%s+0x%" PRIx64, basename(profile_text(dictionary->profile, own->path)),
                 frame->address) < 0) {
        dictionary->profile->out_of_memory = true;
        return 0;
    }
    function.name_strindex = stackring_otlp_text(dictionary, name);
    free(name);
    return add(dictionary, FUNCTIONS, &function.base);
}

static uint32_t type_attribute(struct dictionary *dictionary, uint32_t frame)
{
    const char *type = stackring_otlp_frame_type(dictionary->profile, frame);
    uint32_t index = (uint32_t)map_get_number(&dictionary->frame_types, (uintptr_t)type);

    if (!index) {
        struct attribute_list list = {0};

        stackring_otlp_list_text(dictionary, &list, "profile.frame.type", type);
        index = list.indices[0];
        dictionary->profile->out_of_memory |=
            !index || !stackring_map_put_number(&dictionary->frame_types, (uintptr_t)type, index);
    }
    return index;
}

/* The attribute that names a frame's function as FILE+0xSTART; 0 if the frame has anything better.
 */
static uint32_t unnamed_attribute(struct dictionary *dictionary, const struct placed_frame *frame,
                                  size_t lines)
{
    const struct profile_function *function =
        lines == 1 ? profile_function(dictionary->profile, frame->lines[0].function) : NULL;
    struct attribute_list list = {0};

    if (function && function->is_unnamed)
        stackring_otlp_list_text(dictionary, &list, "stackring.unnamed_function",
                                 profile_text(dictionary->profile, function->name));
    return list.indices[0];
}

static uint32_t describe_location(struct dictionary *dictionary, uint32_t id)
{
    Stackring__Otlp__Line lines[STACKRING_MAX_LINES + 1], *pointers[STACKRING_MAX_LINES + 1];
    Stackring__Otlp__Location location = STACKRING__OTLP__LOCATION__INIT;
    const struct placed_frame *frame = profile_placed(dictionary->profile, id, &location.n_lines);
    uint32_t attributes[2] = {type_attribute(dictionary, id)};

    if (frame->mapping)
        location.mapping_index =
            add_once(dictionary, MAPPINGS, frame->mapping - 1, describe_mapping);
    /* Stores take a location that has a line for symbolized, and would never look for its name. */
    if (location.mapping_index &&
        (attributes[1] = unnamed_attribute(dictionary, frame, location.n_lines)))
        location.n_lines = 0;
    for (size_t i = 0; i < location.n_lines; i++) {
        stackring__otlp__line__init(pointers[i] = &lines[i]);
        lines[i].function_index =
            add_once(dictionary, FUNCTIONS, frame->lines[i].function, describe_function);
        lines[i].line = frame->lines[i].line;
    }
    if (frame->mapping && !location.mapping_index && !location.n_lines) {
        stackring__otlp__line__init(pointers[location.n_lines++] = lines);
        lines[0].function_index = name_by_module(dictionary, frame);
    }
    /* An address in a module means nothing without that. */
    location.address = !frame->mapping || location.mapping_index ? frame->address : 0;
    location.lines = pointers;
    location.n_attribute_indices = attributes[1] ? 2 : 1;
    location.attribute_indices = attributes;
    return add(dictionary, LOCATIONS, &location.base);
}

static uint32_t describe_stack(struct dictionary *dictionary, uint32_t id)
{
    Stackring__Otlp__Stack stack = STACKRING__OTLP__STACK__INIT;
    const uint32_t *frames = profile_stack(dictionary->profile, id, &stack.n_location_indices);

    /* The scratch vector has held the deepest stack. */
    stack.location_indices = dictionary->profile->scratch.items;
    for (size_t i = 0; i < stack.n_location_indices; i++)
        stack.location_indices[i] = add_once(dictionary, LOCATIONS, frames[i], describe_location);
    return add(dictionary, STACKS, &stack.base);
}

uint32_t stackring_otlp_stack(struct dictionary *dictionary, uint32_t id)
{
    return add_once(dictionary, STACKS, id, describe_stack);
}

void stackring_otlp_dictionary_pack(struct dictionary *dictionary, byte_vector *request)
{
    Stackring__Otlp__Dictionary tables = STACKRING__OTLP__DICTIONARY__INIT;
    Stackring__Otlp__Request whole = STACKRING__OTLP__REQUEST__INIT;
    struct {
        size_t *count;
        ProtobufCBinaryData **elements;
    } fields[] = {
        [MAPPINGS] = {&tables.n_mapping_table, &tables.mapping_table},
        [LOCATIONS] = {&tables.n_location_table, &tables.location_table},
        [FUNCTIONS] = {&tables.n_function_table, &tables.function_table},
        [LINKS] = {&tables.n_link_table, &tables.link_table},
        [STRINGS] = {&tables.n_string_table, &tables.string_table},
        [ATTRIBUTES] = {&tables.n_attribute_table, &tables.attribute_table},
        [STACKS] = {&tables.n_stack_table, &tables.stack_table},
    };

    for (enum table table = 0; table < TABLE_COUNT; table++) {
        const struct interner *own = &dictionary->tables[table];
        ProtobufCBinaryData *elements = calloc(own->entries.count + 1, sizeof *elements);

        dictionary->profile->out_of_memory |= !elements;
        for (size_t i = 0; elements && i < own->entries.count; i++)
            elements[(*fields[table].count)++] =
                (ProtobufCBinaryData){interned_size(own, i), (uint8_t *)interned_bytes(own, i)};
        *fields[table].elements = elements;
    }
    dictionary->element.count = 0;
    stackring_pack(dictionary->profile, &dictionary->element, &tables.base);
    whole.dictionary = binary(&dictionary->element);
    stackring_pack(dictionary->profile, request, &whole.base);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        free(*fields[table].elements);
}

void stackring_otlp_dictionary_free(struct dictionary *dictionary)
{
    for (enum table table = 0; table < TABLE_COUNT; table++) {
        stackring_interner_free(&dictionary->tables[table]);
        stackring_map_free(&dictionary->known[table], NULL);
    }
    stackring_map_free(&dictionary->frame_types, NULL);
    vector_free(&dictionary->element);
}
