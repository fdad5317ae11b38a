/* The socket through which `vrampool trim`, `sleep` and `wake` reach the process. */
#ifndef VP_RUNTIME_SERVICE_CONTROL_H
#define VP_RUNTIME_SERVICE_CONTROL_H

/* Once. A failure is only a debug message: the command explains it to whoever needs the socket. */
void vp_control_start(void);

/* Never in a child. It does not wait for a request that is under way. */
void vp_control_stop(void);

#endif
