/*
 * Names functions of WebAssembly. A module's code is known only to V8's C++ objects, of which no
 * table gives the layout. So each field is found by what it must lead to:
 *
 * - A WasmCode starts with its NativeModule and the address of its instructions.
 * - A NativeModule points to the WasmCode of its jump table, which shows where a WasmCode has its
 * size and its index: the first is the last number before the second, which is -1.
 * - It owns its code in a std::map by address, and what is new in a std::vector.
 * - It points to the module's bytes, which start with their magic number.
 */
#include "base/cursor.h"
#include "base/minmax.h"
#include "runtimes/v8/heap.h"

#include <stdio.h>

enum {
    MODULE_WORDS = 96,
    MOST_NEW_CODE = 1 << 16,
    LARGEST_NAMES = 16 << 20,
};

struct native_module {
    struct memory *memory;
    uint64_t address, words[MODULE_WORDS];
    uint64_t size_at, index_at; /* in a WasmCode */
};

static uint64_t word_at(struct memory *memory, uint64_t address)
{
    return address >= SR_BLOCK && address % 8 == 0 && address >> 48 == 0
               ? memory_number(memory, address, 8)
               : 0;
}

static bool open_module(struct memory *memory, uint64_t address, struct native_module *module)
{
    const uint64_t first_number = 24, last_number = 96;

    *module = (struct native_module){memory, address};
    if (!word_at(memory, address))
        return false;
    memory_read_part(memory, address, module->words, sizeof module->words);
    for (size_t i = 0; i < MODULE_WORDS; i++) {
        for (uint64_t at = first_number;
             word_at(memory, module->words[i]) == address && at < last_number; at += 4) {
            uint32_t number = (uint32_t)memory_number(memory, module->words[i] + at, 4);

            /* A hash of its signature, which may come first, is -1 in all of its bits. */
            if (number == UINT32_MAX && module->size_at &&
                memory_number(memory, module->words[i] + at + 4, 4) != UINT32_MAX) {
                module->index_at = at;
                return true;
            }
            module->size_at = number && number != UINT32_MAX ? at : module->size_at;
        }
    }
    return false;
}

static bool holds(const struct native_module *module, uint64_t code, uint64_t address)
{
    return word_at(module->memory, code) == module->address &&
           address - word_at(module->memory, code + 8) <
               memory_number(module->memory, code + module->size_at, 4);
}

/* As libstdc++ has it, a node has its children and then its key and value after two words. */
static uint64_t search_map(const struct native_module *module, uint64_t node, uint64_t address)
{
    const uint64_t left = 16, right = 24, key = 32, value = 40, deepest = 64;

    for (uint64_t depth = 0; depth < deepest; depth++) {
        uint64_t code = word_at(module->memory, node + value);

        if (!node || word_at(module->memory, code) != module->address)
            break;
        if (holds(module, code, address))
            return code;
        node = word_at(module->memory,
                       node + (address < word_at(module->memory, node + key) ? left : right));
    }
    return 0;
}

static uint64_t search_vector(const struct native_module *module, uint64_t first, uint64_t end,
                              uint64_t address)
{
    for (uint64_t at = first; at < end && end - first <= 8ULL * MOST_NEW_CODE; at += 8) {
        uint64_t code = word_at(module->memory, at);

        if (word_at(module->memory, code) != module->address)
            break;
        if (holds(module, code, address))
            return code;
    }
    return 0;
}

static uint64_t find_code(const struct native_module *module, uint64_t address)
{
    uint64_t code = 0;

    for (size_t i = 0; i + 1 < MODULE_WORDS && !code; i++)
        code = search_map(module, module->words[i], address)
                   ?: search_vector(module, module->words[i], module->words[i + 1], address);
    return code;
}

/* The first field of an object that is of a type; 0 if it has none. */
static uint64_t field_of_type(const struct heap *heap, uint64_t object, uint16_t type)
{
    for (uint64_t i = 1; i < WASM_INSTANCE_WORDS && type; i++)
        if (heap_type(heap, heap_field(heap, object, 8 * i)) == type)
            return heap_field(heap, object, 8 * i);
    return 0;
}

/* From V8 12.2 a frame has an instance's trusted data, and not the instance itself. */
static uint64_t script_of(const struct heap *heap, uint64_t instance)
{
    const struct v8_layout *layout = heap->layout;

    if (heap_type(heap, instance) != layout->types.wasm_instance)
        instance = field_of_type(heap, instance, layout->types.wasm_instance) ?: instance;
    return field_of_type(heap, field_of_type(heap, instance, layout->types.wasm_module),
                         layout->types.script);
}

/* A script has it by way of a Managed, whose destructor has the address of a std::shared_ptr. */
static uint64_t module_of(const struct heap *heap, uint64_t script)
{
    const uint64_t destructor_words = 8;
    uint64_t destructor = heap_field(heap, heap_field(heap, script, heap->layout->script_wasm), 8);
    struct native_module module;

    for (size_t i = 0; i < destructor_words; i++)
        if (open_module(heap->memory,
                        word_at(heap->memory, word_at(heap->memory, destructor + 8 * i)), &module))
            return module.address;
    return 0;
}

