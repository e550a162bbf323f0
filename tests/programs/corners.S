/* x86-64 code that a tracer easily gets wrong. */
	.globl _start
	.text
_start:	mov $10, %ecx
tight:	loop tight
hop:	jmp landing
landing:
	lea -64(%rsp), %rdi
	mov $20, %ecx
fill:	rep stosb
leap:	jmp edge
	.balign 4096
	.skip 4096 - 4
edge:	nop
across:	movabs $0x100000000, %rax
	mov $231, %eax
	xor %edi, %edi
leave:	jmp exit
exit:	syscall
