/* The files of one process: STEM.jsonl and STEM.trace, and their older segments, which add .N. */
#ifndef VP_ANALYZE_FILES_FILE_SET_H
#define VP_ANALYZE_FILES_FILE_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

struct vp_member {
    char *path;
    size_t stem_length;
    bool is_trace;
    bool is_live;     /* its name has no number, so it is the one being written */
    uint64_t segment; /* by its name, where the live one's is UINT64_MAX, until it is identified */
    time_t modified;
    size_t file_set; /* the same for the files of one process */

    /* From its start record, once it is identified; else NULL and 0. */
    char *run_id, *time, *host;
    int64_t pid;
    uint64_t key;
};

/* Those of one file set lie together: the log's, oldest first, then the trace's. */
struct vp_members {
    struct vp_member *of;
    size_t count;
};

/* Fills in what the name tells, and keeps the path. False if the name is none of ours. */
bool vp_member_name(char *path, struct vp_member *member);

/* A folder's plain files, and with `like`, only those of its stem. False, with errno, on failure.
 */
bool vp_members_list(const char *folder, const struct vp_member *like, struct vp_members *members);
void vp_member_free(struct vp_member *member);
void vp_members_free(struct vp_members *members);

/* How many from `first` on share its file set. */
size_t vp_file_set_size(const struct vp_members *members, size_t first);

#endif
