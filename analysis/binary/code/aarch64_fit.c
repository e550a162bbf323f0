/*
 * The AArch64 instructions that may be probed, checked against arch/arm64/kernel/probes. Left out on purpose:
 * - A step breaks an exclusive sequence, and the kernel refuses the ordered loads and stores with those.
 * - Some kernels imitate a literal load by reading the process's memory unchecked.
 * - Branch targets and pointer authentication can depend on the address, or on the branch before.
 * - Calls, which have to reach the guarded control stack too.
 * - System instructions, and all that is optional, such as SVE. Programs try those to see whether SIGILL comes.
 */
#include "analysis/binary/code/instruction_set.h"

#define PLAIN (FIT_STEPPED | FIT_PASSABLE)

/* The first that matches counts. */
static const struct form {
	uint32_t mask, bits;
	unsigned fit;
} forms[] = {
	{ 0xffffffff, 0xd503201f, FIT_PASSABLE }, /* nop */
	{ 0xffffff3f, 0xd503241f, FIT_PASSABLE }, /* bti */
	{ 0xffffff9f, 0xd503231f, FIT_PASSABLE }, /* paciasp and its like */
	{ 0xffffffe0, 0xd53bd040, PLAIN },	  /* mrs, of the thread pointer */

	{ 0x1f000000, 0x10000000, FIT_EMULATED | FIT_PASSABLE }, /* adr, adrp */
	{ 0xfc000000, 0x14000000, FIT_EMULATED },		 /* b */
	{ 0xff000010, 0x54000000, FIT_EMULATED },		 /* b.cond */
	{ 0x7c000000, 0x34000000, FIT_EMULATED },		 /* cbz, cbnz, tbz, tbnz */
	{ 0xffbffc1f, 0xd61f0000, FIT_EMULATED },		 /* br, ret */

	{ 0x1f800000, 0x11000000, PLAIN }, /* add and sub, immediate */
	{ 0x1f000000, 0x12000000, PLAIN }, /* logic and moves, immediate */
	{ 0x1f800000, 0x13000000, PLAIN }, /* bit fields */
	{ 0x7f800000, 0x13800000, PLAIN }, /* extr */
	{ 0x1e000000, 0x0a000000, PLAIN }, /* logic, add and sub, register */
	{ 0x3fe00410, 0x3a400000, PLAIN }, /* ccmp, ccmn */
	{ 0x3fe00800, 0x1a800000, PLAIN }, /* csel and its like */
	{ 0x7fe0f800, 0x1ac00800, PLAIN }, /* division, which never traps */
	{ 0x7fe0f000, 0x1ac02000, PLAIN }, /* shifts */
	{ 0x7ffff000, 0x5ac00000, PLAIN }, /* rbit, rev */
	{ 0x7ffff800, 0x5ac01000, PLAIN }, /* clz, cls */
	{ 0x7fe00000, 0x1b000000, PLAIN }, /* madd, msub */
	{ 0xff600000, 0x9b200000, PLAIN }, /* the same, widening */
	{ 0xff608000, 0x9b400000, PLAIN }, /* smulh, umulh */

	{ 0x3b000000, 0x39000000, FIT_STEPPED }, /* loads and stores with a scaled offset */
	{ 0x3b200000, 0x38000000, FIT_STEPPED }, /* with an unscaled one */
	{ 0x3b200c00, 0x38200800, FIT_STEPPED }, /* with an index */
	{ 0x7a000000, 0x28000000, FIT_STEPPED }, /* pairs */
	{ 0xfe000000, 0x6c000000, FIT_STEPPED }, /* pairs of doubles */

	{ 0x9ff80c00, 0x0f000400, PLAIN },	 /* movi */
	{ 0x9f20fc00, 0x0e201c00, PLAIN },	 /* vector logic and moves */
	{ 0xffa01fe0, 0x1e201000, PLAIN },	 /* fmov, immediate */
	{ 0xfffffc00, 0x1e7e0000, 0 },		 /* fjcvtzs */
	{ 0x7fa0fc00, 0x1e200000, FIT_STEPPED }, /* between integers and floating point */
	{ 0xffbe7c00, 0x1e204000, FIT_STEPPED }, /* fmov, fabs, fneg, fsqrt */
	{ 0xffbf7c00, 0x1e224000, FIT_STEPPED }, /* fcvt */
	{ 0xffa00c00, 0x1e200800, FIT_STEPPED }, /* fadd and its like */
	{ 0xffa0fc07, 0x1e202000, FIT_STEPPED }, /* fcmp */
	{ 0xff800000, 0x1f000000, FIT_STEPPED }, /* fmadd and its like */
};

unsigned aarch64_fit(const uint8_t *code, const struct instruction *instruction)
{
	if (instruction->vaddr % sizeof(uint32_t))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if ((word_of(code) & forms[i].mask) == forms[i].bits)
			return forms[i].fit;
	return 0;
}
