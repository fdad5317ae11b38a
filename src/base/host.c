#include "base/host.h"

#include "base/figures.h"
#include "base/quantity.h"
#include "base/quiet_io.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define UNKNOWN UINT64_MAX
#define FILE_BYTES 8192

/* What follows the first line that starts so, or NULL. */
static const char *after(const char *text, const char *start)
{
    for (const char *at = text; (at = strstr(at, start)); at++) {
        if (at == text || at[-1] == '\n')
            return at + strlen(start);
    }
    return NULL;
}

static const char *read_text(const char *folder, const char *name, char text[static FILE_BYTES])
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    text[vp_quiet_read_file(path, text, FILE_BYTES - 1)] = '\0';
    return text;
}

static uint64_t read_number(const char *folder, const char *name, const char *label,
                            uint64_t otherwise)
{
    char text[FILE_BYTES];
    const char *digits = after(read_text(folder, name, text), label);
    digits = digits ? digits + strspn(digits, " ") : "";
    if (*digits < '0' || *digits > '9')
        return otherwise;
    uint64_t number = 0;
    for (; *digits >= '0' && *digits <= '9'; digits++)
        number = number * 10 + (uint64_t)(*digits - '0');
    return number;
}

struct hierarchy {
    const char *marker; /* before the group's path in /proc/self/cgroup */
    const char *root, *limit, *usage;
    const char *file_pages[2]; /* which the kernel would drop first */
};

static const struct hierarchy hierarchies[] = {
    {"0::/", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:/",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

static uint64_t room_in(const struct hierarchy *hierarchy, const char *folder)
{
    uint64_t limit = read_number(folder, hierarchy->limit, "", UNKNOWN);
    if (limit == UNKNOWN)
        return UNKNOWN;
    uint64_t used = read_number(folder, hierarchy->usage, "", 0);
    for (int kind = 0; kind < 2; kind++)
        used = vp_excess(used, read_number(folder, "memory.stat", hierarchy->file_pages[kind], 0));
    return vp_excess(limit, used);
}

/* Any group above ours may have the limit, and a container sees its own as the root. */
static uint64_t room_under(const struct hierarchy *hierarchy, const char *groups)
{
    char folder[PATH_MAX];
    const char *group = strstr(groups, hierarchy->marker);
    group = group ? group + strlen(hierarchy->marker) : "";
    snprintf(folder, sizeof folder, "%s/%.*s/", hierarchy->root, (int)strcspn(group, "\n"), group);
    uint64_t room = UNKNOWN;
    for (char *slash; (slash = strrchr(folder + strlen(hierarchy->root), '/'));) {
        *slash = '\0';
        room = vp_min(room, room_in(hierarchy, folder));
    }
    return room;
}

uint64_t vp_host_room(void)
{
    char groups[FILE_BYTES];
    uint64_t room = vp_product(read_number("/proc", "meminfo", "MemAvailable:", UNKNOWN), VP_KIB);
    read_text("/proc/self", "cgroup", groups);
    for (size_t at = 0; at < sizeof hierarchies / sizeof *hierarchies; at++)
        room = vp_min(room, room_under(&hierarchies[at], groups));
    return room;
}

static bool pins(const char *path)
{
    static const char *const names[] = {"/infiniband/uverbs", "/dev/gdrdrv", "/dev/nvidia-fs",
                                        "/dev/cxi", "/dev/hfi1"};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++) {
        if (strstr(path, names[at]))
            return true;
    }
    return false;
}

bool vp_host_has_pinning_device(char *path, size_t capacity)
{
    DIR *descriptors = opendir("/proc/self/fd");
    bool found = false;
    for (struct dirent *entry; !found && descriptors && (entry = readdir(descriptors));) {
        ssize_t length = readlinkat(dirfd(descriptors), entry->d_name, path, capacity - 1);
        path[length > 0 ? length : 0] = '\0';
        found = pins(path);
    }
    if (descriptors)
        closedir(descriptors);
    return found;
}
