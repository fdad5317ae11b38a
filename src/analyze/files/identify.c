#include "analyze/files/identify.h"

#include "analyze/files/log.h"
#include "analyze/files/trace_file.h"
#include "analyze/formats/gzip.h"

#include <stdlib.h>

static const char *text_of(const json_t *start, const char *name)
{
    return json_string_value(json_object_get(start, name));
}

static void read_start(struct vp_member *member)
{
    FILE *stream = vp_gzip_unwrap(fopen(member->path, "re"), NULL, NULL);
    if (!stream)
        return;
    json_t *start = member->is_trace ? vp_trace_read_start(stream) : vp_log_read_start(stream);
    fclose(stream);
    int64_t segment = vp_integer_read(json_object_get(start, "segment"));
    member->run_id = vp_model_copy(text_of(start, "run_id"));
    member->time = vp_model_copy(text_of(start, "time"));
    member->host = vp_model_copy(text_of(start, "host"));
    member->pid = vp_integer_read(json_object_get(start, "pid"));
    member->key = (uint64_t)json_integer_value(json_object_get(start, "key"));
    if (member->time && segment > 0)
        member->segment = (uint64_t)segment;
    json_decref(start);
}

static bool is_same_process(const struct vp_member *a, const struct vp_member *b)
{
    return a->time && a->pid == b->pid && !vp_text_compare(a->time, b->time) &&
           !vp_text_compare(a->host, b->host);
}

static bool is_same_segment(const struct vp_member *a, const struct vp_member *b)
{
    return a->is_trace == b->is_trace && a->segment == b->segment && is_same_process(a, b);
}

/* Not if they share a segment: those are copies, which the user may want side by side. */
static bool belongs_to(const struct vp_members *members, size_t first, size_t end, size_t file_set)
{
    bool shares_process = false;
    for (const struct vp_member *old = members->of + file_set; old < members->of + first; old++) {
        for (size_t at = first; old->file_set == file_set && at < end; at++) {
            if (is_same_segment(old, &members->of[at]))
                return false;
            shares_process |= is_same_process(old, &members->of[at]);
        }
    }
    return shares_process;
}

/* Only the earliest file set that has one of its processes is asked. */
static void join_earlier_file_set(struct vp_members *members, size_t first, size_t end)
{
    for (const struct vp_member *old = members->of; old < members->of + first; old++) {
        for (size_t at = first; at < end; at++) {
            if (!is_same_process(old, &members->of[at]))
                continue;
            bool joins = belongs_to(members, first, end, old->file_set);
            for (at = first; joins && at < end; at++)
                members->of[at].file_set = old->file_set;
            return;
        }
    }
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int in_order_of_writing(const void *first, const void *second)
{
    const struct vp_member *a = first, *b = second;
    int order = ORDER(a->file_set, b->file_set);
    order = order ? order : ORDER(a->is_trace, b->is_trace);
    order = order ? order : ORDER(a->segment, b->segment);
    order = order ? order : ORDER(a->is_live, b->is_live);
    return order ? order : ORDER(a->modified, b->modified);
}

void vp_members_identify(struct vp_members *members)
{
    for (size_t at = 0; at < members->count; at++)
        read_start(&members->of[at]);
    for (size_t first = 0, end; first < members->count; first = end) {
        end = first + vp_file_set_size(members, first);
        join_earlier_file_set(members, first, end);
    }
    qsort(members->of, members->count, sizeof *members->of, in_order_of_writing);

    size_t kept = 0;
    for (struct vp_member *member = members->of; member < members->of + members->count; member++) {
        const struct vp_member *next = member + 1;
        if (next < members->of + members->count && next->file_set == member->file_set &&
            is_same_segment(member, next))
            vp_member_free(member);
        else
            members->of[kept++] = *member;
    }
    members->count = kept;
}
