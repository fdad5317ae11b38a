#include "report/commands/replay.h"

#include "analyze/replay/verdict.h"
#include "cli/common/command.h"
#include "cli/common/workload_input.h"
#include "sim/models.h"

#include <string.h>
#include <sys/param.h>

#define USUAL_CARD (80 * VP_GIB)

enum {
    FLAG_JSON = VP_FIRST_OWN_FLAG,
    FLAG_DEVICE,
    FLAG_DEVICE_MEMORY,
    FLAG_POOL,
    FLAG_CACHE,
    FLAG_DECAY
};

struct request {
    struct vp_settings settings;
    bool has_pool, json;
    int device;
    uint64_t card_bytes; /* 0: choose one */
};

static void help(void)
{
    puts("Usage: vrampool replay [FLAG...] FILE\n\n"
         "Plays a run's allocations through the pools, offline: whether it fits a card,\n"
         "how much is waste, and the smallest card that would do. FILE is a trace, a CSV\n"
         "file, a PyTorch memory snapshot or an XLA buffer assignment.\n\n"
         "For PyTorch, the answer is unknown on a card that holds the tensors and not all\n"
         "that its cache reserved. For a run that failed, it is never yes.\n\n"
         "Flags:");
    vp_help_entry("--device-memory SIZE",
                  "the card: a size such as 24G, or a name such as l4; by default the one that it "
                  "ran on, else one with room to spare");
    vp_help_entry("--pool cache|vmm|off", "only this pool; off is the bare driver");
    vp_help_entry("--cache auto|SIZE", "as VRAMPOOL_CACHE");
    vp_help_entry("--decay TIME", "as VRAMPOOL_DECAY; it needs a file with times");
    vp_help_entry("--device N", "which of the file's devices; by default the fullest");
    vp_help_entry("--json", "print JSON");
    vp_input_help();
    puts("\nThe exit status is 0 whether the answer is yes, no or unknown.");
}

static bool take_setting(const char *flag, struct vp_settings *settings)
{
    char buffer[512];
    struct vp_text complaint = vp_text_over(buffer, sizeof buffer);
    const struct vp_option *option = vp_options;
    while (strcmp(option->flag, flag) != 0)
        option++;
    return vp_option_set(option, optarg, settings, &complaint) ||
           !vp_usage_error(&vp_replay_command, "--%s: %s", flag, buffer);
}

static bool take_card(uint64_t *bytes)
{
    struct vpsim_model model;
    if (vpsim_model_find(optarg, &model))
        *bytes = model.memory_bytes;
    else if (!vp_parse_size(optarg, bytes) || !*bytes || *bytes > VP_LARGEST_CARD)
        return !vp_usage_error(
            &vp_replay_command,
            "--device-memory \"%s\": expected a size up to 4T, such as 24G, or one of %s", optarg,
            vpsim_model_names());
    return true;
}

static bool take_flag(int flag, struct request *request, struct vp_input *input)
{
    request->json |= flag == FLAG_JSON;
    request->has_pool |= flag == FLAG_POOL;
    if (flag == FLAG_POOL || flag == FLAG_CACHE || flag == FLAG_DECAY)
        return take_setting((const char *[]){"pool", "cache", "decay"}[flag - FLAG_POOL],
                            &request->settings);
    if (flag == FLAG_DEVICE_MEMORY)
        return take_card(&request->card_bytes);
    if (flag == FLAG_DEVICE)
        return vp_take_device(&vp_replay_command, &request->device);
    return flag == FLAG_JSON || vp_input_take_flag(input, flag);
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
    static const struct {
        enum vp_pool_mode mode;
        const char *name;
    } pools[] = {{VP_POOL_OFF, "off"}, {VP_POOL_CACHE, "cache"}, {VP_POOL_VMM, "vmm"}};
    const struct vp_settings *settings = &request->settings;
    struct vp_replays replays = {workload, .card_bytes = request->card_bytes ? request->card_bytes
                                                                             : card_for(workload)};
    bool has_smallest = !workload->cache.name && !vp_workload_failure(workload);
    for (int at = 0; at < VP_POOL_MODES; at++) {
        struct vp_card_setup setup = {pools[at].mode, replays.card_bytes, settings->cache_bytes,
                                      settings->decay_ns};
        if ((int)setup.pool == settings->pool)
            replays.chosen = replays.count;
        else if (request->has_pool)
            continue;
        replays.of[replays.count++] = (struct vp_pool_replay){
            pools[at].name, vp_replay(workload, setup),
            has_smallest ? vp_replay_smallest_card(workload, setup) : VP_UNKNOWN};
    }
    if (request->json)
        vp_replays_json(model, &replays, stdout);
    else
        vp_replays_text(&replays, stdout);
}

static int replay(int argc, char **argv)
{
    static const struct option flags[] = {
        {"json", no_argument, NULL, FLAG_JSON},
        {"device", required_argument, NULL, FLAG_DEVICE},
        {"device-memory", required_argument, NULL, FLAG_DEVICE_MEMORY},
        {"pool", required_argument, NULL, FLAG_POOL},
        {"cache", required_argument, NULL, FLAG_CACHE},
        {"decay", required_argument, NULL, FLAG_DECAY},
        VP_INPUT_FLAGS,
        {0}};
    struct vp_input input = {0};
    struct request request = {.device = VP_FULLEST_DEVICE};
    vp_settings_defaults(&request.settings);
    for (int flag; (flag = vp_next_flag(&vp_replay_command, argc, argv, flags, false)) != -1;) {
        if (!take_flag(flag, &request, &input))
            return vp_help_or_refuse(&vp_replay_command, flag);
    }
    if (argc - optind != 1)
        return vp_usage_error(&vp_replay_command, "name one file to replay");

    struct vp_workload *list = vp_input_read_workloads(&input, argv[optind]);
    const struct vp_workload *workload =
        list ? vp_input_choose_workload(&input, list, choose_device(list, &request)) : NULL;
    int status = workload ? VP_EXIT_OK : VP_EXIT_FAILURE;
    if (workload)
        compare_pools(&input.model, workload, &request);
    vp_workloads_free(list);
    vp_input_close(&input);
    return status;
}

const struct vp_command vp_replay_command = {
    "replay", "see whether a run would fit a card, under each pool", help, replay};
