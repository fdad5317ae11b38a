/* A stack leaks if it keeps memory in at least 8 rounds, the last of them in the final quarter
 * of the steps. A round ends when a quarter as many bytes have been freed as all other stacks
 * hold. */
#include "analyze/workload/leaks.h"

#include "analyze/model/labels.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#define FEWEST_ROUNDS 8
#define MOST_LEAKS 5

/* A stack with buffers that are never freed. */
struct keeper {
    const struct vp_stack *stack;
    int64_t bytes, count, rounds;
    uint64_t freed_bytes; /* by all, when it last kept one */
    uint32_t last_round;
    UT_hash_handle hh;
};

static struct keeper *keeper_of(struct keeper **keepers, const struct vp_stack *stack)
{
    struct keeper *keeper;
    HASH_FIND_PTR(*keepers, &stack, keeper);
    if (!keeper) {
        keeper = vp_model_allocate(sizeof *keeper);
        keeper->stack = stack;
        HASH_ADD_PTR(*keepers, stack, keeper);
    }
    return keeper;
}

/* A forward pass keeps a buffer a layer too, but frees little of the whole in between. */
static struct keeper *find_keepers(const struct vp_workload *workload)
{
    struct keeper *keepers = NULL;
    uint64_t allocated_bytes = 0, freed_bytes = 0;
    for (uint32_t at = 0; at < workload->step_count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[workload->steps[at].buffer];
        *(workload->steps[at].frees ? &freed_bytes : &allocated_bytes) += buffer->size;
        if (buffer->end != VP_NEVER || !buffer->stack || !buffer->size)
            continue;
        struct keeper *keeper = keeper_of(&keepers, buffer->stack);
        uint64_t others_bytes =
            vp_excess(allocated_bytes - freed_bytes, (uint64_t)keeper->bytes + buffer->size);
        if (keeper->count && freed_bytes - keeper->freed_bytes > others_bytes / 4) {
            keeper->rounds++;
            keeper->last_round = at;
        }
        keeper->freed_bytes = freed_bytes;
        keeper->bytes += (int64_t)buffer->size;
        keeper->count++;
    }
    return keepers;
}

static int largest_first(const struct keeper *a, const struct keeper *b)
{
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void add_finding(const struct keeper *keeper, const struct vp_process *process, int device,
                        struct vp_model *model)
{
    const char *where = keeper->stack->where;
    const char *message = vp_model_text(
        model,
        "%.400s kept %s in %s allocations, over %s rounds in which other memory came and went, and "
        "was still growing near the end",
        where ? where : "One stack", vp_label_bytes(keeper->bytes).text,
        vp_label_count(keeper->count).text, vp_label_count(keeper->rounds + 1).text);
    struct vp_finding *finding = vp_model_allocate(sizeof *finding);
    *finding = (struct vp_finding){"leak",
                                   vp_model_copy(message),
                                   "Look for a container that keeps what each step makes.",
                                   process,
                                   device,
                                   .stack = keeper->stack};
    DL_APPEND(model->findings, finding);
}

void vp_workload_find_leaks(const struct vp_workload *workload, const struct vp_process *process,
                            struct vp_model *model)
{
    struct keeper *keepers = find_keepers(workload);
    HASH_SORT(keepers, largest_first);
    struct keeper *keeper = keepers;
    HASH_CLEAR(hh, keepers);
    int found = 0;
    for (struct keeper *next; keeper; keeper = next) {
        next = keeper->hh.next;
        if (keeper->rounds + 1 >= FEWEST_ROUNDS &&
            keeper->last_round >= workload->step_count / 4 * 3 && found++ < MOST_LEAKS)
            add_finding(keeper, process, workload->device, model);
        free(keeper);
    }
}
