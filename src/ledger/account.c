#include "ledger/account.h"

void vp_account_set_tensors(struct vp_account *account, uint64_t tensor_bytes,
                            uint64_t reserved_bytes)
{
    account->gauges.tensor = tensor_bytes;
    account->gauges.framework_cached = vp_excess(reserved_bytes, tensor_bytes);
    account->peaks.tensor = vp_max(account->peaks.tensor, tensor_bytes);
    account->window_peaks.tensor = vp_max(account->window_peaks.tensor, tensor_bytes);
}

void vp_account_start_window(struct vp_account *account)
{
    account->window_counts = (struct vp_memory_counts){0};
    account->window_peaks = (struct vp_peaks){0};
    vp_peaks_raise(&account->window_peaks, &account->gauges);
}
