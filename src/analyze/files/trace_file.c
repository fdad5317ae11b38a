#include "analyze/files/trace_file.h"

#include "analyze/files/records.h"
#include "analyze/files/segments.h"
#include "analyze/files/tensor_records.h"
#include "analyze/files/trace_end.h"
#include "analyze/files/traced_ooms.h"
#include "analyze/history/history.h"
#include "analyze/model/listener.h"
#include "analyze/model/liveness.h"
#include "base/hot.h"
#include "base/secrets.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <utlist.h>

#define MOST_LINE_BYTES (256 << 10)
#define MOST_BUILD_ID_BYTES 64
#define RECORDS_A_PROGRESS 65536
#define LATEST_NS (UINT64_C(1) << 62)
#define NS_A_SECOND 1e9

struct frame {
    uint64_t id; /* a module is kept as a frame too */
    struct vp_raw_frame raw;
    UT_hash_handle hh;
};

struct line {
    size_t length;
    char text[MOST_LINE_BYTES];
};

#define RECENT_SITES 16384 /* ids count up, so few share a slot */

struct vp_trace_file {
    struct vp_past_site *recent_sites[RECENT_SITES];
    struct vp_history history;
    struct vp_segments segments;
    uint64_t now;
    uint64_t orphans;      /* records that name what was never defined */
    bool is_foreign;       /* this segment is another process's */
    enum vp_trace_gap gap; /* the cause of the history's */
    struct vp_process *nameless;
    struct frame *frames;
    struct line line;
};

struct vp_trace_file *vp_trace_file_begin(struct vp_model *model)
{
    struct vp_trace_file *trace = vp_model_allocate(sizeof *trace);
    trace->history.model = trace->segments.model = model;
    return trace;
}

void vp_trace_file_name(struct vp_trace_file *trace, struct vp_process *nameless)
{
    trace->nameless = nameless;
}

void vp_trace_file_find_journals(struct vp_trace_file *trace, const char *path, uint64_t key)
{
    trace->segments.journaled = vp_journaled_read(path, key);
}

/* Gives the JSON once its last piece has come. */
static json_t *add_piece(struct line *line, struct vp_record *record)
{
    size_t length;
    const uint8_t *piece = vp_decode_bytes(record, &length);
    if (length > MOST_LINE_BYTES - line->length)
        line->length = 0;
    memcpy(line->text + line->length, piece, length);
    line->length += length;
    if (!length || piece[length - 1] != '\n')
        return NULL;
    length = line->length;
    line->length = 0;
    return json_loadb(line->text, length, JSON_ALLOW_NUL, NULL);
}

static bool is_a(const json_t *record, const char *type)
{
    const char *text = json_string_value(json_object_get(record, "type"));
    return text && strcmp(text, type) == 0;
}

static void adopt(struct vp_trace_file *trace, const json_t *start)
{
    struct vp_model *model = trace->history.model;
    struct vp_process *process;
    DL_FOREACH (model->processes, process) {
        if (start && !process->trace && vp_start_is_of(start, process))
            break;
    }
    if (!process) {
        process = trace->nameless ? trace->nameless : vp_model_add_process(model, NULL);
        vp_start_read(start, process);
    }
    trace->history.process = process;
}

static void take_text(struct vp_trace_file *trace, struct vp_record *record)
{
    struct vp_history *history = &trace->history;
    json_t *line = add_piece(&trace->line, record);
    int64_t ordinal = vp_integer_read(json_object_get(line, "device"));
    if (is_a(line, "start") && !history->process)
        adopt(trace, line);
    else if (is_a(line, "start"))
        trace->is_foreign = history->process->time && !vp_start_is_of(line, history->process);
    else if (is_a(line, "device") && history->process && ordinal >= 0 && ordinal < VP_TRACE_DEVICES)
        vp_device_read(line, vp_history_device(history, (int)ordinal)->device);
    json_decref(line);
}

static const char *decode_text(struct vp_trace_file *trace, struct vp_record *record)
{
    size_t length;
    const uint8_t *text = vp_decode_bytes(record, &length);
    return vp_model_text(trace->history.model, "%.*s", (int)length, (const char *)text);
}

static const char *decode_build_id(struct vp_trace_file *trace, struct vp_record *record)
{
    size_t length;
    char text[2 * MOST_BUILD_ID_BYTES + 1] = "";
    const uint8_t *bytes = vp_decode_bytes(record, &length);
    for (size_t at = 0; at < length && at < MOST_BUILD_ID_BYTES; at++)
        snprintf(text + 2 * at, 3, "%02x", bytes[at]);
    return vp_model_text(trace->history.model, "%s", text);
}

