/*
 * Prints a function's machine code, with the weights beside it. A stream retires its modules, so
 * the capture is read again, as far as the first sample in each one that has the function.
 */
#include "cli/annotate/annotate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CODE = 4 << 20, /* bytes of one function */
    MAX_WHOLE = 200,    /* instructions; a longer function is shown only around its samples, */
    CONTEXT = 8,        /* with this many on each side */
};

struct code_listing {
    struct annotation *annotation;
    const struct stackring_ranking *ranking;
    size_t row; /* the next of the ranking's */
    struct stackring_reader *reader;
    struct stackring_symbolizer *symbolizer;
    uint16_t module;
};

static bool is_same_module(const struct stackring_rank *rank, const char *path,
                           const char *build_id)
{
    return rank && strcmp(rank->module ?: "", path ?: "") == 0 &&
           strcmp(rank->build_id ?: "", build_id ?: "") == 0;
}

/* Innermost first. Returns how many there are, which is 0 after a failure. */
static size_t locate(const struct code_listing *listing, uint64_t address,
                     const struct stackring_location *const **locations)
{
    int count =
        stackring_symbolizer_locate(listing->symbolizer, listing->module, address, locations, NULL);

    return count < 0 ? 0 : (size_t)count;
}

/* Naming a sample tells the symbolizer of its process, under whose root it looks for the file. */
static bool is_wanted(struct code_listing *listing, const struct stackring_record *record,
                      const struct stackring_rank *rank)
{
    const struct stackring_stack *stack;

    if (stackring_symbolize(listing->symbolizer, &record, 1, &stack, NULL) <= 0)
        return false;
    for (size_t i = 0; i < stack->depth; i++) {
        listing->module = stack->locations[i]->frame.module;
        if (is_same_module(rank, stack->locations[i]->module, stack->locations[i]->build_id))
            return true;
    }
    return false;
}

static void close_input(struct code_listing *listing)
{
    stackring_symbolizer_close(listing->symbolizer);
    stackring_reader_close(listing->reader);
    listing->symbolizer = NULL;
    listing->reader = NULL;
}

static bool find_module(struct code_listing *listing, const struct stackring_rank *rank)
{
    struct analysis *analysis = &listing->annotation->analysis;
    const struct stackring_record *record;

    for (size_t i = 0; rank->module && i < analysis->captures.count; i++) {
        close_input(listing);
        if (!analysis->captures.files[i].wall_ns) {
            say("instructions take a second reading of the capture; give it as a file");
            return false;
        }
        if (!open_capture(analysis->captures.files[i].path, &listing->reader) ||
            !naming_open(&analysis->naming, listing->reader, &listing->symbolizer))
            return false;
        while (stackring_reader_read(listing->reader, &record, 1, NULL) > 0)
            if (is_wanted(listing, record, rank))
                return true;
    }
    say("no file holds the code of %.200s; leave --instructions out", rank->function);
    return false;
}

/* The source line goes above each run of instructions that it has. */
static void print_origin(const struct code_listing *listing, uint64_t address, char *last,
                         size_t size)
{
    const struct stackring_location *const *locations;
    FILE *out = listing->annotation->out;
    char place[512];

    if (!locate(listing, address, &locations) || !locations[0]->file)
        return;
    snprintf(place, sizeof place, "%s:%" PRIu32, basename(locations[0]->file), locations[0]->line);
    if (strcmp(place, last) == 0)
        return;
    snprintf(last, size, "%s", place);

    const char *text = source_line(listing->annotation, locations[0]->file, locations[0]->line);

    print_weights(out, listing->ranking, 0, 0);
    fputs("  ; ", out);
    print_safely(out, place);
    fputs("  ", out);
    print_safely(out, text ? text + strspn(text, " \t") : "");
    fputc('\n', out);
}

/* objdump has no symbols, so a call or a jump to the start of a function is named here. */
static void print_target(const struct code_listing *listing, const char *text)
{
    const char *operand =
        strrchr(text, ' ') > strrchr(text, '\t') ? strrchr(text, ' ') : strrchr(text, '\t');
    const struct stackring_location *const *locations;
    char *end = NULL;
    uint64_t address =
        operand && strncmp(operand + 1, "0x", 2) == 0 ? strtoull(operand, &end, 16) : 0;
    size_t count = address && !*end ? locate(listing, address, &locations) : 0;

    if (count && locations[count - 1]->function &&
        locations[count - 1]->function_address == address) {
        fputs("  <", listing->annotation->out);
        print_safely(listing->annotation->out, locations[count - 1]->function);
        fputc('>', listing->annotation->out);
    }
}

