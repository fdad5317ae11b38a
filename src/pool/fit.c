#include "pool/fit.h"

#include <stdlib.h>

#define STEP_BITS 5
#define MOST_COMPARED 4

struct class
{
    unsigned level, step;
};

static struct class class_of(uint64_t size)
{
    uint64_t units = size / VP_FIT_UNIT;
    if (units < VP_FIT_STEPS)
        return (struct class){0, (unsigned)units};
    unsigned shift = 63 - (unsigned)__builtin_clzll(units) - STEP_BITS;
    return (struct class){shift + 1, (unsigned)(units >> shift) - VP_FIT_STEPS};
}

static void list(struct vp_fit *fit, struct vp_extent *extent)
{
    struct class class = class_of(extent->size);
    struct vp_extent **head = &fit->classes[class.level][class.step];
    extent->is_free = true;
    extent->prev = NULL;
    extent->next = *head;
    if (*head)
        (*head)->prev = extent;
    *head = extent;
    fit->used_steps[class.level] |= 1U << class.step;
    fit->used_levels |= 1U << class.level;
}

static void unlist(struct vp_fit *fit, struct vp_extent *extent)
{
    extent->is_free = false;
    if (extent->next)
        extent->next->prev = extent->prev;
    if (extent->prev) {
        extent->prev->next = extent->next;
        return;
    }
    struct class class = class_of(extent->size);
    fit->classes[class.level][class.step] = extent->next;
    if (!extent->next && !(fit->used_steps[class.level] &= ~(1U << class.step)))
        fit->used_levels &= ~(1U << class.level);
}

static void recycle(struct vp_fit *fit, struct vp_extent *record)
{
    record->next = fit->spare_records;
    fit->spare_records = record;
}

static bool stock_two_records(struct vp_fit *fit)
{
    while (!fit->spare_records || !fit->spare_records->next) {
        struct vp_extent *record = malloc(sizeof *record);
        if (!record)
            return false;
        recycle(fit, record);
    }
    return true;
}

bool vp_fit_start(struct vp_fit *fit, uint64_t offset, uint64_t size)
{
    fit->first = size <= VP_FIT_MOST_BYTES ? calloc(1, sizeof *fit->first) : NULL;
    if (!fit->first)
        return false;
    fit->first->offset = offset;
    fit->first->size = size;
    list(fit, fit->first);
    return true;
}

void vp_fit_end(struct vp_fit *fit)
{
    for (struct vp_extent *extent; (extent = fit->first); free(extent))
        fit->first = extent->after;
    for (struct vp_extent *record; (record = fit->spare_records); free(record))
        fit->spare_records = record->next;
}

static struct vp_extent *best_of(struct vp_extent *extent, uint64_t size)
{
    struct vp_extent *best = NULL;
    for (int left = MOST_COMPARED; extent && left--; extent = extent->next) {
        if (extent->size == size)
            return extent;
        if (extent->size > size && (!best || extent->size < best->size))
            best = extent;
    }
    return best;
}

struct vp_extent *vp_fit_find(const struct vp_fit *fit, uint64_t size)
{
    if (size > VP_FIT_MOST_BYTES)
        return NULL;
    /* Programs repeat their sizes, so the request's own class often has its exact hole. */
    struct class class = class_of(size);
    struct vp_extent *close = best_of(fit->classes[class.level][class.step], size);
    if (close)
        return close;
    uint32_t steps = fit->used_steps[class.level] & (~1U << class.step);
    if (!steps) {
        uint32_t levels = fit->used_levels & (~1U << class.level);
        if (!levels)
            return NULL;
        class.level = (unsigned)__builtin_ctz(levels);
        steps = fit->used_steps[class.level];
    }
    return fit->classes[class.level][__builtin_ctz(steps)];
}

/* Returns the part from `size` on. */
static struct vp_extent *split(struct vp_fit *fit, struct vp_extent *extent, uint64_t size)
{
    struct vp_extent *rest = fit->spare_records;
    fit->spare_records = rest->next;
    *rest = (struct vp_extent){.offset = extent->offset + size,
                               .size = extent->size - size,
                               .before = extent,
                               .after = extent->after};
    if (rest->after)
        rest->after->before = rest;
    extent->after = rest;
    extent->size = size;
    return rest;
}

struct vp_extent *vp_fit_take(struct vp_fit *fit, struct vp_extent *hole, uint64_t offset,
                              uint64_t size)
{
    if (!stock_two_records(fit))
        return NULL;
    unlist(fit, hole);
    struct vp_extent *taken = hole;
    if (offset > hole->offset) {
        taken = split(fit, hole, offset - hole->offset);
        list(fit, hole);
    }
    if (taken->size > size)
        list(fit, split(fit, taken, size));
    return taken;
}

static void absorb_next(struct vp_fit *fit, struct vp_extent *extent)
{
    struct vp_extent *next = extent->after;
    extent->size += next->size;
    extent->after = next->after;
    if (extent->after)
        extent->after->before = extent;
    recycle(fit, next);
}

const struct vp_extent *vp_fit_free(struct vp_fit *fit, struct vp_extent *extent)
{
    if (extent->after && extent->after->is_free) {
        unlist(fit, extent->after);
        absorb_next(fit, extent);
    }
    if (extent->before && extent->before->is_free) {
        extent = extent->before;
        unlist(fit, extent);
        absorb_next(fit, extent);
    }
    list(fit, extent);
    return extent;
}

static const char *class_violation(const struct vp_fit *fit, struct class class, uint64_t *listed)
{
    const struct vp_extent *extent = fit->classes[class.level][class.step];
    if ((extent != NULL) != (fit->used_steps[class.level] >> class.step & 1) ||
        (fit->used_steps[class.level] != 0) != (fit->used_levels >> class.level & 1))
        return "a class and its bits disagree";
    for (; extent; extent = extent->next, ++*listed) {
        struct class own = class_of(extent->size);
        if (!extent->is_free || own.level != class.level || own.step != class.step)
            return "an extent is in the wrong class";
    }
    return NULL;
}

const char *vp_fit_first_violation(const struct vp_fit *fit)
{
    uint64_t holes = 0, listed = 0;
    for (const struct vp_extent *extent = fit->first; extent; extent = extent->after) {
        const struct vp_extent *next = extent->after;
        holes += extent->is_free;
        if (!extent->size || (extent->size | extent->offset) % VP_FIT_UNIT)
            return "an extent is empty, or not in whole units";
        if (next && (next->before != extent || next->offset != extent->offset + extent->size))
            return "extents overlap, or leave a gap";
        if (next && next->is_free && extent->is_free)
            return "two free extents touch";
    }
    for (unsigned index = 0; index < VP_FIT_LEVELS * VP_FIT_STEPS; index++) {
        struct class class = {index / VP_FIT_STEPS, index % VP_FIT_STEPS};
        const char *violation = class_violation(fit, class, &listed);
        if (violation)
            return violation;
    }
    return holes == listed ? NULL : "a free extent is in no class";
}
