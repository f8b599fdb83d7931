/* Which name an address gets. */
#include "libring/symbolize/demangle.h"
#include "libring/symbolize/symbols.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct symbol_table table = {.limit = SIZE_MAX};

static void add(const char *name, struct symbol symbol)
{
    ck_assert(stackring_symbols_add(&table, symbol, name, strlen(name)));
}

static const char *name_at(uint64_t address)
{
    const struct symbol *symbol = stackring_symbols_find(&table, address);

    return symbol ? symbol_name(&table, symbol) : "";
}

START_TEST(the_innermost_symbol_and_its_plainest_alias_win)
{
    add("__libc_free", (struct symbol){0x100, 0x20});
    add("cfree", (struct symbol){0x100, 0x20});
    add("free", (struct symbol){0x100, 0x20});
    add("f", (struct symbol){0x100, 0x20, .is_local = true});
    add("inner", (struct symbol){0x210, 0x10});
    add("outer", (struct symbol){0x200, 0x40});
    add("label", (struct symbol){0x230, 0x1000, .is_unsized = true});
    add("unsized", (struct symbol){0x300, 0x1000, .is_unsized = true});
    add("next", (struct symbol){0x340, 0x10});
    ck_assert(stackring_symbols_settle(&table));

    static const struct {
        uint64_t address;
        const char *name;
    } cases[] = {{0xff, ""},       {0x100, "free"},    {0x11f, "free"},  {0x120, ""},
                 {0x20f, "outer"}, {0x210, "inner"},   {0x220, "outer"}, {0x23f, "outer"},
                 {0x240, ""},      {0x33f, "unsized"}, {0x340, "next"},  {0x350, ""}};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        ck_assert_str_eq(name_at(cases[i].address), cases[i].name);
}

START_TEST(names_are_demangled_within_bounds)
{
    static char buffer[MAX_DEMANGLED];
    char bomb[512] = "_Z1f1aIiiE";

    ck_assert_str_eq(stackring_demangle("main", buffer), "main");
    ck_assert_str_eq(stackring_demangle("_ZNK1a1bEi.cold", buffer),
                     "a::b(int) const [clone .cold]");
    ck_assert_str_eq(stackring_demangle("_ZN4core3fmt5write17h0123456789abcdefE", buffer),
                     "core::fmt::write");
    ck_assert_str_eq(stackring_demangle("_RNvCs1234_7mycrate3run", buffer), "mycrate::run");

    /* Each argument is a template of two of the one before: 2^35 of them in all. */
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
        sprintf(bomb + strlen(bomb), "S_IS%c_S%c_E", *digit, *digit);
    ck_assert_ptr_eq(stackring_demangle(bomb, buffer), bomb);
    ck_assert(strncmp(buffer, "f(a<int, int>, a<a<int, int>, a<int, int> >", 40) == 0);
}

UNIT_TESTS(the_innermost_symbol_and_its_plainest_alias_win, names_are_demangled_within_bounds)
