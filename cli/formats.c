#include "cli/formats.h"

#include "cli/arguments.h"

#include <stackring/report.h>

#include <stdlib.h>
#include <string.h>

const char *format_argument(void)
{
    const char *name;

    if (strcasecmp(optarg, "html") == 0)
        return "flamegraph";
    for (unsigned i = 0; (name = stackring_report_format(i)); i++)
        if (strcasecmp(optarg, name) == 0)
            return name;
    return optarg; /* which the library refuses, with a list of those that it has */
}

static bool has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path);

    return length > strlen(extension) &&
           strcasecmp(path + length - strlen(extension), extension) == 0;
}

const char *format_of_file(const char *path)
{
    static const char *const formats[][2] = {
        {".html", "flamegraph"},  {".htm", "flamegraph"}, {".folded", "folded"},
        {".collapsed", "folded"}, {".jsonl", "jsonl"},    {".ndjson", "jsonl"},
        {".pb.gz", "pprof"},      {".pprof", "pprof"},    {".otlp", "otlp"},
        {".json", "firefox"},
    };

    if (has_extension(path, ".svg"))
        usage_error("%s would not be a picture; write a page with -o NAME.html, and press its "
                    "Save SVG",
                    path);
    for (size_t i = 0; i < COUNT(formats); i++)
        if (has_extension(path, formats[i][0]))
            return formats[i][1];
    return NULL;
}
