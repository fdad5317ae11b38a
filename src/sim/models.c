#include "sim/models.h"

#include "base/quantity.h"

/* The first is the default. */
#define MODELS(FIRST, NEXT)                                                                        \
    FIRST("h100", "H100", 80, 9, 0, 132, 3000, 50, 400)                                            \
    NEXT("h200", "H200", 140, 9, 0, 132, 4000, 50, 400)                                            \
    NEXT("a100", "A100", 80, 8, 0, 108, 2000, 25, 250)                                             \
    NEXT("l4", "L4", 24, 8, 9, 58, 300, 25, 0)                                                     \
    NEXT("rtx4090", "GeForce RTX 4090", 24, 8, 9, 128, 1000, 25, 0)                                \
    NEXT("t4", "Tesla T4", 16, 7, 5, 40, 300, 12, 0)

#define ROW(key, name, gib, ...) {key, "Simulated NVIDIA " name, (gib)*VP_GIB, __VA_ARGS__},
#define FIRST_KEY(key, ...) key
#define NEXT_KEY(key, ...) ", " key

static const struct vpsim_model models[] = {MODELS(ROW, ROW)};

bool vpsim_model_find(const char *name_or_size, struct vpsim_model *out)
{
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        if (vp_is_word(name_or_size, models[i].key)) {
            *out = models[i];
            return true;
        }
    }
    uint64_t bytes;
    if (!vp_parse_size(name_or_size, &bytes) || bytes < 2 * VP_MIB || bytes > 1024 * VP_GIB)
        return false;
    *out = models[0];
    out->memory_bytes = bytes;
    return true;
}

const char *vpsim_model_names(void)
{
    return MODELS(FIRST_KEY, NEXT_KEY);
}
