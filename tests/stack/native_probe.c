#include "native_probe.h"

#include "base/message.h"
#include "stack/fingerprint.h"
#include "stack/memo.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

static atomic_uint files_opened, memos_found;
static unsigned allocations_to_failure;

/* For the linker's --wrap. */
int __real_vp_quiet_open(const char *path, int flags);
int __wrap_vp_quiet_open(const char *path, int flags);
void *__real_malloc(size_t bytes), *__wrap_malloc(size_t bytes);
void *__real_realloc(void *old, size_t bytes), *__wrap_realloc(void *old, size_t bytes);
char *__real_strndup(const char *text, size_t most), *__wrap_strndup(const char *text, size_t most);

int __wrap_vp_quiet_open(const char *path, int flags)
{
    files_opened++;
    return __real_vp_quiet_open(path, flags);
}

static int allocation_fails(void)
{
    if (!allocations_to_failure || --allocations_to_failure)
        return 0;
    errno = ENOMEM;
    return 1;
}

void *__wrap_malloc(size_t bytes)
{
    return allocation_fails() ? NULL : __real_malloc(bytes);
}

void *__wrap_realloc(void *old, size_t bytes)
{
    return allocation_fails() ? NULL : __real_realloc(old, bytes);
}

char *__wrap_strndup(const char *text, size_t most)
{
    return allocation_fails() ? NULL : __real_strndup(text, most);
}

__attribute__((constructor)) static void start(void)
{
    vp_message_note_stderr();
}

unsigned probe_files_opened(void)
{
    return files_opened;
}

unsigned probe_fail_allocation(unsigned number)
{
    unsigned left = allocations_to_failure;
    allocations_to_failure = number;
    return left;
}

unsigned probe_memos_found(void)
{
    return memos_found;
}

/* A memo's result is a digest of the frames here. */
void probe_capture(struct probe *probe, size_t most)
{
    errno = EDOM;
    struct vp_memo_key key = {.from = vp_native_start()};
    vp_memo_key_here(&key, 0, most, 0);
    void *remembered = vp_memo_find(&key);
    struct vp_native_trail *trail = remembered ? NULL : vp_memo_begin(&key);
    probe->count = vp_native_walk(&key.from, (void **)probe->frames, most, trail);
    uint64_t digest = VP_EMPTY_FINGERPRINT;
    for (size_t at = 0; at < probe->count; at++)
        digest = vp_fingerprint_add(digest, (uintptr_t)probe->frames[at], 0);
    vp_memo_end(trail, &key, (void *)digest);
    memos_found += remembered != NULL;
    if (errno != EDOM || (remembered && remembered != (void *)digest))
        abort();
}

void probe_capture_and_backtrace(struct probe *probe, size_t most)
{
    probe_capture(probe, most);
    void *all[PROBE_MOST_FRAMES];
    int count = backtrace(all, PROBE_MOST_FRAMES), first = 0;
    /* A sanitizer's backtrace() adds a frame of its own. */
    while (first < count && all[first] != __builtin_return_address(0))
        first++;
    probe->expected_count = (size_t)(count - first);
    memcpy(probe->expected, all + first, probe->expected_count * sizeof *all);
}

static int agrees(const struct vp_native_frame *frame, void *expected)
{
    Dl_info info;
    struct link_map *map;
    if (!dladdr1((char *)expected - 1, &info, (void **)&map, RTLD_DL_LINKMAP))
        return !frame->module && frame->address == (uintptr_t)expected;
    char *path = realpath(map->l_name[0] ? map->l_name : (char *)getauxval(AT_EXECFN), NULL);
    int same = frame->module && frame->address == (uintptr_t)expected - map->l_addr &&
               (!path || strcmp(path, frame->module->path) == 0);
    free(path);
    return same;
}

size_t probe_agreeing(const struct probe *probe)
{
    size_t count = 0;
    while (count < probe->count && count < probe->expected_count &&
           agrees(probe->frames[count], probe->expected[count]))
        count++;
    return count;
}
