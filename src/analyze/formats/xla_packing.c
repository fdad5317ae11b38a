#include "analyze/formats/xla_packing.h"

#include <search.h>
#include <stdlib.h>

/* The bytes of a buffer and its sharers, counted as vp_workload_peak counts them. */
struct place {
    uint64_t begin, end;
    uint32_t users;
};

/* Places that overlap are equal. */
static int compare(const void *a, const void *b)
{
    const struct place *x = a, *y = b;
    return (x->begin >= y->end) - (y->begin >= x->end);
}

static void keep(void *place)
{
    (void)place;
}

static bool apply(void **tree, struct place *place, const struct vp_buffer *buffer, bool frees)
{
    if (place->end > place->begin)
        tdelete(place, tree, compare);
    if (frees)
        place->end = --place->users ? place->end : 0;
    else
        *place = (struct place){buffer->given_offset,
                                vp_max(place->end, buffer->given_offset + buffer->size),
                                place->users + 1};
    if (place->end <= place->begin)
        return true;
    struct place **found = tsearch(place, tree, compare);
    return found && *found == place;
}

bool vp_xla_packing_is_sound(const struct vp_workload *workload)
{
    struct place *places = vp_model_allocate((workload->buffer_count + 1) * sizeof *places);
    void *tree = NULL;
    bool is_sound = true;
    for (uint32_t at = 0; is_sound && at < workload->step_count; at++) {
        const struct vp_step *step = &workload->steps[at];
        const struct vp_buffer *buffer = &workload->buffers[step->buffer];
        is_sound = buffer->given_offset == workload->buffers[buffer->canonical].given_offset &&
                   apply(&tree, &places[buffer->canonical], buffer, step->frees);
    }
    tdestroy(tree, keep);
    free(places);
    return is_sound;
}
