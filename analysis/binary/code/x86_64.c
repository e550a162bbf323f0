/* x86-64, through Zydis. */
#include <Zydis/Zydis.h>

#include "analysis/binary/code/instruction_set.h"

static ZydisDecoder minimal_decoder, full_decoder;

__attribute__((constructor)) static void set_up_decoders(void)
{
	ZydisDecoderInit(&full_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	minimal_decoder = full_decoder;
	ZydisDecoderEnableMode(&minimal_decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
	const bool direct = decoded->raw.imm[0].is_relative;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_RET:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return FLOW_STOP;
	default:
		return direct ? FLOW_BRANCH : FLOW_NEXT;
	}
}

static struct instruction decode(const uint8_t *code, size_t size, uint64_t vaddr)
{
	ZydisDecodedInstruction decoded;

	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&minimal_decoder, NULL, code, size, &decoded)))
		return (struct instruction){ .vaddr = vaddr, .size = 1, .flow = FLOW_INVALID };

	struct instruction instruction = {
		.vaddr = vaddr,
		.size = decoded.length,
		.flow = flow_of(&decoded),
		/* Some linkers pad with zeroes, which decode as an addition that no compiler writes. */
		.padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3 ||
			   (!code[0] && !code[1]),
	};

	if (decoded.raw.imm[0].is_relative)
		instruction.target = vaddr + decoded.length + decoded.raw.imm[0].value.u;
	else if (decoded.raw.disp.size && decoded.raw.modrm.offset && !decoded.raw.modrm.mod &&
		 decoded.raw.modrm.rm == 5)
		instruction.target = vaddr + decoded.length + (uint64_t)decoded.raw.disp.value;
	return instruction;
}

static uint32_t register_place(ZydisRegister name)
{
	const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? whole - ZYDIS_REGISTER_RAX : PLACE_NONE;
}

static uint32_t operand_place(const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return register_place(operand->reg.value);
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return PLACE_NONE;

	const ZydisRegister base = operand->mem.base;
	if (operand->mem.index || (base != ZYDIS_REGISTER_RSP && base != ZYDIS_REGISTER_RBP))
		return PLACE_MEMORY;
	return stack_place(base == ZYDIS_REGISTER_RBP, operand->mem.disp.value);
}

static void take_address(struct effect *effect, const ZydisDecodedOperand *operand,
			 const struct instruction *instruction)
{
	effect->base = register_place(operand->mem.base);
	effect->index = register_place(operand->mem.index);
	effect->shift = operand->mem.scale ? (uint8_t)__builtin_ctz(operand->mem.scale) : 0;
	effect->number =
		operand->mem.base == ZYDIS_REGISTER_RIP ? instruction->target : (uint64_t)operand->mem.disp.value;
}

static void take_value(struct effect *effect, const ZydisDecodedOperand *operand, const struct instruction *instruction)
{
	const uint32_t place = operand_place(operand);

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		effect->kind = EFFECT_SUM;
		effect->number = operand->imm.value.u;
	} else if (place == PLACE_MEMORY) {
		effect->kind = EFFECT_LOAD;
		effect->width = (uint8_t)(operand->size / 8);
		take_address(effect, operand, instruction);
	} else if (place != PLACE_NONE) {
		effect->kind = EFFECT_SUM;
		effect->index = place;
	}
}

static struct effect effect_of(const uint8_t *code, const struct instruction *instruction)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = { 0 };
	struct effect effect = EFFECT_UNKNOWN;
	ZydisDecodedInstruction decoded;

	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&full_decoder, code, instruction->size, &decoded, operands)))
		return effect;
	for (size_t i = 0; i < decoded.operand_count; i++) {
		const uint32_t place = operand_place(&operands[i]);

		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && place < PLACE_MEMORY)
			effect.written |= 1U << place;
	}
	if (instruction_is_call(instruction))
		effect.written |= WRITTEN_BY_CALL;
	if (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && decoded.operand_count)
		effect.to = operand_place(&operands[0]);

	const ZydisDecodedOperand *source = &operands[1];
	switch (decoded.mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		take_value(&effect, &operands[0], instruction);
		break;
	case ZYDIS_MNEMONIC_CDQE:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
		effect.is_signed = true;
		/* fall through */
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
		take_value(&effect, source, instruction);
		break;
	case ZYDIS_MNEMONIC_LEA:
		effect.kind = EFFECT_SUM;
		take_address(&effect, source, instruction);
		break;
	case ZYDIS_MNEMONIC_ADD:
		if (operand_place(source) != PLACE_MEMORY) {
			take_value(&effect, source, instruction);
			effect.base = effect.to;
		}
		break;
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_CMP:
		if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			effect.kind = decoded.mnemonic == ZYDIS_MNEMONIC_AND ? EFFECT_MASK : EFFECT_COMPARE;
			effect.base = operand_place(&operands[0]);
			/* Zydis extends the sign, past the width of what is compared. */
			effect.number = source->imm.value.u & UINT64_MAX >> (64 - operands[0].size);
		}
		break;
	case ZYDIS_MNEMONIC_JNBE:
		effect.kind = EFFECT_IF_ABOVE;
		break;
	case ZYDIS_MNEMONIC_JBE:
		effect.kind = EFFECT_IF_AT_MOST;
		break;
	default:
		if (decoded.meta.category == ZYDIS_CATEGORY_SETCC ||
		    (decoded.mnemonic == ZYDIS_MNEMONIC_OR && source->type != ZYDIS_OPERAND_TYPE_IMMEDIATE))
			effect.kind = EFFECT_JOIN;
	}
	return effect;
}

