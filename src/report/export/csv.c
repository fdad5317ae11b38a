#include "base/text.h"
#include "report/export/exports.h"

#include <inttypes.h>
#include <math.h>

#define WHOSE "run_id,host,pid,rank,device"
#define HOLDER WHOSE ",moment,time_s,bytes,count,kind,library,where,stack"
#define MOST_CELL_BYTES 4096

static void print_plain(const char *text, FILE *out)
{
    char buffer[4 * MOST_CELL_BYTES + 8];
    struct vp_text safe = vp_text_over(buffer, sizeof buffer);
    vp_text_printable(&safe, text, MOST_CELL_BYTES);
    for (const char *at = buffer; *at; at++) {
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
}

/* An apostrophe keeps a spreadsheet from taking the text for a formula. */
static void print_texts(const char *const *texts, size_t count, FILE *out)
{
    if (!count || !texts[0] || !*texts[0])
        return;
    fputs(strchr("=+-@", texts[0][0]) ? "\"'" : "\"", out);
    for (size_t at = 0; at < count; at++) {
        fputs(at ? " <- " : "", out);
        print_plain(texts[at], out);
    }
    fputc('"', out);
}

static void add_text(const char *text, FILE *out)
{
    fputc(',', out);
    print_texts(&text, 1, out);
}

static void add_integer(int64_t value, FILE *out)
{
    fputc(',', out);
    if (value != VP_UNKNOWN)
        fprintf(out, "%" PRId64, value);
}

static void add_time(double time_s, FILE *out)
{
    fputc(',', out);
    if (!isnan(time_s))
        fprintf(out, "%.9f", time_s);
}

static void begin_row(const struct vp_process *process, int device, FILE *out)
{
    print_texts((const char *[]){process->run_id}, 1, out);
    add_text(process->host, out);
    add_integer(process->pid, out);
    add_integer(process->rank, out);
    add_integer(device, out);
}

/* One cell for each figure, or for its name. Those in an object get its name as a prefix. */
static void add_figures(json_t *figures, const char *prefix, bool as_names, FILE *out)
{
    const char *name;
    json_t *value;
    json_object_foreach (figures, name, value) {
        if (json_is_object(value))
            add_figures(value, name, as_names, out);
        else if (as_names)
            fprintf(out, ",%s%s%s", prefix, *prefix ? "_" : "", name);
        else if (json_is_real(value))
            fprintf(out, ",%.15g", json_real_value(value));
        else if (json_is_string(value))
            add_text(json_string_value(value), out);
        else
            add_integer(vp_integer_read(value), out);
    }
}

static void end_with_figures(const struct vp_figures *figures, bool as_names, FILE *out)
{
    json_t *object = json_object();
    vp_figures_write(figures, object);
    add_figures(object, "", as_names, out);
    json_decref(object);
    fputc('\n', out);
}

static void take_sample(void *out, const struct vp_process *process,
                        const struct vp_model_device *device)
{
    begin_row(process, device->ordinal, out);
    end_with_figures(&device->latest, false, out);
}

void vp_csv_begin_samples(FILE *out, struct vp_listener *listener)
{
    struct vp_figures none;
    vp_figures_clear(&none);
    fputs(WHOSE, out);
    end_with_figures(&none, true, out);
    listener->self = out;
    listener->sample = take_sample;
}

static void take_event(void *out, const struct vp_process *process,
                       const struct vp_memory_event *event)
{
    begin_row(process, event->device, out);
    const char *kind = vp_kind_name(event->kind);
    add_time(event->time_s, out);
    if (process->file)
        fprintf(out, ",,%s,%s,", event->action, kind ? kind : "");
    else
        fprintf(out, ",%" PRIu64 ",%s,%s,0x%" PRIx64, event->thread, event->action,
                kind ? kind : "", event->key);
    const int64_t sizes[] = {event->bytes,
                             event->additional_owned_bytes,
                             event->newly_mapped_bytes,
                             event->after.live,
                             event->after.owned,
                             event->after.mapped};
    for (size_t at = 0; at < sizeof sizes / sizeof *sizes; at++)
        add_integer(sizes[at], out);
    add_text(event->stack->library, out);
    add_text(event->stack->where, out);
    fputc('\n', out);
}

void vp_csv_begin_events(FILE *out, struct vp_listener *listener)
{
    fputs(WHOSE ",time_s,thread,action,kind,address,bytes,additional_owned_bytes,newly_mapped_"
                "bytes,live_bytes,owned_bytes,mapped_bytes,library,where\n",
          out);
    listener->self = out;
    listener->memory = take_event;
}

static void print_holders(const struct vp_process *process, int device, const char *moment,
                          double time_s, const struct vp_holders *holders, bool are_tensors,
                          FILE *out)
{
    for (size_t at = 0; at < holders->count; at++) {
        const struct vp_holder *holder = &holders->of[at];
        begin_row(process, device, out);
        fprintf(out, ",%s", moment);
        add_time(time_s, out);
        fprintf(out, ",%" PRId64 ",%" PRId64, holder->bytes, holder->count);
        add_text(vp_kind_name(holder->kind), out);
        add_text(vp_holder_library(holder), out);
        add_text(holder->stack->where, out);
        fputc(',', out);
        print_texts(holder->stack->frames, holder->stack->count, out);
        if (are_tensors) {
            add_text(vp_category_name(holder->category), out);
            add_text(holder->stack->inner, out);
            add_text(holder->stack->node, out);
        }
        fputc('\n', out);
    }
}

void vp_csv_holders(const struct vp_model *model, FILE *out)
{
    fputs(HOLDER "\n", out);
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            print_holders(process, device->ordinal, "peak", device->live_peak_time_s,
                          &device->at_peak, false, out);
            for (int at = 0; at < device->listed_ooms; at++)
                print_holders(process, device->ordinal, "oom", device->ooms[at].time_s,
                              &device->ooms[at].holders, false, out);
            bool stops = !isnan(device->trace_stop_s);
            print_holders(process, device->ordinal, stops ? "trace_stop" : "end",
                          stops ? device->trace_stop_s : process->duration_s, &device->at_end,
                          false, out);
        }
    }
}

static void print_tensors(const struct vp_process *process, int device, const char *name,
                          const struct vp_tensor_moment *moment, FILE *out)
{
    print_holders(process, device, name, moment->time_s, &moment->holders, true, out);
}

void vp_csv_tensor_holders(const struct vp_model *model, FILE *out)
{
    fputs(HOLDER ",category,inner,node\n", out);
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            print_tensors(process, device->ordinal, "peak", &device->tensors_at_peak, out);
            for (int at = 0; at < device->listed_ooms; at++)
                print_tensors(process, device->ordinal, "oom", &device->ooms[at].tensors, out);
            print_tensors(process, device->ordinal,
                          isnan(device->trace_stop_s) ? "end" : "trace_stop",
                          &device->tensors_at_end, out);
        }
    }
}