/* The latest modules are remembered by their scripts' ids, since the collector moves instances. */
static uint64_t find_module(const struct heap *heap, uint64_t instance, uint64_t id)
{
    struct v8_file *file = heap->file;
    uint64_t parts[] = {heap->process, heap->thread, id};
    uint64_t key = stackring_map_hash(parts, sizeof parts);

    for (size_t i = 0; i < ARRAY_SIZE(file->wasm_modules); i++)
        if (file->wasm_modules[i].script == key)
            return file->wasm_modules[i].address;

    uint64_t script = script_of(heap, instance), module = module_of(heap, script);

    if (!module || (uint32_t)v8_smi(heap_field_now(heap, script, heap->layout->script_id)) != id)
        return 0;

    size_t i = file->wasm_module_count++ % ARRAY_SIZE(file->wasm_modules);

    file->wasm_modules[i].script = key;
    return file->wasm_modules[i].address = module;
}

/* Subsection 1 of the custom section "name" has the functions' names, in order of their indexes. */
static void read_name(struct cursor section, uint64_t index, char name[SR_MAX_NAME])
{
    const uint8_t functions = 1;

    while (cursor_has_more(&section)) {
        uint8_t id = cursor_byte(&section);
        struct cursor names = cursor_split(&section, cursor_uleb(&section));

        for (cursor_uleb(&names); id == functions && cursor_has_more(&names);) {
            uint64_t named = cursor_uleb(&names), length = cursor_uleb(&names);
            const uint8_t *text = cursor_take(&names, length);

            if (text && named == index && length)
                snprintf(name, SR_MAX_NAME, "%.*s", (int)MIN(length, SR_MAX_NAME), text);
        }
    }
}

static void find_name(struct memory *memory, uint64_t bytes, uint64_t size, uint64_t index,
                      char name[SR_MAX_NAME])
{
    const size_t most_sections = 1024;
    static const char title[] = "\4name";
    uint8_t head[16];

    for (uint64_t at = 8, i = 0; at < size && i < most_sections; i++) {
        struct cursor section =
            cursor_over(head, memory_read_part(memory, bytes + at, head, sizeof head));
        uint8_t id = cursor_byte(&section);
        uint64_t length = (uint32_t)cursor_uleb(&section), start = bytes + at + section.at;
        const uint8_t *text = cursor_take(&section, strlen(title));

        at = start - bytes + length;
        if (id != 0 || !text || memcmp(text, title, strlen(title)) != 0 || length > LARGEST_NAMES)
            continue;

        uint8_t *copy = malloc(length + 1);

        section = cursor_over(copy, copy ? memory_read_part(memory, start, copy, length) : 0);
        cursor_take(&section, strlen(title));
        read_name(section, index, name);
        free(copy);
        return;
    }
}

/*
 * Which of a module's words leads to its bytes, or 0. A word that it has never set may lead to
 * those of another module. So this is learnt from a module that has only one such word.
 */
static size_t find_bytes(struct v8_file *file, const struct native_module *module)
{
    const uint64_t magic = 0x000000016d736100; /* "\0asm", and version 1 */
    size_t found = 0;
    bool is_alone = true, has_usual = false;

    for (size_t i = 1; i < MODULE_WORDS; i++) {
        uint64_t next = word_at(module->memory, module->words[i]);

        if (word_at(module->memory, next) != magic)
            continue;
        has_usual |= i == file->wasm_bytes_word;
        is_alone &= !found;
        found = i;
    }
    if (has_usual)
        return file->wasm_bytes_word;
    return found && is_alone ? (file->wasm_bytes_word = found) : 0;
}

static void name_code(struct v8_file *file, const struct native_module *module, uint64_t code,
                      char name[SR_MAX_NAME])
{
    uint32_t index = (uint32_t)memory_number(module->memory, code + module->index_at, 4);
    size_t word = index == UINT32_MAX ? 0 : find_bytes(file, module);

    snprintf(name, SR_MAX_NAME, index == UINT32_MAX ? "(jump table)" : "wasm-function[%u]", index);
    if (word)
        find_name(module->memory, word_at(module->memory, module->words[word]),
                  word_at(module->memory, module->words[word] + 8), index, name);
}

/*
 * A module that is freed leaves its fields behind, and the next one's bytes may take the place of
 * its own. But its code is unmapped. The kernel has sent a copy of the line itself, so this tries
 * another.
 */
static bool is_still_mapped(struct memory *memory, uint64_t line)
{
    const uint64_t neighbour = line ^ 64;

    memory_refresh(memory, neighbour, 1);
    return memory_read(memory, neighbour, &(uint8_t){0}, 1);
}

bool stackring_v8_describe_wasm(const struct heap *heap, uint64_t instance, uint64_t script_id,
                                uint64_t address, struct description *description)
{
    char name[SR_MAX_NAME];
    struct native_module module;
    uint64_t code = open_module(heap->memory, find_module(heap, instance, script_id), &module)
                        ? find_code(&module, address)
                        : 0;

    if (!code)
        return false;
    name_code(heap->file, &module, code, name);
    stackring_describe_function(description, name, "", 0);
    return is_still_mapped(heap->memory, address);
}
