#ifndef VP_PRELOAD_LOOKUP_H
#define VP_PRELOAD_LOOKUP_H

/* Returned in two registers. */
struct vp_route {
    void *jump_to; /* a dlsym that is to answer as if the program had called it; or NULL */
    void *answer;
};

/* Called by the stubs in dlsym.S. */
struct vp_route vp_route_dlsym(void *handle, const char *name, const void *caller);
struct vp_route vp_route_glibcs_dlsym(void *handle, const char *name, const void *caller);

#endif