static struct frame *find_frame(const struct vp_trace_file *trace, uint64_t id)
{
    struct frame *frame;
    HASH_FIND(hh, trace->frames, &id, sizeof id, frame);
    return frame;
}

static void take_frame(struct vp_trace_file *trace, struct vp_record *record)
{
    uint64_t id = vp_decode(record);
    if (find_frame(trace, id))
        return;
    struct frame *frame = vp_model_allocate(sizeof *frame);
    struct vp_raw_frame *raw = &frame->raw;
    if (record->type == VP_RECORD_MODULE) {
        raw->path = decode_text(trace, record);
        raw->build_id = decode_build_id(trace, record);
    } else if (record->type == VP_RECORD_NATIVE_FRAME) {
        const struct frame *module = find_frame(trace, vp_decode(record));
        if (module && module->raw.build_id)
            *raw =
                (struct vp_raw_frame){.path = module->raw.path, .build_id = module->raw.build_id};
        raw->address = vp_decode(record);
    } else {
        raw->is_python = true;
        raw->path = decode_text(trace, record);
        raw->function = decode_text(trace, record);
        raw->line = (uint32_t)vp_decode(record);
        raw->is_entry = vp_decode(record);
    }
    frame->id = id;
    HASH_ADD(hh, trace->frames, id, sizeof id, frame);
}

VP_APART static struct vp_past_site *look_up_site(const struct vp_history *history, uint64_t id)
{
    struct vp_past_site *site;
    HASH_FIND(hh, history->sites, &id, sizeof id, site);
    return site;
}

static inline struct vp_past_site *find_site(struct vp_trace_file *trace, uint64_t id)
{
    struct vp_past_site **recent = &trace->recent_sites[id % RECENT_SITES];
    if (!*recent || (*recent)->id != id)
        *recent = look_up_site(&trace->history, id);
    return *recent;
}

static void take_site(struct vp_trace_file *trace, struct vp_record *record)
{
    uint64_t id = vp_decode(record), ordinal = vp_decode(record), kind = vp_decode(record);
    uint64_t count = vp_decode(record);
    struct vp_past_site *site = find_site(trace, id);
    if (ordinal >= VP_TRACE_DEVICES || count > 2 * VP_MOST_FRAMES || (site && site->frame_count))
        return;
    if (!site) {
        site = vp_model_allocate(sizeof *site);
        site->id = id;
        site->device = vp_history_device(&trace->history, (int)ordinal);
        site->kind = kind < VP_KINDS ? (enum vp_kind)kind : VP_KIND_NONE;
        HASH_ADD(hh, trace->history.sites, id, sizeof id, site);
    }
    free(site->frames);
    site->frames = vp_model_allocate((count + 1) * sizeof(struct vp_raw_frame *));
    site->stack = NULL;
    vp_site_totals_leave(site);
    while (count--) {
        struct frame *frame = find_frame(trace, vp_decode(record));
        if (frame)
            site->frames[site->frame_count++] = &frame->raw;
    }
}

static void set_time(struct vp_trace_file *trace, uint64_t now)
{
    trace->now = vp_min(vp_max(now, trace->now), LATEST_NS);
    trace->history.now_s = (double)trace->now / NS_A_SECOND;
}

static void begin_gap(struct vp_trace_file *trace, enum vp_trace_gap gap)
{
    struct vp_history *history = &trace->history;
    if (gap == VP_NO_GAP || history->is_in_gap)
        return;
    history->has_gap = history->is_in_gap = true;
    history->gap_start_s = history->now_s;
    trace->gap = gap;
}

static void take_snapshot(struct vp_trace_file *trace, struct vp_record *record)
{
    struct vp_history *history = &trace->history;
    if (history->has_begun)
        begin_gap(trace, trace->segments.gap);
    set_time(trace, vp_decode(record));
    if (!history->has_begun)
        history->first_s = history->now_s;
    history->has_begun = true;
    history->snapshots++;
    trace->line.length = 0;
}

static void take_snapshot_end(struct vp_trace_file *trace)
{
    struct vp_history *history = &trace->history;
    vp_history_restore(history);
    if (history->is_in_gap)
        vp_segments_explain(&trace->segments, trace->gap, history->gap_start_s, history->now_s);
    history->is_in_gap = false;
}

static void take_end(struct vp_trace_file *trace, struct vp_record *record)
{
    uint64_t ending = vp_decode(record);
    trace->history.exited = ending == VP_END_AT_EXIT;
    if (ending == VP_END_OF_ROOM)
        begin_gap(trace, VP_GAP_UNWRITTEN);
}

static uint64_t decode_one_of(struct vp_record *record, uint64_t *left)
{
    if (!*left)
        return 0;
    --*left;
    return vp_decode(record);
}

