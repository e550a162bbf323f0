#include "tests/unit/fake_ring.h"
#include "tests/unit/test.h"

static const struct perf_event_attr attr = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD,
	.sample_id_all = 1,
};

struct seen {
	uint64_t last_time_ns;
	unsigned gaps;
};

/* A sample at even times, and at odd ones a record that has its time at the end. */
static bool write_record(struct ring *ring, uint64_t time_ns)
{
	uint64_t sample[] = { PERF_RECORD_SAMPLE | UINT64_C(40) << 48, time_ns * 3, 7, time_ns, time_ns * 5 };
	uint64_t lost[] = { PERF_RECORD_LOST | UINT64_C(40) << 48, 0, time_ns * 3, 7, time_ns };

	return fake_ring_write(ring, time_ns % 2 ? lost : sample, sizeof(sample));
}

static void check_record(void *context, const struct ring *ring, const struct perf_record *record)
{
	struct seen *seen = context;

	if (record->type == RECORD_GAP) {
		seen->gaps++;
		return;
	}
	assert_int_equal(record->time_ns, ++seen->last_time_ns);
	assert_int_equal(record->time_ns % 2 ? record->lost : record->sample.ip, record->time_ns * 3);
	if (record->type == RECORD_SAMPLE)
		assert_int_equal(record->sample.period, record->time_ns * 5);
}

static void test_rings_merge_by_time_up_to_the_horizon_across_wraps(void **state)
{
	static struct ring_reader reader;
	struct seen seen = { 0 };
	uint64_t random = 1, now_ns = 0;
	struct ring rings[7];

	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		rings[i] = fake_ring_new(&attr, 2048);
	for (int pass = 0; pass < 2000; pass++) {
		for (uint64_t left = test_random(&random) % 20; left; left--)
			assert_true(write_record(&rings[test_random(&random) % ARRAY_SIZE(rings)], ++now_ns));

		uint64_t lag_ns = test_random(&random) % 5,
			 horizon_ns = MAX(now_ns - MIN(lag_ns, now_ns), seen.last_time_ns);
		ring_reader_drain(&reader, rings, ARRAY_SIZE(rings), horizon_ns, check_record, &seen);
		assert_int_equal(seen.last_time_ns, horizon_ns);
	}
	assert_int_equal(seen.gaps, 0);
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		fake_ring_clear(&rings[i]);
	ring_reader_clear(&reader);
}

static void test_a_full_or_garbled_ring_ends_in_a_gap(void **state)
{
	static struct ring_reader reader;
	struct ring ring = fake_ring_new(&attr, 1024);
	uint64_t now_ns = 0, no_size = PERF_RECORD_SAMPLE;
	struct seen seen = { 0 };

	while (write_record(&ring, now_ns + 1))
		now_ns++;
	ring_reader_drain(&reader, &ring, 1, now_ns, check_record, &seen);
	assert_int_equal(seen.last_time_ns, now_ns);
	assert_int_equal(seen.gaps, 1);

	assert_true(fake_ring_write(&ring, &no_size, sizeof(no_size)));
	ring_reader_drain(&reader, &ring, 1, now_ns, check_record, &seen);
	assert_int_equal(seen.gaps, 2);
	assert_int_equal(ring.control->data_tail, ring.control->data_head);
	fake_ring_clear(&ring);
	ring_reader_clear(&reader);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_rings_merge_by_time_up_to_the_horizon_across_wraps),
		cmocka_unit_test(test_a_full_or_garbled_ring_ends_in_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
