#include "cli/naming.h"

#include "cli/packages.h"
#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool naming_take_option(struct naming *naming, int option)
{
    if (option == NAMING_MEMORY)
        naming->options.max_memory = size_argument("--symbol-memory", 1 << 20, 1ULL << 40);
    if (option == NAMING_FOLDER && naming->options.folder_count == COUNT(naming->folders))
        usage_error("there are more than %zu folders of symbols; give one that holds them all",
                    COUNT(naming->folders));
    if (option == NAMING_FOLDER)
        naming->folders[naming->options.folder_count++] = optarg;
    return option == NAMING_MEMORY || option == NAMING_FOLDER;
}

/* The sizes come first, as the line may be cut short. */
static void show_download(void *context, const char *module, uint64_t received, uint64_t total,
                          bool is_over)
{
    const bool is_large = (total ?: received) >= 1 << 20;
    const double unit = is_large ? 1 << 20 : 1 << 10;
    const char *units = is_large ? "MiB" : "KiB", *name = basename(module);

    if (is_over)
        progress_clear();
    else if (total)
        progress_show("downloading %.1f of %.1f %s for %s", (double)received / unit,
                      (double)total / unit, units, name);
    else if (received)
        progress_show("downloading %.1f %s for %s", (double)received / unit, units, name);
    else
        progress_show("asking debuginfod for %s", name);
}

bool naming_open(struct naming *naming, const struct stackring_reader *reader,
                 struct stackring_symbolizer **symbolizer)
{
    struct stackring_error error;

    naming->options.size = sizeof naming->options;
    naming->options.folders = naming->folders;
    naming->options.download_progress = show_download;
    return succeeded(stackring_symbolizer_open(reader, &naming->options, symbolizer, &error),
                     &error);
}

static void free_failure(const struct stackring_shortfall *failure)
{
    free((char *)failure->module);
    free((char *)failure->build_id);
    free((char *)failure->message);
}

/* A failure that there is no memory for is left out. */
static void keep_failure(struct naming *naming, const struct stackring_shortfall *failure,
                         size_t earlier)
{
    for (struct stackring_shortfall *kept = naming->failures; earlier--; kept++) {
        if (strcmp(kept->module, failure->module) == 0 &&
            strcmp(kept->build_id ?: "", failure->build_id ?: "") == 0) {
            kept->unnamed = MAX(kept->unnamed, failure->unnamed);
            kept->samples += failure->samples;
            return;
        }
    }

    struct stackring_shortfall copy = *failure;
    struct stackring_shortfall *all =
        reallocarray(naming->failures, naming->failure_count + 1, sizeof *all);

    copy.module = strdup(failure->module);
    copy.build_id = failure->build_id ? strdup(failure->build_id) : NULL;
    copy.message = strdup(failure->message);
    naming->failures = all ?: naming->failures;
    if (all && copy.module && copy.message)
        all[naming->failure_count++] = copy;
    else
        free_failure(&copy);
}

void naming_keep_failures(struct naming *naming, const struct stackring_symbolizer *symbolizer)
{
    const struct stackring_shortfall *failure;
    size_t earlier = naming->failure_count;

    for (size_t i = 0; (failure = stackring_symbolizer_shortfall(symbolizer, i)); i++) {
        keep_failure(naming, failure, earlier);
        naming->samples += i == 0 ? failure->all_samples : 0;
    }
}

void naming_free(struct naming *naming)
{
    while (naming->failure_count)
        free_failure(&naming->failures[--naming->failure_count]);
    free(naming->failures);
    naming->failures = NULL;
}

static int compare(const void *left, const void *right)
{
    const struct stackring_shortfall *const *a = left, *const *b = right;

    if ((*a)->samples != (*b)->samples)
        return (*a)->samples > (*b)->samples ? -1 : 1;
    if ((*a)->unnamed != (*b)->unnamed)
        return (*a)->unnamed > (*b)->unnamed ? -1 : 1;
    return strcmp((*a)->module, (*b)->module);
}

static void say_module(const struct stackring_shortfall *failure, const char *package)
{
    char lack[64] = "no lines", share[64] = "";
    uint64_t percent = failure->samples ? failure->samples * 100 / failure->all_samples : 0;

    if (failure->unnamed)
        snprintf(lack, sizeof lack, "%" PRIu64 " unnamed address%s", failure->unnamed,
                 failure->unnamed == 1 ? "" : "es");
    if (percent)
        snprintf(share, sizeof share, "; the leaf of %" PRIu64 "%% of the samples", percent);
    say("warning: %s in %s%s%s%s%s%s", lack, failure->module,
        failure->build_id ? ", build id " : "", failure->build_id ?: "", share,
        *package ? "; debug package " : "", package);
}

static void say_sources(void)
{
    const struct distribution *distribution = packages_distribution();

    if (!distribution)
        return;
    if (strstr(getenv("DEBUGINFOD_URLS") ?: "", distribution->debuginfod))
        say("  the names did not come from %s", distribution->debuginfod);
    else
        say("  to download the names, run this again with DEBUGINFOD_URLS=%s",
            distribution->debuginfod);
    if (distribution->install)
        say("  to install them, %s", distribution->install);
}

/* Modules that have the same remedy are listed together, above it. Each is then taken off `all`. */
static void say_group(const struct stackring_shortfall **all, const struct debug_package *packages,
                      size_t count)
{
    const char *message = all[0]->message;
    bool has_sources = false;

    for (size_t i = 0; i < count; i++) {
        if (all[i] && strcmp(all[i]->message, message) == 0) {
            say_module(all[i], packages[i].name);
            has_sources |= packages[i].is_packaged;
            all[i] = NULL;
        }
    }
    say("  %s", message);
    if (has_sources)
        say_sources();
}

void naming_list_failures(struct naming *naming)
{
    size_t count = naming->failure_count;
    const struct stackring_shortfall **all = calloc(count + 1, sizeof *all);
    struct debug_package *packages = calloc(count + 1, sizeof *packages);

    if (!all || !packages)
        goto out;
    for (size_t i = 0; i < count; i++) {
        naming->failures[i].all_samples = naming->samples;
        all[i] = &naming->failures[i];
    }
    qsort(all, count, sizeof *all, compare);
    for (size_t i = 0; i < count; i++)
        packages[i].path = all[i]->is_stripped_here ? all[i]->module : NULL;
    packages_find(packages, count);
    for (size_t i = 0; i < count; i++)
        if (all[i])
            say_group(all + i, packages + i, count - i);
out:
    free(packages);
    free(all);
}
