#include "analyze/tensors/categories.h"

#include "analyze/model/model.h"
#include "base/quantity.h"

#include <stdlib.h>

/* PyTorch does not split a large block that is at most so much too big. */
#define BLOCK_SLACK ((int64_t)VP_MIB)
/* A line that makes tensors of so many sizes is loading a model, and not a batch. */
#define SIZES_OF_A_MODEL 3
#define LARGEST_BUFFER (4 * (int64_t)VP_MIB) /* such as a mask */

static bool is_close(int64_t a, int64_t b)
{
    return a == b || (a > BLOCK_SLACK && b > BLOCK_SLACK && llabs(a - b) <= BLOCK_SLACK);
}

static enum vp_category remember(const struct vp_past_tensor *tensor, enum vp_category category)
{
    struct vp_maker *maker = tensor->maker;
    size_t at = 0, known = vp_min(maker->fate_count, VP_REMEMBERED_SIZES);
    while (at < known && maker->fates[at].bytes != tensor->bytes)
        at++;
    if (at == known)
        at = maker->fate_count++ % VP_REMEMBERED_SIZES;
    maker->fates[at] = (struct vp_fate){tensor->bytes, category};
    return category;
}

static enum vp_category recall(const struct vp_past_tensor *tensor)
{
    const struct vp_maker *maker = tensor->maker;
    for (size_t at = 0; at < vp_min(maker->fate_count, VP_REMEMBERED_SIZES); at++) {
        if (is_close(maker->fates[at].bytes, tensor->bytes))
            return maker->fates[at].category;
    }
    return VP_OTHER;
}

/* What a pass or a step leaves behind is its product, and the rest is scratch. */
static enum vp_category by_survival(const struct vp_past_tensor *tensor, bool has_survived,
                                    bool was_freed, enum vp_category product)
{
    if (has_survived)
        return remember(tensor, product);
    if (!was_freed)
        return recall(tensor);
    return remember(tensor, tensor->maker->origin.in_distributed ? VP_COMMUNICATION : VP_TEMPORARY);
}

/* One made outside the backward pass and the optimizer. */
static enum vp_category of_forward(const struct vp_past_tensor *tensor, struct vp_progress end,
                                   bool was_freed)
{
    struct vp_maker *maker = tensor->maker;
    bool met_pass = end.passes > tensor->born.passes;
    if (maker->origin.in_distributed && !tensor->is_from_setup)
        return VP_COMMUNICATION;
    if (was_freed && met_pass && end.in_pass) {
        maker->feeds_backward = true;
        return VP_ACTIVATION;
    }
    if (was_freed && end.passes && !met_pass && !tensor->met_error)
        return VP_TEMPORARY;
    return maker->origin.in_forward || maker->feeds_backward ? VP_ACTIVATION : VP_OTHER;
}

enum vp_category vp_category_judge(const struct vp_past_tensor *tensor, struct vp_progress end,
                                   bool was_freed)
{
    const struct vp_origin *origin = &tensor->maker->origin;
    const struct vp_progress *born = &tensor->born;
    if (origin->named)
        return origin->named;
    if (tensor->is_parameter || origin->makes_weights)
        return VP_PARAMETER;
    if (born->in_pass && origin->in_forward && origin->in_checkpoint)
        return VP_ACTIVATION;
    if (origin->in_optimizer)
        return by_survival(tensor, !end.in_step || end.steps > born->steps, was_freed,
                           VP_OPTIMIZER);
    /* A pass with create_graph=True is the forward pass of a later one. */
    if (born->in_pass && was_freed && end.in_pass && end.passes > born->passes &&
        !origin->in_distributed)
        return remember(tensor, VP_ACTIVATION);
    if (born->in_pass && (origin->in_backward || !tensor->maker->stack->count))
        return by_survival(tensor, !end.in_pass || end.passes > born->passes, was_freed,
                           VP_GRADIENT);
    return of_forward(tensor, end, was_freed);
}

struct list {
    struct vp_past_tensor **of;
    size_t count;
};

static void sort(struct list list, int (*compare)(const void *, const void *))
{
    qsort(list.of, list.count, sizeof(struct vp_past_tensor *), compare);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct vp_past_tensor *a = *(struct vp_past_tensor *const *)left;
    const struct vp_past_tensor *b = *(struct vp_past_tensor *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return (a->born_at > b->born_at) - (a->born_at < b->born_at);
}

static int compare_makers(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)(*(struct vp_past_tensor *const *)left)->maker;
    uintptr_t b = (uintptr_t)(*(struct vp_past_tensor *const *)right)->maker;
    return a != b ? (a > b) - (a < b) : compare_sizes(left, right);
}

/* Pairs each gradient with a tensor of its size, marks that as a parameter, and leaves the
 * gradients that found none. Both lists are sorted by size. */
