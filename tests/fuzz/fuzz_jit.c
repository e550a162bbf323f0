/* Perf maps and jitdumps, read in two rounds as they grow. The code that is left must not overlap. */
#include "analysis/binary/jit/naming.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(jit_progress_clear) struct jit_progress progress = { 0 };
	CLEANUP(name_table_clear) struct name_table table = { 0 };
	const struct jit_growths growths = { (struct jit_growth[]){ { size / 3 + 1, 10, 200 } }, 1 };
	uint64_t budget = JIT_READ_BUDGET, end = 0;

	name_table_init(&table, &(struct bytes){ 0 }, NULL);
	for (int ended = 0; ended < 2; ended++) {
		CLEANUP(closep) int fd = fuzz_file(data, ended ? size : size / 2);
		CLEANUP(jit_samples_clear) struct jit_samples samples = { 0 };
		const struct jit_round round = { size && *data == 'D' ? JIT_DUMP : JIT_PERF_MAP, 1000, 1000, ended };
		CLEANUP(code_log_clear) struct code_log log = { fd, &round, &growths, .budget = &budget };

		for (uint64_t i = 0; i < 16; i++)
			vec_push(&samples, { 0x1000 + 0x10 * i, 20 * i, 1 });
		jit_name_samples(&progress, &log, &table, &samples);
		vec_each(sample, &samples)
			REQUIRE(sample->address <= table.used || sample->address - JIT_NAME_SLOTS < table.late_slots);
		code_index_settle(&progress.index);
	}
	vec_each(code, &progress.index.settled) {
		REQUIRE(code->start >= end && code->end > code->start);
		end = code->end;
	}
	return 0;
}
