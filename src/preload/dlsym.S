/* glibc reads dlsym's return address to learn the caller's scope, so we must reach the real one by
 * a jump. C cannot promise that. */
.macro stub name
    .text
    .globl \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    mov (%rsp), %rdx
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call vp_route_\name
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    test %rax, %rax
    jz 1f
    jmp *%rax
1:  mov %rdx, %rax
    ret
#elif defined(__aarch64__)
    hint 34 /* bti c */
    stp x29, x30, [sp, -32]!
    .cfi_adjust_cfa_offset 32
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    stp x0, x1, [sp, 16]
    mov x2, x30
    bl vp_route_\name
    mov x16, x0
    mov x17, x1
    ldp x0, x1, [sp, 16]
    ldp x29, x30, [sp], 32
    .cfi_adjust_cfa_offset -32
    .cfi_restore x29
    .cfi_restore x30
    cbz x16, 1f
    br x16
1:  mov x0, x17
    ret
#endif
    .cfi_endproc
    .size \name, . - \name
.endm

    stub dlsym

    /* For whoever looks it up in glibc's own handle. */
    .hidden glibcs_dlsym
    stub glibcs_dlsym

    .section .note.GNU-stack, "", %progbits
