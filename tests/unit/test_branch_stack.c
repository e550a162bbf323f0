/* Branch stacks, newest entry first, through the machine into a window. */
#include "tests/unit/test.h"

#include "collector/pipeline/branch_stack.h"
#include "collector/pipeline/machine.h"
#include "tests/unit/fake_machine.h"
#include "tests/unit/fake_ring.h"

#define PID 7
#define PERIOD 1000
#define APP 0x400000	  /* at file offset 0 */
#define APP_COLD 0x600000 /* the same file, from offset MIB */
#define LIB 0x700000	  /* directly after it */
#define JIT 0x900000
#define NOWHERE 0xb00000
#define KERNEL UINT64_C(0xffffffff81000000)
#define MISPREDICTED 1
#define CYCLES(count) ((count) << 4)
#define WRONG_PATH (1 << 24)

struct entry {
	uint64_t from, to, flags;
};

static struct machine machine;

static int set_up(void **state)
{
	fake_machine_init(&machine, 64 * MIB);
	fake_machine_map(&machine, PID, "/app", APP, MIB, 0);
	fake_machine_map(&machine, PID, "/app", APP_COLD, MIB, MIB);
	fake_machine_map(&machine, PID, "/lib", LIB, MIB, 0);
	fake_machine_map(&machine, PID, "//anon", JIT, MIB, 0);
	return 0;
}

static int tear_down(void **state)
{
	fake_machine_clear(&machine);
	return 0;
}

static void feed(const struct entry *entries, size_t count)
{
	branch_stack_count(
		&machine,
		&(struct perf_record){ .type = RECORD_SAMPLE,
				       .pid = PID,
				       .tid = PID,
				       .sample = { .period = PERIOD, .branches = entries, .branch_count = count } });
}

#define FEED(...) feed((struct entry[]){ __VA_ARGS__ }, sizeof((struct entry[]){ __VA_ARGS__ }) / sizeof(struct entry))

static struct count look_up(const struct counts *counts, uint64_t from, uint64_t to)
{
	for (size_t i = vec_upper_bound(counts, from, from); i-- && counts->items[i].from == from;)
		if (counts->items[i].to == to)
			return counts->items[i];
	return (struct count){ 0 };
}

static struct count counted(const char *path, enum count_kind kind, uint64_t from, uint64_t to)
{
	vec_each(series, &machine.window->series) {
		CLEANUP(counts_clear) struct counts counts = series_counts(*series, kind);

		if (look_up(&counts, from, to).count && streq((*series)->image->path, path))
			return look_up(&counts, from, to);
	}
	return (struct count){ 0 };
}

static uint64_t total(enum count_kind kind)
{
	uint64_t sum = 0;

	vec_each(series, &machine.window->series) {
		CLEANUP(counts_clear) struct counts counts = series_counts(*series, kind);
		uint64_t count = counts_total(&counts);

		assert_int_equal((*series)->totals[kind], count);
		assert_int_equal((*series)->periods[kind], count * PERIOD);
		sum += count;
	}
	return sum;
}

static uint64_t tallied(enum tally tally)
{
	return machine.window->events.items[0].tallies[tally];
}

static void test_a_stack_gives_ranges_branches_and_two_ends(void **state)
{
	FEED({ APP + 0x58, APP + 0x90, MISPREDICTED }, { APP + 0x38, APP + 0x50 }, { APP + 0x10, APP + 0x30 });
	assert_int_equal(counted("/app", COUNT_RANGE, 0x50, 0x58).count, 1);
	assert_int_equal(counted("/app", COUNT_RANGE, 0x30, 0x38).count, 1);
	assert_int_equal(counted("/app", COUNT_BRANCH, 0x58, 0x90).mispredicts, 1);
	assert_int_equal(counted("/app", COUNT_BRANCH, 0x38, 0x50).mispredicts, 0);
	assert_int_equal(counted("/app", COUNT_STACK_END, 0x90, 0).count, 1);
	assert_int_equal(counted("/app", COUNT_STACK_END, 0x10, 0).count, 1);
	assert_true(total(COUNT_RANGE) == 2 && total(COUNT_BRANCH) == 3 && total(COUNT_STACK_END) == 2);
}

static void test_tight_loops_survive_whatever_the_unknown_flags(void **state)
{
	struct entry loop[100], spin[100];

	for (size_t i = 0; i < ARRAY_SIZE(loop); i++) {
		loop[i] = (struct entry){ APP + 0x18, APP + 0x10, UINT64_MAX << 25 | 0xfffffe | (i % 4 == 0) };
		spin[i] = (struct entry){ APP + 0x40, APP + 0x40, 3 << 24 };
	}
	feed(loop, ARRAY_SIZE(loop));
	feed(spin, ARRAY_SIZE(spin));
	assert_int_equal(counted("/app", COUNT_RANGE, 0x10, 0x18).count, 99);
	assert_int_equal(counted("/app", COUNT_RANGE, 0x40, 0x40).count, 99);
	assert_int_equal(counted("/app", COUNT_BRANCH, 0x18, 0x10).mispredicts, 25);
	assert_int_equal(total(COUNT_BRANCH), 200);
}

