/* Reads a Python pickle as plain data. Nothing in it is ever run, and what it shares stays shared:
 * the values may form cycles, so walk them only to a fixed depth. */
#ifndef VP_ANALYZE_FORMATS_PICKLE_H
#define VP_ANALYZE_FORMATS_PICKLE_H

#include "analyze/formats/formats.h"

enum vp_pickle_type {
    VP_PICKLE_OTHER,   /* None, a real, an integer past 64 bits, or what is not there */
    VP_PICKLE_INTEGER, /* or a boolean */
    VP_PICKLE_TEXT,
    VP_PICKLE_LIST, /* or a tuple or a set */
    VP_PICKLE_DICT
};

/* A value's index. 0 is one of type VP_PICKLE_OTHER. */
typedef uint32_t vp_pickled;

struct vp_pickle_value {
    enum vp_pickle_type type;
    uint32_t count; /* of bytes or items; a dict's keys and values alternate */
    union {
        int64_t integer;
        const char *text; /* in the content, without an end mark */
        vp_pickled *items;
    };
};

struct vp_pickle {
    struct vp_pickle_value *values;
    uint32_t count;
    vp_pickled root;
};

/* False, with the cause among the model's problems. Free it either way. */
bool vp_pickle_read(struct vp_content content, struct vp_model *model, struct vp_pickle *pickle);
void vp_pickle_free(struct vp_pickle *pickle);

/* Each takes a value of any type, and finds nothing in one of the wrong type. */
vp_pickled vp_pickle_get(const struct vp_pickle *pickle, vp_pickled dict, const char *key);
uint32_t vp_pickle_length(const struct vp_pickle *pickle, vp_pickled list);
vp_pickled vp_pickle_item(const struct vp_pickle *pickle, vp_pickled list, uint32_t index);
bool vp_pickle_is(const struct vp_pickle *pickle, vp_pickled value, const char *text);

/* VP_UNKNOWN unless the key has an integer from 0 up. */
int64_t vp_pickle_figure(const struct vp_pickle *pickle, vp_pickled dict, const char *key);

#endif
