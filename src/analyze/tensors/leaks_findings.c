#include "analyze/tensors/leaks_findings.h"

#include "analyze/model/labels.h"
#include "analyze/stacks/frames.h"
#include "base/quantity.h"

#include <float.h>
#include <stdlib.h>
#include <utlist.h>

#define MOST_FINDINGS 8
#define LEAST_SHARE 100 /* a hundredth of the largest */

#define BYTES(value) vp_label_bytes(value).text
#define COUNT(value) vp_label_count(value).text

static int largest_first(const void *left, const void *right)
{
    const struct vp_leaking_stack *a = left, *b = right;
    int order = (a->verdict.bytes < b->verdict.bytes) - (a->verdict.bytes > b->verdict.bytes);
    return order ? order : vp_text_compare(a->stack->where, b->stack->where);
}

static int by_line(const void *left, const void *right)
{
    const struct vp_leaking_stack *a = left, *b = right;
    int order = vp_text_compare(a->stack->where, b->stack->where);
    return order ? order : largest_first(a, b);
}

/* A line keeps the stack and the evidence of its largest. Returns how many lines there are. */
static size_t merge_lines(struct vp_leaking_stack *stacks, size_t count)
{
    size_t lines = 0;
    qsort(stacks, count, sizeof *stacks, by_line);
    for (size_t at = 0; at < count; at++) {
        if (!lines || vp_text_compare(stacks[lines - 1].stack->where, stacks[at].stack->where)) {
            stacks[lines++] = stacks[at];
            continue;
        }
        struct vp_leak_verdict *sum = &stacks[lines - 1].verdict;
        sum->bytes = vp_sum(sum->bytes, stacks[at].verdict.bytes);
    }
    return lines;
}

/* A line inside a model is innocent. The user's call of the model leads to what keeps the result.
 */
static const char *place_of(struct vp_model *model, const struct vp_stack *stack)
{
    size_t call = 0;
    if (!stack->where)
        return "Code without a stack";
    if (vp_errand_of(stack, &call) != VP_ERRAND_FORWARD || stack->where_index > call)
        return stack->where;
    const char *caller = vp_stack_user_line(model, stack, call + 1);
    return caller ? vp_model_text(model, "%.200s, under the call at %.200s,", stack->where, caller)
                  : stack->where;
}

static const char *evidence_of(struct vp_model *model, const struct vp_leaking_stack *line)
{
    static const char *const repeats[] = {[VP_BY_PASS] = "backward passes",
                                          [VP_BY_TURN] = "turns of a loop",
                                          [VP_BY_WINDOW] = "parts of the run"};
    const struct vp_leak_verdict *verdict = &line->verdict;
    const char *where = place_of(model, line->stack);
    if (verdict->repeat == VP_BY_SIZE)
        return vp_model_text(model,
                             "%.400s replaced a tensor by a larger one %s times, up to %s (%s "
                             "bytes), until memory ran out",
                             where, COUNT(verdict->repeats), BYTES(verdict->bytes),
                             COUNT(verdict->bytes));
    return vp_model_text(model, "%.400s grew to %s of tensors (%s bytes) over %s %s, %s", where,
                         BYTES(verdict->bytes), COUNT(verdict->bytes), COUNT(verdict->repeats),
                         repeats[verdict->repeat],
                         line->ran_out ? "until memory ran out"
                                       : "and was still growing near the end");
}

/* The record shows which line made a tensor, but not what refers to it. */
static const char *advice_for(const struct vp_leaking_stack *line, bool forward_leaks)
{
    if (!line->ran_out && !forward_leaks && line->verdict.bytes < (int64_t)VP_MIB &&
        line->verdict.bytes / VP_SMALLEST_BLOCK <= line->verdict.count + 1)
        return "These are scalars, such as losses kept for a plot, and matter only in a very long "
               "run. Each takes 512 bytes of the card; store its item() instead.";
    if (vp_stack_mentions(line->stack, "/transformers/trainer_pt_utils.py"))
        return "The Trainer gathers all predictions of an evaluation on the card. Set "
               "eval_accumulation_steps, or shrink them with preprocess_logits_for_metrics.";
    if (line->verdict.repeat == VP_BY_SIZE)
        return "Growing a tensor with torch.cat needs room for it twice. Move each piece to the "
               "CPU and join them once at the end, or keep only a running sum.";
    if (line->errand == VP_ERRAND_BUILD_MODEL || vp_stack_mentions(line->stack, "/torch/optim/"))
        return "Earlier models or optimizers are still on the card. Before making the next, drop "
               "every reference to the last, or move what you keep of it to the CPU.";
    if (line->errand == VP_ERRAND_FORWARD)
        return "Something keeps the model's activations. Most often that is a kept graph: a loss, "
               "output or hidden state that is summed or stored while it requires grad. Keep its "
               "detach() or item() instead, and evaluate under torch.no_grad(). Otherwise look for "
               "a hook or a list that stores outputs.";
    if (forward_leaks)
        return "The model's activations pile up too, so a kept graph may hold these: store a "
               "result's detach() or item(), and not the result.";
    return "Look for a list, dict or cache that keeps what each step makes, and store item() or "
           "cpu() instead. A result that requires grad holds its inputs through its kept graph, "
           "until you detach() it.";
}

void vp_leak_add_findings(struct vp_model *model, const struct vp_process *process, int device,
                          struct vp_leaking_stack *stacks, size_t count)
{
    bool forward_leaks = false;
    for (size_t at = 0; at < count; at++)
        forward_leaks |= stacks[at].errand == VP_ERRAND_FORWARD;
    count = merge_lines(stacks, count);
    qsort(stacks, count, sizeof *stacks, largest_first);
    for (size_t at = 0; at < count && at < MOST_FINDINGS; at++) {
        const struct vp_leaking_stack *line = &stacks[at];
        if (line->verdict.bytes < stacks[0].verdict.bytes / LEAST_SHARE)
            break;
        struct vp_finding *finding = vp_model_allocate(sizeof *finding);
        *finding = (struct vp_finding){.kind = "leak",
                                       .message = vp_model_copy(evidence_of(model, line)),
                                       .advice = advice_for(line, forward_leaks),
                                       .process = process,
                                       .device = device,
                                       .stack = line->stack,
                                       .where = line->stack->where,
                                       .bytes = line->verdict.bytes};
        if (line->ran_out) /* an error's time may be 0, which would mean none */
            finding->error_s = line->error_s == 0 ? DBL_MIN : line->error_s;
        DL_APPEND(model->findings, finding);
    }
}