static void take_device_state(struct vp_trace_file *trace, struct vp_record *record)
{
    struct vp_history *history = &trace->history;
    uint64_t ordinal = vp_decode(record);
    if (ordinal >= VP_TRACE_DEVICES)
        return;
    struct vp_past_device *past = vp_history_device(history, (int)ordinal);
    past->staged_by = history->snapshots;
    past->staged = (struct vp_books){.peak_moment = 1, .peak_time = vp_sane(vp_decode(record))};
    uint64_t left = history->format == 1 ? VP_FORMAT_1_GAUGES : vp_decode(record);
#define TAKE_GAUGE(name, ...) past->staged.account.gauges.name = decode_one_of(record, &left);
#define TAKE_TOTAL(name) past->staged.account.name = vp_decode(record);
    VP_GAUGES(TAKE_GAUGE)
    while (left && record->at < record->end) /* those of a later release */
        decode_one_of(record, &left);
    VP_TRACED_TOTALS(TAKE_TOTAL)
}

static void take_site_state(struct vp_trace_file *trace, struct vp_record *record)
{
    struct vp_past_site *site = find_site(trace, vp_decode(record));
    if (!site) {
        trace->orphans++;
        return;
    }
    site->staged_by = trace->history.snapshots;
    site->staged.now.bytes = vp_decode(record);
    site->staged.now.count = vp_decode(record);
    site->staged.peak.held.bytes = vp_decode(record);
    site->staged.peak.held.count = vp_decode(record);
    site->staged.mapped_bytes = vp_decode(record);
}

static void take_change(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                        struct vp_record record)
{
    struct vp_traced_change change;
    vp_history_prefetch(site);
    uint64_t cause = vp_decode(&record);
    change.cause = cause >= VP_CAUSES ? VP_CAUSE_OTHER : (enum vp_cause)cause;
    if (VP_LISTENS(history->model, memory))
        change.key = vp_decode(&record);
    else
        vp_decode(&record); /* it is the longest number, and far cheaper to pass over */
    change.thread = thread;
    change.moved = vp_decode(&record) & ((UINT64_C(1) << VP_GAUGE_PLACES) - 1);
    uint64_t *delta = change.deltas;
    for (uint64_t left = change.moved; left; left &= left - 1)
        *delta++ = vp_unzigzag(vp_decode(&record));
    vp_history_change(history, site, &change);
}

static void take_span(struct vp_history *history, struct vp_record record)
{
    uint64_t ordinal = vp_decode(&record), what = vp_decode(&record);
    struct vp_timed_work work = {.device = (int)(ordinal % VP_TRACE_DEVICES),
                                 .what = what < VP_DIRECTIONS ? vp_direction_names[what] : "work"};
    work.start_s = (double)vp_decode(&record) / NS_A_SECOND;
    work.duration_s = (double)vp_decode(&record) / NS_A_SECOND;
    work.bytes = vp_decode(&record);
    work.stream = vp_decode(&record);
    VP_TELL(history->model, work, history->process, &work);
}

static void take_mark(struct vp_history *history, struct vp_record record)
{
    size_t length;
    const uint8_t *name = vp_decode_bytes(&record, &length);
    char text[VP_MOST_BODY_BYTES + 1] = "";
    if (history->process->log) /* which has them too */
        return;
    char masked[VP_MASKED_TEXT_BYTES];
    const char *shown = vp_mask_text(memcpy(text, name, length), masked);
    vp_process_add_mark(history->process, history->now_s, shown);
    VP_TELL(history->model, mark, history->process, history->now_s, shown);
}

static void take_event(struct vp_trace_file *trace, const struct vp_record *whole)
{
    /* A copy whose address goes nowhere stays in registers. */
    struct vp_record record = {whole->type, whole->at, whole->end};
    struct vp_history *history = &trace->history;
    set_time(trace, trace->now + vp_decode(&record));
    uint64_t thread = vp_decode(&record);
    struct vp_past_site *site = find_site(trace, vp_decode(&record));
    if (record.type == VP_RECORD_SPAN) {
        take_span(history, record);
    } else if (record.type == VP_RECORD_MARK) {
        take_mark(history, record);
    } else if (!site) {
        trace->orphans++;
    } else if (record.type == VP_RECORD_MEMORY) {
        take_change(history, site, thread, record);
    } else if (record.type == VP_RECORD_OOM || record.type == VP_RECORD_OOM_CODE) {
        vp_traced_ooms_take(history, site, thread,
                            &(struct vp_record){record.type, record.at, record.end});
    } else {
        struct vp_site_totals *totals = vp_site_totals_of(history, site);
        totals->calls++;
        totals->call_s += (double)vp_decode(&record) / NS_A_SECOND;
        totals->call_bytes += vp_decode(&record);
    }
}

