/* Unusual ways into a block. Each function takes some of its paths and leaves others. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef FACTOR
#define FACTOR 59
#endif
#define KEEP extern "C" __attribute__((noinline))

static volatile long sink;
static jmp_buf saved;

#define CASE(n)                                                                                                        \
	case n:                                                                                                        \
		sink = sink + n;                                                                                       \
		break;
#define CASES(n) CASE(n##0) CASE(n##1) CASE(n##2) CASE(n##3) CASE(n##4) CASE(n##5) CASE(n##6) CASE(n##7)

/* The bound of its table has the top bit of its byte set, and the next table follows. */
KEEP void long_switch(const unsigned char *code)
{
	switch (*code) {
		CASES(00) CASES(03) CASES(06) CASES(011) CASES(014) CASES(017) CASES(021)
	}
}

KEEP void falling_cases(int n)
{
	switch (n) {
	case 0:
		sink = sink * 3;
		/* fall through */
	case 1:
		sink = sink + 5;
		/* fall through */
	case 2:
		sink = sink ^ 9;
		break;
	case 3:
		sink = sink - 7;
		/* fall through */
	case 4:
		sink = sink * 11;
		break;
	case 5:
		abort();
	case 6:
		sink = sink | 64;
	}
}

/* The labels are fallen into as well, so no code is left over to show that the jump is there. */
KEEP void threaded(int n)
{
	static void *volatile next;

	next = n & 1 ? &&second : &&third;
	if (n > 100)
		goto *next;
	sink = sink * 13;
second:
	sink = sink + 17;
third:
	for (int i = 0; i < 4; i++)
		sink = sink ^ 19;
}

KEEP void interpret(const char *code)
{
	static void *const steps[] = { &&stop, &&add, &&multiply, &&negate };

	goto *steps[*code++ & 3];
add:
	sink = sink + 1;
	goto *steps[*code++ & 3];
multiply:
	sink = sink * 23;
	goto *steps[*code++ & 3];
negate:
	sink = -sink;
	goto *steps[*code++ & 3];
stop:;
}

KEEP void leap(int n)
{
	if (n)
		longjmp(saved, n);
}

KEEP void twice(int n)
{
	if (setjmp(saved)) {
		sink = sink + 29;
		return;
	}
	leap(n);
	puts("no leap");
}

KEEP void by_assembly(int n)
{
#ifdef __x86_64__
	asm goto("test %0, %0; jnz %l1" : : "r"(n) : "cc" : over);
#else
	asm goto("cbnz %w0, %l1" : : "r"(n) : : over);
#endif
	sink = sink * 31;
over:
	sink = sink + 37;
}

KEEP void raise_if(int n)
{
	if (n == 1)
		throw n;
	if (n == 2)
		throw "text";
}

KEEP void catches(int n)
{
	try {
		raise_if(n);
		sink = sink + 41;
	} catch (int) {
		sink = sink + 43;
	} catch (const char *text) {
		puts(text);
	}
}

KEEP void *allocates(size_t size)
{
	long *memory = (long *)malloc(size);

	if (!memory) {
		sink = 47;
		return NULL;
	}
	*memory = sink;
	return memory;
}

KEEP void die()
{
	puts("dying");
	abort();
}

KEEP void checks(int n)
{
	if (n > 50)
		die();
	sink = sink + n;
}

KEEP void sorts(int a, int b)
{
	if (a > 3) {
		if (b > 4)
			sink = 53;
		else
			sink = sink * FACTOR;
	}
}

#define FUNCTION(name, body)                                                                                           \
	extern "C" long name(long);                                                                                    \
	asm(".text\n.type " #name ", %function\n" #name ":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " #name      \
	    ", . - " #name)

#ifdef __x86_64__
FUNCTION(holds_data, "lea 1f(%rip), %rax; mov (%rax), %eax; ret; 1: .byte 0x50, 0x74, 0x01, 0x51, 0xc3");
FUNCTION(data_after_call,
	 "mov 1f(%rip), %eax; test %edi, %edi; jz 2f; ret; 2: call die; 1: .byte 0x74, 0x01, 0x50, 0xc3");
FUNCTION(splits_instruction, "xor %eax, %eax; test %edi, %edi; jnz 1f + 1; 1: mov $0x90909090, %eax; ret");
FUNCTION(computes_jump, "lea 1f(%rip), %rax; imul $3, %rdi; add %rdi, %rax; test %edi, %edi; js 1f; jmp *%rax;"
			"1: inc %rdi; inc %rdi; inc %rdi; mov %rdi, %rax; ret");
FUNCTION(is_entered_late, "add $1, %rdi; .Llate: lea 2(%rdi), %rax; ret");
FUNCTION(enters_late, "jmp .Llate");
#else
FUNCTION(holds_data, "ldr w0, 1f; ret; 1: .word 0x91000400");
FUNCTION(data_after_call, "mov x1, x0; ldr w0, 1f; cbz x1, 2f; ret; 2: bl die; 1: .word 0xb4000020, 0x91000400");
FUNCTION(splits_instruction, "ret");
FUNCTION(computes_jump,
	 "adr x1, 1f; add x1, x1, x0, lsl 2; tbnz x0, 63, 1f; br x1; 1: add x0, x0, 1; add x0, x0, 1; ret");
FUNCTION(is_entered_late, "add x0, x0, 1; .Llate: add x0, x0, 2; ret");
FUNCTION(enters_late, "b .Llate");
FUNCTION(exclusive, "1: ldxr x1, [x0]; cbz x1, 2f; add x1, x1, 1; stxr w2, x1, [x0]; cbnz w2, 1b; 2: ret");
#endif

FUNCTION(restartable, ".Lsequence: nop; ret\n.pushsection __rseq_cs, \"aw\"\n.balign 32\n"
		      ".quad 0, .Lsequence, 1, .Lsequence\n.popsection");

int main(int one, char **)
{
	falling_cases(one);
	falling_cases(one + 3);
	threaded(one + 100);
	interpret(one ? "\1\2\1" : "\3");
	long_switch((const unsigned char *)"\213");
	twice(one);
	by_assembly(one);
	catches(one);
	free(allocates(one * 64));
	checks(one);
	sorts(one + 3, one + 4);
	printf("%ld %ld %ld %ld %ld %ld\n", sink, holds_data(one), data_after_call(one), splits_instruction(one),
	       computes_jump(one), enters_late(one));
	return one > 5 ? (int)is_entered_late(one) : 0;
}
