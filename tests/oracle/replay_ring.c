/*
 * replay_ring PERF.DATA: plays a recording of the test tracer through two small rings, as the kernel would, and prints
 * what the live pipeline counts: "KIND FROM TO COUNT MISPREDICTS PATH", in file offsets.
 */
#include <inttypes.h>
#include <stdio.h>

#include "collector/pipeline/machine.h"
#include "tests/unit/fake_ring.h"

/* Five samples and a bit, so that about every fifth one wraps, each at another place. */
#define RING_BYTES 4096

struct file_header {
	uint64_t magic, size, attr_size, attrs_offset, attrs_size, data_offset, data_size;
};

static struct image *image_for(void *context, const struct perf_record *record, bool main_program)
{
	return image_new(IMAGE_FILE, record->mmap.path);
}

static void deliver(void *machine, const struct ring *ring, const struct perf_record *record)
{
	machine_apply(machine, record);
}

static void read_at(FILE *file, uint64_t offset, void *bytes, size_t size)
{
	if (!file || fseek(file, (long)offset, SEEK_SET) || fread(bytes, size, 1, file) != 1) {
		fputs("replay_ring: cannot read the recording\n", stderr);
		exit(1);
	}
}

static void print_counts(const struct window *window)
{
	vec_each(series, &window->series) {
		for (int kind = 0; kind < COUNT_KINDS; kind++) {
			CLEANUP(counts_clear) struct counts counts = series_counts(*series, kind);

			vec_each(entry, &counts)
				printf("%d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n", kind, entry->from,
				       entry->to, entry->count, entry->mispredicts, (*series)->image->path);
		}
	}
}

int main(int argc, char **argv)
{
	static struct ring_reader reader;
	static uint8_t bytes[UINT16_MAX];
	FILE *file = argc == 2 ? fopen(argv[1], "re") : NULL;
	struct perf_event_attr attr = { 0 };
	struct perf_event_header record;
	struct file_header header;
	struct machine machine;
	uint64_t wrapped = 0;

	read_at(file, 0, &header, sizeof(header));
	read_at(file, header.attrs_offset, &attr, PERF_ATTR_SIZE_VER5);
	machine_init(&machine, &(struct task_hooks){ .image_for = image_for });
	machine.window = window_new(SIZE_MAX);
	window_add_event(machine.window, "branches");

	struct ring rings[] = { fake_ring_new(&attr, RING_BYTES), fake_ring_new(&attr, RING_BYTES) };

	for (uint64_t at = 0; at < header.data_size; at += record.size) {
		read_at(file, header.data_offset + at, &record, sizeof(record));
		read_at(file, header.data_offset + at, bytes, record.size);
		if (record.type >= PERF_RECORD_MAX) /* perf's own */
			continue;

		struct ring *ring = &rings[hash_word(at) % ARRAY_SIZE(rings)];

		while (!fake_ring_write(ring, bytes, record.size))
			ring_reader_drain(&reader, rings, ARRAY_SIZE(rings), UINT64_MAX, deliver, &machine);
		wrapped += (ring->control->data_head - record.size) % RING_BYTES + record.size > RING_BYTES;
	}
	ring_reader_drain(&reader, rings, ARRAY_SIZE(rings), UINT64_MAX, deliver, &machine);
	printf("%" PRIu64 " records wrapped\n", wrapped);
	print_counts(machine.window);

	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		fake_ring_clear(&rings[i]);
	ring_reader_clear(&reader);
	window_free(machine.window);
	machine_clear(&machine);
	fclose(file);
	return 0;
}