static void pair_up(struct list *gradients, struct list candidates)
{
    size_t left = 0, at = 0;
    for (size_t index = 0; index < gradients->count; index++) {
        int64_t bytes = gradients->of[index]->bytes;
        while (at < candidates.count && candidates.of[at]->bytes < bytes &&
               !is_close(candidates.of[at]->bytes, bytes))
            at++;
        if (at < candidates.count && is_close(candidates.of[at]->bytes, bytes))
            candidates.of[at++]->is_parameter = true;
        else
            gradients->of[left++] = gradients->of[index];
    }
    gradients->count = left;
}

/* The parameters that are known by their stacks, and the events between which they were made. */
struct named {
    struct list list;
    uint64_t first, last;
};

/* Whether a constructor's tensor is a module's, and not a data set's. */
static bool is_of_module(const struct vp_past_tensor *tensor, const struct named *named)
{
    if (tensor->bytes <= LARGEST_BUFFER ||
        (named->first < tensor->born_at && tensor->born_at < named->last))
        return true;
    for (size_t at = 0; at < named->list.count; at++) {
        if (vp_stack_runs(named->list.of[at]->maker->stack, tensor->maker->origin.constructor))
            return true;
    }
    return false;
}

/* A frozen model and its buffers have no gradients to tell by. `line` has one stack's tensors, by
 * size. What is loaded after a model is more likely its data. */
static bool are_parameters(struct list line, const struct named *named)
{
    const struct vp_past_tensor *largest = line.of[line.count - 1];
    size_t sizes = 0, paired = 0;
    for (size_t at = 0; at < line.count; at++) {
        sizes += !at || line.of[at]->bytes != line.of[at - 1]->bytes;
        paired += line.of[at]->is_parameter;
    }
    if (paired > 1 || (largest->maker->origin.constructor &&
                       (is_of_module(largest, named) || (!named->list.count && line.count > 1))))
        return true;
    return line.count >= SIZES_OF_A_MODEL && largest->born_at < named->first &&
           sizes >= SIZES_OF_A_MODEL - !named->list.count;
}

static void mark_whole_lines(struct list unnamed, const struct named *named)
{
    sort(unnamed, compare_makers);
    for (size_t start = 0, end = 0; start < unnamed.count; start = end) {
        struct vp_maker *maker = unnamed.of[start]->maker;
        while (end < unnamed.count && unnamed.of[end]->maker == maker)
            end++;
        if (!maker->makes_parameters)
            maker->makes_parameters =
                are_parameters((struct list){unnamed.of + start, end - start}, named);
        for (size_t at = start; at < end; at++)
            unnamed.of[at]->is_parameter |= maker->makes_parameters;
    }
}

/* Beside a model that has run, only what a constructor made can belong to the next one. */
static bool may_be_parameter(const struct vp_past_tensor *tensor, uint64_t since)
{
    const struct vp_origin *origin = &tensor->maker->origin;
    return since ? origin->constructor && !origin->in_optimizer : tensor->is_from_setup;
}

void vp_parameters_find(struct vp_past_tensor *tensors, uint64_t since)
{
    size_t most = HASH_COUNT(tensors);
    struct vp_past_tensor **room =
        vp_model_allocate((3 * most + 1) * sizeof(struct vp_past_tensor *));
    struct list gradients = {room, 0}, unnamed = {room + most, 0};
    struct named named = {{room + 2 * most, 0}, UINT64_MAX, 0};
    for (struct vp_past_tensor *tensor = tensors; tensor; tensor = tensor->hh.next) {
        const struct vp_origin *origin = &tensor->maker->origin;
        if (origin->named || tensor->born_at < since)
            continue;
        if (origin->makes_weights) {
            named.list.of[named.list.count++] = tensor;
            named.first = vp_min(named.first, tensor->born_at);
            named.last = vp_max(named.last, tensor->born_at);
        } else if (tensor->born.in_pass && origin->in_backward) {
            gradients.of[gradients.count++] = tensor;
        } else if (may_be_parameter(tensor, since)) {
            unnamed.of[unnamed.count++] = tensor;
        }
    }
    sort(gradients, compare_sizes);
    sort(named.list, compare_sizes);
    sort(unnamed, compare_sizes);
    pair_up(&gradients, named.list);
    pair_up(&gradients, unnamed);
    mark_whole_lines(unnamed, &named);
    free(room);
}

void vp_loaded_weights_find(struct vp_past_tensor *tensors)
{
    struct list all = {
        vp_model_allocate((HASH_COUNT(tensors) + 1) * sizeof(struct vp_past_tensor *)), 0};
    for (struct vp_past_tensor *tensor = tensors; tensor; tensor = tensor->hh.next)
        all.of[all.count++] = tensor;
    sort(all, compare_makers);
    for (size_t start = 0, end = 0; start < all.count; start = end) {
        int64_t vectors = 0;
        while (end < all.count && all.of[end]->maker == all.of[start]->maker)
            end++;
        for (size_t at = start; at < end; at++)
            vectors += all.of[at]->bytes <= all.of[end - 1]->bytes / VP_VECTORS_TO_A_MATRIX;
        for (size_t at = start; at < end; at++)
            all.of[at]->is_parameter |= vp_is_mix_of_weights((int64_t)(end - start), vectors);
    }
    free(all.of);
}
