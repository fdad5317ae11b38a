/* The files of one process: STEM.jsonl and STEM.trace, and their older segments, which add .N. */
#ifndef VP_ANALYZE_FAMILY_H
#define VP_ANALYZE_FAMILY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

struct vp_member {
    char *path;
    size_t stem_length;
    bool is_trace;
    uint64_t segment; /* UINT64_MAX for the one being written */
    time_t modified;
};

/* Those of one stem lie together: the log's, oldest first, then the trace's. */
struct vp_members {
    struct vp_member *of;
    size_t count;
};

/* Fills in all but `modified`, and keeps the path. False if the name is none of ours. */
bool vp_member_name(char *path, struct vp_member *member);

/* A folder's plain files, and with `like`, only those of its stem. False, with errno, on failure.
 */
bool vp_members_list(const char *folder, const struct vp_member *like, struct vp_members *members);
void vp_members_free(struct vp_members *members);

/* How many from `first` on share its stem. */
size_t vp_family_size(const struct vp_members *members, size_t first);

#endif
