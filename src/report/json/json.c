#include "report/json/json.h"

#include "analyze/model/cards.h"
#include "analyze/stacks/frames.h"
#include "report/json/printer.h"
#include "report/json/segment_map.h"
#include "report/report.h"
#include "report/text/holders.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define REPORT_FORMAT 1
#define FEWEST_PAGE_FINDINGS 50

struct writer {
    const struct vp_page_budget *budget;
    json_t *frames, *frame_roles, *frame_numbers;
};

void vp_json_put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value ? value : json_null());
}

static json_t *frame_json(const struct writer *writer, const struct vp_stack *stack, size_t at)
{
    const char *frame = stack->frames[at];
    if (!writer->budget)
        return vp_string_json(frame);
    json_t *number = json_object_get(writer->frame_numbers, frame);
    if (!number) {
        number = json_integer((json_int_t)json_array_size(writer->frames));
        json_object_set_new_nocheck(writer->frame_numbers, frame, number);
        json_array_append_new(writer->frames, vp_string_json(frame));
        json_array_append_new(
            writer->frame_roles,
            vp_string_json(stack->roles ? vp_frame_role_name(stack->roles[at]) : NULL));
    }
    return json_incref(number);
}

static json_t *stack_json(const void *writer, const struct vp_stack *stack)
{
    json_t *frames = json_array();
    for (size_t at = 0; at < stack->count; at++)
        json_array_append_new(frames, frame_json(writer, stack, at));
    return frames;
}

static json_t *holders_json(const struct writer *writer, const struct vp_holders *all)
{
    struct vp_holders holders = vp_holders_copy(all);
    vp_holders_cut(&holders, writer->budget ? writer->budget->holders : SIZE_MAX);
    json_t *list = json_array();
    for (size_t at = 0; at < holders.count; at++) {
        const struct vp_holder *holder = &holders.of[at];
        json_t *object = json_object();
        vp_json_put(object, "bytes", json_integer(holder->bytes));
        vp_json_put(object, "count", json_integer(holder->count));
        vp_json_put(object, "library", vp_string_json(vp_holder_library(holder)));
        vp_json_put(object, "kind", vp_string_json(vp_kind_name(holder->kind)));
        vp_json_put(object, "category", vp_string_json(vp_category_name(holder->category)));
        vp_json_put(object, "where", vp_string_json(holder->stack->where));
        vp_json_put(object, "inner", vp_string_json(holder->stack->inner));
        vp_json_put(object, "node", vp_string_json(holder->stack->node));
        vp_json_put(object, "cache", vp_string_json(vp_holder_cache(holder)));
        vp_json_put(object, "stack", stack_json(writer, holder->stack));
        json_array_append_new(list, object);
    }
    vp_holders_free(&holders);
    return list;
}

json_t *vp_holders_json(const struct vp_holders *holders)
{
    return holders_json(&(struct writer){0}, holders);
}

/* The names are those of the levels, or else of the rates. */
static json_t *timeline_json(const struct vp_timeline *timeline, int most_slots, bool of_rates)
{
    static const char *const names[2][3] = {{"live", "owned", "mapped"},
                                            {"utilization_percent", "bandwidth_gb_s"}};
    int used = vp_timeline_used_slots(timeline), parts = MIN(used, most_slots);
    json_t *object = json_object();
    vp_json_put(object, "start_s", json_real(timeline->start_s));
    vp_json_put(object, "step_s", json_real(parts ? timeline->slot_s * used / parts : 0));
    for (int row = 0; row < 3 && names[of_rates][row]; row++) {
        json_t *list = json_array();
        for (int part = 0; part < parts; part++) {
            struct vp_slot slot = vp_timeline_part(timeline, part, parts);
            const int64_t levels[] = {slot.levels.live, slot.levels.owned, slot.levels.mapped};
            json_array_append_new(
                list, of_rates ? vp_real_json(round(vp_slot_rate(&slot, row) * 100) / 100)
                               : json_integer(levels[row]));
        }
        vp_json_put(object, names[of_rates][row], list);
    }
    return object;
}

