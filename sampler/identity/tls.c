/*
 * Finds the thread-local variable that points to a thread context. "ELF Handling For Thread-Local
 * Storage" has the access models, and each architecture's psABI their relocations.
 */
#include "base/text.h"
#include "sampler/identity/identity.h"

#define VARIABLE "otel_thread_ctx_v1"

enum {
    MOST_LIBRARIES = UINT16_MAX / SR_GLIBC_DTV_ENTRY, /* with thread-local storage */
    MOST_STATIC_TLS = 4 << 20,                        /* bytes; no heap lies below that address */
};

static enum tls_model model_of(uint32_t relocation)
{
    if (UNWIND_NATIVE.has_link_register)
        return relocation == R_AARCH64_TLSDESC      ? TLS_DESCRIPTOR
               : relocation == R_AARCH64_TLS_DTPMOD ? TLS_DYNAMIC
               : relocation == R_AARCH64_TLS_TPREL  ? TLS_INITIAL_EXEC
                                                    : TLS_UNKNOWN;
    return relocation == R_X86_64_TLSDESC    ? TLS_DESCRIPTOR
           : relocation == R_X86_64_DTPMOD64 ? TLS_DYNAMIC
           : relocation == R_X86_64_TPOFF64  ? TLS_INITIAL_EXEC
                                             : TLS_UNKNOWN;
}

/* A program's block is next to the thread pointer: below it, or on arm64 above two words. */
static struct tls_reference in_program(const GElf_Phdr *block, const GElf_Sym *symbol)
{
    uint64_t mask = block->p_align ? block->p_align - 1 : 0;
    uint64_t start = UNWIND_NATIVE.has_link_register
                         ? 16 + ((block->p_vaddr - 16) & mask)
                         : -block->p_memsz - ((-block->p_vaddr - block->p_memsz) & mask);

    return (struct tls_reference){TLS_LOCAL_EXEC, .offset = (int64_t)(start + symbol->st_value)};
}

/* `own` is the file's definition, or NULL. A linker that binds to that may leave no symbol. */
static bool is_for_variable(struct elf_file *file, struct elf_symbols symbols,
                            const GElf_Rela *relocation, const GElf_Sym *own)
{
    GElf_Sym symbol;

    if (!GELF_R_SYM(relocation->r_info))
        return own && (model_of(GELF_R_TYPE(relocation->r_info)) == TLS_DYNAMIC ||
                       (uint64_t)relocation->r_addend == own->st_value);
    return gelf_getsym(symbols.entries, (int)GELF_R_SYM(relocation->r_info), &symbol) &&
           strcmp(stackring_elf_string(file, symbols.names, symbol.st_name) ?: "", VARIABLE) == 0;
}

static struct tls_reference find_relocation(struct elf_file *file, uint64_t bias,
                                            const GElf_Sym *own)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    struct tls_reference found = {0};
    GElf_Shdr header;
    GElf_Rela relocation;
    struct elf_symbols symbols =
        stackring_elf_symbol_table(file, stackring_elf_find_section(file, ".dynsym", &header));

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        Elf_Data *entries = stackring_elf_section(file, sections[i], NULL);

        for (int at = 0; entries && gelf_getrela(entries, at, &relocation); at++) {
            enum tls_model model = model_of(GELF_R_TYPE(relocation.r_info));

            if (!model || !is_for_variable(file, symbols, &relocation, own))
                continue;
            found = (struct tls_reference){model, bias + relocation.r_offset,
                                           own ? (int64_t)own->st_value : 0,
                                           !GELF_R_SYM(relocation.r_info)};
            /* This one holds even if another file's definition has taken the place of its own. */
            if (!found.has_offset)
                return found;
        }
    }
    return found;
}

static void find_variable(void *context, const char *name, const GElf_Sym *symbol)
{
    if (GELF_ST_TYPE(symbol->st_info) == STT_TLS && strcmp(name, VARIABLE) == 0)
        *(GElf_Sym *)context = *symbol;
}

/* A program need not export it, if it has not been stripped. */
static struct tls_reference search_file(struct elf_file *file, uint64_t bias, bool is_program)
{
    const GElf_Phdr *block = stackring_elf_segment(file, PT_TLS);
    GElf_Sym symbol = {0};

