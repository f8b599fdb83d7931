/*
 * The Firefox Profiler's processed profile. The profiler upgrades any earlier version as it loads
 * it; docs-developer/CHANGELOG-formats.md in its repository lists them.
 */
#include "libring/report/firefox/threads.h"
#include "libring/report/json.h"
#include "libring/report/times.h"

#include <elf.h>
#include <inttypes.h>

enum {
    PROCESSED_VERSION = 70,
    GECKO_VERSION = 36,
    DEFAULT_INTERVAL_NS = 1000000,
};

static const char *architecture_of(const struct stackring_header *header)
{
    unsigned machine = header ? header->machine : EM_NONE;

    return machine == EM_X86_64 ? "x86_64" : machine == EM_AARCH64 ? "arm64" : "";
}

static int64_t interval_of(const struct profile *profile)
{
    vector_for_each (event, &profile->events)
        if (firefox_counts_samples(profile, event) && event->least_weight)
            return (int64_t)MIN(event->least_weight, INT64_MAX);
    return DEFAULT_INTERVAL_NS;
}

/* The profiler leaves out what lies outside its range, and a wait can start before the report. */
static void print_range(const struct stackring_report *report, uint64_t origin_ns)
{
    struct report_period period = stackring_report_period(report);
    uint64_t start_ns = period.start_ns, end_ns = start_ns + MAX(period.duration_ns, 1000);

    vector_for_each (observation, &report->profile.observations) {
        uint64_t own_ns = observation_start(report, observation);
        bool has_length = observation_is_wait(observation) && observation->samples == 1;

        start_ns = MIN(start_ns, own_ns);
        end_ns = MAX(end_ns, own_ns + (has_length ? observation->weight : 1000));
    }
    fputs(",\n\"meta\":{\"profilingStartTime\":", report->out);
    stackring_firefox_print_time((int64_t)(start_ns - origin_ns), report->out);
    fputs(",\"profilingEndTime\":", report->out);
    stackring_firefox_print_time((int64_t)(end_ns - origin_ns), report->out);
}

static bool print_entry(const char *separator, const char *label, const char *text, FILE *out)
{
    fprintf(out, "%s{\"label\":\"%s\",\"format\":\"string\",\"value\":", separator, label);

    bool printed = stackring_json_print_text(text, out);

    fputc('}', out);
    return printed;
}

static void print_count(const char *label, const char *detail, uint64_t count, FILE *out)
{
    fprintf(out, ",{\"label\":\"%s%s\",\"format\":\"integer\",\"value\":%" PRIu64 "}", label,
            detail, count);
}

/* What the profiler shows under "Profile Info". */
static bool print_extra(const struct stackring_report *report,
                        const struct stackring_header *header)
{
    struct report_totals totals = stackring_report_totals(report);
    const char *host = stackring_record_text((const void *)header, STACKRING_ATTRIBUTE_HOST);
    const char *warning;
    FILE *out = report->out;

    fputs(",\n\"extra\":[{\"label\":\"stackring\",\"entries\":[", out);

    bool printed = print_entry("", "Host", host ?: "unknown", out);

    print_count("Samples taken", "", totals.taken, out);
    print_count("Samples delivered", "", totals.delivered, out);
    print_count("Samples lost", "", totals.lost, out);
    for (unsigned cause = 0; stackring_loss_name(cause); cause++)
        if (totals.losses[cause])
            print_count("Lost as ", stackring_loss_name(cause), totals.losses[cause], out);
    for (unsigned end = STACKRING_END_COMPLETE + 1; end < ARRAY_SIZE(report->coverage.ends); end++)
        if (report->coverage.ends[end])
            print_count("Ended in ", end_name(end), report->coverage.ends[end], out);
    if (reports_in_use(report))
        printed &= print_entry(",", "Times", "none, as this is the memory in use", out);
    report_for_each_warning (warning, report)
        printed &= print_entry(",", "Warning", warning, out);
    fputs("]}]", out);
    return printed;
}

/* The name is always on view, so it says when there are losses or warnings to look up. */
static bool print_name(const struct stackring_report *report)
{
    uint64_t lost = stackring_report_totals(report).lost;
    char losses[48] = "", *name;

    if (lost)
        snprintf(losses, sizeof losses, ", %" PRIu64 " samples lost", lost);
    if (asprintf(&name, "%s%s%s", report->options.title ?: "stackring", losses,
                 stackring_report_warning(report, 0) ? ", with warnings" : "") < 0)
        return false;
    fputs(",\"product\":", report->out);

    bool printed = stackring_json_print_text(name, report->out);

    free(name);
    return printed;
}

static bool print_meta(const struct stackring_report *report, const struct firefox_tables *tables,
                       const struct stackring_header *header)
{
    FILE *out = report->out;

    fprintf(out,
            ",\"version\":%d,\"preprocessedProfileVersion\":%d,\"importedFrom\":\"stackring\","
            "\"oscpu\":\"Linux\",\"processType\":0,\"stackwalk\":1,\"markerSchema\":[],"
            "\"symbolicated\":true,\"symbolicationNotSupported\":true,"
            "\"sourceCodeIsNotOnSearchfox\":true,\"usesOnlyOneStackType\":%s,\"interval\":",
            GECKO_VERSION, PROCESSED_VERSION, tables->has_managed ? "false" : "true");
    stackring_firefox_print_time(interval_of(&report->profile), out);
    fputs(",\"startTime\":", out);
    stackring_firefox_print_time(header ? (int64_t)header->wall_ns : 0, out);
    return print_name(report) && stackring_firefox_print_categories(tables, out) &&
           print_extra(report, header);
}

static bool print_profile(struct stackring_report *report, struct firefox_tables *tables)
{
    const struct report_coverage *coverage = report_coverage(report);
    FILE *out = report->out;
    int32_t heaviest;

    fputc('{', out);
    if (!stackring_firefox_print_threads(report, tables, coverage_origin(coverage), &heaviest) ||
        tables->out_of_memory ||
        !stackring_firefox_print_shared(tables, architecture_of(coverage->header), out))
        return false;
    print_range(report, coverage_origin(coverage));
    if (heaviest != NO_INDEX)
        fprintf(out, ",\"initialSelectedThreads\":[%" PRId32 "]", heaviest);

    bool printed = print_meta(report, tables, coverage->header);

    fputs("}}\n", out);
    return printed;
}

static bool finish(struct stackring_report *report)
{
    struct firefox_tables tables = {&report->profile};

    stackring_firefox_fill(&tables);

    bool printed = !tables.out_of_memory && print_profile(report, &tables);

    stackring_firefox_free(&tables);
    return printed;
}

const struct report_format stackring_format_firefox = {
    "firefox", stackring_report_aggregate, finish, PROFILE_ADDRESSES, .has_times = true};
