/* A 32-bit program that calls getpid 200,000 times. */
        .globl _start
_start: mov $200000, %esi
1:      mov $20, %eax
        int $0x80
        dec %esi
        jnz 1b
        mov $1, %eax
        xor %ebx, %ebx
        int $0x80

        .section .note.GNU-stack, "", @progbits