/* The next row, if it is in the current module and below `end`. */
static const struct stackring_rank *row_below(const struct code_listing *listing,
                                              const struct stackring_rank *first, uint64_t end)
{
    const struct stackring_rank *rank = stackring_ranking_row(listing->ranking, listing->row);

    return is_same_module(rank, first->module, first->build_id) && rank->address < end ? rank
                                                                                       : NULL;
}

static void print_code(struct code_listing *listing, const struct disassembly *code, uint64_t end)
{
    const struct stackring_rank *first = stackring_ranking_row(listing->ranking, listing->row),
                                *rank;
    FILE *out = listing->annotation->out;
    size_t shown_until = code->count > MAX_WHOLE ? 0 : code->count;
    bool is_skipping = false;
    char origin[512] = "";

    for (size_t i = 0; i < code->count; i++) {
        const struct instruction *instruction = &code->instructions[i];
        uint64_t self = 0, total = 0;

        if (shown_until <= i + CONTEXT &&
            row_below(listing, first,
                      i + CONTEXT + 1 < code->count ? instruction[CONTEXT + 1].address : end))
            shown_until = i + 1 + CONTEXT;
        if (i >= shown_until) {
            fprintf(out, "%*s", is_skipping ? 0 : 36, is_skipping ? "" : "...\n");
            is_skipping = true;
            continue;
        }
        is_skipping = false;
        for (;
             (rank = row_below(listing, first, i + 1 < code->count ? instruction[1].address : end));
             listing->row++) {
            self += rank->self;
            total += rank->total;
        }
        print_origin(listing, instruction->address, origin, sizeof origin);
        print_weights(out, listing->ranking, self, total);
        fprintf(out, " %9" PRIx64 "  ", instruction->address);
        print_safely(out, instruction->text);
        print_target(listing, instruction->text);
        fputc('\n', out);
    }
}

/* The function, or the one that it is inlined in, that has the next row. */
static bool print_function(struct code_listing *listing, const struct stackring_rank *rank)
{
    const struct stackring_header *header = stackring_reader_header(listing->reader);
    const struct stackring_location *const *locations;
    FILE *out = listing->annotation->out;
    struct disassembly code = {0};
    struct stackring_error error;
    static uint8_t bytes[MAX_CODE];
    uint64_t start = 0, end = 0;
    /* Of the two, this one says why the file cannot be had. */
    int size = stackring_symbolizer_code(listing->symbolizer, listing->module, rank->address, bytes,
                                         1, &error);

    fflush(out);
    if (size >= 0)
        size = stackring_symbolizer_bounds(listing->symbolizer, listing->module, rank->address,
                                           &start, &end, &error);
    if (size >= 0)
        size = stackring_symbolizer_code(listing->symbolizer, listing->module, start, bytes,
                                         end - start < sizeof bytes ? end - start : sizeof bytes,
                                         &error);
    if (!succeeded(size, &error))
        return false;

    bool done = disassemble(bytes, (size_t)size, start, header ? header->machine : 0, &code);

    if (done && (!code.count || rank->address - start >= (uint64_t)size)) {
        say("%.200s is longer than %d bytes, or is no code; leave --instructions out",
            rank->function, MAX_CODE);
        done = false;
    }
    if (done) {
        size_t count = locate(listing, rank->address, &locations);

        fputs("\n" WEIGHTS_HEADING "   address  ", out);
        print_safely(out, (count ? locations[count - 1]->function : NULL) ?: rank->function);
        fputs(" in ", out);
        print_safely(out, rank->module);
        fputc('\n', out);
        print_code(listing, &code, start + (uint64_t)size);
    }
    free(code.instructions);
    return done;
}

bool print_instructions(struct annotation *annotation, const struct stackring_ranking *ranking)
{
    struct code_listing listing = {annotation, ranking};
    const struct stackring_rank *rank, *last = NULL;
    bool done = true;

    for (; done && (rank = stackring_ranking_row(ranking, listing.row)); last = rank)
        done =
            (is_same_module(last, rank->module, rank->build_id) || find_module(&listing, rank)) &&
            print_function(&listing, rank);
    close_input(&listing);
    return done;
}