    if (block && (is_program || stackring_elf_may_export(file, VARIABLE)))
        stackring_elf_symbols(file, find_variable, &symbol);
    if (symbol.st_info && is_program)
        return in_program(block, &symbol);
    return symbol.st_info || is_program
               ? find_relocation(file, bias, symbol.st_info ? &symbol : NULL)
               : (struct tls_reference){0};
}

static bool is_musl(const struct mapped_file *file)
{
    const char *name = basename(file->path);

    return starts_with(name, "ld-musl-") || starts_with(name, "libc.musl-") ||
           strcmp(name, "libc.so") == 0;
}

static void search(struct processes *processes, struct process *process)
{
    struct tls_reference *reference = &process->context.reference;
    bool has_musl = false;

    process->context.searched_mappings = process->space.live.count;
    tree_for_each (mapping, &process->space.live) {
        struct mapped_file *file = mapping->file;
        struct elf_file elf;
        uint64_t bias;

        if (!file || !file->identity.inode || file->is_supposed)
            continue;
        has_musl |= is_musl(file);
        if (reference->model || file->lacks_thread_context)
            continue;
        if (stackring_mapping_open_elf(processes, process, mapping, &elf, &bias))
            *reference =
                search_file(&elf, bias, file->module && file->module == process->main_module);
        file->lacks_thread_context = !reference->model && elf.fd >= 0 && process->main_module;
        stackring_module_close_elf(&elf);
    }
    reference->is_musl = has_musl;
}

static union sr_tls_place in_static_tls(uint64_t offset)
{
    uint64_t distance = UNWIND_NATIVE.has_link_register ? offset : -offset;

    return (union sr_tls_place){.offset = distance < MOST_STATIC_TLS ? (int32_t)offset : 0};
}

static union sr_tls_place in_library(const struct tls_reference *reference, uint64_t number,
                                     uint64_t offset)
{
    uint64_t entry = number * (reference->is_musl ? SR_MUSL_DTV_ENTRY : SR_GLIBC_DTV_ENTRY);

    if (!number || number > MOST_LIBRARIES || offset > INT32_MAX)
        return (union sr_tls_place){0};
    return (union sr_tls_place){{(int32_t)offset, (uint16_t)entry, reference->is_musl}};
}

/* `words` are those in the GOT. There is no place until the loader has filled them in. */
static union sr_tls_place resolve(const struct tls_reference *reference, const uint64_t words[2],
                                  struct memory *memory)
{
    uint64_t argument[2];

    switch (reference->model) {
    case TLS_LOCAL_EXEC:
        return in_static_tls((uint64_t)reference->offset);
    case TLS_INITIAL_EXEC:
        return in_static_tls(words[0]);
    case TLS_DYNAMIC:
        return in_library(reference, words[0],
                          reference->has_offset ? (uint64_t)reference->offset : words[1]);
    default:
        if (in_static_tls(words[1]).word || !words[1])
            return in_static_tls(words[1]);
        /* In glibc and in musl, that starts with the library's number and the offset. */
        memory_read(memory, words[1], argument, sizeof argument);
        return in_library(reference, argument[0], argument[1]);
    }
}

void stackring_thread_context_locate(struct identities *identities, struct process *process,
                                     struct memory *memory)
{
    struct process_context *context = &process->context;
    struct tls_reference *reference = &context->reference;
    uint64_t words[2] = {0};

    /* A late sample of a process that has gone keeps what was known. */
    if (!context->has_thread_contexts || !stackring_context_is_there(process, memory)) {
        context->searched_mappings = process->space.live.count;
        return;
    }
    /* Its library has been unloaded. */
    if (reference->got && !memory_read(memory, reference->got, words, sizeof *words))
        *reference = (struct tls_reference){0};
    if (!reference->model && context->searched_mappings != process->space.live.count)
        search(identities->processes, process);
    if (!reference->model && process->main_module)
        stackring_identity_warn(identities, process, TROUBLE_NO_VARIABLE);
    if (reference->got)
        memory_read(memory, reference->got, words, sizeof words);

    size_t watched = reference->model == TLS_DESCRIPTOR;

    context->got =
        (struct sr_watched){reference->got ? reference->got + 8 * watched : 0, words[watched]};
    context->place = reference->model ? resolve(reference, words, memory) : (union sr_tls_place){0};
}
