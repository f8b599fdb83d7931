/* All that is read from an ELF file, which is the input: its table, runtime, symbols and lines. */
#include "libring/stream/record.h"
#include "libring/symbolize/dwarf.h"
#include "libring/symbolize/fde_ranges.h"
#include "sampler/module/elf_table.h"
#include "sampler/runtime/registry.h"
#include "tests/fuzz/fuzz.h"

enum {
    ROOM = 16 << 20
};

/* So no path in the input leads to a file. */
static int open_no_root(void *context, uint64_t process)
{
    return -ENOENT;
}

static void recognize(struct elf_file *file)
{
    struct runtime_file *found = NULL;
    struct elf_identity identity;

    stackring_elf_identify(file, &identity);
    REQUIRE(stackring_plugins_detect(file, &found));
    stackring_runtime_files_free(found);
}

static void read_fdes(struct elf_file *file, const struct symbol_table *table)
{
    fde_ranges ranges = {0};
    uint64_t end = 1;

    stackring_fde_ranges_read(&ranges, file, table);
    vector_for_each (range, &ranges) {
        REQUIRE(range->start >= end && range_is_valid(*range));
        end = range->start + range->size;
        REQUIRE(stackring_fde_ranges_find(&ranges, end - 1).start == range->start);
    }
    vector_free(&ranges);
}

/* Takes over the file. */
static void find_lines(struct found_file *file, const struct symbol_table *table)
{
    static struct source_lines lines;
    struct search_places places = {
        .options = {.flags = STACKRING_SYMBOLIZER_OFFLINE, .open_root = open_no_root}};
    struct stackring_module module = {
        {sizeof module - STACKRING_FRAMING_SIZE, 0, STACKRING_RECORD_MODULE, sizeof module}};
    struct search search = {&places, &module};
    struct debug_info *info;

    stackring_debug_open(&search, file, 0, &(struct budget){ROOM}, &info);
    for (size_t i = 0; info && i < 4 * MIN(table->symbols.count, 16); i++) {
        const struct symbol *symbol = &table->symbols.items[i / 4];

        stackring_debug_find(info, &search, symbol->address + symbol->size / 4 * (i % 4),
                             &(struct budget){ROOM}, &lines);
        for (size_t line = 0; line < lines.count; line++) {
            touch(lines.items[line].function);
            touch(source_path(&lines.items[line], (char[PATH_MAX]){0}));
        }
    }
    stackring_debug_close(info);
    stackring_search_places_free(&places);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = file_of(data, size);
    struct compiled_file compiled = {0};
    struct symbol_table table = {.limit = ROOM};
    struct found_file file = {0};
    uint64_t end = 0;

    REQUIRE(stackring_compile_file(fd, "", 0, ROOM, &compiled, NULL) != -ENOMEM);
    vector_free(&compiled.table.words);
    stackring_elf_open(&file.elf, fd, ROOM, "", NULL);
    if (!file.elf.elf) {
        stackring_elf_close(&file.elf);
        close(fd);
        return 0;
    }
    recognize(&file.elf);
    stackring_symbols_add_elf(&table, &file.elf);
    REQUIRE(stackring_symbols_settle(&table));
    vector_for_each (symbol, &table.symbols) {
        REQUIRE(symbol->address >= end && symbol->size);
        end = symbol->address + symbol->size;
    }
    read_fdes(&file.elf, &table);
    find_lines(&file, &table);
    stackring_symbols_free(&table);
    return 0;
}
