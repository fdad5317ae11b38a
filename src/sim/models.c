#include "sim/models.h"

#include "base/quantity.h"

#include <stdio.h>
#include <string.h>

/* The two sizes are in MiB. docs/fit.md says where they come from. */
#define MODELS(FIRST, NEXT)                                                                        \
    FIRST("h100", "H100", 81079, 512, 9, 0, 132, 3000, 50, 400)                                    \
    NEXT("b200", "B200", 182631, 717, 10, 0, 148, 8000, 50, 800)                                   \
    NEXT("h200", "H200", 143156, 522, 9, 0, 132, 4000, 50, 400)                                    \
    NEXT("a100", "A100", 81051, 502, 8, 0, 108, 2000, 25, 250)                                     \
    NEXT("l40s", "L40S", 45373, 420, 8, 9, 142, 860, 25, 0)                                        \
    NEXT("a100-40gb", "A100 40GB", 40326, 502, 8, 0, 108, 1550, 25, 250)                           \
    NEXT("v100-32gb", "Tesla V100 32GB", 32494, 379, 7, 0, 80, 900, 12, 125)                       \
    NEXT("rtx5090", "GeForce RTX 5090", 32101, 676, 12, 0, 170, 1800, 50, 0)                       \
    NEXT("rtx3090", "GeForce RTX 3090", 24121, 256, 8, 6, 82, 930, 25, 0)                          \
    NEXT("rtx4090", "GeForce RTX 4090", 24081, 502, 8, 9, 128, 1000, 25, 0)                        \
    NEXT("a10g", "A10G", 22587, 307, 8, 6, 80, 600, 25, 0)                                         \
    NEXT("l4", "L4", 22490, 256, 8, 9, 58, 300, 25, 0)                                             \
    NEXT("v100", "Tesla V100", 16130, 379, 7, 0, 80, 900, 12, 125)                                 \
    NEXT("t4", "Tesla T4", 14913, 133, 7, 5, 40, 300, 12, 0)

#define ROW(key, name, total, overhead, ...)                                                       \
    {key, "Simulated NVIDIA " name, (total)*VP_MIB, (overhead)*VP_MIB, __VA_ARGS__},
#define FIRST_KEY(key, ...) key
#define NEXT_KEY(key, ...) ", " key

static const struct vpsim_model models[] = {MODELS(ROW, ROW)};

/* Whoever knows "a100-40gb" will try these too. */
static const char *const aliases[][2] = {
    {"h100-80gb", "h100"}, {"a100-80gb", "a100"}, {"v100-16gb", "v100"}};

const struct vpsim_model *vpsim_model_at(size_t index)
{
    return index < sizeof models / sizeof *models ? &models[index] : NULL;
}

static bool find_named(const char *name, struct vpsim_model *out)
{
    for (size_t i = 0; i < sizeof aliases / sizeof *aliases; i++) {
        if (vp_is_word(name, aliases[i][0]))
            name = aliases[i][1];
    }
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        if (vp_is_word(name, models[i].key)) {
            *out = models[i];
            return true;
        }
    }
    return false;
}

bool vpsim_model_find(const char *name_or_size, struct vpsim_model *out)
{
    if (find_named(name_or_size, out))
        return true;
    const char *colon = strchr(name_or_size, ':');
    char name[32];
    snprintf(name, sizeof name, "%.*s", colon ? (int)(colon - name_or_size) : 0, name_or_size);
    uint64_t bytes;
    if (!vp_parse_size(colon ? colon + 1 : name_or_size, &bytes) || bytes < 2 * VP_MIB ||
        bytes > VPSIM_LARGEST_MEMORY || !find_named(colon ? name : models[0].key, out))
        return false;
    out->memory_bytes = bytes;
    out->overhead_bytes = 0;
    return true;
}

const char *vpsim_model_names(void)
{
    return MODELS(FIRST_KEY, NEXT_KEY);
}
