#include "analyze/workload/workload.h"

#include "analyze/workload/alias_groups.h"
#include "analyze/workload/tensors.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

struct vp_workload *vp_workload_add(struct vp_workload **list, const char *path, const char *format,
                                    int device)
{
    struct vp_workload *workload = vp_model_allocate(sizeof *workload);
    *workload = (struct vp_workload){
        path, format, device, VP_UNKNOWN, .given_bytes = VP_UNKNOWN, .refusal_count = VP_UNKNOWN};
    DL_APPEND(*list, workload);
    return workload;
}

void *vp_with_room(void *array, size_t count, size_t item_bytes)
{
    if (count & (count - 1))
        return array;
    void *larger = vp_model_allocate((count ? 2 * count : 1) * item_bytes);
    if (count)
        memcpy(larger, array, count * item_bytes);
    free(array);
    return larger;
}

static uint32_t add_step(struct vp_workload *workload, struct vp_step step)
{
    workload->steps = vp_with_room(workload->steps, workload->step_count, sizeof step);
    workload->steps[workload->step_count] = step;
    return workload->step_count++;
}

struct vp_buffer *vp_workload_alloc(struct vp_workload *workload, uint64_t size, double time_s)
{
    uint32_t index = workload->buffer_count;
    if (index == VP_MOST_BUFFERS || size > VP_LARGEST_BUFFER)
        return NULL;
    workload->buffers = vp_with_room(workload->buffers, index, sizeof *workload->buffers);
    workload->buffers[workload->buffer_count++] =
        (struct vp_buffer){.size = size,
                           .begin = add_step(workload, (struct vp_step){index, false, time_s}),
                           .end = VP_NEVER,
                           .canonical = index,
                           .kind = VP_KIND_BLOCK,
                           .number = index,
                           .given_offset = VP_NO_OFFSET};
    return &workload->buffers[index];
}

void vp_workload_free(struct vp_workload *workload, uint32_t buffer, double time_s)
{
    workload->buffers[buffer].end = add_step(workload, (struct vp_step){buffer, true, time_s});
}

void vp_workload_note(struct vp_workload *workload, const char *text)
{
    struct vp_note *note = vp_model_allocate(sizeof *note);
    note->text = text;
    DL_APPEND(workload->notes, note);
}

void vp_workload_refuse(struct vp_workload *workload, const struct vp_tensor_event *error)
{
    workload->refusal_count = MAX(workload->refusal_count, 0) + 1;
    workload->refusals[vp_workload_listed_refusals(workload) - 1] = (struct vp_refusal){
        error->bytes, workload->step_count, error->time_s, error->stack, .free_bytes = VP_UNKNOWN};
}

int vp_workload_listed_refusals(const struct vp_workload *workload)
{
    return (int)MIN(MAX(workload->refusal_count, 0), VP_MOST_OOMS);
}

struct vp_workload_peak vp_workload_aligned_peak(const struct vp_workload *workload,
                                                 uint64_t alignment)
{
    struct vp_alias_groups groups = vp_alias_groups_open(workload);
    struct vp_workload_peak peak = {0};
    uint64_t live = 0;
    for (uint32_t at = 0; at < workload->step_count; at++) {
        struct vp_resize resize = vp_alias_groups_step(&groups);
        live += vp_aligned(resize.after, alignment) - vp_aligned(resize.before, alignment);
        if (live > peak.bytes)
            peak = (struct vp_workload_peak){live, at};
    }
    vp_alias_groups_close(&groups);
    return peak;
}

void vp_workloads_free(struct vp_workload *list)
{
    struct vp_workload *workload, *next;
    DL_FOREACH_SAFE (list, workload, next) {
        struct vp_note *note, *next_note;
        DL_FOREACH_SAFE (workload->notes, note, next_note)
            free(note);
        vp_stretch_free(workload->tensors);
        free(workload->buffers);
        free(workload->steps);
        free(workload);
    }
}
