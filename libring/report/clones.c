/* Knows a function under the names that a compiler gives to its clones. */
#include "libring/report/profile.h"

#include <ctype.h>

/* gcc and clang append these to a symbol, and the demangler shows them as " [clone .SUFFIX]". */
static const char *const suffixes[] = {".isra.",   ".constprop.", ".part.",
                                       ".cold",    ".llvm.",      ".lto_priv.",
                                       ".__uniq.", ".localalias", ".specialized."};

size_t stackring_name_without_suffix(const char *name)
{
    for (const char *dot = name; *dot && (dot = strchr(dot + 1, '.'));) {
        for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
            const char *rest = starts_with(dot, suffixes[i]) ? dot + strlen(suffixes[i]) : NULL;

            /* A method may be called Cache.cold_start, or a package pkg.part.Reader. */
            if (!rest || (rest[-1] == '.' ? !isdigit((unsigned char)*rest) : !strchr(".]", *rest)))
                continue;

            size_t length = (size_t)(dot - name), clone = strlen(" [clone ");

            return length > clone && starts_with(dot - clone, " [clone ") ? length - clone : length;
        }
    }
    return strlen(name);
}