/* Each part has the slot in which the tensors were highest, and the most that was reserved. */
static json_t *tensor_timeline_json(const struct vp_tensor_timeline *timeline, int most_slots)
{
    if (!timeline)
        return NULL;
    int parts = MIN(timeline->count, most_slots);
    json_t *object = json_object(), *categories = json_object(), *reserved = json_array();
    for (int category = VP_PARAMETER; category < VP_CATEGORIES; category++)
        vp_json_put(categories, vp_category_name(category), json_array());
    for (int part = 0; part < parts; part++) {
        int first = part * timeline->count / parts, end = (part + 1) * timeline->count / parts;
        const struct vp_tensor_slot *fullest = &timeline->slots[first];
        int64_t most = 0, most_reserved = VP_UNKNOWN;
        for (int at = first; at < end; at++) {
            int64_t total = 0;
            for (int category = 0; category < VP_CATEGORIES; category++)
                total = vp_sum(total, timeline->slots[at].bytes[category]);
            if (total > most) {
                most = total;
                fullest = &timeline->slots[at];
            }
            most_reserved = MAX(most_reserved, timeline->slots[at].reserved_bytes);
        }
        for (int category = VP_PARAMETER; category < VP_CATEGORIES; category++) {
            int64_t unjudged = category == VP_OTHER ? fullest->bytes[VP_NO_CATEGORY] : 0;
            json_array_append_new(json_object_get(categories, vp_category_name(category)),
                                  json_integer(vp_sum(fullest->bytes[category], unjudged)));
        }
        json_array_append_new(reserved, vp_integer_json(most_reserved));
    }
    vp_json_put(object, "start_s", vp_real_json(timeline->start_s));
    vp_json_put(object, "step_s",
                vp_real_json(parts ? timeline->slot_s * timeline->count / parts : 0));
    vp_json_put(object, "categories", categories);
    vp_json_put(object, "reserved", reserved);
    return object;
}

json_t *vp_categories_json(const struct vp_holders *holders)
{
    struct vp_holders groups = vp_holders_by_category(holders);
    json_t *object = json_object();
    for (size_t at = 0; at < groups.count; at++)
        vp_json_put(object, vp_category_name(groups.of[at].category),
                    json_integer(groups.of[at].bytes));
    vp_holders_free(&groups);
    return object;
}

static void add_moment(const struct vp_tensor_moment *moment, json_t *object)
{
    bool known = moment->known;
    vp_json_put(object, "tensor_bytes", known ? json_integer(moment->tensor_bytes) : NULL);
    vp_json_put(object, "reserved_bytes", known ? vp_integer_json(moment->reserved_bytes) : NULL);
    vp_json_put(object, "step", known ? vp_integer_json(moment->step) : NULL);
    vp_json_put(object, "phase", vp_string_json(vp_phase_name(moment->phase)));
    vp_json_put(object, "categories", known ? vp_categories_json(&moment->holders) : NULL);
}

static json_t *moment_json(const struct vp_tensor_moment *moment)
{
    if (!moment->known)
        return NULL;
    json_t *object = json_object();
    vp_json_put(object, "time_s", vp_real_json(moment->time_s));
    add_moment(moment, object);
    return object;
}

