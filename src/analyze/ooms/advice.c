/* What to change, by what filled the card. */
#include "analyze/ooms/verdict.h"
#include "analyze/stacks/frames.h"
#include "base/caches.h"

static bool uses_checkpointing(const struct vp_tensor_moment *moment)
{
    for (size_t at = 0; at < moment->holders.count; at++) {
        if (vp_stack_mentions(moment->holders.of[at].stack, "utils/checkpoint.py"))
            return true;
    }
    return false;
}

static const char *for_activations(const struct vp_tensor_moment *moment)
{
    if (moment->phase == VP_PHASE_LOSS)
        return "The loss needs the logits more than once. Lower the batch size or the sequence "
               "length and accumulate gradients, or compute the loss in chunks.";
    if (uses_checkpointing(moment))
        return "Activations dominate, even with checkpointing. Lower the batch size or the "
               "sequence "
               "length, and accumulate gradients.";
    if (moment->step > 1 || moment->phase == VP_PHASE_BACKWARD)
        return "Activations dominate. Lower the batch size and accumulate gradients, or turn on "
               "gradient checkpointing or bf16 autocast.";
    return "Activations dominate. Lower the batch size, or turn on gradient checkpointing. If this "
           "is inference, run it under torch.no_grad().";
}

/* The request counts with what it was most likely for. NULL if no category stands out. */
static const char *by_category(const struct vp_oom_verdict *verdict)
{
    const struct vp_tensor_moment *moment = &verdict->oom->tensors;
    double bytes[VP_CATEGORIES] = {0}, requested = (double)verdict->requested_bytes;
    for (size_t at = 0; at < moment->holders.count; at++)
        bytes[vp_holder_category(&moment->holders.of[at])] += (double)moment->holders.of[at].bytes;
    double passing = bytes[VP_TEMPORARY] + requested, state = bytes[VP_OPTIMIZER];
    /* The foreach kernels run only once the state has been made. */
    bool in_foreach =
        verdict->oom->stack && vp_stack_mentions(verdict->oom->stack, "_multi_tensor_");
    if (moment->phase == VP_PHASE_OPTIMIZER &&
        (in_foreach || (moment->step > 1 && passing >= state / 4)))
        return "The optimizer's step makes temporaries as large as the parameters. Pass fused=True "
               "or foreach=False to the optimizer.";
    if (moment->phase == VP_PHASE_OPTIMIZER)
        state += passing;
    else if (moment->phase > VP_PHASE_SETUP)
        bytes[VP_ACTIVATION] += passing;

    double training = state + bytes[VP_GRADIENT], model = bytes[VP_PARAMETER] + training;
    double half = ((double)verdict->tensor_bytes + requested) / 2;
    if (bytes[VP_KV_CACHE] > model && bytes[VP_KV_CACHE] > bytes[VP_ACTIVATION])
        return "The KV cache dominates. Generate fewer sequences at once or fewer tokens, or "
               "quantize or offload the cache.";
    if (bytes[VP_OTHER] > half && model > 0 && moment->phase > VP_PHASE_SETUP)
        return "Most of it is neither the model nor its activations. If it is a data set or "
               "results, keep them on the CPU and move one batch at a time.";
    if (bytes[VP_OTHER] > half)
        return NULL;
    if (bytes[VP_ACTIVATION] > model / 2 && bytes[VP_ACTIVATION] > bytes[VP_KV_CACHE])
        return bytes[VP_ACTIVATION] < model && moment->phase != VP_PHASE_LOSS
                   ? "The model takes the most, but activations are easier to shrink. Lower the "
                     "batch size or the sequence length, and use gradient checkpointing in "
                     "training."
                   : for_activations(moment);
    if (state > 0 && training > bytes[VP_PARAMETER] / 2)
        return "Parameters and optimizer state dominate, so a smaller batch gains little. Use an "
               "8-bit optimizer, train fewer parameters (LoRA), or shard the state (FSDP, ZeRO).";
    if (training > bytes[VP_PARAMETER] / 4)
        return "Parameters and gradients dominate, so a smaller batch gains little. Use bf16 "
               "weights, train fewer parameters (LoRA), or shard them (FSDP, ZeRO).";
    if (bytes[VP_KV_CACHE] > bytes[VP_PARAMETER] / 4)
        return "Parameters and the KV cache dominate. Generate fewer sequences at once or fewer "
               "tokens, or quantize the weights.";
    if (model > half)
        return "Parameters dominate. Load the model in bf16 or quantized, or split it across "
               "cards.";
    return NULL;
}

