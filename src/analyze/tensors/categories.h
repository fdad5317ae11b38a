/* What a tensor is for, judged by its lifetime where that tells, and else by its stack's names.
 * docs/tensors.md gives the rules. */
#ifndef VP_ANALYZE_TENSORS_CATEGORIES_H
#define VP_ANALYZE_TENSORS_CATEGORIES_H

#include "analyze/tensors/origins.h"

#include <uthash.h>

#define VP_REMEMBERED_SIZES 8

/* What is known of one stack's tensors. */
struct vp_maker {
    const struct vp_stack *stack;
    struct vp_origin origin;
    bool makes_parameters; /* as its tensors before the first step have shown */
    bool feeds_backward;   /* a backward pass has freed one of them */

    /* What became of its latest tensors, for those whose end the file does not show. */
    struct vp_fate {
        int64_t bytes;
        enum vp_category category;
    } fates[VP_REMEMBERED_SIZES];
    size_t fate_count;
    enum vp_category lasting; /* of those that outlive a stretch of events */

    struct vp_past_tensor *groups; /* the history's: live tensors that have no address */
    UT_hash_handle hh;
};

struct vp_past_tensor {
    uint64_t address; /* 0 for a group of them */
    int64_t bytes, count;
    struct vp_maker *maker;
    struct vp_progress born;
    bool is_from_setup; /* made before the model first ran */
    bool is_parameter;
    bool met_error;

    /* The history's. */
    uint64_t born_at; /* in events */
    struct vp_past_tensor *next;
    UT_hash_handle hh;
};

/* `end` is the progress at which the tensor was freed, or at which the file lost sight of it. */
enum vp_category vp_category_judge(const struct vp_past_tensor *tensor, struct vp_progress end,
                                   bool was_freed);

/* Marks the parameters among the tensors from setup. Call it when the model first runs, and again
 * when the first backward pass has left its gradients. `tensors` is a table of the live ones.
 * `since` is 0, or for a model that was built after another had run, the event after that run. */
void vp_parameters_find(struct vp_past_tensor *tensors, uint64_t since);

/* A model has small tensors, such as its norms and biases, all through its matrices. */
#define VP_VECTORS_TO_A_MATRIX 64
static inline bool vp_is_mix_of_weights(int64_t tensors, int64_t vectors)
{
    return vectors >= 3 && vectors >= tensors / 16 && tensors - vectors >= 3;
}

/* The same where memory runs out before any model has run, so that only the sizes tell. */
void vp_loaded_weights_find(struct vp_past_tensor *tensors);

#endif
