/* The mangled names of the functions that we hook in PyTorch. The assembler reads this too. */
#ifndef VP_PRELOAD_PYTORCH_NAMES_H
#define VP_PRELOAD_PYTORCH_NAMES_H

#define VP_REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define VP_REPORT_ERROR "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define VP_SAVE_STATE "_ZN2at16ThreadLocalStateC1Ev"

/* record_function_enter_new, with each ABI of std::string, and with std::optional or c10's. */
/* clang-format off */
#define VP_ENTER_RANGE_VARIANTS(X) \
    X(0, _ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E) \
    X(1, _ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKN3c108optionalIS7_EE) \
    X(2, _ZN5torch8autograd8profiler25record_function_enter_newERKSsRKSt8optionalISsE) \
    X(3, _ZN5torch8autograd8profiler25record_function_enter_newERKSsRKN3c108optionalISsEE)
/* clang-format on */

#endif
