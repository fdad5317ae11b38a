#include "cli/run/simulation.h"

#include "cli/run/launch.h"
#include "sim/models.h"

#include <stdlib.h>
#include <string.h>

#define MOST_DEVICES 16

static bool is_model(const char *text)
{
    struct vpsim_model model;
    return vpsim_model_find(text, &model);
}

static bool is_device_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    return !*end && count >= 1 && count <= MOST_DEVICES;
}

static const char *model_name(int index)
{
    const struct vpsim_model *model = vpsim_model_at((size_t)index);
    return model ? model->key : NULL;
}

static bool take_model(const struct vp_given_flag *given, void *field)
{
    struct vp_simulation *simulation = field;
    simulation->wanted = true;
    if (given->value)
        simulation->model = *given->value ? given->value : NULL;
    return true;
}

const struct vp_flag vp_simulation_flags[] = {
    {"simulate", "MODEL",
     "use a simulated GPU, whose kernels compute nothing. MODEL is a memory size such as "
     "8G, or one of " VP_CHOICES "; the first is the default",
     take_model, .choice = model_name, .is_value = is_model},
    {"devices", "N", "how many GPUs to simulate, from 1 to 16", vp_take_text,
     .offset = offsetof(struct vp_simulation, devices)},
    {0},
};

bool vp_simulation_check(const struct vp_command *command, const struct vp_simulation *simulation)
{
    if (!simulation->wanted) {
        if (simulation->devices)
            vp_usage_error(command, "--devices needs --simulate; CUDA_VISIBLE_DEVICES chooses "
                                    "among real GPUs");
        return !simulation->devices;
    }
    const char *model = simulation->model ? simulation->model : vp_launch_getenv("VPSIM_MODEL");
    if (model && !is_model(model)) {
        vp_usage_error(command, "cannot read %s=\"%s\": expected %s, or a size from 2M to 1T",
                       simulation->model ? "--simulate" : "VPSIM_MODEL", model,
                       vpsim_model_names());
        return false;
    }
    if (simulation->devices && !is_device_count(simulation->devices)) {
        vp_usage_error(command, "cannot read --devices=\"%s\": expected a number from 1 to %d",
                       simulation->devices, MOST_DEVICES);
        return false;
    }
    return true;
}

bool vp_simulation_enter(const struct vp_simulation *simulation, const char *machine)
{
    return (!simulation->model || vp_launch_setenv("VPSIM_MODEL", "%s", simulation->model)) &&
           (!simulation->devices || vp_launch_setenv("VPSIM_DEVICES", "%s", simulation->devices)) &&
           vp_launch_simulate(machine);
}
