/* More kernels than support/kernels.h has. The tests give every one to NVIDIA's assembler. */
#ifndef VP_TESTS_PTX_H
#define VP_TESTS_PTX_H

#define VP_PTX_HEADER ".version 7.0\n.target sm_70\n.address_size 64\n"

/* Room for this much in each thread is more than a context starts with. */
#define VP_FRAME_BYTES 3072

/* clang-format off */

/* Stores one word, as vp_fill(word, 1, value, 0) does, so the simulator runs it too. The word goes
 * through `room` at offsets that only the launch knows, so the assembler must keep all of `room`. */
#define VP_PTX_FILL_THROUGH(space, outside, inside) \
    VP_PTX_HEADER \
    outside \
    ".visible .entry vp_fill(.param .u64 words, .param .u64 count, .param .u32 value,\n" \
    "                        .param .u64 ns) {\n" \
    inside \
    "  .reg .u64 base, at;\n" \
    "  .reg .u32 word;\n" \
    "  mov.u64 base, room;\n" \
    "  ld.param.u32 word, [value];\n" \
    "  ld.param.u64 at, [ns];\n" \
    "  add.u64 at, at, base;\n" \
    "  st." space ".u32 [at+4], word;\n" \
    "  ld.param.u64 at, [count];\n" \
    "  mad.lo.u64 at, at, 4, base;\n" \
    "  ld." space ".u32 word, [at];\n" \
    "  ld.param.u64 at, [words];\n" \
    "  st.global.u32 [at], word;\n" \
    "  ret;\n" \
    "}\n"

static const char vp_deep_stack_ptx[] =
    VP_PTX_FILL_THROUGH("local", "", "  .local .align 4 .b8 room[3072];\n");

static const char vp_large_module_ptx[] =
    VP_PTX_FILL_THROUGH("global", ".visible .global .align 4 .b8 room[67108864];\n", "");

/* Leaves `index` as the thread's number in the grid, and `threads` as the grid's size. */
#define VP_PTX_GRID \
    "  .reg .u32 block, width, lane, blocks;\n" \
    "  .reg .u64 index, threads, wide;\n" \
    "  mov.u32 block, %ctaid.x;\n" \
    "  mov.u32 width, %ntid.x;\n" \
    "  mov.u32 lane, %tid.x;\n" \
    "  mov.u32 blocks, %nctaid.x;\n" \
    "  cvt.u64.u32 wide, lane;\n" \
    "  mad.wide.u32 index, block, width, wide;\n" \
    "  mul.wide.u32 threads, blocks, width;\n"

/*   vp_grid_copy(void *to, void *from, u64 count)  copies count pieces of 16 bytes
 *   vp_grid_count(u32 *word)                       each thread adds 1 atomically
 * The simulator does not know these, so they do nothing there. */
static const char vp_grid_ptx[] =
    VP_PTX_HEADER

    ".visible .entry vp_grid_copy(.param .u64 to, .param .u64 from, .param .u64 count) {\n"
    VP_PTX_GRID
    "  .reg .u64 target, source, end, at, low, high;\n"
    "  .reg .pred past;\n"
    "  ld.param.u64 target, [to];\n"
    "  ld.param.u64 source, [from];\n"
    "  ld.param.u64 end, [count];\n"
    "next:\n"
    "  setp.ge.u64 past, index, end;\n"
    "  @past bra done;\n"
    "  mad.lo.u64 at, index, 16, source;\n"
    "  ld.global.v2.u64 {low, high}, [at];\n"
    "  mad.lo.u64 at, index, 16, target;\n"
    "  st.global.v2.u64 [at], {low, high};\n"
    "  add.u64 index, index, threads;\n"
    "  bra next;\n"
    "done:\n"
    "  ret;\n"
    "}\n"

    ".visible .entry vp_grid_count(.param .u64 word) {\n"
    "  .reg .u64 at;\n"
    "  .reg .u32 old;\n"
    "  ld.param.u64 at, [word];\n"
    "  atom.global.add.u32 old, [at], 1;\n"
    "  ret;\n"
    "}\n";
/* clang-format on */

#endif
