#include "tests/unit/test.h"

#include "collector/import/perf_data/stream.h"
#include "common/base/io.h"

#define FILE_BYTES (5 * MIB)

/* Records of every size, each filled with its own number. */
static int write_records(uint64_t seed, struct bytes *file)
{
	for (unsigned number = 0; file->count < FILE_BYTES; number++) {
		const size_t most = number % 16 ? 900 : UINT16_MAX - 7;
		const struct perf_event_header header = { number % 5 ? PERF_RECORD_SAMPLE : PERF_RECORD_COMM, 0,
							  8 + (number % 32 ? test_random(&seed) % most : most - 1) };

		vec_reserve(file, header.size);
		memcpy(memset(file->items + file->count, (uint8_t)number, header.size), &header, sizeof(header));
		file->count += header.size;
	}
	return memory_file(file->items, file->count);
}

static void test_mapped_or_read_it_gives_every_whole_record(void **state)
{
	for (uint64_t round = 0; round < 12; round++) {
		CLEANUP(bytes_clear) struct bytes file = { 0 };
		CLEANUP(closep) int fd = write_records(round / 2, &file);
		const uint64_t end = file.count - round / 2;
		CLEANUP(perf_stream_clear) struct perf_stream stream = { fd, 0, end, .maps = round % 2 };
		struct raw_record raw;
		uint64_t at = 0;
		int r;

		for (; (r = perf_stream_next(&stream, &raw, NULL)) > 0; at += raw.header.size) {
			assert_int_equal(raw.offset, at);
			assert_int_equal(memcmp(raw.bytes, file.items + at, raw.header.size), 0);
		}
		assert_int_equal(r, 0);
		assert_int_equal(stream.maps, round % 2);
		assert_int_equal(stream.cut, end < file.count);
		memcpy(&raw.header, file.items + MIN(at, file.count - 8), sizeof(raw.header));
		assert_int_equal(at + (stream.cut ? raw.header.size : 0), file.count);
		assert_false(file_views_failed(fd, end));
		assert_int_equal(ftruncate(fd, (off_t)end - 1), 0);
		assert_true(file_views_failed(fd, end));
	}
}

static void test_a_file_that_shrinks_under_its_mapping_is_an_error(void **state)
{
	CLEANUP(bytes_clear) struct bytes file = { 0 };
	CLEANUP(closep) int fd = write_records(1, &file);
	CLEANUP(perf_stream_clear) struct perf_stream scout = { fd, 0, file.count, .maps = true }, player = scout;
	struct raw_record raw;
	struct error err;

	assert_int_equal(perf_stream_next(&scout, &raw, &err), 1);
	assert_int_equal(perf_stream_next(&player, &raw, &err), 1);
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(raw.bytes[raw.header.size - 2] | raw.bytes[0], PERF_RECORD_COMM); /* a copy */
	assert_false(file_views_failed(fd, 0));
	assert_int_equal(perf_stream_next(&scout, &raw, &err), -EBADMSG);
	perf_stream_clear(&scout); /* they share the mapping */
	assert_int_equal(perf_stream_next(&player, &raw, &err), -EBADMSG);
	assert_true(file_views_failed(fd, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_mapped_or_read_it_gives_every_whole_record),
		cmocka_unit_test(test_a_file_that_shrinks_under_its_mapping_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
