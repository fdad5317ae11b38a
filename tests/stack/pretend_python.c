/* Exports what an interpreter would, as -D options describe it, and runs nothing. */
#include <stddef.h>

#ifdef VERSION_NUMBER
const unsigned long Py_Version = VERSION_NUMBER;
#endif

#ifdef VERSION_TEXT
const char *Py_GetVersion(void);
const char *Py_GetVersion(void)
{
    return VERSION_TEXT;
}
#endif

#ifdef MARK
char MARK;
#endif

#ifdef CODE_SIZE
char PyGILState_GetThisThreadState, Py_IsFinalizing, _Py_IsFinalizing, PyCode_Addr2Line;
char PyType_Type, PyUnicode_Type, PyBytes_Type;
const void *PyCode_Type[] = {NULL, &PyType_Type, NULL, NULL, (void *)CODE_SIZE};
_Alignas(8) char _PyRuntime[4096] = "xdebugpy";
#endif

int main(void)
{
    return 0;
}
