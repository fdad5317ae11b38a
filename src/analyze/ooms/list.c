#include "analyze/ooms/list.h"

#include "base/caches.h"

struct vp_oom vp_oom_at(double time_s)
{
    return (struct vp_oom){.time_s = time_s,
                           .requested_bytes = VP_UNKNOWN,
                           .live_bytes = VP_UNKNOWN,
                           .owned_bytes = VP_UNKNOWN,
                           .cached_bytes = VP_UNKNOWN,
                           .facts = {.refused_bytes = VP_UNKNOWN,
                                     .free_bytes = VP_UNKNOWN,
                                     .driver_idle_bytes = VP_UNKNOWN,
                                     .tensor_bytes = VP_UNKNOWN,
                                     .framework_cached_bytes = VP_UNKNOWN,
                                     .untracked_bytes = VP_UNKNOWN,
                                     .context_bytes = VP_UNKNOWN,
                                     .code_bytes = VP_UNKNOWN,
                                     .others = {VP_UNKNOWN, VP_UNKNOWN, VP_UNKNOWN, VP_UNKNOWN}}};
}

const char *vp_oom_cache_named(const char *name)
{
    return name && strcmp(name, vp_pytorch) == 0 ? vp_pytorch : name;
}

void vp_oom_free(struct vp_oom *oom)
{
    vp_holders_free(&oom->holders);
    vp_tensor_moment_free(&oom->tensors);
}

struct vp_oom *vp_ooms_find(struct vp_oom *list, int count, uint64_t number)
{
    while (number && count--) {
        if (list[count].facts.number == number)
            return &list[count];
    }
    return NULL;
}

int vp_ooms_error_change(struct vp_oom *list, int count, const struct vp_oom *news)
{
    const struct vp_oom *earlier = vp_ooms_find(list, count, news->facts.number);
    return (news->outcome == VP_OUTCOME_ERROR) - (earlier && earlier->outcome == VP_OUTCOME_ERROR);
}

int vp_ooms_victim(const struct vp_oom *list, int count, const struct vp_oom *news)
{
    if (count < VP_MOST_OOMS)
        return count;
    if (news->outcome != VP_OUTCOME_ERROR)
        return list[count - 1].outcome == VP_OUTCOME_ERROR ? -1 : count - 1;
    for (int at = count - 1; at >= 0; at--) {
        if (list[at].outcome != VP_OUTCOME_ERROR)
            return at;
    }
    return count - 1;
}

struct vp_oom *vp_ooms_add(struct vp_oom list[static VP_MOST_OOMS], int *count, struct vp_oom news)
{
    struct vp_oom *entry = vp_ooms_find(list, *count, news.facts.number);
    int place = entry ? (int)(entry - list) : vp_ooms_victim(list, *count, &news);
    if (place < 0) {
        vp_oom_free(&news);
        return NULL;
    }
    if (place == *count) {
        news.facts.slot = (*count)++;
    } else {
        news.facts.slot = list[place].facts.slot;
        vp_oom_free(&list[place]);
    }
    if (!entry) {
        entry = &list[*count - 1];
        memmove(&list[place], &list[place + 1], (size_t)(entry - &list[place]) * sizeof *list);
    }
    *entry = news;
    return entry;
}
