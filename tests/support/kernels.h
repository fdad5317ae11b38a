/* Test kernels for one thread. A GPU compiles this text; the simulator knows them by name.
 *
 *   vp_spin(u64 ns)
 *   vp_fill(u32 *dst, u64 count, u32 value, u64 delay_ns)  waits, then stores count words
 *   vp_sum(u32 *src, u64 count, u64 *out, u64 delay_ns)    waits, then adds count words up
 *   vp_signal_wait(u32 *mine, u32 *theirs)                 sets *mine to 1; ends once *theirs is
 * set
 */
#ifndef VP_TESTS_KERNELS_H
#define VP_TESTS_KERNELS_H

/* clang-format off */
#define VP_PTX_DELAY \
    "  .reg .u64 now, until;\n" \
    "  .reg .pred more;\n" \
    "  ld.param.u64 until, [ns];\n" \
    "  mov.u64 now, %globaltimer;\n" \
    "  add.u64 until, until, now;\n" \
    "delay:\n" \
    "  mov.u64 now, %globaltimer;\n" \
    "  setp.lt.u64 more, now, until;\n" \
    "  @more bra delay;\n"

/* Runs the body once for each word, whose address is in `at`. */
#define VP_PTX_EACH_WORD(body) \
    "  .reg .u64 at, left;\n" \
    "  ld.param.u64 at, [words];\n" \
    "  ld.param.u64 left, [count];\n" \
    "next:\n" \
    "  setp.ne.u64 more, left, 0;\n" \
    "  @!more bra done;\n" \
    body \
    "  add.u64 at, at, 4;\n" \
    "  sub.u64 left, left, 1;\n" \
    "  bra next;\n" \
    "done:\n"

static const char vp_kernels_ptx[] =
    ".version 7.0\n"
    ".target sm_70\n"
    ".address_size 64\n"

    ".visible .entry vp_spin(.param .u64 ns) {\n"
    VP_PTX_DELAY
    "  ret;\n"
    "}\n"

    ".visible .entry vp_fill(.param .u64 words, .param .u64 count, .param .u32 value,\n"
    "                        .param .u64 ns) {\n"
    "  .reg .u32 word;\n"
    "  ld.param.u32 word, [value];\n"
    VP_PTX_DELAY
    VP_PTX_EACH_WORD("  st.volatile.global.u32 [at], word;\n")
    "  ret;\n"
    "}\n"

    ".visible .entry vp_sum(.param .u64 words, .param .u64 count, .param .u64 out,\n"
    "                       .param .u64 ns) {\n"
    "  .reg .u64 word, sum;\n"
    "  mov.u64 sum, 0;\n"
    VP_PTX_DELAY
    VP_PTX_EACH_WORD("  ld.volatile.global.u32 word, [at];\n"
                     "  add.u64 sum, sum, word;\n")
    "  ld.param.u64 at, [out];\n"
    "  st.global.u64 [at], sum;\n"
    "  ret;\n"
    "}\n"

    ".visible .entry vp_signal_wait(.param .u64 mine, .param .u64 theirs) {\n"
    "  .reg .u64 at;\n"
    "  .reg .u32 flag;\n"
    "  .reg .pred more;\n"
    "  ld.param.u64 at, [mine];\n"
    "  mov.u32 flag, 1;\n"
    "  st.release.sys.global.u32 [at], flag;\n"
    "  ld.param.u64 at, [theirs];\n"
    "poll:\n"
    "  ld.acquire.sys.global.u32 flag, [at];\n"
    "  setp.eq.u32 more, flag, 0;\n"
    "  @more bra poll;\n"
    "  ret;\n"
    "}\n";
/* clang-format on */

#endif
