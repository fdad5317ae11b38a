#include "driver/definitions.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static const struct link_map *ours, *last_at_start;

/* Another library's constructor may call a hook before this one runs. There is one thread then. */
__attribute__((constructor)) static void note_objects(void)
{
    Dl_info info;
    void *map;
    if (ours || !dladdr1((const void *)&ours, &info, &map, RTLD_DL_LINKMAP))
        return;
    for (last_at_start = map; last_at_start->l_next;)
        last_at_start = last_at_start->l_next;
    ours = map;
}

/* glibc relocates these entries, but not where the section is read-only, as the vDSO's is. */
static const void *table_of(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        ElfW(Addr) address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const void *)(address < object->l_addr ? address + object->l_addr : address);
    }
    return NULL;
}

/* The symbols from `first` to before `end` are those that may have the name. */
static void find_chain(const uint32_t *gnu_hash, const char *name, uint32_t *first, uint32_t *end)
{
    uint32_t hash = 5381, bucket_count = gnu_hash[0], skipped = gnu_hash[1];
    const uint32_t *buckets = gnu_hash + 4 + gnu_hash[2] * (sizeof(ElfW(Addr)) / sizeof hash);
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    *first = *end = bucket_count ? buckets[hash % bucket_count] : 0;
    for (bool ended = *first < skipped || !*first; !ended; ++*end)
        ended = buckets[bucket_count + *end - skipped] & 1;
}

static void *find_in(const struct link_map *object, const char *name)
{
    const ElfW(Sym) *symbols = table_of(object, DT_SYMTAB);
    const char *names = table_of(object, DT_STRTAB);
    const uint32_t *gnu_hash = table_of(object, DT_GNU_HASH), *hash = table_of(object, DT_HASH);
    uint32_t at = 0, end = hash ? hash[1] : 0;
    if (gnu_hash)
        find_chain(gnu_hash, name, &at, &end);
    for (; symbols && names && at < end; at++) {
        const ElfW(Sym) *symbol = &symbols[at];
        if (symbol->st_shndx != SHN_UNDEF && strcmp(names + symbol->st_name, name) == 0)
            return (void *)(object->l_addr + symbol->st_value);
    }
    return NULL;
}

/* The first round reads only objects that cannot be unloaded meanwhile: those that the program
 * started with, which the loader searches first too, and the caller's own dependency. */
void *vp_definition_after_ours(const char *symbol, const char *likely)
{
    note_objects();
    for (int round = 0; ours && round < 2; round++) {
        bool is_from_start = ours != last_at_start;
        for (const struct link_map *object = ours->l_next; object; object = object->l_next) {
            bool is_read = round || is_from_start || strstr(object->l_name, likely);
            void *found = is_read ? find_in(object, symbol) : NULL;
            if (found)
                return found;
            is_from_start &= object != last_at_start;
        }
    }
    return NULL;
}
