/* The orders of events that only racing threads can bring about. tests/runtime has the rest. */
#include "ledger/handles.h"
#include "support/suite.h"

enum {
    VALUE = 77,
    X = 0x1000
};

static struct vp_account account;

static void book(void *self, int device, const struct vp_change *change)
{
    ck_assert_int_eq(device, 0);
    vp_account_apply(self, change);
}

static struct vp_handles handles = {.book = book, .self = &account};

static void release(void)
{
    vp_handles_finish_release(&handles, vp_handles_begin_release(&handles, VALUE), true);
}

START_TEST(a_value_recurs_before_its_release_is_settled)
{
    vp_handles_create(&handles, VALUE, 0, 8, NULL);
    struct vp_handle *old = vp_handles_begin_release(&handles, VALUE);
    vp_handles_create(&handles, VALUE, 0, 2, NULL);
    vp_handles_finish_release(&handles, old, true);
    ck_assert(account.gauges.owned == 2 && account.peaks.owned == 8);
    release();
    ck_assert(account.gauges.owned == 0 && account.window_counts.frees == 2);
}
END_TEST

START_TEST(a_value_recurs_while_its_memory_is_still_mapped)
{
    vp_handles_create(&handles, VALUE, 0, 8, NULL);
    vp_handles_map(&handles, VALUE, X, 8);
    release();
    vp_handles_create(&handles, VALUE, 0, 2, NULL);
    ck_assert_uint_eq(account.gauges.owned, 10);
    vp_handles_finish_unmap(&handles, vp_handles_begin_unmap(&handles, X, 8), true);
    ck_assert_uint_eq(account.gauges.owned, 2);
}
END_TEST

START_TEST(refused_calls_change_no_figure)
{
    vp_handles_create(&handles, VALUE, 0, 8, NULL);
    vp_handles_map(&handles, VALUE, X, 8);
    struct vp_account before = account;
    struct vp_handle *handle = vp_handles_begin_release(&handles, VALUE);
    struct vp_mapping *mappings = vp_handles_begin_unmap(&handles, X, 4);
    vp_handles_finish_release(&handles, handle, false);
    vp_handles_finish_unmap(&handles, mappings, false);
    ck_assert_mem_eq(&account, &before, sizeof account);
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, a_value_recurs_before_its_release_is_settled);
    tcase_add_test(tests, a_value_recurs_while_its_memory_is_still_mapped);
    tcase_add_test(tests, refused_calls_change_no_figure);
}