static void test_an_empty_entry_breaks_the_chain_and_a_wrong_path_does_not(void **state)
{
	FEED({ APP + 0x58, APP + 0x90 }, { 0, 0 }, { APP + 0x38, APP + 0x50 }, { APP + 0x34, APP + 0x36, WRONG_PATH },
	     { APP + 0x10, APP + 0x30 }, { 0, 0 });
	assert_int_equal(counted("/app", COUNT_RANGE, 0x30, 0x38).count, 1);
	assert_true(total(COUNT_RANGE) == 1 && total(COUNT_BRANCH) == 3);
	assert_true(tallied(TALLY_EMPTY_BRANCHES) == 2 && tallied(TALLY_WRONG_PATH_BRANCHES) == 1);
	assert_int_equal(machine.branch_entries, 4);
}

static void test_a_doubled_newest_entry_is_dropped_and_a_loop_is_not(void **state)
{
	const struct entry older = { APP + 0x8, APP + 0x10 };

	FEED({ APP + 0x20, APP + 0x90 }, { APP + 0x20, APP + 0x90 }, older);
	FEED({ APP + 0x9000, APP + 0x100 }, { APP + 0x9000, APP + 0x100 }, older);
	FEED({ APP + 0x300, APP + 0x200, CYCLES(7) }, { APP + 0x300, APP + 0x200, CYCLES(7) }, older);
	assert_true(tallied(TALLY_DOUBLED_BRANCHES) == 3 && tallied(TALLY_REVERSED_RANGES) == 0);
	assert_true(total(COUNT_RANGE) == 3 && total(COUNT_BRANCH) == 6);
	assert_int_equal(counted("/app", COUNT_RANGE, 0x10, 0x300).count, 1);

	const struct entry round = { APP + 0x40, APP + 0x30, CYCLES(2) };

	FEED(round, { round.from, round.to, CYCLES(9) }, older);
	FEED(round, round, round);
	assert_int_equal(counted("/app", COUNT_RANGE, 0x30, 0x40).count, 3);
	assert_int_equal(tallied(TALLY_DOUBLED_BRANCHES), 3);
}

static void test_a_stack_of_calls_alone_is_told_from_one_with_a_signal(void **state)
{
	struct entry entries[16];
	const struct sample_record sample = { .branches = entries, .branch_count = ARRAY_SIZE(entries) };

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		entries[i] = (struct entry){ APP + 0x18, APP + 0x10 };
	entries[5].to = LIB;
	assert_false(branch_stack_is_partial(&sample));
	/* A loop that calls two functions, one above it and one below. */
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		entries[i] = (struct entry){ APP + 0x500 + i % 2 * 8, i % 2 ? APP + 0x900 : APP + 0x100 };
	assert_true(branch_stack_is_partial(&sample));
}

static void test_idle_time_is_not_kernel_time(void **state)
{
	const struct entry entries[] = { { KERNEL + 0x18, KERNEL + 0x10 }, { KERNEL + 0x18, KERNEL + 0x10 } };
	struct perf_record record = { .type = RECORD_SAMPLE,
				      .misc = PERF_RECORD_MISC_KERNEL,
				      .sample = { KERNEL, PERIOD, entries, ARRAY_SIZE(entries) } };

	machine_apply(&machine, &record);
	machine_apply_stack(&machine, &record);
	assert_true(tallied(TALLY_IDLE) == 1 && machine.samples == 1 && !machine.window->series.count);
	record.pid = record.tid = PID;
	machine_apply(&machine, &record);
	assert_true(tallied(TALLY_IDLE) == 1 && total(COUNT_IP) == 1 && total(COUNT_RANGE) == 1);
}

static void test_impossible_ranges_are_tallied(void **state)
{
	FEED({ APP + RANGE_MAX_BYTES, APP }, { APP + RANGE_MAX_BYTES + 1, APP }, { APP + 8, APP }, { APP, APP + 9 });
	assert_int_equal(counted("/app", COUNT_RANGE, 0, RANGE_MAX_BYTES).count, 1);
	FEED({ LIB + 4, LIB }, { APP, LIB - 4 });
	assert_int_equal(total(COUNT_RANGE), 1);
	assert_true(tallied(TALLY_HUGE_RANGES) == 1 && tallied(TALLY_REVERSED_RANGES) == 1 &&
		    tallied(TALLY_SPLIT_RANGES) == 1);
}