static json_t *segment_json(const struct vp_cache_segment *segment)
{
    json_t *object = json_object(), *blocks = json_array();
    for (size_t at = 0; at < segment->block_count; at++) {
        const struct vp_used_block *used = &segment->blocks[at];
        json_t *block = json_object();
        vp_json_put(block, "offset", json_integer((json_int_t)(used->address - segment->address)));
        vp_json_put(block, "bytes", json_integer(used->bytes));
        vp_json_put(block, "category", vp_string_json(vp_category_name(used->category)));
        vp_json_put(block, "where", vp_string_json(used->stack ? used->stack->where : NULL));
        json_array_append_new(blocks, block);
    }
    vp_json_put(object, "address", json_integer((json_int_t)segment->address));
    vp_json_put(object, "bytes", json_integer(segment->bytes));
    vp_json_put(object, "used_bytes", json_integer(segment->used_bytes));
    vp_json_put(object, "expandable", json_boolean(segment->is_expandable));
    vp_json_put(object, "blocks", blocks);
    return object;
}

static json_t *oom_parts_json(const struct vp_oom_part *part)
{
    json_t *list = json_array();
    for (; part && part->name; part++) {
        json_t *object = json_object();
        vp_json_put(object, "name", vp_string_json(part->name));
        vp_json_put(object, "bytes", json_integer(part->bytes));
        vp_json_put(object, "category", vp_string_json(vp_category_name(part->category)));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *oom_json(const struct writer *writer, const struct vp_oom *oom)
{
    json_t *object = json_object();
    vp_json_put(object, "time_s", vp_real_json(oom->time_s));
    vp_json_put(object, "requested_bytes", vp_integer_json(oom->requested_bytes));
    vp_json_put(object, "cause", vp_string_json(oom->cause));
    vp_json_put(object, "live_bytes", vp_integer_json(oom->live_bytes));
    vp_json_put(object, "owned_bytes", vp_integer_json(oom->owned_bytes));
    vp_json_put(object, "cached_bytes", vp_integer_json(oom->cached_bytes));
    vp_json_put(object, "holders", holders_json(writer, &oom->holders));
    vp_json_put(object, "outcome", json_string(vp_oom_outcome_name(oom->outcome)));
    vp_json_put(object, "diagnosis", vp_string_json(vp_diagnosis_name(oom->diagnosis)));
    vp_json_put(object, "what", vp_string_json(oom->what));
    vp_json_put(object, "memory", vp_string_json(oom->memory));
    vp_json_put(object, "why", vp_string_json(oom->why));
    vp_json_put(object, "advice", vp_string_json(oom->advice));
    vp_json_put(object, "where", vp_string_json(oom->stack ? oom->stack->where : NULL));
    vp_json_put(object, "stack", stack_json(writer, oom->stack ? oom->stack : &vp_no_stack));
    add_moment(&oom->tensors, object);
    vp_json_put(object, "tensors", holders_json(writer, &oom->tensors.holders));

    if (writer->budget) {
        vp_json_put(object, "inner", vp_string_json(oom->stack ? oom->stack->inner : NULL));
        vp_json_put(object, "parts", oom_parts_json(oom->parts));
        vp_json_put(
            object, "segment_map",
            vp_segment_map_json(&oom->tensors, writer->budget->holders, stack_json, writer));
        return object;
    }
    json_t *segments = json_array();
    for (size_t at = 0; at < oom->tensors.segment_count; at++)
        json_array_append_new(segments, segment_json(&oom->tensors.segments[at]));
    vp_json_put(object, "segments", segments);
    return object;
}

static json_t *live_parts_json(const struct vp_reconciliation *reconciliation)
{
    static const char *const names[VP_LIVE_PARTS] = {"tensor_bytes", "framework_cached_bytes",
                                                     "other_bytes"};
    if (!reconciliation->has_tensors)
        return NULL;
    json_t *parts = json_object();
    for (int part = 0; part < VP_LIVE_PARTS; part++)
        vp_json_put(parts, names[part], vp_integer_json(reconciliation->live_parts[part]));
    return parts;
}

static json_t *reconciliation_json(const struct vp_reconciliation *reconciliation)
{
    static const char *const names[VP_PARTS] = {
        "live_bytes",    "rounding_bytes", "cached_bytes", "driver_idle_bytes",
        "context_bytes", "code_bytes",     "other_bytes"};
    if (!reconciliation->known)
        return NULL;
    json_t *object = json_object(), *parts = json_object();
    vp_json_put(object, "time_s", vp_real_json(reconciliation->time_s));
    vp_json_put(object, "scope", json_string(reconciliation->of_process ? "process" : "device"));
    vp_json_put(object, "driver_bytes", json_integer(reconciliation->driver_bytes));
    for (int part = 0; part < VP_PARTS; part++)
        vp_json_put(parts, names[part], vp_integer_json(reconciliation->parts[part]));
    vp_json_put(object, "parts", parts);
    vp_json_put(object, "live_parts", live_parts_json(reconciliation));
    return object;
}

static void add_file_figures(const struct vp_model_device *device, json_t *object)
{
    json_t *notes = json_array(), *timeline = json_object_get(object, "timeline");
    for (size_t at = 0; at < device->note_count; at++)
        json_array_append_new(notes, vp_string_json(device->notes[at]));
    vp_json_put(object, "sample_count", NULL);
    vp_json_put(object, "peak_step", vp_integer_json(device->peak_step));
    vp_json_put(object, "other_bytes", vp_integer_json(device->other_bytes));
    vp_json_put(object, "given_bytes", vp_integer_json(device->given_bytes));
    vp_json_put(object, "notes", notes);
    if (timeline) {
        vp_json_put(timeline, "by_step", json_boolean(device->is_by_step));
        json_object_del(timeline, "owned");
        json_object_del(timeline, "mapped");
    }
}

static json_t *device_json(const struct writer *writer, const struct vp_model_device *device)
{
    json_t *object = json_object();
    vp_json_put(object, "device", json_integer(device->ordinal));
    vp_json_put(object, "name", vp_string_json(device->name));
    vp_json_put(object, "uuid", vp_string_json(device->uuid));
    vp_json_put(object, "compute_capability", vp_string_json(device->compute_capability));
    vp_json_put(object, "total_bytes", vp_integer_json(device->total_bytes));
    vp_json_put(object, "limit_bytes", vp_integer_json(device->limit_bytes));
    vp_json_put(object, "simulated", device->name ? json_boolean(device->simulated) : NULL);
    vp_json_put(object, "rebuilt", json_boolean(device->rebuilt));
    vp_json_put(object, "sample_count", json_integer(device->sample_count));
    vp_json_put(object, "peak_time_s", vp_real_json(device->peak_time_s));
    vp_json_put(object, "hit_percent", vp_real_json(vp_figures_hit_percent(&device->figures)));
    vp_figures_write(&device->figures, object);
    vp_json_put(object, "reconciliation", reconciliation_json(&device->reconciliation));
    vp_json_put(object, "traced", json_boolean(device->traced));
    vp_json_put(object, "trace_stop_s", vp_real_json(device->trace_stop_s));
    vp_json_put(object, "live_peak_time_s", vp_real_json(device->live_peak_time_s));
    vp_json_put(object, "headline", vp_string_json(vp_headline(device).text));
    vp_json_put(object, "at_peak", holders_json(writer, &device->at_peak));
    vp_json_put(object, "at_end", holders_json(writer, &device->at_end));
    vp_json_put(object, "peak_reserved_bytes", vp_integer_json(device->peak_reserved_bytes));
    vp_json_put(object, "tensor_peak", moment_json(&device->tensors_at_peak));
    vp_json_put(object, "tensor_end", moment_json(&device->tensors_at_end));
    vp_json_put(object, "tensors_at_peak", holders_json(writer, &device->tensors_at_peak.holders));
    vp_json_put(object, "tensors_at_end", holders_json(writer, &device->tensors_at_end.holders));
    if (writer->budget) {
        vp_json_put(object, "first_steps",
                    tensor_timeline_json(device->first_steps, writer->budget->slots / 2));
        vp_json_put(object, "tensor_timeline",
                    tensor_timeline_json(device->tensor_timeline, writer->budget->slots));
        vp_json_put(object, "timeline",
                    timeline_json(vp_model_device_levels(device), writer->budget->slots, false));
        vp_json_put(object, "activity",
                    timeline_json(&device->sampled, writer->budget->slots, true));
    }

    json_t *ooms = json_array();
    for (int i = 0; i < device->listed_ooms; i++)
        json_array_append_new(ooms, oom_json(writer, &device->ooms[i]));
    vp_json_put(object, "ooms", ooms);
    return object;
}

static json_t *process_json(const struct writer *writer, const struct vp_process *process)
{
    json_t *object = json_object();
    vp_json_put(object, "pid", vp_integer_json(process->pid));
    vp_json_put(object, "host", vp_string_json(process->host));
    vp_json_put(object, "rank", vp_integer_json(process->rank));
    vp_json_put(object, "program", vp_string_json(process->program));
    vp_json_put(object, "ended",
                process->file ? NULL : json_string(vp_ending_name(process->ended)));
    vp_json_put(object, "exit_status", vp_integer_json(process->exit_status));
    vp_json_put(object, "run_id", vp_string_json(process->run_id));
    vp_json_put(object, "time", vp_string_json(process->time));
    vp_json_put(object, "duration_s", vp_real_json(process->duration_s));
    vp_json_put(object, "command", json_incref(process->command));
    vp_json_put(object, "settings", json_incref(process->settings));
    vp_json_put(object, "version", vp_string_json(process->version));
    vp_json_put(object, "driver_version", vp_integer_json(process->driver_version));
    vp_json_put(object, "log", vp_string_json(process->log));
    vp_json_put(object, "trace", vp_string_json(process->trace));
    if (process->file) {
        vp_json_put(object, "file", vp_string_json(process->file));
        vp_json_put(object, "file_format", json_string(process->file_format));
    }

    json_t *marks = json_array();
    size_t most_marks = writer->budget ? writer->budget->holders : SIZE_MAX;
    for (const struct vp_mark *mark = process->marks; mark && json_array_size(marks) < most_marks;
         mark = mark->next)
        json_array_append_new(
            marks, json_pack("{sfso}", "time_s", mark->time_s, "name",
                             *mark->name ? vp_string_json(mark->name) : json_string("")));
    vp_json_put(object, "mark_count", json_integer(process->mark_count));
    vp_json_put(object, "marks", marks);

    json_t *devices = json_array();
    for (const struct vp_model_device *device = process->devices; device; device = device->next) {
        json_t *figures = device_json(writer, device);
        if (process->file)
            add_file_figures(device, figures);
        json_array_append_new(devices, figures);
    }
    vp_json_put(object, "devices", devices);
    return object;
}

static json_t *problem_json(const struct vp_problem *problem)
{
    json_t *object = json_object();
    vp_json_put(object, "path", vp_string_json(problem->path));
    vp_json_put(object, "line", vp_integer_json(problem->line));
    vp_json_put(object, "message", vp_string_json(problem->message));
    return object;
}

json_t *vp_problems_json(const struct vp_model *model)
{
    json_t *list = json_array();
    for (const struct vp_problem *doubt = model->doubts; doubt; doubt = doubt->next)
        json_array_append_new(list, problem_json(doubt));
    for (const struct vp_problem *problem = model->problems; problem; problem = problem->next)
        json_array_append_new(list, problem_json(problem));
    return list;
}

static json_t *whose_json(const struct vp_process *process, int device)
{
    json_t *object = json_object();
    vp_json_put(object, "pid", vp_integer_json(process->pid));
    vp_json_put(object, "host", vp_string_json(process->host));
    vp_json_put(object, "rank", vp_integer_json(process->rank));
    vp_json_put(object, "device", json_integer(device));
    return object;
}

static json_t *finding_json(const struct writer *writer, const struct vp_finding *finding)
{
    json_t *object = whose_json(finding->process, finding->device);
    vp_json_put(object, "kind", json_string(finding->kind));
    vp_json_put(object, "message", vp_string_json(finding->message));
    vp_json_put(object, "advice", vp_string_json(finding->advice));
    vp_json_put(object, "where",
                vp_string_json(finding->where ? finding->where : finding->stack->where));
    vp_json_put(object, "bytes", finding->bytes > 0 ? json_integer(finding->bytes) : NULL);
    vp_json_put(object, "stack", stack_json(writer, finding->stack));
    return object;
}

static json_t *cards_json(const struct vp_model *model)
{
    json_t *cards = json_array();
    struct vp_uses uses = vp_uses_by_card(model->processes, NULL);
    for (size_t at = 0; at < uses.count;) {
        const struct vp_use *first = &uses.of[at];
        json_t *card = json_object(), *users = json_array();
        vp_json_put(card, "uuid", vp_string_json(first->device->uuid));
        vp_json_put(card, "name", vp_string_json(first->device->name));
        vp_json_put(card, "host", vp_string_json(first->process->host));
        vp_json_put(card, "run_id", vp_string_json(first->process->run_id));
        vp_json_put(card, "total_bytes", vp_integer_json(first->device->total_bytes));
        for (size_t end = at + vp_card_use_count(&uses, at); at < end; at++) {
            const struct vp_model_device *device = uses.of[at].device;
            json_t *user = whose_json(uses.of[at].process, device->ordinal);
            vp_json_put(user, "peak_owned_bytes",
                        vp_integer_json(device->figures.peak_owned_bytes));
            json_array_append_new(users, user);
        }
        vp_json_put(card, "users", users);
        json_array_append_new(cards, card);
    }
    free(uses.of);
    return cards;
}

json_t *vp_model_json(const struct vp_model *model, const struct vp_page_budget *budget)
{
    struct writer writer = {budget, json_array(), json_array(), json_object()};
    json_t *processes = json_array(), *findings = json_array();
    for (const struct vp_process *process = model->processes; process; process = process->next)
        json_array_append_new(processes, process_json(&writer, process));
    for (const struct vp_finding *finding = model->findings; finding; finding = finding->next) {
        if (json_array_size(findings) < budget->holders + FEWEST_PAGE_FINDINGS)
            json_array_append_new(findings, finding_json(&writer, finding));
    }

    json_t *document = json_object();
    vp_json_put(document, "format", json_integer(REPORT_FORMAT));
    vp_json_put(document, "processes", processes);
    vp_json_put(document, "cards", cards_json(model));
    vp_json_put(document, "findings", findings);
    vp_json_put(document, "problems", vp_problems_json(model));
    vp_json_put(document, "frames", writer.frames);
    vp_json_put(document, "frame_roles", writer.frame_roles);
    json_decref(writer.frame_numbers);
    return document;
}

void vp_report_json_with(const struct vp_model *model, vp_json_addition *add, void *self, FILE *out)
{
    const struct writer writer = {0};
    struct vp_json_printer printer = {.out = out};
    vp_json_print_member(&printer, "format", json_integer(REPORT_FORMAT));
    vp_json_begin_list(&printer, "processes");
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        json_t *object = process_json(&writer, process);
        if (add)
            add(self, process, object);
        vp_json_print_item(&printer, object);
    }
    vp_json_end_list(&printer);
    vp_json_print_member(&printer, "cards", cards_json(model));
    vp_json_begin_list(&printer, "findings");
    for (const struct vp_finding *finding = model->findings; finding; finding = finding->next)
        vp_json_print_item(&printer, finding_json(&writer, finding));
    vp_json_end_list(&printer);
    vp_json_print_member(&printer, "problems", vp_problems_json(model));
    vp_json_end_document(&printer);
}

void vp_report_json(const struct vp_model *model, FILE *out)
{
    vp_report_json_with(model, NULL, NULL, out);
}
