#include "sim/driver/sim.h"

/* A handle is FIRST_HANDLE + kind * KIND_STEP + slot * SLOT_STEP: aligned, and no valid address. */
#define FIRST_HANDLE (UINT64_C(1) << 52)
#define KIND_STEP (UINT64_C(1) << 40)
#define SLOT_STEP 64

static struct table {
    struct sim_object **slots;
    size_t *vacant; /* a stack, so the last value to go is the first to recur */
    size_t count, vacant_count, capacity;
} tables[SIM_KINDS];

void *sim_object_add(enum sim_kind kind, struct sim_object *object)
{
    struct table *table = &tables[kind];
    if (table->count == table->capacity) {
        table->capacity = 2 * table->capacity + 16;
        table->slots = sim_resize(table->slots, table->capacity * sizeof(void *));
        table->vacant = sim_resize(table->vacant, table->capacity * sizeof *table->vacant);
    }
    size_t slot = table->vacant_count ? table->vacant[--table->vacant_count] : table->count++;
    table->slots[slot] = object;
    object->handle = (void *)(FIRST_HANDLE + kind * KIND_STEP + slot * SLOT_STEP);
    return object->handle;
}

void sim_object_remove(struct sim_object *object)
{
    uint64_t value = (uintptr_t)object->handle - FIRST_HANDLE;
    struct table *table = &tables[value / KIND_STEP];
    size_t slot = value % KIND_STEP / SLOT_STEP;
    table->slots[slot] = NULL;
    table->vacant[table->vacant_count++] = slot;
    object->handle = NULL;
}

void *sim_object_find(enum sim_kind kind, const void *handle)
{
    uint64_t value = (uintptr_t)handle - FIRST_HANDLE - kind * KIND_STEP;
    if (value % SLOT_STEP || value / SLOT_STEP >= tables[kind].count)
        return NULL;
    return tables[kind].slots[value / SLOT_STEP];
}

void *sim_object_next(enum sim_kind kind, size_t *cursor)
{
    struct sim_object *object = NULL;
    while (!object && *cursor < tables[kind].count)
        object = tables[kind].slots[(*cursor)++];
    return object;
}

void sim_objects_destroy(const struct sim_context *context)
{
    struct sim_object *object;
    for (enum sim_kind kind = 0; kind < SIM_KINDS; kind++)
        for (size_t i = 0; (object = sim_object_next(kind, &i));)
            if (object->context == context)
                object->destroy(object);
}
