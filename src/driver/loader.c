#include "driver/loader.h"

#include "base/text.h"
#include "driver/old_glibc.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

#define MOST_SEARCHED_BYTES (64 << 20)

VP_EARLY vp_dlsym_fn *vp_loader_dlsym(void)
{
    static vp_dlsym_fn *found;
    if (!__atomic_load_n(&found, __ATOMIC_RELAXED))
        __atomic_store_n(&found, dlvsym(RTLD_NEXT, "dlsym", VP_OLDEST_GLIBC), __ATOMIC_RELAXED);
    return __atomic_load_n(&found, __ATOMIC_RELAXED);
}

VP_EARLY vp_dlsym_fn *vp_loader_next_dlsym(void)
{
    static vp_dlsym_fn *found;
    if (!__atomic_load_n(&found, __ATOMIC_RELAXED))
        __atomic_store_n(&found, vp_loader_dlsym()(RTLD_NEXT, "dlsym"), __ATOMIC_RELAXED);
    return __atomic_load_n(&found, __ATOMIC_RELAXED);
}

struct search {
    size_t skip;
    const char *prefix;
    struct vp_object *out;
};

static bool is_named(const char *path, const char *prefix)
{
    const char *slash = strrchr(path, '/');
    return strncmp(slash ? slash + 1 : path, prefix, strlen(prefix)) == 0;
}

static int visit(struct dl_phdr_info *info, size_t size, void *self)
{
    (void)size;
    struct search *search = self;
    if (!is_named(info->dlpi_name, search->prefix) || search->skip--)
        return 0;
    if (search->out) {
        struct vp_text path = vp_text_over(search->out->path, sizeof search->out->path);
        vp_text_add(&path, "%s", info->dlpi_name);
        search->out->inside = info->dlpi_phdr;
    }
    return 1;
}

bool vp_loader_object(size_t index, struct vp_object *out)
{
    return dl_iterate_phdr(visit, &(struct search){index, "", out});
}

bool vp_loader_find(const char *prefix, struct vp_object *out)
{
    return dl_iterate_phdr(visit, &(struct search){0, prefix, out});
}

size_t vp_loader_object_count(void)
{
    struct search search = {SIZE_MAX, "", NULL};
    dl_iterate_phdr(visit, &search);
    return SIZE_MAX - search.skip;
}

/* A sanitizer's memmem would object to the padding between the object's variables. */
VP_EARLY static bool has_text(const char *bytes, size_t length, const char *text)
{
    for (size_t at = 0, matched = 0; at < length; at++) {
        matched = bytes[at] == text[matched] ? matched + 1 : bytes[at] == text[0];
        if (!text[matched])
            return true;
    }
    return false;
}

static int find_text(struct dl_phdr_info *info, size_t size, void *self)
{
    (void)size;
    struct search *search = self;
    if (search->skip) {
        search->skip--;
        return 0;
    }
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
        size_t length = at->p_filesz < MOST_SEARCHED_BYTES ? at->p_filesz : MOST_SEARCHED_BYTES;
        if (at->p_type == PT_LOAD && at->p_flags & PF_R &&
            has_text((const char *)(info->dlpi_addr + at->p_vaddr), length, search->prefix))
            return 1;
    }
    return 0;
}

bool vp_loader_objects_mention(size_t first_index, const char *text)
{
    return dl_iterate_phdr(find_text, &(struct search){first_index, text, NULL});
}

bool vp_loader_other_namespace_has(void *handle, const char *prefix)
{
    Lmid_t namespace_id;
    const struct link_map *object;
    if (dlinfo(handle, RTLD_DI_LMID, &namespace_id) != 0 || namespace_id == LM_ID_BASE ||
        dlinfo(handle, RTLD_DI_LINKMAP, (void *)&object) != 0)
        return false;
    while (object->l_prev)
        object = object->l_prev;
    while (object && !is_named(object->l_name, prefix))
        object = object->l_next;
    return object;
}

void *vp_loader_lookup(const char *path, const char *name)
{
    void *handle = dlopen(*path ? path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return NULL;
    void *symbol = vp_loader_dlsym()(handle, name);
    dlclose(handle);
    return symbol;
}

bool vp_loader_same_object(const void *a, const void *b)
{
    Dl_info first, second;
    return dladdr(a, &first) && dladdr(b, &second) && first.dli_fbase == second.dli_fbase;
}

static int read_generation(struct dl_phdr_info *info, size_t size, void *out)
{
    (void)size;
    *(unsigned long long *)out = info->dlpi_adds;
    return 1;
}

unsigned long long vp_loader_generation(void)
{
    unsigned long long generation = 0;
    dl_iterate_phdr(read_generation, &generation);
    return generation;
}
