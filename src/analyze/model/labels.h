/* Figures as people read them. An unknown one is "-". */
#ifndef VP_ANALYZE_MODEL_LABELS_H
#define VP_ANALYZE_MODEL_LABELS_H

#include <stdint.h>

struct vp_label {
    char text[40];
};

struct vp_label vp_label_bytes(int64_t bytes);    /* "8.48 GiB" */
struct vp_label vp_label_count(int64_t count);    /* "12,345" */
struct vp_label vp_label_seconds(double seconds); /* "250 ms", "12.4 s", "3 h 05 min" */
struct vp_label vp_label_percent(double percent); /* "98.2%"; 0 and 100 only when exact */
struct vp_label vp_label_rate(double gb_s);       /* "24.8 GB/s" */
struct vp_label vp_label_cuda(int64_t version);   /* "13.0", from 13000 */

#endif
