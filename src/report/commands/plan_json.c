#include "analyze/workload/alias_groups.h"
#include "report/commands/plan.h"
#include "report/json/json.h"

#include <inttypes.h>
#include <stdlib.h>

/* Takes the value. In ASCII, as vp_json_print. */
static void print_value(json_t *value, FILE *out)
{
    json_dumpf(value, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(value);
}

static void print_member(const char *key, json_t *value, FILE *out)
{
    fprintf(out, "  \"%s\": ", key);
    print_value(value, out);
    fputs(",\n", out);
}

static void print_id(const struct vp_buffer *buffer, FILE *out)
{
    if (buffer->name)
        print_value(*buffer->name ? vp_string_json(buffer->name) : json_string(""), out);
    else
        fprintf(out, "%" PRId64, buffer->number);
}

/* Leaves the object open. */
static void begin_buffer(const struct vp_buffer *buffer, uint64_t offset, bool is_first, FILE *out)
{
    fputs(is_first ? "\n    {\"id\": " : ",\n    {\"id\": ", out);
    print_id(buffer, out);
    fprintf(out, ", \"size\": %" PRIu64 ", \"offset\": %" PRIu64, buffer->size, offset);
}

static void print_peak(const struct vp_workload *workload, const struct vp_plan *plan, FILE *out)
{
    uint32_t count, *live = vp_workload_live_after(workload, plan->peak_step, &count);
    print_member("peak_step", count ? json_integer(plan->peak_step) : json_null(), out);
    fputs("  \"at_peak\": [", out);
    for (uint32_t at = 0; at < count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[live[at]];
        begin_buffer(buffer, plan->offsets[live[at]], at == 0, out);
        fputs(", \"where\": ", out);
        print_value(vp_string_json(buffer->stack ? buffer->stack->where : NULL), out);
        fputc('}', out);
    }
    fputs("\n  ],\n", out);
    free(live);
}

static void print_buffers(const struct vp_workload *workload, const struct vp_plan *plan, FILE *out)
{
    fputs("  \"buffers\": [", out);
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[at];
        begin_buffer(buffer, plan->offsets[at], at == 0, out);
        fprintf(out, ", \"alloc_step\": %" PRIu32 ", \"free_step\": ", buffer->begin);
        if (buffer->end == VP_NEVER)
            fputs("null", out);
        else
            fprintf(out, "%" PRIu32, buffer->end);
        fputs(", \"alias_of\": ", out);
        if (buffer->canonical == at)
            fputs("null", out);
        else
            print_id(&workload->buffers[buffer->canonical], out);
        fputc('}', out);
    }
    fputs("\n  ]\n", out);
}

void vp_plan_print_json(const struct vp_model *model, const struct vp_workload *workload,
                        const struct vp_plan *plan, FILE *out)
{
    json_t *notes = json_array();
    for (const struct vp_note *note = workload->notes; note; note = note->next)
        json_array_append_new(notes, vp_string_json(note->text));

    fputs("{\n", out);
    print_member("format", json_integer(1), out);
    print_member("path", vp_string_json(workload->path), out);
    print_member("source", vp_string_json(workload->format), out);
    print_member("device", json_integer(workload->device), out);
    fprintf(out,
            "  \"lower_bound_bytes\": %" PRIu64 ",\n  \"packed_bytes\": %" PRIu64
            ",\n  \"alignment\": %" PRIu64 ",\n  \"rounds\": %" PRIu64 ",\n",
            plan->lower_bound_bytes, plan->packed_bytes, plan->alignment, plan->rounds);
    print_member("optimal", json_boolean(plan->is_optimal), out);
    print_member("given_bytes", vp_integer_json(workload->given_bytes), out);
    print_member("other_bytes", vp_integer_json(workload->other_bytes), out);
    print_member("notes", notes, out);
    print_member("problems", vp_problems_json(model), out);
    print_peak(workload, plan, out);
    print_buffers(workload, plan, out);
    fputs("}\n", out);
}
