#include "collector/pipeline/perf_record.h"
#include "common/base/vec.h"
#include "tests/unit/test.h"

static void put_if(struct bytes *out, uint64_t present, uint64_t word)
{
	if (present)
		bytes_append(out, &word, sizeof(word));
}

/* Counter i has the value 100 + i and the id 200 + i. */
static void put_counters(struct bytes *out, uint64_t format, uint64_t count)
{
	put_if(out, true, format & PERF_FORMAT_GROUP ? count : 100);
	put_if(out, format & PERF_FORMAT_TOTAL_TIME_ENABLED, UINT64_MAX);
	put_if(out, format & PERF_FORMAT_TOTAL_TIME_RUNNING, UINT64_MAX);
	for (uint64_t i = 0; i < count; i++) {
		put_if(out, format & PERF_FORMAT_GROUP, 100 + i);
		put_if(out, format & PERF_FORMAT_ID, 200 + i);
		put_if(out, format & PERF_FORMAT_LOST, UINT64_MAX);
	}
}

/* In the order of the kernel's perf_output_sample(). What we skip is all ones. */
static void put_sample(struct bytes *out, const struct perf_event_attr *attr, uint64_t counters)
{
	static const uint64_t words[][2] = {
		{ PERF_SAMPLE_IDENTIFIER, UINT64_MAX },
		{ PERF_SAMPLE_IP, 11 },
		{ PERF_SAMPLE_TID, 12 },
		{ PERF_SAMPLE_TIME, 13 },
		{ PERF_SAMPLE_ADDR, UINT64_MAX },
		{ PERF_SAMPLE_ID, UINT64_MAX },
		{ PERF_SAMPLE_STREAM_ID, UINT64_MAX },
		{ PERF_SAMPLE_CPU, UINT64_MAX },
		{ PERF_SAMPLE_PERIOD, 14 },
	};
	uint64_t fields = attr->sample_type;

	put_if(out, true, PERF_RECORD_SAMPLE);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		put_if(out, fields & words[i][0], words[i][1]);
	if (fields & PERF_SAMPLE_READ)
		put_counters(out, attr->read_format, counters);
	put_if(out, fields & PERF_SAMPLE_CALLCHAIN, 1);
	put_if(out, fields & PERF_SAMPLE_CALLCHAIN, UINT64_MAX);
	put_if(out, fields & PERF_SAMPLE_RAW, UINT64_MAX << 32 | 4);
	put_if(out, true, 1);
	put_if(out, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX, UINT64_MAX);
	bytes_append(out, &(struct perf_branch_entry){ .from = 15 }, sizeof(struct perf_branch_entry));
	put_if(out, attr->branch_sample_type & 1 << 19, UINT64_MAX); /* PERF_SAMPLE_BRANCH_COUNTERS */
}

static bool decode(const struct perf_event_attr *attr, uint8_t *bytes, uint16_t size, struct perf_record *ret)
{
	memcpy(bytes + offsetof(struct perf_event_header, size), &size, sizeof(size));
	return perf_record_decode(attr, bytes, size, ret);
}

static void test_any_set_of_fields_is_decoded_and_no_part_of_one(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		uint64_t fields = (test_random(&seed) & 0x107ff) | PERF_SAMPLE_BRANCH_STACK;
		struct perf_event_attr attr = {
			.sample_period = 99,
			.sample_type = fields,
			.read_format = test_random(&seed) % 32,
			.branch_sample_type = test_random(&seed),
		};
		uint64_t counters = attr.read_format & PERF_FORMAT_GROUP ? test_random(&seed) % 4 : 1;
		CLEANUP(bytes_clear) struct bytes bytes = { 0 };
		struct perf_record record;

		put_sample(&bytes, &attr, counters);
		for (size_t size = sizeof(struct perf_event_header); size < bytes.count; size++)
			assert_false(decode(&attr, bytes.items, (uint16_t)size, &record));
		assert_true(decode(&attr, bytes.items, (uint16_t)bytes.count, &record));
		assert_int_equal(record.sample.ip, fields & PERF_SAMPLE_IP ? 11 : 0);
		assert_int_equal(record.pid, fields & PERF_SAMPLE_TID ? 12 : -1);
		assert_int_equal(record.time_ns, fields & PERF_SAMPLE_TIME ? 13 : 0);
		assert_int_equal(record.sample.period, fields & PERF_SAMPLE_PERIOD ? 14 : 99);
		assert_int_equal(record.sample.branch_count, 1);
		assert_memory_equal(record.sample.branches, &(uint64_t){ 15 }, sizeof(uint64_t));
		assert_int_equal(record.sample.counter_count,
				 fields & PERF_SAMPLE_READ && attr.read_format & PERF_FORMAT_ID ? counters : 0);
		for (size_t i = 0; i < record.sample.counter_count; i++) {
			assert_int_equal(record_counter(&attr, &record.sample, i).value, 100 + i);
			assert_int_equal(record_counter(&attr, &record.sample, i).id, 200 + i);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_any_set_of_fields_is_decoded_and_no_part_of_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
