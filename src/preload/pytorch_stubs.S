/* record_function_enter_new returns a C++ object through a hidden pointer, which C cannot pass on.
 * So these stubs save the arguments, call vp_route_range, and jump to the original. */
#include "preload/pytorch_names.h"

    .macro stub variant, symbol
    .text
    .globl vp_hook_enter_range_\variant
    .type vp_hook_enter_range_\variant, %function
    .symver vp_hook_enter_range_\variant, \symbol\()@VRAMPOOL_HOOKS
    .p2align 4
vp_hook_enter_range_\variant:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov %rsi, %rdi
    mov $\variant, %esi
    call vp_route_range
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
#elif defined(__aarch64__)
    hint 34 /* bti c */
    stp x29, x30, [sp, -48]!
    .cfi_adjust_cfa_offset 48
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    stp x0, x1, [sp, 16]
    str x8, [sp, 32]
    mov w1, \variant
    bl vp_route_range
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldr x8, [sp, 32]
    ldp x29, x30, [sp], 48
    .cfi_adjust_cfa_offset -48
    .cfi_restore x29
    .cfi_restore x30
    br x16
#endif
    .cfi_endproc
    .size vp_hook_enter_range_\variant, . - vp_hook_enter_range_\variant
    .endm

#define STUB(variant, symbol) stub variant, symbol;
VP_ENTER_RANGE_VARIANTS(STUB)

    .section .note.GNU-stack, "", %progbits
