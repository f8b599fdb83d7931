#include "libring/symbolize/symbols.h"
#include "base/minmax.h"

enum {
    DIGIT_BITS = 10,
    DIGITS = 1 << DIGIT_BITS
};

bool stackring_symbols_add(struct symbol_table *table, struct symbol symbol, const char *name,
                           size_t length)
{
    length = MIN(length, MAX_SYMBOL_NAME);
    if (length == 0 || symbol.size == 0 || symbol.address + symbol.size < symbol.address ||
        table->names.count >= 1 << 30)
        return true;
    symbol.name = (uint32_t)table->names.count;
    return vector_append(&table->names, name, length) && vector_push(&table->names, '\0') &&
           vector_push(&table->symbols, symbol) && !symbols_are_too_many(table);
}

int stackring_alias_order(const char *a, bool a_is_local, const char *b, bool b_is_local)
{
    if (strspn(a, "_") != strspn(b, "_"))
        return COMPARE(strspn(a, "_"), strspn(b, "_"));
    if (a_is_local != b_is_local)
        return COMPARE(a_is_local, b_is_local);
    if (strlen(a) != strlen(b))
        return COMPARE(strlen(a), strlen(b));
    return strcmp(a, b);
}

/* Of two at one address: a symbol before those inside it; and of aliases, the best name first. */
static int compare_aliases(const void *left, const void *right, void *table)
{
    const struct symbol *a = left, *b = right;

    if (a->is_unsized != b->is_unsized)
        return COMPARE(a->is_unsized, b->is_unsized);
    if (a->size != b->size)
        return COMPARE(b->size, a->size);
    return stackring_alias_order(symbol_name(table, a), a->is_local, symbol_name(table, b),
                                 b->is_local);
}

/* By the bits of their addresses from `shift` on, and otherwise in the order that they had. */
static void sort_by_digit(const symbol_vector *from, struct symbol *to, unsigned shift)
{
    size_t starts[DIGITS + 1] = {0};

    vector_for_each (symbol, from)
        starts[(symbol->address >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    vector_for_each (symbol, from)
        to[starts[(symbol->address >> shift) % DIGITS]++] = *symbol;
}

/* A table can have a million symbols, so only those that share an address are compared. */
static bool sort_symbols(struct symbol_table *table)
{
    symbol_vector *symbols = &table->symbols, spare = {0};
    uint64_t varying = 0;

    if (!vector_reserve(&spare, symbols->count))
        return false;
    spare.count = symbols->count;
    vector_for_each (symbol, symbols)
        varying |= symbol->address ^ symbols->items->address;
    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
        symbol_vector sorted = spare;

        sort_by_digit(symbols, sorted.items, shift);
        spare = *symbols;
        *symbols = sorted;
    }
    vector_free(&spare);
    for (size_t first = 0, end = 0; first < symbols->count; first = end) {
        while (end < symbols->count && symbols->items[end].address == symbols->items[first].address)
            end++;
        if (end - first > 1)
            qsort_r(symbols->items + first, end - first, sizeof(struct symbol), compare_aliases,
                    table);
    }
    return true;
}

/* Gives the addresses from `*at` up to `end` to the innermost open symbols. */
static bool emit_until(symbol_vector *open, uint64_t *at, uint64_t end, symbol_vector *flat)
{
    while (open->count && *at < end) {
        struct symbol piece = *vector_last(open);
        uint64_t own_end = piece.address + piece.size, piece_end = MIN(own_end, end);

        if (*at < piece_end) {
            piece.address = *at;
            piece.size = (uint32_t)(piece_end - *at);
            if (!vector_push(flat, piece))
                return false;
            *at = piece_end;
        }
        if (own_end <= end || piece.is_unsized)
            open->count--;
    }
    *at = end;
    return true;
}

bool stackring_symbols_settle(struct symbol_table *table)
{
    symbol_vector flat = {0}, open = {0};
    uint64_t at = 0;
    bool settled = sort_symbols(table);

    vector_for_each (symbol, &table->symbols) {
        settled = settled && emit_until(&open, &at, symbol->address, &flat);
        while (open.count && vector_last(&open)->address + vector_last(&open)->size <= at)
            open.count--;

        const struct symbol *outer = open.count ? vector_last(&open) : NULL;

        /* Neither a worse alias nor a label inside a function takes anything from it. */
        if (!outer || !(symbol->is_unsized ||
                        (symbol->address == outer->address && symbol->size == outer->size)))
            settled = settled && vector_push(&open, *symbol);
    }
    settled = settled && emit_until(&open, &at, UINT64_MAX, &flat);
    vector_free(&open);
    vector_free(&table->symbols);
    table->symbols = flat;
    return settled;
}

struct symbol *stackring_symbols_find(const struct symbol_table *table, uint64_t address)
{
    size_t rank = vector_rank(&table->symbols, address, address);
    struct symbol *symbol = rank ? &table->symbols.items[rank - 1] : NULL;

    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

void stackring_symbols_free(struct symbol_table *table)
{
    vector_free(&table->symbols);
    vector_free(&table->names);
}
