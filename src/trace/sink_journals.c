/* Which journals a sink has, where they lie and how large they are. */
#include "base/clock.h"
#include "base/quantity.h"
#include "base/quiet_io.h"
#include "trace/sink_parts.h"

#include <pthread.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LARGEST_TAIL (256 * VP_KIB)
#define REACH_WITHOUT_JOURNAL (2 * VP_MIB)
#define OPEN_AFTER_LOSS (40 * VP_MS)
#define OPEN_AFTER_FAILURE VP_SECOND
/* Each try may fill what is left of the user's quota, which we cannot see. */
#define OPEN_FAR_AFTER_FAILURE (60 * VP_SECOND)

static struct vp_journals *inherited;

static void disown_in_child(void)
{
    for (int kind = 0; kind < VP_JOURNAL_KINDS; kind++)
        vp_journal_disown(&inherited->near[kind]);
}

void vp_journals_start(struct vp_sink *sink)
{
    struct vp_journals *journals = inherited = &sink->journals;
    if (syscall(SYS_getrandom, &journals->key, sizeof journals->key, GRND_NONBLOCK) < 0)
        journals->key = (uint64_t)vp_clock_now() ^ (uint64_t)getpid() << 40;
    journals->key = journals->key >> 1 | 1; /* not 0, and a whole number in JSON */
    bool can_map = vp_journal_can_map(sink->file.fd);
    if (!can_map || !vp_journal_can_lease(sink->file.fd))
        journals->shared_size = vp_journal_room_in_shared_memory();
    journals->are_in_folder = can_map && !journals->shared_size;
    journals->are_unattended = pthread_atfork(NULL, NULL, disown_in_child) != 0;
}

uint64_t vp_journals_reach(const struct vp_sink *sink, enum vp_journal_kind kind)
{
    const struct vp_journal *journal = &sink->journals.near[kind];
    if (journal->is_open)
        return journal->header.size / 4 * 3;
    return sink->journals.are_in_folder ? LARGEST_TAIL / 4 : REACH_WITHOUT_JOURNAL;
}

static uint64_t size_of(const struct vp_journal *journal)
{
    return journal->is_open ? sizeof journal->header + journal->header.size : 0;
}

/* Under the disk's lock. */
static void note_taken(const struct vp_journals *journals)
{
    vp_disk_note(VP_DISK_JOURNALS, journals->are_in_folder
                                       ? size_of(&journals->near[VP_JOURNAL_TAIL]) +
                                             size_of(&journals->near[VP_JOURNAL_RECENT])
                                       : size_of(&journals->far));
}

static bool name_in_folder(const struct vp_sink *sink, enum vp_journal_kind kind, char *path)
{
    const char *trace = sink->file.path;
    return vp_journal_path(trace, strlen(trace) - VP_SUFFIX_LENGTH, 0, kind, path, PATH_MAX);
}

/* Under the disk's lock. The folder may have moved, or the trace have taken another name. */
static bool is_beside_trace(struct vp_sink *sink, enum vp_journal_kind kind,
                            struct vp_journal *journal)
{
    struct stat named;
    char *path = sink->file.other_path;
    if (!name_in_folder(sink, kind, path) || !vp_quiet_stat_path(path, &named) ||
        !vp_same_file(&named, &journal->identity))
        return false;
    memcpy(journal->path, path, strlen(path) + 1);
    return true;
}

static bool fits_in_folder(enum vp_journal_kind kind, uint64_t size)
{
    return size <= vp_disk_share(VP_DISK_JOURNALS) / 4 * (kind == VP_JOURNAL_TAIL ? 1 : 2);
}

/* Under the disk's lock. The oldest segments make way for it first. */
static bool open_in_folder(struct vp_sink *sink, enum vp_journal_kind kind, uint64_t size,
                           struct vp_journal *journal)
{
    struct vp_journals *journals = &sink->journals;
    if (journals->missed_at && vp_own_file_must_wait(&sink->file, journals->missed_at))
        return false;
    journals->missed_at = 0;
    if (!fits_in_folder(kind, size) || !name_in_folder(sink, kind, journal->path))
        return false;
    bool may_map = journal != &journals->far && !journals->are_unattended;
    bool is_open =
        vp_own_file_make_room(&sink->file, sizeof journal->header + size) &&
        vp_journal_open(journal, journals->key, size, may_map ? VP_MAP_IF_LEASED : VP_MAP_NEVER);
    note_taken(journals);
    return is_open;
}

