#include "tests/unit/image.h"
#include "base/minmax.h"

void put_number(byte_vector *bytes, uint64_t value, size_t size)
{
    REQUIRE(vector_append(bytes, &value, size));
}

void add_entry(struct image *image, bool is_cie, struct bytes body)
{
    size_t at = image->frames.count;

    if (is_cie)
        image->cie = at;
    put_number(&image->frames, body.size + 4, 4);
    if (image->is_debug_frame)
        put_number(&image->frames, is_cie ? UINT32_MAX : image->cie, 4);
    else
        put_number(&image->frames, is_cie ? 0 : at + 4 - image->cie, 4);
    REQUIRE(vector_append(&image->frames, body.start, body.size));
}

void add_cie(struct image *image, const char *augmentation)
{
    struct bytes x86_64 = BYTES(1, 0x78, 16, 0, DW_CFA_def_cfa, 7, 8, DW_CFA_offset | 16, 1);
    struct bytes arm64 = BYTES(4, 0x78, 30, 0, DW_CFA_def_cfa, 31, 0);
    struct bytes rest = image->machine ? arm64 : x86_64;
    byte_vector body = {0};

    put_number(&body, 1, 1);
    REQUIRE(vector_append(&body, augmentation, strlen(augmentation) + 1));
    REQUIRE(vector_append(&body, rest.start, rest.size));
    add_entry(image, true, (struct bytes){body.items, body.count});
    vector_free(&body);
}

size_t add_fde(struct image *image, uint64_t start, uint64_t size, struct bytes instructions)
{
    size_t at = image->frames.count;
    byte_vector body = {0};

    if (at == 0) {
        add_cie(image, "z");
        at = image->frames.count;
    }
    put_number(&body, start, 8);
    put_number(&body, size, 8);
    put_number(&body, 0, 1);
    REQUIRE(vector_append(&body, instructions.start, instructions.size));
    add_entry(image, false, (struct bytes){body.items, body.count});
    vector_free(&body);
    return at;
}

static size_t read_image(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct image *image = context;

    if (address == GOT && size == sizeof image->got) {
        memcpy(buffer, &image->got, size);
        return size;
    }
    if (address - CODE >= image->code.size)
        return 0;
    size = MIN(size, image->code.size - (address - CODE));
    memcpy(buffer, image->code.start + (address - CODE), size);
    return size;
}

void compile(struct image *image)
{
    struct stackring_segment code = {CODE, CODE, image->code_size ?: CODE_SIZE};
    /* Of exactly the right size, so that AddressSanitizer sees any read past the end. */
    uint8_t *frames = malloc(image->frames.count ?: 1);
    struct unwind_input input = {
        .machine = image->machine ?: UNWIND_X86_64.machine,
        .entry = image->entry,
        .eh_frame_hdr = {image->search_table.items, image->search_table.count, SEARCH_TABLE},
        .code = &code,
        .code_count = 1,
        .text = &(struct stackring_segment){CODE, CODE, image->code.size},
        .text_count = 1,
        .read = read_image,
        .context = image,
        .room = 1 << 30,
    };

    if (image->frames.count)
        memcpy(frames, image->frames.items, image->frames.count);
    *(image->is_debug_frame ? &input.debug_frame : &input.eh_frame) =
        (struct unwind_section){frames, image->frames.count, EH_FRAME};
    vector_free(&image->table.words);
    REQUIRE(stackring_unwind_compile(&input, &image->table) == 0);
    free(frames);
}

void expect_rows(struct image *image, const char *expected)
{
    char *printed, rows[2048] = "";
    size_t size;
    FILE *out = open_memstream(&printed, &size);

    compile(image);
    stackring_unwind_print(&image->table, out);
    fclose(out);
    for (char *rest = printed, *line; *(line = strsep(&rest, "\n"));)
        snprintf(rows + strlen(rows), sizeof rows - strlen(rows), "%s%s", *rows ? "; " : "",
                 line + strspn(line, "0"));
    free(printed);
    ck_assert_msg(strcmp(rows, expected) == 0, "got      %s\nexpected %s", rows, expected);
}

void free_image(struct image *image)
{
    vector_free(&image->frames);
    vector_free(&image->search_table);
    vector_free(&image->table.words);
}

static bool read_stack(void *context, uint64_t address, uint64_t *word)
{
    const struct walk *walk = context;

    if (address - STACK > sizeof walk->stack - sizeof *word)
        return false;
    memcpy(word, (const uint8_t *)walk->stack + (address - STACK), sizeof *word);
    return true;
}

void start_walk(struct walk *walk, const struct image *image, uint64_t pc)
{
    *walk = (struct walk){
        .env = {&walk->arch, image->table.words.items, image->table.words.count, read_stack, walk},
        .state = {.frame = {.exact = true, .interrupted = true}, .thread.address_mask = UINT64_MAX},
    };
    stackring_unwind_arch(image->machine, &walk->arch);
    for (size_t i = 0; i < STACK_WORDS; i++)
        walk->stack[i] = 0x100 + i;
    for (size_t reg = 0; reg < walk->arch.registers; reg++)
        REGISTER(*walk, reg) = 0x1000 + reg;
    REGISTER(*walk, walk->arch.sp) = STACK;
    REGISTER(*walk, UNWIND_PC) = pc;
    walk->state.frame.registers.known =
        UNWIND_BIT(UNWIND_PC) | (UNWIND_BIT(walk->arch.registers) - 1);
}

enum unwind_status step(struct walk *walk)
{
    uint64_t address = unwind_lookup_address(REGISTER(*walk, UNWIND_PC), walk->state.frame.exact);

    return unwind_step(&walk->env, &walk->arch, unwind_table_find(&walk->env, 0, address),
                       &walk->state);
}
