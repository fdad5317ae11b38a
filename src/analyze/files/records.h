/* Turns a log's records, in order, into the model's processes. */
#ifndef VP_ANALYZE_FILES_RECORDS_H
#define VP_ANALYZE_FILES_RECORDS_H

#include "analyze/model/model.h"
#include "base/text.h"

#define VP_LOG_FORMAT 1
#define VP_MOST_DEVICES 256

struct vp_tally;

/* Starts zeroed but for the first two members. */
struct vp_records {
    struct vp_model *model;
    const char *path;
    struct vp_process *process; /* NULL until a record of a log has been seen */
    int64_t segment;
    struct vp_figure_reader figure_reader;
    struct vp_tally *tallies[VP_MOST_DEVICES];
};

/* What is wrong with the record, if anything, is added to `complaint`. */
void vp_records_take(struct vp_records *records, const json_t *record, struct vp_text *complaint);

/* Brings the process's figures up to date; more records may follow. */
void vp_records_settle(struct vp_records *records);
void vp_records_finish(struct vp_records *records);

/* For the `start` and `device` records, which a trace holds too. */
bool vp_start_is_of(const json_t *start, const struct vp_process *process);
void vp_start_read(const json_t *record, struct vp_process *process);
bool vp_device_read(const json_t *record,
                    struct vp_model_device *device); /* false if it has been */

#endif
