/* Who holds memory. Stacks and their text belong to the model, and equal stacks are one. */
#ifndef VP_ANALYZE_HOLDERS_H
#define VP_ANALYZE_HOLDERS_H

#include "trace/format.h"

struct vp_stack {
    size_t count;
    const char **frames; /* innermost first */
    const char *library; /* that asked; NULL if unknown, as are the next two */
    const char *where;   /* the place that a user would look at first: "train.py:88" */
    const char *routine; /* the same without a line, which outlasts an edit */
    size_t where_index;
    const char *cache; /* if it grew a framework's cache, whose: see base/caches.h */
    const char *node;  /* the autograd node that ran it, such as "AddmmBackward0" */
};

/* What memory is for. */
enum vp_category {
    VP_NO_CATEGORY, /* of the driver's memory, but for NCCL's and cuBLAS's; or of a mix */
    VP_PARAMETER,
    VP_GRADIENT,
    VP_OPTIMIZER,
    VP_ACTIVATION,
    VP_KV_CACHE,
    VP_COMMUNICATION,
    VP_WORKSPACE,
    VP_TEMPORARY,
    VP_OTHER,
    VP_CATEGORIES
};

struct vp_holder {
    int64_t bytes, count;
    enum vp_kind kind; /* VP_KIND_NONE for the rest of a list that was cut, or a mix */
    const struct vp_stack *stack;
    enum vp_category category;
};

/* Starts zeroed. */
struct vp_holders {
    size_t count, capacity;
    struct vp_holder *of;
};

enum vp_grouping {
    VP_BY_STACK, /* and by kind and category */
    VP_BY_PLACE,
    VP_BY_LIBRARY,
    VP_BY_CATEGORY
};

extern const struct vp_stack vp_no_stack;

void vp_holders_add(struct vp_holders *holders, struct vp_holder holder);

/* Makes one holder of each group, with the stack of its largest, and puts the largest first. */
void vp_holders_group(struct vp_holders *holders, enum vp_grouping grouping);

/* The same in a copy, which the caller frees. */
struct vp_holders vp_holders_grouped(const struct vp_holders *holders, enum vp_grouping grouping);

int64_t vp_holders_total(const struct vp_holders *holders);

/* Leaves at most so many, the last of which stands for the rest. */
void vp_holders_cut(struct vp_holders *holders, size_t most);

struct vp_holders vp_holders_copy(const struct vp_holders *holders);
void vp_holders_free(struct vp_holders *holders);

/* NULL for VP_KIND_NONE. */
const char *vp_kind_name(enum vp_kind kind);

/* As in the JSON: "kv_cache". NULL for VP_NO_CATEGORY. */
const char *vp_category_name(enum vp_category category);

/* For a sum by category, in which a tensor that has none counts as `other`. */
static inline enum vp_category vp_holder_category(const struct vp_holder *holder)
{
    return holder->category == VP_NO_CATEGORY ? VP_OTHER : holder->category;
}

static inline int64_t vp_sum(int64_t a, int64_t b)
{
    return __builtin_add_overflow(a, b, &a) ? INT64_MAX : a;
}

#endif