static void take(struct vp_trace_file *trace, struct vp_record *record)
{
    enum vp_record_type type = record->type;
    if (type == VP_RECORD_SNAPSHOT) {
        take_snapshot(trace, record);
        return;
    }
    if (type == VP_RECORD_TEXT) {
        take_text(trace, record);
        return;
    }
    if (!trace->history.process)
        adopt(trace, NULL); /* its first line was damaged */
    if ((type >= VP_RECORD_MEMORY && type <= VP_RECORD_MARK) || type == VP_RECORD_OOM_CODE)
        take_event(trace, record);
    else if (type <= VP_RECORD_PYTHON_FRAME)
        take_frame(trace, record);
    else if (vp_is_tensor_record(type))
        vp_tensor_records_take(&trace->history, record);
    else if (type == VP_RECORD_SITE)
        take_site(trace, record);
    else if (type == VP_RECORD_DEVICE_STATE)
        take_device_state(trace, record);
    else if (type == VP_RECORD_SITE_STATE)
        take_site_state(trace, record);
    else if (type == VP_RECORD_SNAPSHOT_END)
        take_snapshot_end(trace);
    else if (type == VP_RECORD_EXIT)
        trace->history.process->exit_status = (uint8_t)vp_decode(record);
    else if (type == VP_RECORD_END)
        take_end(trace, record);
}

#define COMPLAIN(...)                                                                              \
    vp_model_add_problem(trace->history.model, trace->segments.path, VP_UNKNOWN, __VA_ARGS__)

/* A segment, or what a journal holds. Returns whether it had no fault. */
static bool read_part(struct vp_trace_file *trace, uint64_t bytes)
{
    struct vp_segments *segments = &trace->segments;
    struct vp_record record;
    trace->orphans = 0;
    trace->is_foreign = false;
    trace->history.format = segments->reader.header.format;
    for (uint64_t count = 1; !trace->is_foreign && vp_segments_next(segments, &record); count++) {
        take(trace, &record);
        if (bytes && count % RECORDS_A_PROGRESS == 0)
            VP_TELL(trace->history.model, progress, segments->path, segments->reader.offset, bytes);
    }
    if (trace->is_foreign) {
        COMPLAIN("skipped a segment that belongs to another process");
        return false;
    }
    bool is_sound = vp_segments_end(segments);
    if (is_sound && trace->orphans)
        COMPLAIN("skipped %" PRIu64 " damaged records that name no known stack", trace->orphans);
    return is_sound;
}

void vp_trace_file_read(struct vp_trace_file *trace, FILE *stream, const char *path)
{
    struct stat file = {0};
    fstat(fileno(stream), &file);
    bool is_sound = false;
    if (vp_segments_begin(&trace->segments, stream, path))
        is_sound = read_part(trace, (uint64_t)file.st_size);
    else
        vp_segments_end(&trace->segments);
    struct vp_process *process = trace->history.process;
    if (process) {
        free(process->trace);
        process->trace = vp_model_copy(path);
    } else if (is_sound) {
        COMPLAIN("the trace is cut off before its first record");
    }
}

bool vp_trace_file_end(struct vp_trace_file *trace)
{
    const struct vp_process *process = trace->history.process;
    bool has_process = process;
    while (has_process && vp_segments_begin_journal(&trace->segments))
        read_part(trace, 0);
    trace->history.exited |= trace->segments.has_exited;
    enum vp_process_ending ending = process && process->log ? process->ended : VP_ENDED_KILLED;
    vp_segments_finish(&trace->segments,
                       process && vp_process_is_running(process) ? VP_ENDED_RUNNING : ending);
    vp_trace_end(&trace->history);
    struct frame *frame = trace->frames;
    HASH_CLEAR(hh, trace->frames);
    for (struct frame *next; frame; frame = next) {
        next = frame->hh.next;
        free(frame);
    }
    free(trace);
    return has_process;
}

json_t *vp_trace_read_start(FILE *stream)
{
    struct vp_reader *reader = vp_model_allocate(sizeof *reader);
    struct line *line = vp_model_allocate(sizeof *line);
    struct vp_record record;
    json_t *start = NULL;
    reader->stream = stream;
    if (vp_reader_begin(reader) && vp_reader_next(reader, &record)) {
        struct vp_snapshot_head head = vp_decode_snapshot(record);
        while (!start && vp_reader_next(reader, &record) && record.type == VP_RECORD_TEXT)
            start = add_piece(line, &record);
        json_object_set_new(start, "segment", json_integer((json_int_t)head.segment));
        json_object_set_new(start, "key", json_integer((json_int_t)head.key));
    }
    free(reader);
    free(line);
    return start;
}