/* Zydis spells these conditions as negations. */
static char *with_usual_condition(const char *text)
{
	static const char *const stems[] = { "j", "set", "cmov" };
	static const char *const conditions[][2] = {
		{ "nbe", "a" }, { "nb", "ae" }, { "nle", "g" }, { "nl", "ge" }, { "nz", "ne" }, { "z", "e" },
	};

	for (size_t s = 0; s < ARRAY_SIZE(stems); s++) {
		if (!starts_with(text, stems[s]))
			continue;

		const char *rest = text + strlen(stems[s]);
		for (size_t c = 0; c < ARRAY_SIZE(conditions); c++)
			if (starts_with(rest, conditions[c][0]))
				return xasprintf("%s%s%s", stems[s], conditions[c][1], rest + strlen(conditions[c][0]));
	}
	return xstrdup(text);
}

static char size_suffix(const ZydisDecodedOperand *operand)
{
	return (char)(operand->size == 8 ? 'b' : operand->size == 16 ? 'w' : operand->size == 32 ? 'l' : 'q');
}

/* Zydis keeps Intel's names for the instructions that widen a value. NULL for any other. */
static char *with_widening_name(const char *text, ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands)
{
	const char *rest = strchr(text, ' ');

	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_MOVZX:
		return xasprintf("mov%c%c%c%s", mnemonic == ZYDIS_MNEMONIC_MOVZX ? 'z' : 's', size_suffix(&operands[1]),
				 size_suffix(&operands[0]), rest ? rest : "");
	case ZYDIS_MNEMONIC_CWDE:
		return xstrdup("cwtl");
	case ZYDIS_MNEMONIC_CDQE:
		return xstrdup("cltq");
	case ZYDIS_MNEMONIC_CDQ:
		return xstrdup("cltd");
	case ZYDIS_MNEMONIC_CQO:
		return xstrdup("cqto");
	default:
		return NULL;
	}
}

static char *format(const uint8_t *code, const struct instruction *instruction, const char *label)
{
	static const ZydisFormatterProperty off[] = {
		ZYDIS_FORMATTER_PROP_HEX_UPPERCASE,
		ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
		ZYDIS_FORMATTER_PROP_DISP_PADDING,
		ZYDIS_FORMATTER_PROP_IMM_PADDING,
	};
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisFormatter formatter;
	char text[256];

	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
	for (size_t i = 0; i < ARRAY_SIZE(off); i++)
		ZydisFormatterSetProperty(&formatter, off[i], 0);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&full_decoder, code, instruction->size, &decoded, operands)) ||
	    ZYAN_FAILED(ZydisFormatterFormatInstruction(&formatter, &decoded, operands, decoded.operand_count_visible,
							text, sizeof(text), instruction->vaddr, NULL)))
		return xstrdup("(bad)");

	CLEANUP(freep) char *usual = with_widening_name(text, decoded.mnemonic, operands) ?: with_usual_condition(text);
	const char *space = strrchr(usual, ' ');

	if (label && space)
		return xasprintf("%.*s %s", (int)(space - usual), usual, label);
	if (instruction->flow != FLOW_INDIRECT_CALL && instruction->flow != FLOW_INDIRECT_JUMP)
		return TAKE(usual);

	/* Zydis leaves out the star. */
	const char *name = strstr(usual, instruction->flow == FLOW_INDIRECT_CALL ? "call" : "jmp");
	space = name ? strchr(name, ' ') : NULL;
	return space && space[1] != '*' ? xasprintf("%.*s *%s", (int)(space - usual), usual, space + 1) : TAKE(usual);
}

const struct instruction_set instruction_set_x86_64 = { decode, effect_of, format, x86_64_fit };
