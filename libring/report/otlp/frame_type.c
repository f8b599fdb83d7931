/* The semantic conventions' profile.frame.type, which has to be as precise as it can be. */
#include "libring/report/otlp/otlp.h"

#include <ctype.h>

/* rustc's own scheme starts with _R. Its older one is C++'s, and ends with a hash. */
static bool is_rust_symbol(const char *name)
{
    const size_t digits = 16;

    if (starts_with(name, "_R"))
        return name[2] && strchr("CNMXYI", name[2]) && strpbrk(name, "0123456789");
    for (const char *hash = name; starts_with(name, "_ZN") && (hash = strstr(hash + 1, "17h"));)
        if (strspn(hash + 3, "0123456789abcdef") == digits && hash[3 + digits] == 'E')
            return true;
    return false;
}

/* In a Go program, each of Go's names has its package. C has dots only in those of its clones. */
static bool is_go_symbol(const char *name)
{
    static const char *const clones[] = {".cold",       ".part.",     ".isra.",
                                         ".constprop.", ".lto_priv.", ".llvm."};
    const char *dot = strchr(name, '.');

    for (size_t i = 0; dot && i < ARRAY_SIZE(clones); i++)
        if (starts_with(dot, clones[i]) && !islower((uint8_t)dot[strlen(clones[i])]))
            return false;
    return dot && !starts_with(name, "_Z");
}

/* One file may have C, Go and Rust in it, so this goes by the function that the frame is in. */
static const char *native_type(const struct profile *profile, const struct profile_mapping *mapping,
                               uint32_t function_id)
{
    const struct profile_function *function = interned_bytes(&profile->functions, function_id);
    const char *file = profile_text(profile, function->file);
    const char *name = profile_text(profile, function->linker_name);

    if (ends_with(file, ".rs") || is_rust_symbol(name))
        return "rust";
    if (ends_with(file, ".go") ||
        (mapping && mapping->go_build_id && (ends_with(file, ".s") || is_go_symbol(name))))
        return "go";
    return "native";
}

/* Stores drop a frame without a type, and the conventions have none for JIT code as such. */
const char *stackring_otlp_frame_type(const struct profile *profile, uint32_t id)
{
    static const char *const fixed[] = {[STACKRING_FRAME_KERNEL] = "kernel",
                                        [STACKRING_FRAME_PHP] = "php",
                                        [STACKRING_FRAME_PYTHON] = "cpython",
                                        [STACKRING_FRAME_JAVA] = "jvm"};
    size_t lines;
    const struct placed_frame *frame = profile_placed(profile, id, &lines);
    const struct profile_mapping *mapping =
        frame->mapping ? interned_bytes(&profile->mappings, frame->mapping - 1) : NULL;

    if (mapping && mapping->frame_type)
        return profile_text(profile, mapping->frame_type);
    /* The conventions call most runtimes by their language. */
    if (mapping && mapping->language && frame->kind == STACKRING_FRAME_MANAGED)
        return profile_text(profile, mapping->language);
    if (frame->kind == STACKRING_FRAME_NATIVE && lines)
        return native_type(profile, mapping, frame->lines[lines - 1].function);
    return frame->kind < ARRAY_SIZE(fixed) && fixed[frame->kind] ? fixed[frame->kind] : "native";
}
