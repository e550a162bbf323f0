/* AArch64 instructions as text, through Capstone. */
#include <capstone/capstone.h>
#include <inttypes.h>

#include "analysis/binary/instruction_set.h"

static bool disassemble(const uint8_t *code, const struct instruction *instruction, cs_insn *ret)
{
	static csh handle; /* kept for the life of the process: opening one builds tables */
	size_t size = instruction->size;
	uint64_t vaddr = instruction->vaddr;

	if (!handle && cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &handle) != CS_ERR_OK)
		return false;
	return cs_disasm_iter(handle, &code, &size, &vaddr, ret);
}

char *aarch64_format(const uint8_t *code, const struct instruction *instruction, const char *label)
{
	cs_insn text = { 0 };
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	if (!disassemble(code, instruction, &text))
		return xasprintf(".inst 0x%08" PRIx32 "%s%s", word, label ? " // " : "", label ?: "");

	const char *last = strrchr(text.op_str, '#');
	if (!last || !instruction->target)
		return xasprintf("%s%s%s", text.mnemonic, text.op_str[0] ? " " : "", text.op_str);
	return xasprintf("%s %.*s%s", text.mnemonic, (int)(last - text.op_str), text.op_str, label ?: last + 1);
}
