/* The decoder of the kernel's records. The input is an event's attributes, and then a record. */
#include "collector/pipeline/perf_record.h"
#include "common/base/cursor.h"
#include "tests/fuzz/fuzz.h"

static bool is_within(const void *part, size_t part_size, const uint8_t *whole, size_t size)
{
	uintptr_t at = (uintptr_t)part - (uintptr_t)whole;

	return !part_size || (at <= size && part_size <= size - at);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	struct perf_event_attr attr = { 0 };
	struct perf_event_header header;
	struct perf_record record;

	attr.sample_type = cursor_u32(&c);
	attr.branch_sample_type = cursor_u32(&c);
	attr.read_format = cursor_u8(&c);
	attr.sample_id_all = cursor_u8(&c) & 1;
	attr.build_id = cursor_u8(&c) & 1;
	if (c.bad || c.left < sizeof(header) || c.left > UINT16_MAX)
		return 0;

	CLEANUP(freep) uint8_t *bytes = memcpy(xcalloc(c.left, 1), c.pos, c.left);
	memcpy(&header, bytes, sizeof(header));
	header.size = (uint16_t)c.left;
	memcpy(bytes, &header, sizeof(header));
	REQUIRE(perf_record_time_offset(&attr, &header) + sizeof(uint64_t) <= c.left);
	if (!perf_record_decode(&attr, bytes, c.left, &record))
		return 0;

	if (record.type == RECORD_SAMPLE) {
		REQUIRE(is_within(record.sample.branches, record.sample.branch_count * sizeof(struct perf_branch_entry),
				  bytes, c.left));
		for (size_t i = 0; i < record.sample.counter_count; i++)
			record_counter(&attr, &record.sample, i);
	} else if (record.type == RECORD_MMAP) {
		REQUIRE(record.mmap.start + record.mmap.size > record.mmap.start);
		REQUIRE(is_within(record.mmap.path, strlen(record.mmap.path) + 1, bytes, c.left));
		REQUIRE(is_within(record.mmap.build_id, record.mmap.build_id_size, bytes, c.left));
	} else if (record.type == RECORD_COMM) {
		REQUIRE(is_within(record.comm, strlen(record.comm) + 1, bytes, c.left));
	}
	return 0;
}
