/* Naming JIT samples, against a plain array of names. */
#include "analysis/binary/jit/naming.h"
#include "common/base/io.h"
#include "tests/unit/test.h"

#define SPACE 300
#define SAMPLES 40

/* Each round may read little more than what was added, and its progress and names go through their stored forms. */
static void test_rounds_agree_with_a_model(void **state)
{
	CLEANUP(closep) int fd = memory_file(NULL, 0), progress_fd = memory_file(NULL, 0);
	CLEANUP(bytes_clear) struct bytes stored = { 0 };
	CLEANUP(jit_growths_clear) struct jit_growths growths = { 0 };
	uint64_t random = 1, model[SPACE] = { 0 }, time_ns = 0, size = 0;

	dprintf(fd, "0x0 %x f0\n", SPACE);
	for (int turn = 0; turn < 100; turn++) {
		CLEANUP(jit_progress_clear) struct jit_progress progress = { 0 };
		CLEANUP(jit_samples_clear) struct jit_samples samples = { 0 };
		CLEANUP(name_table_clear) struct name_table table = { 0 };
		uint64_t expected[SAMPLES], budget = -size;

		vec_push(&growths, { (uint64_t)lseek(fd, 0, SEEK_CUR), time_ns, time_ns });
		for (size_t i = 0; i < SAMPLES; i++) {
			const unsigned start = test_random(&random) % (SPACE - 30), length = test_random(&random) % 30;
			const unsigned name = test_random(&random) % 500, address = test_random(&random) % SPACE;

			dprintf(fd, "no code\n%x %x f%u\n", start, length, name);
			size = (uint64_t)lseek(fd, 0, SEEK_CUR);
			time_ns += 2;
			vec_push(&growths, { size, time_ns, time_ns });
			for (unsigned at = start; at < start + length; at++)
				model[at] = name;
			vec_push(&samples, { address, time_ns + 1, 1 });
			expected[i] = model[address];
		}
		budget += size;

		const struct jit_round round = { JIT_PERF_MAP, .until_ns = UINT64_MAX };
		CLEANUP(code_log_clear) struct code_log log = { fd, &round, &growths, .budget = &budget };
		assert_int_equal(jit_progress_load(&progress, progress_fd), 0);
		assert_int_equal(name_table_init(&table, &stored, NULL), 0);
		jit_name_samples(&progress, &log, &table, &samples);
		assert_int_equal(jit_progress_save(&progress, progress_fd), 0);
		assert_true(progress.index.settled.count <= SPACE);
		for (size_t i = 0; i < SAMPLES; i++)
			assert_int_equal(strtoul(layout_string(table.layout, table.names[samples.items[i].address]) + 1,
						 NULL, 10),
					 expected[i]);

		const size_t before = stored.count;
		stored.count = 0;
		name_table_encode(&table, &stored);
		assert_true(stored.count > before);
	}
}

static void test_a_full_table_keeps_its_names(void **state)
{
	CLEANUP(name_table_clear) struct name_table table = { 0 };

	name_table_init(&table, &(struct bytes){ 0 }, NULL);
	for (unsigned i = 1; i <= JIT_NAME_SLOTS; i++) {
		CLEANUP(freep) char *name = xasprintf("f%u", i);

		assert_int_equal(name_table_slot(&table, name), i % JIT_NAME_SLOTS);
	}
	assert_true(table.full);
	assert_int_equal(name_table_slot(&table, "f7"), 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_rounds_agree_with_a_model),
		cmocka_unit_test(test_a_full_table_keeps_its_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
