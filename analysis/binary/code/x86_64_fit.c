/*
 * The x86-64 instructions that may be probed, checked against arch/x86/kernel/uprobes.c. Left out on purpose:
 * - pushf, popf and syscall show or change the trap flag, and a move to ss delays the trap.
 * - syscall and the x87 instructions record the address of the kernel's copy.
 * - A string instruction with rep traps after its first round.
 * - call does not reach the shadow stack before Linux 7.2.
 * - VEX and EVEX opcodes are taken for the branches or the NOP that share their byte, as is xchg %r8, %rax.
 * - Long NOPs are turned into calls of a trampoline, which a forked child lacks on some 6.18 kernels.
 * - The kernel refuses lock, most segment prefixes, and traps.
 */
#include <Zydis/Zydis.h>

#include "analysis/binary/code/instruction_set.h"

#define PLAIN(name) [ZYDIS_MNEMONIC_##name] = (FIT_STEPPED | FIT_PASSABLE)
#define MAY_STOP(name) [ZYDIS_MNEMONIC_##name] = FIT_STEPPED
#define CONDITION(name) PLAIN(CMOV##name), PLAIN(SET##name), [ZYDIS_MNEMONIC_J##name] = FIT_EMULATED
#define SCALAR(name) MAY_STOP(name##SS), MAY_STOP(name##SD)

/* The best that a mnemonic can be. Every x86-64 processor has all of these, or takes them for a NOP. */
/* clang-format off */
static const uint8_t fits[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
	PLAIN(MOV), PLAIN(MOVZX), PLAIN(MOVSX), PLAIN(MOVSXD), PLAIN(LEA), PLAIN(CDQE), PLAIN(CDQ), PLAIN(CQO),
	PLAIN(ADD), PLAIN(ADC), PLAIN(SUB), PLAIN(SBB), PLAIN(CMP), PLAIN(INC), PLAIN(DEC), PLAIN(NEG),
	PLAIN(AND), PLAIN(OR), PLAIN(XOR), PLAIN(NOT), PLAIN(TEST), PLAIN(IMUL), PLAIN(MUL),
	PLAIN(SHL), PLAIN(SHR), PLAIN(SAR), PLAIN(ROL), PLAIN(ROR), PLAIN(BSWAP),
	PLAIN(BT), PLAIN(BTS), PLAIN(BTR), PLAIN(BTC), PLAIN(BSF), PLAIN(BSR), PLAIN(TZCNT),
	CONDITION(O), CONDITION(NO), CONDITION(B), CONDITION(NB), CONDITION(Z), CONDITION(NZ), CONDITION(BE),
	CONDITION(NBE), CONDITION(S), CONDITION(NS), CONDITION(P), CONDITION(NP), CONDITION(L), CONDITION(NL),
	CONDITION(LE), CONDITION(NLE),

	PLAIN(MOVD), PLAIN(MOVQ), PLAIN(MOVSS), PLAIN(MOVSD), PLAIN(MOVAPS), PLAIN(MOVAPD), PLAIN(MOVUPS),
	PLAIN(MOVUPD), PLAIN(MOVDQA), PLAIN(MOVDQU), PLAIN(PXOR), PLAIN(XORPS), PLAIN(XORPD), PLAIN(ANDPS),
	PLAIN(ANDPD), PLAIN(PCMPEQD), PLAIN(PSHUFD), PLAIN(UNPCKLPD), PLAIN(PUNPCKLQDQ),
	/* A program can ask for floating-point exceptions. */
	SCALAR(ADD), SCALAR(SUB), SCALAR(MUL), SCALAR(DIV), SCALAR(MIN), SCALAR(MAX), SCALAR(SQRT), SCALAR(COMI),
	SCALAR(UCOMI), SCALAR(CVTSI2), MAY_STOP(CVTSS2SD), MAY_STOP(CVTSD2SS), MAY_STOP(CVTTSS2SI), MAY_STOP(CVTTSD2SI),

	MAY_STOP(PUSH), MAY_STOP(POP), MAY_STOP(JMP), MAY_STOP(RET), MAY_STOP(UD2),
	[ZYDIS_MNEMONIC_ENDBR64] = FIT_LAST_RESORT | FIT_PASSABLE,
	[ZYDIS_MNEMONIC_NOP] = FIT_PASSABLE,
};
/* clang-format on */

static bool is_ordinary(ZydisRegister name)
{
	switch (ZydisRegisterGetClass(name)) {
	case ZYDIS_REGCLASS_GPR8:
	case ZYDIS_REGCLASS_GPR16:
	case ZYDIS_REGCLASS_GPR32:
	case ZYDIS_REGCLASS_GPR64:
	case ZYDIS_REGCLASS_XMM:
	case ZYDIS_REGCLASS_FLAGS:
	case ZYDIS_REGCLASS_IP:
		return true;
	default:
		return name == ZYDIS_REGISTER_MXCSR;
	}
}

static bool has_usual_prefixes(const ZydisDecodedInstruction *decoded, const struct instruction *instruction)
{
	const bool leaves = instruction->flow == FLOW_RETURN || instruction->flow == FLOW_INDIRECT_JUMP;

	for (size_t i = 0; i < decoded->raw.prefix_count; i++) {
		const uint8_t prefix = decoded->raw.prefixes[i].value;
		bool is_usual;

		if (prefix == 0xf2 || prefix == 0xf3) /* part of the opcode, or as in `rep ret` and `bnd jmp` */
			is_usual = decoded->raw.prefixes[i].type == ZYDIS_PREFIX_TYPE_MANDATORY || leaves;
		else if (prefix == 0x66 || prefix == 0x64) /* processors disagree on what a branch of 16 bits does */
			is_usual = instruction->flow == FLOW_NEXT;
		else /* REX, which the kernel's decoder expects last */
			is_usual = (prefix & 0xf0) == 0x40 && i + 1 == decoded->raw.prefix_count;
		if (!is_usual)
			return false;
	}
	return true;
}

unsigned x86_64_fit(const uint8_t *code, const struct instruction *instruction)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	/* The push of a register, with which most functions start. */
	if ((code[instruction->size - 1] & 0xf8) == 0x50 && instruction->size == 1 + (code[0] == 0x41))
		return FIT_EMULATED;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, instruction->size, &decoded, operands)) ||
	    decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || decoded.meta.category == ZYDIS_CATEGORY_STRINGOP ||
	    decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return 0;

	unsigned fit = instruction->flow == FLOW_JUMP ? FIT_EMULATED : fits[decoded.mnemonic];

	for (size_t i = 0; i < decoded.operand_count && decoded.mnemonic != ZYDIS_MNEMONIC_NOP; i++) {
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER && !is_ordinary(operands[i].reg.value))
			return 0;
		if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY && operands[i].mem.type != ZYDIS_MEMOP_TYPE_AGEN)
			fit &= ~FIT_PASSABLE;
	}
	return has_usual_prefixes(&decoded, instruction) ? fit : fit & FIT_PASSABLE;
}