static bool open_near(struct vp_sink *sink, enum vp_journal_kind kind)
{
    struct vp_journals *journals = &sink->journals;
    struct vp_journal *journal = &journals->near[kind];
    uint64_t tail_size = vp_min(vp_disk_share(VP_DISK_JOURNALS) / 8, LARGEST_TAIL) / 64 * 64;
    if (journals->are_in_folder)
        return open_in_folder(sink, kind, kind == VP_JOURNAL_TAIL ? tail_size : sink->chapters.size,
                              journal);
    return journals->shared_size &&
           vp_journal_path(NULL, 0, journals->key, kind, journal->path, sizeof journal->path) &&
           vp_journal_open(journal, journals->key, journals->shared_size,
                           journals->are_unattended ? VP_MAP_NEVER : VP_MAP_EVEN_UNLEASED);
}

static void fill_near(struct vp_sink *sink, enum vp_journal_kind kind)
{
    struct vp_journal *journal = &sink->journals.near[kind];
    if (kind == VP_JOURNAL_RECENT) {
        vp_chapters_copy(&sink->chapters, sink->chapters.end, journal);
        sink->chapters.flush_at = 0;
        return;
    }
    uint64_t from = vp_max(sink->base, vp_excess(sink->used, journal->header.size));
    vp_journal_restart(journal, sink->file.segment, from);
    if (from < sink->used)
        vp_journal_add(journal, sink->bytes + (from - sink->base), sink->used - from);
    sink->flush_at = 0;
}

void vp_journals_tend(struct vp_sink *sink, int64_t now)
{
    struct vp_journals *journals = &sink->journals;
    for (int kind = 0; kind < VP_JOURNAL_KINDS; kind++) {
        struct vp_journal *journal = &journals->near[kind];
        if (journals->are_unattended)
            vp_journal_stop_mapping(journal);
        if (journal->is_open && !vp_journal_tend(journal, now)) {
            journals->open_at = now + (journal->has_failed ? OPEN_AFTER_FAILURE : OPEN_AFTER_LOSS);
            if (journals->are_in_folder)
                journals->missed_at = now;
            vp_journal_close(journal, true);
        }
    }
}

static bool is_waiting(const struct vp_journals *journals)
{
    return journals->are_in_folder && journals->missed_at;
}

void vp_journals_renew(struct vp_sink *sink)
{
    struct vp_journals *journals = &sink->journals;
    int64_t now = vp_clock_now();
    bool may_open = sink->has_segment && now >= journals->open_at;
    for (int kind = 0; kind < VP_JOURNAL_KINDS; kind++) {
        struct vp_journal *journal = &journals->near[kind];
        if (journals->are_in_folder && journal->is_open &&
            !fits_in_folder(kind, journal->header.size))
            vp_journals_close(sink, kind, true);
        if (journal->is_open || !may_open || (kind == VP_JOURNAL_RECENT && !sink->chapters.bytes))
            continue;
        if (open_near(sink, kind))
            fill_near(sink, kind);
        else
            journals->open_at = now + (is_waiting(journals) ? OPEN_AFTER_LOSS : OPEN_AFTER_FAILURE);
    }
    if (journals->are_in_folder)
        note_taken(journals);
}

void vp_journals_follow_trace(struct vp_sink *sink)
{
    struct vp_journals *journals = &sink->journals;
    for (int kind = 0; journals->are_in_folder && kind < VP_JOURNAL_KINDS; kind++) {
        struct vp_journal *journal = &journals->near[kind];
        if (journal->is_open && !is_beside_trace(sink, kind, journal))
            vp_journals_close(sink, kind, true);
    }
    journals->open_at = journals->missed_at = 0;
}

void vp_journals_flush(struct vp_sink *sink, uint64_t chapters_end)
{
    struct vp_journals *journals = &sink->journals;
    struct vp_journal *far = &journals->far;
    sink->chapters.flushed = chapters_end;
    if (journals->are_in_folder || !chapters_end)
        return;
    if (far->is_open &&
        !(fits_in_folder(VP_JOURNAL_RECENT, far->header.size) &&
          is_beside_trace(sink, VP_JOURNAL_RECENT, far) && vp_journal_tend(far, 0))) {
        journals->missed_at = vp_clock_now();
        journals->open_far_at = far->has_failed ? journals->missed_at + OPEN_FAR_AFTER_FAILURE : 0;
        vp_journal_close(far, true);
        note_taken(journals);
    } else if (far->is_open ||
               (vp_clock_now() >= journals->open_far_at &&
                open_in_folder(sink, VP_JOURNAL_RECENT, sink->chapters.size, far))) {
        vp_chapters_copy(&sink->chapters, chapters_end, far);
    }
}

void vp_journals_close(struct vp_sink *sink, enum vp_journal_kind kind, bool deletes)
{
    struct vp_journals *journals = &sink->journals;
    struct vp_journal *in_folder = journals->are_in_folder ? &journals->near[kind] : &journals->far;
    if (in_folder->is_open)
        is_beside_trace(sink, kind, in_folder); /* for its path */
    vp_journal_close(&journals->near[kind], deletes);
    if (kind == VP_JOURNAL_RECENT)
        vp_journal_close(&journals->far, deletes);
    note_taken(journals);
}
