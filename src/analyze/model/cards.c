#include "analyze/model/cards.h"

#include <stdlib.h>

static int compare_cards(const struct vp_use *a, const struct vp_use *b)
{
    int order = vp_text_compare(a->process->run_id, b->process->run_id);
    /* Every host's simulated cards have the same UUIDs. */
    if (!order)
        order = vp_text_compare(a->device->simulated ? a->process->host : NULL,
                                b->device->simulated ? b->process->host : NULL);
    return order ? order : strcmp(a->device->uuid, b->device->uuid);
}

static int in_order(const void *first, const void *second)
{
    const struct vp_use *a = first, *b = second;
    int order = compare_cards(a, b);
    return order ? order : vp_process_compare(a->process, b->process);
}

struct vp_uses vp_uses_by_card(const struct vp_process *first, const struct vp_process *end)
{
    size_t most = 1;
    for (const struct vp_process *process = first; process != end; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device; device = device->next)
            most++;
    }
    struct vp_uses uses = {vp_model_allocate(most * sizeof *uses.of), 0};
    for (const struct vp_process *process = first; process != end; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            if (device->uuid)
                uses.of[uses.count++] = (struct vp_use){process, device};
        }
    }
    qsort(uses.of, uses.count, sizeof *uses.of, in_order);
    return uses;
}

size_t vp_card_use_count(const struct vp_uses *uses, size_t first)
{
    size_t end = first + 1;
    while (end < uses->count && !compare_cards(&uses->of[first], &uses->of[end]))
        end++;
    return end - first;
}
