/* AArch64 instructions as text, through Capstone. */
#include <capstone/capstone.h>
#include <inttypes.h>

#include "analysis/binary/code/instruction_set.h"

/*
 * Every query starts a worker, and relocating Capstone's tables for a dozen architectures takes longer than most
 * queries do. So it is linked statically, and defining the entry points of the other architectures keeps their code
 * out.
 */
#define LEAVE_OUT(architecture)                                                                                        \
	cs_err architecture##_global_init(void *handle);                                                               \
	cs_err architecture##_option(void *handle, cs_opt_type type, size_t value);                                    \
	cs_err architecture##_global_init(void *handle)                                                                \
	{                                                                                                              \
		return CS_ERR_ARCH;                                                                                    \
	}                                                                                                              \
	cs_err architecture##_option(void *handle, cs_opt_type type, size_t value)                                     \
	{                                                                                                              \
		return CS_ERR_ARCH;                                                                                    \
	}

LEAVE_OUT(ARM)
LEAVE_OUT(EVM)
LEAVE_OUT(M680X)
LEAVE_OUT(M68K)
LEAVE_OUT(Mips)
LEAVE_OUT(PPC)
LEAVE_OUT(Sparc)
LEAVE_OUT(SystemZ)
LEAVE_OUT(TMS320C64x)
LEAVE_OUT(X86)
LEAVE_OUT(XCore)

char *aarch64_format(const uint8_t *code, const struct instruction *instruction, const char *label)
{
	static csh handle; /* kept for the life of the process: opening one builds tables */
	const uint32_t word = word_of(code);
	size_t size = instruction->size;
	uint64_t vaddr = instruction->vaddr;
	cs_insn text = { 0 };

	if ((!handle && cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &handle) != CS_ERR_OK) ||
	    !cs_disasm_iter(handle, &code, &size, &vaddr, &text))
		return xasprintf(".inst 0x%08" PRIx32 "%s%s", word, label ? " // " : "", label ?: "");

	const char *last = strrchr(text.op_str, '#');
	if (!last || !instruction->target)
		return xasprintf("%s%s%s", text.mnemonic, text.op_str[0] ? " " : "", text.op_str);
	return xasprintf("%s %.*s%s", text.mnemonic, (int)(last - text.op_str), text.op_str, label ?: last + 1);
}
