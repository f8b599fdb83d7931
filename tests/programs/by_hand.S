/* x86-64 functions with unusual unwind data, or none. Each calls the function in %rdi once. */
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

        .text
/* The frame address is in a callee-saved register, and the stack pointer is no guide. */
FUNCTION(by_register)
        .cfi_startproc
        push %r13
        .cfi_def_cfa_offset 16
        .cfi_offset %r13, -16
        lea 16(%rsp), %r13
        .cfi_def_cfa %r13, 0
        and $-256, %rsp
        call *%rdi
        lea -16(%r13), %rsp
        .cfi_def_cfa %rsp, 16
        pop %r13
        .cfi_def_cfa_offset 8
        .cfi_restore %r13
        ret
        .cfi_endproc
END(by_register)

/* The frame address is rsp + (5 << 4) - 16, which only the sampler can evaluate. */
FUNCTION(by_expression)
        .cfi_startproc
        sub $56, %rsp
        .cfi_escape 0x0f, 8, 0x77, 0, 0x35, 0x34, 0x24, 0x22, 0x40, 0x1c
        call *%rdi
        add $56, %rsp
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
END(by_expression)

/* Its FDE comes before those of functions at lower addresses. */
        .section .text.late, "ax"
FUNCTION(remembered)
        .cfi_startproc
        sub $24, %rsp
        .cfi_def_cfa_offset 32
        test %rdi, %rdi
        jnz 1f
        .cfi_remember_state
        add $24, %rsp
        .cfi_def_cfa_offset 8
        ret
1:      .cfi_restore_state
        call *%rdi
        add $24, %rsp
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
END(remembered)

        .text
/* Says that its caller's frame is below its own. */
FUNCTION(wrong)
        .cfi_startproc
        sub $8, %rsp
        .cfi_def_cfa_offset -64
        call *%rdi
        add $8, %rsp
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
END(wrong)

/* An FDE of no length, and then no data at all. The code itself tells the rule. */
        .cfi_startproc
        .cfi_endproc
FUNCTION(bare)
        push %rbx
        push %rbp
        sub $40, %rsp
        xor %ebp, %ebp
        call *%rdi
        add $40, %rsp
        pop %rbp
        pop %rbx
        ret
END(bare)

/* No data, and code that does not tell. Its neighbour's rule would find the planted address. */
FUNCTION(opaque)
        mov $40, %eax
        sub %rax, %rsp
        lea by_register + 8(%rip), %rax
        mov %rax, (%rsp)
        call *%rdi
        mov $40, %eax
        add %rax, %rsp
        ret
END(opaque)

/* Runs the function on the stack that ends at %rsi, where it is to return to 0. */
FUNCTION(switch_stack)
        .cfi_startproc
        mov %rsi, %rsp
        .cfi_undefined %rip
        push $0
        jmp *%rdi
        .cfi_endproc
END(switch_stack)

        .section .note.GNU-stack, "", @progbits
