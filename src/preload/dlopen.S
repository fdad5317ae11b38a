/* dlopen and dlmopen. glibc reads their return address to learn whose RUNPATH to search, so we look
 * at the arguments and then reach the real one by a jump, as for dlsym. */
.macro stub name
    .text
    .globl \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    call vp_route_\name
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
    str x2, [sp, 32]
    bl vp_route_\name
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldr x2, [sp, 32]
    ldp x29, x30, [sp], 48
    .cfi_adjust_cfa_offset -48
    .cfi_restore x29
    .cfi_restore x30
    br x16
#endif
    .cfi_endproc
    .size \name, . - \name
.endm

    stub dlopen
    stub dlmopen

    /* For whoever looks them up in glibc's own handle. */
    .hidden glibcs_dlopen, glibcs_dlmopen
    stub glibcs_dlopen
    stub glibcs_dlmopen

    .section .note.GNU-stack, "", %progbits
