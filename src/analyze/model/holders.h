/* Who holds memory. Stacks and their text belong to the model, and equal stacks are one. */
#ifndef VP_ANALYZE_MODEL_HOLDERS_H
#define VP_ANALYZE_MODEL_HOLDERS_H

#include "trace/format.h"

enum vp_frame_role {
    VP_FRAME_NATIVE,
    VP_FRAME_WRAPPER, /* in either language: it only passes a call on */
    VP_FRAME_LIBRARY, /* installed Python code */
    VP_FRAME_USER
};

struct vp_stack {
    size_t count;
    const char **frames; /* innermost first */
    const char *library; /* that asked; NULL if unknown, as are the next two */
    const char *where;   /* the place that a user would look at first: "train.py:88" */
    const char *routine; /* the same without a line, which outlasts an edit */
    size_t where_index;
    const char *cache; /* if it grew a framework's cache, whose: see base/caches.h */
    const char *node;  /* the autograd node that ran it, such as "AddmmBackward0" */
    const char *inner; /* the line in a library that `where` led to: "adam.py:180"; or NULL */
    size_t inner_index;
    const uint8_t *roles; /* of each frame, as enum vp_frame_role; NULL if they were not judged */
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
    VP_BY_LINES, /* that a reader is shown: the place and the inner line; and by node and category
                  */
    VP_BY_LIBRARY,
    VP_BY_CATEGORY
};

extern const struct vp_stack vp_no_stack;

void vp_holders_add(struct vp_holders *holders, struct vp_holder holder);

/* Makes one holder of each group, with the stack of its largest, and puts the largest first. */
void vp_holders_group(struct vp_holders *holders, enum vp_grouping grouping);

/* The same in a copy, which the caller frees. */
struct vp_holders vp_holders_grouped(const struct vp_holders *holders, enum vp_grouping grouping);

/* One holder for each category, in which those that have none count as `other`. */
struct vp_holders vp_holders_by_category(const struct vp_holders *holders);

bool vp_holders_are_same(const struct vp_holders *a, const struct vp_holders *b);
int64_t vp_holders_total(const struct vp_holders *holders);

/* Leaves at most so many, the last of which stands for the rest. */
void vp_holders_cut(struct vp_holders *holders, size_t most);

struct vp_holders vp_holders_copy(const struct vp_holders *holders);
void vp_holders_free(struct vp_holders *holders);

/* NULL for VP_KIND_NONE. */
const char *vp_kind_name(enum vp_kind kind);

/* As in the JSON: "kv_cache". NULL for VP_NO_CATEGORY. */
const char *vp_category_name(enum vp_category category);

/* A tensor comes from PyTorch, whichever of its libraries called us, and is no cache. */
const char *vp_holder_library(const struct vp_holder *holder);
const char *vp_holder_cache(const struct vp_holder *holder);

/* Whether it is memory that PyTorch took from the driver, which its tensors then tell of. */
bool vp_holder_is_pytorchs(const struct vp_holder *holder);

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
