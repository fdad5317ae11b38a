/* The job's environment, which it inherits from the command. */
#include "base/fit_protocol.h"
#include "base/quantity.h"
#include "cli/common/command.h"
#include "cli/common/scratch.h"
#include "cli/fit/fit.h"
#include "cli/run/launch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define EXPANDABLE "expandable_segments:True"
#define OLD_ALLOCATOR_VARIABLE "PYTORCH_CUDA_ALLOC_CONF"
#define NEW_ALLOCATOR_VARIABLE "PYTORCH_ALLOC_CONF"
/* Python's multiprocessing adds 32 characters for a socket, whose path can have 107. */
#define LONGEST_TEMPORARY_FOLDER 75

static const char *const fixed[][2] = {
    /* The question is about the job as it is, with no pool or limit of ours. */
    {"VRAMPOOL_POOL", "off"},
    {"VRAMPOOL_TIMING", "off"},
    {"VRAMPOOL_VERBOSITY", "quiet"},
    /* The job is killed, so what it prints must not wait in a buffer. */
    {"PYTHONUNBUFFERED", "1"},
    {"PYTHONDONTWRITEBYTECODE", "1"},
    /* Experiment trackers. */
    {"WANDB_MODE", "disabled"},
    {"COMET_MODE", "DISABLED"},
    {"COMET_START_ONLINE", "0"},
    {"NEPTUNE_MODE", "debug"},
    {"SWANLAB_MODE", "disabled"},
    {"CLEARML_OFFLINE_MODE", "1"},
    {"DVCLIVE_TEST", "1"},
    {"HF_HUB_DISABLE_TELEMETRY", "1"},
};

/* Each gets a place in the job's folder. Compilers cache what they have timed, and a simulated time
 * must never choose a real run's kernel. */
static const char *const moved[][2] = {
    {"VRAMPOOL_DIR", VPSIM_FIT_LOGS},     {VPSIM_FIT_NOTES, "notes"},
    {"VPSIM_MACHINE", "machine"},         {"TORCHINDUCTOR_CACHE_DIR", "torchinductor_cache"},
    {"TRITON_CACHE_DIR", "triton"},       {"CLEARML_CACHE_DIR", "clearml"},
    {"COMET_OFFLINE_DIRECTORY", "comet"}, {"TRACKIO_DIR", "trackio"},
};

/* These would hide the simulated card, or tie the job to a real run's records. */
static const char *const dropped[] = {"CUDA_VISIBLE_DEVICES", "VPSIM_RANKS",
                                      "VPSIM_DEVICES",        "MLFLOW_RUN_ID",
                                      "MLFLOW_EXPERIMENT_ID", "TRACKIO_SPACE_ID"};

#define COUNT(array) (sizeof(array) / sizeof *(array))

static bool make_folder(const struct vp_fit_request *request, const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", request->folder, name);
    if (mkdir(path, 0700) == 0)
        return true;
    vp_tell("cannot make %s: %s", path, strerror(errno));
    return false;
}

/* A job that is killed removes none of its temporary files. */
static bool move_temporary_files(const struct vp_fit_request *request)
{
    return strlen(request->folder) + strlen("/t") > LONGEST_TEMPORARY_FOLDER ||
           (make_folder(request, "t") && vp_launch_setenv("TMPDIR", "%s/t", request->folder));
}

bool vp_fit_prepare(const struct vp_fit_request *request)
{
    const char *folder = request->folder;
    for (const struct vp_option *option = vp_options; option->name; option++)
        unsetenv(option->name);
    for (size_t at = 0; at < COUNT(dropped); at++)
        unsetenv(dropped[at]);
    bool done = true;
    for (size_t at = 0; done && at < COUNT(fixed); at++)
        done = vp_launch_setenv(fixed[at][0], "%s", fixed[at][1]);
    for (size_t at = 0; done && at < COUNT(moved); at++)
        done = vp_launch_setenv(moved[at][0], "%s/%s", folder, moved[at][1]);
    return done && vp_launch_preload() && vp_launch_simulate(folder) && vp_launch_guard() &&
           vp_launch_setenv(VPSIM_FIT_FOLDER, "%s", folder) &&
           vp_launch_setenv(VPSIM_FIT_STEPS, "%d", request->steps) &&
           vp_launch_setenv("MLFLOW_TRACKING_URI", "sqlite:///%s/mlflow.db", folder) &&
           (!request->ranks || vp_launch_setenv("VPSIM_RANKS", "%d", request->ranks)) &&
           (!request->devices || vp_launch_setenv("VPSIM_DEVICES", "%d", request->devices)) &&
           make_folder(request, VPSIM_FIT_GUARD) && move_temporary_files(request);
}

/* PyTorch reads only the first of the two that is set. */
static const char *allocator_variable(void)
{
    return !getenv(OLD_ALLOCATOR_VARIABLE) && getenv(NEW_ALLOCATOR_VARIABLE)
               ? NEW_ALLOCATOR_VARIABLE
               : OLD_ALLOCATOR_VARIABLE;
}

bool vp_fit_is_expandable_already(void)
{
    const char *options = getenv(allocator_variable());
    return options && strstr(options, EXPANDABLE);
}

/* This is never undone, so such a trial comes last. */
static bool turn_expandable_on(void)
{
    const char *name = allocator_variable(), *others = vp_launch_getenv(name);
    return vp_launch_setenv(name, "%s%s" EXPANDABLE, others ? others : "", others ? "," : "");
}

bool vp_fit_prepare_trial(const struct vp_fit_request *request, const struct vp_trial_setup *setup)
{
    const struct vpsim_model *card = &request->card.model;
    vp_scratch_remove(getenv("VRAMPOOL_DIR"));
    vp_scratch_remove(getenv("VPSIM_MACHINE"));
    vp_scratch_remove(getenv(VPSIM_FIT_NOTES));
    return vp_launch_setenv("VPSIM_MODEL", "%s:%" PRIu64, card->key,
                            setup->is_roomy ? VPSIM_LARGEST_MEMORY : card->memory_bytes) &&
           vp_launch_setenv("VPSIM_CONTEXT_BYTES", "%" PRIu64,
                            card->overhead_bytes + (uint64_t)setup->nccl_bytes) &&
           (!setup->is_expandable || turn_expandable_on());
}