static void test_an_end_in_another_binary_is_foreign(void **state)
{
	FEED({ APP + 1, LIB + 2 });
	FEED({ APP + 3, APP_COLD + 4 });
	FEED({ JIT + 8, APP + 5 }, { NOWHERE + 8, JIT }, { APP + 6, NOWHERE });
	assert_int_equal(counted("/app", COUNT_BRANCH, 1, ADDRESS_FOREIGN).count, 1);
	assert_int_equal(counted("/lib", COUNT_BRANCH, ADDRESS_FOREIGN, 2).count, 1);
	assert_int_equal(counted("/app", COUNT_BRANCH, 3, MIB + 4).count, 1);
	assert_int_equal(counted("/app", COUNT_BRANCH, ADDRESS_FOREIGN, 5).count, 1);
	assert_true(total(COUNT_BRANCH) == 5 && !total(COUNT_RANGE) && !tallied(TALLY_DROPPED_BRANCHES));
}

static void test_a_visit_to_the_kernel_does_not_end_a_range(void **state)
{
	FEED({ APP + 0x40, APP + 0x90 }, { KERNEL + 0x28, APP + 0x22 }, { KERNEL + 8, KERNEL + 0x20 },
	     { APP + 0x20, KERNEL }, { APP, APP + 0x10 });
	/* As Arm reports it when the kernel is hidden. */
	FEED({ 0, APP + 0x99 }, { APP + 0x98, 0 }, { APP + 0x40, APP + 0x90 }, { 0, APP + 0x24 }, { APP + 0x20, 0 },
	     { APP, APP + 0x10 });
	assert_int_equal(counted("/app", COUNT_RANGE, 0x10, 0x40).count, 2);
	assert_int_equal(counted("/app", COUNT_STACK_END, 0x90, 0).count, 2);
	assert_int_equal(counted("[kernel]", COUNT_RANGE, KERNEL, KERNEL + 8).count, 1);
	assert_int_equal(counted("[kernel]", COUNT_RANGE, KERNEL + 0x20, KERNEL + 0x28).count, 1);
	/* A signal handler is not the code that was interrupted. */
	FEED({ APP + 0x840, APP + 0x890 }, { KERNEL, APP + 0x800 }, { APP + 0x20, KERNEL }, { APP, APP + 0x10 });
	assert_int_equal(counted("/app", COUNT_RANGE, 0x10, 0x840).count, 0);
}

static void test_a_full_window_tallies_what_it_drops(void **state)
{
	FEED({ APP + 0x18, APP + 0x10 }, { APP + 0x18, APP + 0x10 });
	machine.window->max_bytes = machine.window->bytes;
	for (uint64_t i = 0; i < 1000; i++)
		FEED({ APP + 0x18, APP + 0x10 }, { APP + 0x18, APP + 0x10 }, { APP + 0x100 + i, APP + 0x14 });

	const uint64_t dropped = tallied(TALLY_DROPPED_BRANCHES);
	assert_int_equal(machine.window->bytes, machine.window->max_bytes);
	assert_int_equal(counted("/app", COUNT_RANGE, 0x10, 0x18).count, 1001);
	assert_int_equal(total(COUNT_RANGE) + total(COUNT_BRANCH) + total(COUNT_STACK_END) + dropped, 5 + 7 * 1000);
	assert_true(dropped > 1000);
	FEED({ LIB + 0x18, LIB + 0x10 }, { LIB + 0x18, LIB + 0x10 });
	assert_int_equal(tallied(TALLY_DROPPED_BRANCHES), dropped + 5);
	assert_int_equal(total(COUNT_RANGE) + total(COUNT_BRANCH) + total(COUNT_STACK_END), 5 + 7 * 1000 - dropped);
}

static void test_a_full_window_goes_on_counting_known_library_calls(void **state)
{
	for (int round = 0; round <= 100; round++) {
		FEED({ LIB + 0x18, APP + 0x25 }, { APP + 0x20, LIB + 0x10 });
		machine.window->max_bytes = machine.window->bytes;
		for (uint64_t i = 0; !round && i < 1000; i++) {
			FEED({ APP + 0x100 + i, APP + 0x14 });
			FEED({ LIB + 0x100 + i, LIB + 0x14 });
		}
	}
	assert_true(tallied(TALLY_DROPPED_BRANCHES) > 1000);
	assert_int_equal(counted("/app", COUNT_BRANCH, 0x20, ADDRESS_FOREIGN).count, 101);
	assert_int_equal(counted("/app", COUNT_BRANCH, ADDRESS_FOREIGN, 0x25).count, 101);
	assert_int_equal(counted("/lib", COUNT_RANGE, 0x10, 0x18).count, 101);
}

