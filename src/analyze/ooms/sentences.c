/* What happened, what the memory was, and why. */
#include "analyze/model/labels.h"
#include "analyze/ooms/verdict.h"
#include "base/caches.h"
#include "base/quantity.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#define SENTENCE_BYTES 2048
#define MOST_PARTS (VP_CATEGORIES + 12)
#define MOST_SHOWN_PARTS 7
#define MOST_PLACES 3
#define LEAST_SHOWN_SHARE 200

#define BYTES(value) vp_label_bytes(value).text
#define COUNT(value) vp_label_count(value).text
#define SENTENCE(name)                                                                             \
    char name##_buffer[SENTENCE_BYTES];                                                            \
    struct vp_text name = vp_text_over(name##_buffer, SENTENCE_BYTES)

static const char *place_of(const struct vp_stack *stack)
{
    return stack && stack->where ? stack->where : NULL;
}

/* The user's line, and the one that it led to. */
struct lines {
    char text[512];
};

static struct lines lines_of(const struct vp_stack *stack)
{
    struct lines lines;
    const char *inner = stack->node ? stack->node : stack->inner;
    snprintf(lines.text, sizeof lines.text, "%.200s%s%.200s", stack->where, inner ? " > " : "",
             inner ? inner : "");
    return lines;
}

const char *vp_oom_what(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    static const char *const phases[] = {[VP_PHASE_SETUP] = "while the model was made or loaded",
                                         [VP_PHASE_FORWARD] = "in the forward pass",
                                         [VP_PHASE_LOSS] = "in the loss",
                                         [VP_PHASE_BACKWARD] = "in the backward pass",
                                         [VP_PHASE_OPTIMIZER] = "in the optimizer"};
    const struct vp_oom *oom = verdict->oom;
    const char *phase = oom->tensors.known ? phases[oom->tensors.phase] : NULL;
    const char *where = place_of(oom->stack);
    bool has_step = phase && oom->tensors.step > 0;
    SENTENCE(text);
    vp_text_add(&text, "Out of %smemory", verdict->cause == VP_BY_HOST ? "pinned host " : "");
    if (has_step)
        vp_text_add(&text, " in step %s,", COUNT(oom->tensors.step));
    if (phase)
        vp_text_add(&text, " %s", phase);
    if (oom->facts.call && where)
        vp_text_add(&text, ": %s failed at %.200s", oom->facts.call, where);
    else if (oom->facts.call)
        vp_text_add(&text, ": %s failed", oom->facts.call);
    else if (verdict->requested_bytes && where)
        vp_text_add(&text, ": %s asked for %s", lines_of(oom->stack).text,
                    BYTES(oom->requested_bytes));
    else if (verdict->requested_bytes)
        vp_text_add(&text, ": a request for %s was refused", BYTES(oom->requested_bytes));
    return vp_model_text(model, "%s.", text.data);
}

struct parts {
    int count;
    struct part {
        const char *name;
        int64_t bytes;
    } of[MOST_PARTS];
};

static void add_part(struct parts *parts, const char *name, int64_t bytes)
{
    int at = 0;
    while (at < parts->count && strcmp(parts->of[at].name, name) != 0)
        at++;
    if (bytes <= 0 || at == MOST_PARTS)
        return;
    if (at == parts->count)
        parts->of[parts->count++] = (struct part){name, 0};
    parts->of[at].bytes = vp_sum(parts->of[at].bytes, bytes);
}

static int largest_first(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : strcmp(a->name, b->name);
}

static const char *const category_words[VP_CATEGORIES] = {
    [VP_NO_CATEGORY] = "other tensors",   [VP_PARAMETER] = "parameters",
    [VP_GRADIENT] = "gradients",          [VP_OPTIMIZER] = "optimizer",
    [VP_ACTIVATION] = "activations",      [VP_KV_CACHE] = "KV cache",
    [VP_COMMUNICATION] = "communication", [VP_WORKSPACE] = "workspaces",
    [VP_TEMPORARY] = "temporaries",       [VP_OTHER] = "other tensors"};

static void add_tensors(struct parts *parts, const struct vp_oom_verdict *verdict)
{
    const struct vp_holders *holders = &verdict->oom->tensors.holders;
    int64_t rest = verdict->tensor_bytes;
    for (size_t at = 0; at < holders->count; at++) {
        if (vp_holder_category(&holders->of[at]) != VP_OTHER) {
            add_part(parts, category_words[holders->of[at].category], holders->of[at].bytes);
            rest -= MIN(rest, holders->of[at].bytes);
        }
    }
    add_part(parts, rest == verdict->tensor_bytes ? "tensors" : "other tensors", rest);
    add_part(parts, "unused cache", verdict->unused_bytes);
}

/* What the process has from the driver outside any cache: by category, else by place. */
static void add_allocations(struct vp_model *model, struct parts *parts,
                            const struct vp_oom_verdict *verdict)
{
    int64_t rest = verdict->owned_bytes - verdict->tensor_bytes - verdict->unused_bytes -
                   verdict->idle_bytes - verdict->closed_bytes;
    struct vp_holders places = {0};
    for (size_t at = 0; rest > 0 && at < verdict->oom->holders.count; at++) {
        const struct vp_holder *holder = &verdict->oom->holders.of[at];
        if (holder->category != VP_NO_CATEGORY) {
            add_part(parts, category_words[holder->category], holder->bytes);
            rest -= MIN(rest, holder->bytes);
        } else if (holder->stack->where && !verdict->tensor_bytes && !verdict->closed_bytes) {
            vp_holders_add(&places, *holder);
        }
    }
    vp_holders_group(&places, VP_BY_PLACE);
    for (size_t at = 0; at < places.count && at < MOST_PLACES; at++) {
        add_part(parts, vp_model_text(model, "from %.100s", places.of[at].stack->where),
                 places.of[at].bytes);
        rest -= MIN(rest, places.of[at].bytes);
    }
    vp_holders_free(&places);
    if (verdict->closed_cache)
        add_part(parts, vp_model_text(model, "%s's cache", verdict->closed_cache),
                 verdict->closed_bytes);
    add_part(parts, parts->count ? "other allocations" : "allocations", rest);
    add_part(parts, "idle in pools", verdict->idle_bytes);
}

static void add_amount(struct vp_text *text, int64_t bytes, bool in_gib)
{
    double amount = (double)bytes / (double)(in_gib ? VP_GIB : VP_MIB);
    vp_text_add(text, "%.*f", in_gib ? 1 + (amount < 0.95 && bytes) : amount < 9.5 && bytes,
                amount);
}

static struct parts parts_of(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    struct parts parts = {0};
    add_tensors(&parts, verdict);
    add_allocations(model, &parts, verdict);
    if (verdict->cause != VP_BY_LIMIT) {
        add_part(&parts, "code", verdict->code_bytes);
        add_part(&parts, "context", verdict->context_bytes);
        add_part(&parts, verdict->others_are_listed ? "other processes" : "outside this process",
                 verdict->others_bytes);
    }
    qsort(parts.of, (size_t)parts.count, sizeof *parts.of, largest_first);
    return parts;
}

const struct vp_oom_part *vp_oom_parts(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    if (verdict->cause == VP_BY_HOST)
        return NULL;
    struct parts parts = parts_of(model, verdict);
    struct vp_oom_part list[MOST_PARTS + 2] = {0};
    for (int at = 0; at < parts.count; at++) {
        list[at] = (struct vp_oom_part){parts.of[at].name, parts.of[at].bytes, VP_NO_CATEGORY};
        for (int category = VP_PARAMETER; category < VP_CATEGORIES; category++) {
            if (strcmp(list[at].name, category_words[category]) == 0)
                list[at].category = category;
        }
    }
    if (verdict->free_bytes > 0)
        list[parts.count] = (struct vp_oom_part){"free", verdict->free_bytes, VP_NO_CATEGORY};
    return vp_model_hold(model, list, sizeof list);
}

const char *vp_oom_memory(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    if (verdict->cause == VP_BY_HOST)
        return NULL;
    struct parts parts = parts_of(model, verdict);
    int64_t whole = verdict->room_bytes ? verdict->room_bytes
                                        : verdict->owned_bytes + MAX(verdict->free_bytes, 0);
    if (!whole)
        return NULL;

    bool in_gib = whole >= (int64_t)(2 * VP_GIB);
    const char *separator = "";
    SENTENCE(text);
    vp_text_add(&text, "Of %s%.*f %s:", verdict->cause == VP_BY_LIMIT ? "the limit of " : "",
                in_gib && whole % (int64_t)VP_GIB,
                (double)whole / (double)(in_gib ? VP_GIB : VP_MIB), in_gib ? "GiB" : "MiB");
    for (int at = 0;
         at < MIN(parts.count, MOST_SHOWN_PARTS) && parts.of[at].bytes >= whole / LEAST_SHOWN_SHARE;
         at++, separator = ",") {
        const char *name = parts.of[at].name;
        bool is_place = strncmp(name, "from ", strlen("from ")) == 0;
        vp_text_add(&text, "%s %s%s", separator, is_place ? "" : name, is_place ? "" : " ");
        add_amount(&text, parts.of[at].bytes, in_gib);
        if (is_place)
            vp_text_add(&text, " %s", name);
    }
    if (verdict->free_bytes != VP_UNKNOWN) {
        vp_text_add(&text, "%s free ", separator);
        add_amount(&text, verdict->free_bytes, in_gib);
    } else if (!*separator) {
        return NULL;
    }
    return vp_model_text(model, "%s.", text.data);
}

static void say_code(struct vp_text *text, const struct vp_oom_verdict *verdict)
{
    const struct vp_oom_facts *facts = &verdict->oom->facts;
    vp_text_add(text, "Loaded code took %s.", BYTES(verdict->code_bytes));
    for (int at = 0; place_of(verdict->stack) && at < facts->code_count; at++) {
        int64_t count = facts->code[at].count;
        if (facts->code[at].stack == verdict->stack)
            vp_text_add(text, " %.200s had loaded %s of it, in %s module%s.", verdict->stack->where,
                        BYTES(verdict->bytes), COUNT(count), count == 1 ? "" : "s");
    }
}

static void say_others(struct vp_text *text, const struct vp_oom_verdict *verdict)
{
    const struct vp_other_processes *others = &verdict->oom->facts.others;
    bool has_pid = others->largest_pid != VP_UNKNOWN;
    if (!verdict->others_are_listed)
        vp_text_add(text,
                    "Another process most likely held %s: so much of the card was in use beyond "
                    "this one's memory.",
                    BYTES(verdict->others_bytes));
    else if (others->count <= 1 && has_pid)
        vp_text_add(text, "Another process, PID %" PRId64 ", held %s.", others->largest_pid,
                    BYTES(others->bytes));
    else if (others->count <= 1)
        vp_text_add(text, "Another process held %s.", BYTES(others->bytes));
    else if (has_pid)
        vp_text_add(text, "%s other processes held %s, and PID %" PRId64 " %s of that.",
                    COUNT(others->count), BYTES(others->bytes), others->largest_pid,
                    BYTES(others->largest_bytes));
    else
        vp_text_add(text, "%s other processes held %s.", COUNT(others->count),
                    BYTES(others->bytes));
}

static void say_fragmentation(struct vp_text *text, const struct vp_oom_verdict *verdict)
{
    const struct vp_pinning *pinning = &verdict->pinning;
    if (verdict->unused_bytes < verdict->idle_bytes) {
        vp_text_add(text, "Enough was free, but in pieces: %s lay idle in memory pools.",
                    BYTES(verdict->idle_bytes));
    } else if (verdict->oom->facts.cache != vp_pytorch) {
        vp_text_add(text,
                    "Enough was free, but inside PyTorch's cache: it kept %s unused, which other "
                    "code cannot have.",
                    BYTES(verdict->unused_bytes));
    } else {
        vp_text_add(text,
                    "Enough was free, but in pieces: fragmentation left %s of the cache unused.",
                    BYTES(verdict->unused_bytes));
    }
    if (!pinning->segment_count)
        return;
    vp_text_add(text, " %s from %s",
                pinning->segment_count == 1 ? BYTES(pinning->tensor_bytes) : "Tensors",
                lines_of(verdict->stack).text);
    if (pinning->category != VP_OTHER)
        vp_text_add(text, " (%s)", category_words[pinning->category]);
    if (pinning->segment_count == 1)
        vp_text_add(text, " pins a segment of %s.", BYTES(pinning->segment_bytes));
    else
        vp_text_add(text, " pin %s of it, in %s segments.", BYTES(verdict->bytes),
                    COUNT(pinning->segment_count));
}

static void say_limit(struct vp_text *text, const struct vp_oom_verdict *verdict)
{
    if (verdict->cause == VP_BY_LIMIT)
        vp_text_add(text, "vrampool's limit of %s refused it, and not the card.",
                    BYTES(verdict->device->limit_bytes));
    else
        vp_text_add(text, "PyTorch refused it without asking the card: it has a limit of its own, "
                          "the per-process memory fraction.");
}

static void say_too_large(struct vp_text *text, const struct vp_oom_verdict *verdict)
{
    int64_t total = verdict->device->total_bytes;
    int64_t lacking = verdict->requested_bytes - verdict->free_bytes;
    if (total > 0 && verdict->requested_bytes > total) {
        vp_text_add(text, "That request alone is larger than the card.");
        return;
    }
    vp_text_add(text, "The work is too large for the card");
    if (lacking > 0 && verdict->cause == VP_BY_DEVICE)
        vp_text_add(text, ": the request needed %s more than was free", BYTES(lacking));
    vp_text_add(text, ".");
    if (verdict->most.stack && verdict->most.bytes >= verdict->owned_bytes / 4 &&
        vp_text_compare(verdict->most.stack->where, place_of(verdict->oom->stack)) != 0)
        vp_text_add(text, " %.200s held the most, %s.", verdict->most.stack->where,
                    BYTES(verdict->most.bytes));
}

static void say_unknown(struct vp_text *text, const struct vp_oom_verdict *verdict)
{
    if (verdict->cause == VP_BY_HOST)
        vp_text_add(text, "The host could not lock that much of its own memory. The card's memory "
                          "is not at fault.");
    else if (verdict->closed_bytes)
        vp_text_add(text,
                    "The cause is unknown: %s's cache held %s, and what was in it is not seen.",
                    verdict->closed_cache, BYTES(verdict->closed_bytes));
    else
        vp_text_add(text, "The cause is unknown: the recorded figures do not explain it.");
}

const char *vp_oom_why(struct vp_model *model, const struct vp_oom_verdict *verdict)
{
    SENTENCE(text);
    switch (verdict->diagnosis) {
    case VP_DIAGNOSIS_LEAK:
        vp_text_add(&text, "A leak: %.1000s.", verdict->leak->message);
        if (verdict->leaked_bytes - verdict->bytes > verdict->bytes / 10)
            vp_text_add(&text, " With those of other lines, leaks held %s.",
                        BYTES(verdict->leaked_bytes));
        break;
    case VP_DIAGNOSIS_CODE:
        say_code(&text, verdict);
        break;
    case VP_DIAGNOSIS_OTHER_PROCESS:
        say_others(&text, verdict);
        break;
    case VP_DIAGNOSIS_FRAGMENTATION:
        say_fragmentation(&text, verdict);
        break;
    case VP_DIAGNOSIS_LIMIT:
        say_limit(&text, verdict);
        break;
    case VP_DIAGNOSIS_TOO_LARGE:
        say_too_large(&text, verdict);
        break;
    default:
        say_unknown(&text, verdict);
    }
    return vp_model_text(model, "%s", text.data);
}
