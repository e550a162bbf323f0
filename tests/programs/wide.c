/*
 * Keeps a CPU busy all over 8 MiB of text until it is killed, like a large server: 16384 functions of 512 bytes, of
 * which the one of rank N runs about 1/N as often as the hottest.
 */
#include <stdint.h>

#define FUNCTION_BITS 14
#define FUNCTION_BYTES 512

#ifdef __aarch64__
#define STEP "mul x0, x0, x0"
#else
#define STEP "imul %rax, %rax"
#endif

/* Each step is 4 bytes, and waits for the one before, so that samples fall on all of them. */
__asm__(".pushsection .text\n"
	".macro function\n"
	".type function_\\@, %function\n"
	"function_\\@:\n"
	".rept 127\n" STEP "\n.endr\n"
	"ret\n"
	".size function_\\@, . - function_\\@\n"
	".balign 512\n"
	".endm\n"
	".balign 512\n"
	"functions:\n"
	".rept 1 << 14\nfunction\n.endr\n"
	".popsection\n");
extern const char functions[];

int main(void)
{
	for (uint64_t random = 1;;) {
		random = random * 6364136223846793005u + 1442695040888963407u;

		/* Each power of two of ranks gets the same share; an odd factor scatters the ranks over the text. */
		uint32_t octave = 1u << (random >> 48) % FUNCTION_BITS;
		uint32_t rank = octave + (random >> 24) % octave;
		uint32_t index = rank * 40503 % (1u << FUNCTION_BITS);

		((void (*)(void))(functions + index * FUNCTION_BYTES))();
	}
}