static void deliver(void *context, const struct ring *ring, const struct perf_record *record)
{
	machine_apply(&machine, record);
}

/* Around the border of two binaries, and through a ring small enough to wrap in every few records. */
static void test_random_stacks_match_a_plain_count(void **state)
{
	enum {
		SPAN = 64,
		DEPTH = 40,
		BASE = LIB - SPAN + 4
	};
	static uint64_t ranges[SPAN][SPAN], branches[SPAN][SPAN], mispredicts[SPAN][SPAN];
	static struct ring_reader reader;
	const struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_BRANCH_STACK,
					      .sample_period = PERIOD };
	struct ring ring = fake_ring_new(&attr, 4096);
	uint64_t seed = 1;

	for (int round = 0; round < 3000; round++) {
		struct {
			struct perf_event_header header;
			uint32_t pid, tid;
			uint64_t count;
			struct entry entries[DEPTH];
		} sample = { { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof(sample) }, PID, PID, DEPTH };

		for (uint64_t i = 0, end = SPAN - 1; i < DEPTH; i++) {
			const uint64_t from = test_random(&seed) % SPAN, missed = test_random(&seed) % 2;
			const uint64_t to = test_random(&seed) % (test_random(&seed) % 8 ? end + 1 : SPAN);

			sample.entries[i] = (struct entry){ BASE + from, BASE + to, missed };
			ranges[to][end] += i && to <= end;
			branches[from][to]++;
			mispredicts[from][to] += missed;
			end = from;
		}
		assert_true(fake_ring_write(&ring, &sample, sizeof(sample)));
		ring_reader_drain(&reader, &ring, 1, UINT64_MAX, deliver, NULL);
	}

	struct series *app = machine.window->series.items[!streq(machine.window->series.items[0]->image->path, "/app")];
	CLEANUP(counts_clear) struct counts found_ranges = series_counts(app, COUNT_RANGE);
	CLEANUP(counts_clear) struct counts found_branches = series_counts(app, COUNT_BRANCH);

	for (uint64_t a = 0, offset = BASE - APP_COLD + MIB; a < SPAN; a++) {
		for (uint64_t b = 0; b < SPAN; b++) {
			const bool inside = BASE + MAX(a, b) < LIB;
			const struct count branch = look_up(&found_branches, offset + a, offset + b);

			assert_int_equal(look_up(&found_ranges, offset + a, offset + b).count, inside * ranges[a][b]);
			assert_int_equal(branch.count, inside * branches[a][b]);
			assert_int_equal(branch.mispredicts, inside * mispredicts[a][b]);
		}
	}
	for (uint64_t a = 0, offset = BASE - APP_COLD + MIB; BASE + a < LIB; a++) {
		struct count out = { 0 }, in = { 0 };

		for (uint64_t b = LIB - BASE; b < SPAN; b++) {
			count_merge(&out, &(struct count){ .count = branches[a][b], .mispredicts = mispredicts[a][b] });
			count_merge(&in, &(struct count){ .count = branches[b][a], .mispredicts = mispredicts[b][a] });
		}
		assert_int_equal(look_up(&found_branches, offset + a, ADDRESS_FOREIGN).count, out.count);
		assert_int_equal(look_up(&found_branches, offset + a, ADDRESS_FOREIGN).mispredicts, out.mispredicts);
		assert_int_equal(look_up(&found_branches, ADDRESS_FOREIGN, offset + a).count, in.count);
		assert_int_equal(look_up(&found_branches, ADDRESS_FOREIGN, offset + a).mispredicts, in.mispredicts);
	}
	assert_int_equal(total(COUNT_RANGE) + tallied(TALLY_REVERSED_RANGES) + tallied(TALLY_SPLIT_RANGES),
			 3000 * (DEPTH - 1));
	ring_reader_clear(&reader);
	fake_ring_clear(&ring);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_stack_gives_ranges_branches_and_two_ends),
		TEST(test_tight_loops_survive_whatever_the_unknown_flags),
		TEST(test_an_empty_entry_breaks_the_chain_and_a_wrong_path_does_not),
		TEST(test_a_doubled_newest_entry_is_dropped_and_a_loop_is_not),
		TEST(test_a_stack_of_calls_alone_is_told_from_one_with_a_signal),
		TEST(test_idle_time_is_not_kernel_time),
		TEST(test_impossible_ranges_are_tallied),
		TEST(test_an_end_in_another_binary_is_foreign),
		TEST(test_a_visit_to_the_kernel_does_not_end_a_range),
		TEST(test_a_full_window_tallies_what_it_drops),
		TEST(test_a_full_window_goes_on_counting_known_library_calls),
		TEST(test_random_stacks_match_a_plain_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
