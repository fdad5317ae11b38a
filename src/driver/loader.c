#include "driver/loader.h"

#include "base/text.h"
#include "driver/old_glibc.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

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

static int visit(struct dl_phdr_info *info, size_t size, void *self)
{
    (void)size;
    struct search *search = self;
    const char *slash = strrchr(info->dlpi_name, '/');
    const char *file = slash ? slash + 1 : info->dlpi_name;
    if (strncmp(file, search->prefix, strlen(search->prefix)) != 0 || search->skip--)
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
