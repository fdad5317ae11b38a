/* A device's list of refusals and errors, in the order of their times. It holds the first ones and
 * the latest, and an error never gives way to anything but a later error. */
#ifndef VP_ANALYZE_OOMS_LIST_H
#define VP_ANALYZE_OOMS_LIST_H

#include "analyze/model/model.h"

/* An error of which nothing else is known yet. Start every entry from it. */
struct vp_oom vp_oom_at(double time_s);

/* For facts.cache: vp_pytorch is compared by address. */
const char *vp_oom_cache_named(const char *name);

void vp_oom_free(struct vp_oom *oom);

/* The entry of the same request, or NULL. */
struct vp_oom *vp_ooms_find(struct vp_oom *list, int count, uint64_t number);

/* What this record does to the count of errors: 1, 0 or -1. */
int vp_ooms_error_change(struct vp_oom *list, int count, const struct vp_oom *news);

/* The place whose entry a new one would push out, which is `count` if there is room, and -1 if
 * the new one is not worth a place. */
int vp_ooms_victim(const struct vp_oom *list, int count, const struct vp_oom *news);

/* Puts it in the place of its request's entry, or else last. Returns the entry, which owns what
 * `news` did, or NULL if it was dropped and freed. */
struct vp_oom *vp_ooms_add(struct vp_oom list[static VP_MOST_OOMS], int *count, struct vp_oom news);

#endif
