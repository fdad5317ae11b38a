#include "report/commands/replay.h"

#include "analyze/replay/verdict.h"
#include "cli/common/command.h"
#include "cli/common/workload_input.h"
#include "sim/models.h"

#include <string.h>
#include <sys/param.h>

#define USUAL_CARD (80 * VP_GIB)

struct request {
    struct vp_settings settings;
    bool has_pool, json;
    int device;
    uint64_t card_bytes; /* 0: choose one */
    struct vp_input input;
};

static bool take_pool(const struct vp_given_flag *given, void *field)
{
    struct request *request = field;
    request->has_pool = true;
    return vp_take_setting(given, &request->settings);
}

static bool take_card(const struct vp_given_flag *given, void *field)
{
    uint64_t *bytes = field;
    struct vpsim_model model;
    if (vpsim_model_find(given->value, &model))
        *bytes = model.memory_bytes;
    else if (!vp_parse_size(given->value, bytes) || !*bytes || *bytes > VP_LARGEST_CARD)
        return vp_flag_refuse(given, "a size up to 4T, such as 24G, or one of %s",
                              vpsim_model_names());
    return true;
}

static uint64_t card_for(const struct vp_workload *workload)
{
    uint64_t peak =
        vp_max(vp_workload_peak(workload).bytes, (uint64_t)MAX(workload->cache.enough_bytes, 0));
    uint64_t roomy = vp_min(peak, VP_LARGEST_CARD) * 2 + VP_GIB;
    return vp_min(workload->total_bytes > 0 ? (uint64_t)workload->total_bytes
                                            : vp_max(USUAL_CARD, roomy - roomy % VP_GIB),
                  VP_LARGEST_CARD);
}

static enum vp_verdict verdict_on_cache(const struct vp_workload *workload,
                                        const struct request *request)
{
    return vp_verdict_on(workload, request->card_bytes ? request->card_bytes : card_for(workload),
                         true);
}

/* The device with the most tensors need not be the one that reserved the most, so where another
 * gives a worse answer, that is the answer. */
static int choose_device(const struct vp_workload *list, const struct request *request)
{
    const struct vp_workload *doubtful = NULL;
    for (const struct vp_workload *workload = list; workload; workload = workload->next) {
        if (request->device != VP_FULLEST_DEVICE || !workload->cache.name ||
            verdict_on_cache(workload, request) == VP_DOES_NOT_FIT)
            return request->device;
        if (verdict_on_cache(workload, request) == VP_MAY_FIT &&
            (!doubtful || workload->cache.least_bytes > doubtful->cache.least_bytes))
            doubtful = workload;
    }
    return doubtful ? doubtful->device : request->device;
}

static void compare_pools(const struct vp_model *model, const struct vp_workload *workload,
                          const struct request *request)
{
    const struct vp_settings *settings = &request->settings;
    struct vp_replays replays = {workload, .card_bytes = request->card_bytes ? request->card_bytes
                                                                             : card_for(workload)};
    bool has_smallest = !workload->cache.name && !vp_workload_failure(workload);
    for (int at = 0; at < VP_POOL_MODES; at++) {
        enum vp_pool_mode mode = at ? at - 1 : VP_POOL_OFF; /* the bare driver comes first */
        struct vp_card_setup setup = {mode, replays.card_bytes, settings->cache_bytes,
                                      settings->decay_ns};
        if ((int)setup.pool == settings->pool)
            replays.chosen = replays.count;
        else if (request->has_pool)
            continue;
        replays.of[replays.count++] = (struct vp_pool_replay){
            vp_pool_name(mode), vp_replay(workload, setup),
            has_smallest ? vp_replay_smallest_card(workload, setup) : VP_UNKNOWN};
    }
    if (request->json)
        vp_replays_json(model, &replays, stdout);
    else
        vp_replays_text(&replays, stdout);
}

static int replay(const struct vp_command *command, int argc, char **argv)
{
    struct request request = {.device = VP_FULLEST_DEVICE};
    vp_settings_defaults(&request.settings);
    struct vp_operands files;
    int status = vp_flags_read(command, argc, argv, &request, &files);
    if (status != VP_GO_ON)
        return status;
    if (files.count != 1)
        return vp_usage_error(command, "name one file to replay");

    struct vp_input *input = &request.input;
    struct vp_workload *list = vp_input_read_workloads(input, files.words[0]);
    const struct vp_workload *workload =
        list ? vp_input_choose_workload(input, list, choose_device(list, &request)) : NULL;
    status = workload ? VP_EXIT_OK : VP_EXIT_FAILURE;
    if (workload)
        compare_pools(&input->model, workload, &request);
    vp_workloads_free(list);
    vp_input_close(input);
    return status;
}

#define FIELD(name) offsetof(struct request, name)

static const struct vp_flag flags[] = {
    {"device-memory", "SIZE",
     "the card: a size such as 24G, or a name such as l4; by default the one that it ran on, else "
     "one with room to spare",
     take_card, .offset = FIELD(card_bytes)},
    {"pool", "cache|vmm|off", "only this pool; off is the bare driver", .take = take_pool},
    {"cache", "auto|SIZE", "as VRAMPOOL_CACHE", vp_take_setting, .offset = FIELD(settings)},
    {"decay", "TIME", "as VRAMPOOL_DECAY; it needs a file with times", vp_take_setting,
     .offset = FIELD(settings)},
    {"device", "N", "which of the file's devices; by default the fullest", vp_take_int,
     .offset = FIELD(device)},
    {"json", NULL, "print JSON", vp_take_switch, .offset = FIELD(json)},
    {.include = vp_input_flags, .offset = FIELD(input)},
    {0},
};

const struct vp_command vp_replay_command = {
    .name = "replay",
    .summary = "see whether a run would fit a card, under each pool",
    .usage = "[FLAG...] FILE",
    .operands = VP_OPERANDS_FILES,
    .about = "Plays a run's allocations through the pools, offline: whether it fits a card,\n"
             "how much is waste, and the smallest card that would do. FILE is a trace, a CSV\n"
             "file, a PyTorch memory snapshot or an XLA buffer assignment.\n\n"
             "For PyTorch, the answer is unknown on a card that holds the tensors and not all\n"
             "that its cache reserved. For a run that failed, it is never yes.",
    .notes = "The exit status is 0 whether the answer is yes, no or unknown.",
    .flags = flags,
    .main = replay,
};
