#include "analyze/model/holders.h"

#include "analyze/model/memory.h"
#include "base/caches.h"

#include <stdlib.h>

const struct vp_stack vp_no_stack;

void vp_holders_add(struct vp_holders *holders, struct vp_holder holder)
{
    if (holders->count == holders->capacity) {
        holders->capacity = 2 * holders->capacity + 8;
        struct vp_holder *larger = vp_model_allocate(holders->capacity * sizeof holder);
        if (holders->count)
            memcpy(larger, holders->of, holders->count * sizeof holder);
        free(holders->of);
        holders->of = larger;
    }
    holders->of[holders->count++] = holder;
}

const char *vp_holder_library(const struct vp_holder *holder)
{
    return holder->kind == VP_KIND_TENSOR && holder->stack->count ? vp_pytorch
                                                                  : holder->stack->library;
}

const char *vp_holder_cache(const struct vp_holder *holder)
{
    const struct vp_stack *stack = holder->stack;
    /* Under cudaMallocAsync and with caching off, PyTorch asks the driver for each tensor. */
    bool is_uncached = stack->cache == vp_pytorch && stack->count &&
                       (holder->kind == VP_KIND_STREAM_ORDERED ||
                        strstr(stack->frames[0], "::NativeCachingAllocator::allocate") ||
                        strstr(stack->frames[0], "::uncached_allocate"));
    return holder->kind == VP_KIND_TENSOR || is_uncached ? NULL : stack->cache;
}

bool vp_holder_is_pytorchs(const struct vp_holder *holder)
{
    const char *library = vp_holder_library(holder);
    return holder->stack->cache == vp_pytorch || !vp_text_compare(library, vp_pytorch) ||
           (library && strncmp(library, "libc10_cuda", strlen("libc10_cuda")) == 0);
}

static int compare_lines(const struct vp_holder *a, const struct vp_holder *b)
{
    const struct vp_stack *x = a->stack, *y = b->stack;
    int order = (int)a->category - (int)b->category;
    if (!order)
        order = vp_text_compare(x->where, y->where);
    if (!order)
        order = vp_text_compare(x->routine, y->routine);
    if (!order)
        order = vp_text_compare(x->inner, y->inner);
    return order ? order : vp_text_compare(x->node, y->node);
}

static int compare_groups(const struct vp_holder *a, const struct vp_holder *b,
                          enum vp_grouping grouping)
{
    const struct vp_stack *x = a->stack, *y = b->stack;
    if (grouping == VP_BY_CATEGORY)
        return (int)a->category - (int)b->category;
    if (grouping == VP_BY_LINES)
        return compare_lines(a, b);
    int order = vp_text_compare(x->library, y->library);
    if (order || grouping == VP_BY_LIBRARY)
        return order;
    if (grouping == VP_BY_PLACE)
        return vp_text_compare(x->where, y->where);
    for (size_t at = 0; !order && at < x->count && at < y->count; at++)
        order = vp_text_compare(x->frames[at], y->frames[at]);
    if (!order)
        order = (x->count > y->count) - (x->count < y->count);
    if (!order && !x->count) /* buffers that only an id tells apart */
        order = vp_text_compare(x->where, y->where);
    if (!order)
        order = (int)a->category - (int)b->category;
    return order ? order : (int)a->kind - (int)b->kind;
}

static int largest_first(const void *first, const void *second)
{
    const struct vp_holder *a = first, *b = second;
    int order = (a->bytes < b->bytes) - (a->bytes > b->bytes);
    return order ? order : compare_groups(a, b, VP_BY_STACK);
}

static int by_group(const void *a, const void *b, void *grouping)
{
    int order = compare_groups(a, b, *(enum vp_grouping *)grouping);
    return order ? order : largest_first(a, b);
}

static void absorb(struct vp_holder *into, const struct vp_holder *other)
{
    into->bytes = vp_sum(into->bytes, other->bytes);
    into->count = vp_sum(into->count, other->count);
    into->kind = into->kind == other->kind ? into->kind : VP_KIND_NONE;
    into->category = into->category == other->category ? into->category : VP_NO_CATEGORY;
}

void vp_holders_group(struct vp_holders *holders, enum vp_grouping grouping)
{
    struct vp_holder *of = holders->of;
    if (!holders->count)
        return;
    qsort_r(of, holders->count, sizeof *of, by_group, &grouping);
    size_t last = 0;
    for (size_t at = 1; at < holders->count; at++) {
        if (compare_groups(&of[last], &of[at], grouping) == 0)
            absorb(&of[last], &of[at]);
        else
            of[++last] = of[at];
    }
    holders->count = last + 1;
    qsort(of, holders->count, sizeof *of, largest_first);
}

struct vp_holders vp_holders_grouped(const struct vp_holders *holders, enum vp_grouping grouping)
{
    struct vp_holders groups = vp_holders_copy(holders);
    vp_holders_group(&groups, grouping);
    return groups;
}

struct vp_holders vp_holders_by_category(const struct vp_holders *holders)
{
    struct vp_holders groups = vp_holders_copy(holders);
    for (size_t at = 0; at < groups.count; at++)
        groups.of[at].category = vp_holder_category(&groups.of[at]);
    vp_holders_group(&groups, VP_BY_CATEGORY);
    return groups;
}

bool vp_holders_are_same(const struct vp_holders *a, const struct vp_holders *b)
{
    size_t at = 0;
    while (at < a->count && at < b->count && a->of[at].stack == b->of[at].stack &&
           a->of[at].bytes == b->of[at].bytes)
        at++;
    return at == a->count && at == b->count;
}

int64_t vp_holders_total(const struct vp_holders *holders)
{
    int64_t total = 0;
    for (size_t at = 0; at < holders->count; at++)
        total = vp_sum(total, holders->of[at].bytes);
    return total;
}

void vp_holders_cut(struct vp_holders *holders, size_t most)
{
    if (holders->count <= most)
        return;
    struct vp_holder *rest = &holders->of[most - 1];
    for (; holders->count > most; holders->count--)
        absorb(rest, &holders->of[holders->count - 1]);
    rest->kind = VP_KIND_NONE;
    rest->stack = &vp_no_stack;
}

struct vp_holders vp_holders_copy(const struct vp_holders *holders)
{
    struct vp_holders copy = {0};
    for (size_t at = 0; at < holders->count; at++)
        vp_holders_add(&copy, holders->of[at]);
    return copy;
}

void vp_holders_free(struct vp_holders *holders)
{
    free(holders->of);
    *holders = (struct vp_holders){0};
}

const char *vp_kind_name(enum vp_kind kind)
{
    static const char *const names[VP_KINDS] = {
        "block",  "handle", "stream_ordered", "graph", "array", "managed",
        "pinned", "import", "reserve",        "copy",  NULL,    "tensor"};
    return names[kind];
}

const char *vp_category_name(enum vp_category category)
{
    static const char *const names[VP_CATEGORIES] = {
        NULL,       "parameter",     "gradient",  "optimizer", "activation",
        "kv_cache", "communication", "workspace", "temporary", "other"};
    return names[category];
}
