#include "analyze/xla/packing.h"

#include "analyze/workload/alias_groups.h"

#include <search.h>
#include <stdlib.h>

/* The bytes of a buffer and its aliases. */
struct place {
    uint64_t begin, end;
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

static bool apply(void **tree, struct place *place, uint64_t offset, uint64_t bytes)
{
    if (place->end > place->begin)
        tdelete(place, tree, compare);
    *place = (struct place){offset, offset + bytes};
    if (!bytes)
        return true;
    struct place **found = tsearch(place, tree, compare);
    return found && *found == place;
}

bool vp_xla_packing_is_sound(const struct vp_workload *workload)
{
    struct place *places = vp_model_allocate((workload->buffer_count + 1) * sizeof *places);
    struct vp_alias_groups groups = vp_alias_groups_open(workload);
    void *tree = NULL;
    bool is_sound = true;
    for (uint32_t at = 0; is_sound && at < workload->step_count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[workload->steps[at].buffer];
        is_sound = buffer->given_offset == workload->buffers[buffer->canonical].given_offset &&
                   apply(&tree, &places[buffer->canonical], buffer->given_offset,
                         vp_alias_groups_step(&groups).after);
    }
    tdestroy(tree, keep);
    vp_alias_groups_close(&groups);
    free(places);
    return is_sound;
}
