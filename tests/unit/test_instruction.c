#include <elf.h>

#include "analysis/binary/code/disassembler.h"
#include "tests/unit/test.h"

static void test_what_was_decoded_before_changes_no_result(void **state)
{
	/* lea of address 0, and then of another with the same first four bytes */
	uint8_t code[15] = { 0x48, 0x8d, 0x05, 0xf9, 0xef, 0xff, 0xff };
	struct disassembler *disassembler;
	uint64_t random = 1;
	struct error err;

	assert_int_equal(disassembler_new(EM_X86_64, &disassembler, &err), 0);
	assert_int_equal(disassembler_decode(disassembler, code, sizeof(code), 0x1000).target, 0);
	assert_int_equal(disassembler_decode(disassembler, code, sizeof(code), 0x3000).target, 0x2000);
	for (int i = 0; i < 200000; i++) {
		for (size_t at = i % 4 ? 4 : 0; at < sizeof(code); at++)
			code[at] = (uint8_t)test_random(&random);

		struct instruction found = disassembler_decode(disassembler, code, sizeof(code), 0x1000);
		struct instruction expected = instruction_set_x86_64.decode(code, sizeof(code), 0x1000);

		assert_int_equal(found.size, expected.size);
		assert_int_equal(found.flow, expected.flow);
		assert_int_equal(found.target, expected.target);
		assert_int_equal(found.padding, expected.padding);
	}
	disassembler_free(disassembler);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_what_was_decoded_before_changes_no_result),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
