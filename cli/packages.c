#include "cli/packages.h"

#include "cli/cli.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* dpkg may list /lib/x for the file that a process sees as /usr/lib/x. */
static bool is_listed_as(const char *path, const char *listed)
{
    return strcmp(path, listed) == 0 ||
           (strncmp(path, "/usr/", 5) == 0 && strcmp(path + 4, listed) == 0);
}

/* `list` is NAME.list or NAME:ARCHITECTURE.list. glibc and Python name their own debug packages. */
static void name_package(struct debug_package *package, const char *list)
{
    const char *name = basename(list), *colon = strchr(name, ':');
    int length = (int)(colon ? (size_t)(colon - name) : strlen(name) - strlen(".list"));
    char minor[8];

    if (strncmp(name, "libc6:", 6) == 0)
        snprintf(package->name, PACKAGE_SIZE, "libc6-dbg");
    else if (sscanf(name + (strncmp(name, "lib", 3) == 0 ? 3 : 0), "python3.%7[0-9]", minor) == 1)
        snprintf(package->name, PACKAGE_SIZE, "python3.%s-dbg", minor);
    else
        snprintf(package->name, PACKAGE_SIZE, "%.*s-dbgsym", length, name);
}

/* Returns how many of the files it has found in the list. */
static size_t search_list(const char *list, struct debug_package *packages, size_t count)
{
    FILE *file = fopen(list, "re");
    char *line = NULL;
    size_t room = 0, found = 0;

    while (file && getline(&line, &room, file) > 0) {
        *strchrnul(line, '\n') = '\0';
        for (struct debug_package *package = packages; package < packages + count; package++) {
            if (package->path && !*package->name && is_listed_as(package->path, line)) {
                name_package(package, list);
                package->is_packaged = true;
                found++;
            }
        }
    }
    free(line);
    if (file)
        fclose(file);
    return found;
}

static bool is_in_system_folder(const char *path)
{
    return strncmp(path, "/usr/", 5) == 0 && strncmp(path, "/usr/local/", 11) != 0;
}

void packages_find(struct debug_package *packages, size_t count)
{
    size_t wanted = 0;
    glob_t lists;

    for (size_t i = 0; i < count; i++)
        wanted += packages[i].path != NULL;
    if (!wanted)
        return;
    if (glob("/var/lib/dpkg/info/*.list", GLOB_NOSORT, NULL, &lists) != 0) {
        for (size_t i = 0; i < count; i++)
            packages[i].is_packaged = packages[i].path && is_in_system_folder(packages[i].path);
        return;
    }
    for (size_t i = 0; wanted && i < lists.gl_pathc; i++)
        wanted -= search_list(lists.gl_pathv[i], packages, count);
    globfree(&lists);
}

const struct distribution *packages_distribution(void)
{
    static const struct distribution known[] = {
        {"debian", "https://debuginfod.debian.net",
         "add the debian-debug archive to apt, and install the debug package"},
        {"ubuntu", "https://debuginfod.ubuntu.com",
         "add the ddebs archive to apt, and install the debug package"},
        {"fedora", "https://debuginfod.fedoraproject.org", "run dnf debuginfo-install PACKAGE"},
        {"centos", "https://debuginfod.centos.org", "run dnf debuginfo-install PACKAGE"},
        {"arch", "https://debuginfod.archlinux.org"},
        {"opensuse-tumbleweed", "https://debuginfod.opensuse.org"},
    };
    FILE *file = fopen("/etc/os-release", "re");
    char line[256], id[32] = "";

    if (!file)
        return NULL;
    while (!*id && fgets(line, sizeof line, file))
        if (strncmp(line, "ID=", 3) == 0)
            sscanf(line + 3 + strspn(line + 3, "\"'"), "%31[a-z0-9._-]", id);
    fclose(file);
    for (size_t i = 0; i < COUNT(known); i++)
        if (strcmp(id, known[i].id) == 0)
            return &known[i];
    return NULL;
}