static const char *for_too_large(const struct vp_oom_verdict *verdict)
{
    const struct vp_tensor_moment *moment = &verdict->oom->tensors;
    int64_t total = verdict->device->total_bytes;
    if (total > 0 && verdict->requested_bytes > total && moment->phase != VP_PHASE_LOSS)
        return "Check the size or shape that is asked for there. If it is meant, work in pieces.";
    const char *advice = moment->known ? by_category(verdict) : NULL;
    return advice ? advice
                  : "Free what is no longer needed before this point, work in smaller pieces, or "
                    "use a larger card.";
}

static const char *for_fragmentation(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    if (verdict->unused_bytes < verdict->idle_bytes)
        return "Allocate long-lived buffers first or from a pool of their own, so that they do not "
               "keep a pool's memory from going back.";
    if (verdict->oom->facts.cache != vp_pytorch)
        return "Call torch.cuda.empty_cache() before this point, or leave room with "
               "torch.cuda.set_per_process_memory_fraction().";
    const struct vp_tensor_moment *moment = &verdict->oom->tensors;
    const char *advice = moment->known ? by_category(verdict) : NULL;
    /* Before the first peak, or on the way to a higher one, a small gain only puts the error off.
     */
    bool may_need_more = advice && (moment->step <= 1 || moment->phase == VP_PHASE_FORWARD) &&
                         verdict->unused_bytes < verdict->owned_bytes / 4;
    if (!verdict->is_expandable)
        return vp_model_text(
            model,
            "Turn on expandable segments: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.%s%s",
            may_need_more ? " That may not be enough. " : "", may_need_more ? advice : "");
    return vp_model_text(model,
                         "Make long-lived tensors before short-lived ones, so that they share no "
                         "pages.%s%s",
                         advice ? " " : "", advice ? advice : "");
}

static const char *for_limit(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    const char *advice = verdict->oom->tensors.known ? by_category(verdict) : NULL;
    return vp_model_text(model, "Raise %s, or use less memory.%s%s",
                         verdict->cause == VP_BY_LIMIT
                             ? "VRAMPOOL_LIMIT (--limit)"
                             : "the fraction in torch.cuda.set_per_process_memory_fraction()",
                         advice ? " " : "", advice ? advice : "");
}

static const char *for_unknown(const struct vp_oom_verdict *verdict)
{
    if (verdict->cause == VP_BY_HOST)
        return "Pin less host memory at once, or give the process more of it.";
    if (!verdict->closed_bytes)
        return NULL;
    return verdict->closed_cache == vp_pytorch
               ? "Run it again with VRAMPOOL_TENSORS=on, to see the tensors."
               : "Use the framework's own memory profiler to see inside its cache.";
}

const char *vp_oom_advice(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    switch (verdict->diagnosis) {
    case VP_DIAGNOSIS_LEAK:
        return verdict->leak->advice;
    case VP_DIAGNOSIS_CODE:
        return "Load each module once and reuse it, or unload it with cuModuleUnload or "
               "cuLibraryUnload. Leave CUDA_MODULE_LOADING at LAZY.";
    case VP_DIAGNOSIS_OTHER_PROCESS:
        return "Stop it, wait for it, or choose another card with CUDA_VISIBLE_DEVICES. nvidia-smi "
               "lists the card's processes.";
    case VP_DIAGNOSIS_FRAGMENTATION:
        return for_fragmentation(model, verdict);
    case VP_DIAGNOSIS_LIMIT:
        return for_limit(model, verdict);
    case VP_DIAGNOSIS_TOO_LARGE:
        return for_too_large(verdict);
    default:
        return for_unknown(verdict);
    }
}
