#include "analyze/tensors/origins.h"

#include <string.h>

/* A frame reads "function (file:line)". Each rule gives the function's start, the file's part, or
 * both. A list ends with an empty rule. */
struct rule {
    const char *function, *file;
};

static const struct rule workspace[] = {
    {"at::cuda::getNewWorkspace", NULL},        {"at::cuda::getNewCUDABlasLtWorkspace", NULL},
    {"at::cuda::getCUDABlasLtWorkspace", NULL}, {"at::cuda::setWorkspaceForHandle", NULL},
    {"at::cuda::getCurrentCUDABlas", NULL},     {"at::native::run_conv_plan", NULL},
    {"at::native::allocate_workspace", NULL},   {0}};
static const struct rule kv_cache[] = {{NULL, "/cache_utils.py"},
                                       {NULL, "/kv_cache.py"},
                                       {NULL, "/cache_engine.py"},
                                       {"setup_caches ", NULL},
                                       {"_allocate_kv_cache", NULL},
                                       {"allocate_inference_cache ", NULL},
                                       {0}};
static const struct rule communication[] = {
    {"c10d::", NULL}, {NULL, "/torch/distributed/distributed_c10d.py"}, {0}};
static const struct rule data_parallel[] = {{NULL, "/torch/nn/parallel/distributed.py"}, {0}};
static const struct rule distributed[] = {{NULL, "/torch/distributed/fsdp/"},
                                          {NULL, "/torch/distributed/algorithms/"},
                                          {NULL, "/torch/distributed/_functional_collectives.py"},
                                          {0}};
static const struct rule warm_up[] = {{"caching_allocator_warmup ", NULL}, {0}};
static const struct rule optimizer_state[] = {{"_init_group ", NULL},
                                              {"__init__ ", "/torch/optim/"},
                                              {"load_state_dict ", "/torch/optim/"},
                                              {0}};
static const struct rule optimizer[] = {
    {"wrapper ", "/torch/optim/optimizer.py"}, {"step ", "/torch/optim/"}, {0}};
static const struct rule weights[] = {{"_apply ", "/torch/nn/modules/"},
                                      {"__init__ ", "/torch/nn/modules/"},
                                      {"load_state_dict ", "/torch/nn/modules/"},
                                      {NULL, "/torch/nn/parameter.py"},
                                      {"from_pretrained ", NULL},
                                      {NULL, "/transformers/core_model_loading.py"},
                                      {NULL, "/accelerate/utils/modeling.py"},
                                      {NULL, "/peft/mapping_func.py"},
                                      {"__init__ ", "/torch/distributed/fsdp/"},
                                      {"fully_shard ", "/torch/distributed/"},
                                      {0}};
static const struct rule checkpoint[] = {
    {NULL, "/utils/checkpoint.py"}, {NULL, "/checkpointing.py"}, {0}};
static const struct rule constructor[] = {{"__init__ ", NULL}, {0}};
static const struct rule forward[] = {
    {"_call_impl ", "/torch/nn/modules/module.py"}, {"forward ", NULL}, {0}};
static const struct rule loss[] = {{NULL, "/torch/nn/modules/loss.py"},
                                   {NULL, "/transformers/loss/"},
                                   {"cross_entropy ", NULL},
                                   {"binary_cross_entropy", NULL},
                                   {"nll_loss ", NULL},
                                   {"mse_loss ", NULL},
                                   {"kl_div ", NULL},
                                   {0}};
static const struct rule backward[] = {{"torch::autograd::Engine::", NULL},
                                       {"torch::autograd::generated::", NULL},
                                       {"_engine_run_backward ", NULL},
                                       {"backward ", "/torch/autograd/"},
                                       {"grad ", "/torch/autograd/"},
                                       {"backward ", "/torch/utils/checkpoint.py"},
                                       {"unpack_hook ", "/torch/utils/checkpoint.py"},
                                       {0}};

/* Windows has its own slashes, and a relative path begins right after the parenthesis. */
static bool has_part(const char *frame, const char *part)
{
    for (const char *at = strchr(frame, '('); at && (at = strpbrk(at, "(/\\")); at++) {
        size_t same = 1;
        while (part[same] && (at[same] == part[same] || (at[same] == '\\' && part[same] == '/')))
            same++;
        if (!part[same])
            return true;
    }
    return false;
}

/* From 3.11 on, Python puts the class before a function's name. */
static const char *bare_name(const char *frame)
{
    const char *dot = memrchr(frame, '.', strcspn(frame, " "));
    return dot ? dot + 1 : frame;
}

static bool matches(const char *frame, const struct rule *rules)
{
    const char *name = bare_name(frame);
    for (; rules->function || rules->file; rules++) {
        if ((!rules->function || strncmp(name, rules->function, strlen(rules->function)) == 0) &&
            (!rules->file || has_part(frame, rules->file)))
            return true;
    }
    return false;
}

/* The place of the innermost frame that matches, or the stack's count. */
static size_t find(const struct vp_stack *stack, const struct rule *rules)
{
    size_t at = 0;
    while (at < stack->count && !matches(stack->frames[at], rules))
        at++;
    return at;
}

static size_t find_python(const struct vp_stack *stack)
{
    size_t at = 0;
    while (at < stack->count && !strstr(stack->frames[at], ".py:"))
        at++;
    return at;
}

struct vp_origin vp_origin_of(const struct vp_stack *stack)
{
    size_t none = stack->count, python = find_python(stack);
    size_t in_forward = find(stack, forward), in_backward = find(stack, backward);
    size_t in_loss = find(stack, loss), in_optimizer = find(stack, optimizer);
    size_t in_weights = find(stack, weights), in_constructor = find(stack, constructor);
    struct vp_origin origin = {
        .makes_weights = in_weights < in_forward,
        .constructor = in_constructor < in_forward ? stack->frames[in_constructor] : NULL,
        .in_forward = in_forward < in_backward || in_loss < in_backward,
        .in_loss = in_loss < none,
        .in_checkpoint = find(stack, checkpoint) < none,
        .in_backward = in_backward < none || stack->node,
        .in_optimizer =
            in_optimizer < in_forward && in_optimizer < in_backward && in_optimizer < in_loss,
        .in_distributed = python < none && matches(stack->frames[python], distributed),
    };
    bool is_bucket = python < none && matches(stack->frames[python], data_parallel);
    if (find(stack, workspace) < none)
        origin.named = VP_WORKSPACE;
    else if (find(stack, warm_up) < none)
        origin.named = VP_TEMPORARY;
    else if (is_bucket || (find(stack, communication) < none && !origin.in_backward))
        origin.named = VP_COMMUNICATION;
    else if (find(stack, kv_cache) < in_forward)
        origin.named = VP_KV_CACHE;
    else if (find(stack, optimizer_state) < none && !origin.makes_weights)
        origin.named = VP_OPTIMIZER;
    return origin;
}

bool vp_stack_runs(const struct vp_stack *stack, const char *frame)
{
    const char *line = strrchr(frame, ':');
    for (size_t at = 0; line && at < stack->count; at++) {
        if (strncmp(stack->frames[at], frame, (size_t)(line - frame) + 1) == 0)
            return true;
    }
    return false;
}
