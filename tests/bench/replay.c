/*
 * What branch stacks cost the collector thread: a host of 256 CPUs at 99 Hz, replayed through the real ring reader.
 * The writer's work is not included.
 *
 *   replay [BLOCKS]   32-entry stacks of a made-up program with that many equally hot basic blocks (100,000)
 *   replay FILE       the samples of a perf.data in plain file layout, over and over; they must all have one layout
 */
#include <inttypes.h>
#include <time.h>

#include "collector/sampler.h"
#include "common/units.h"
#include "tests/unit/fake_machine.h"
#include "tests/unit/fake_ring.h"

#define CPUS 256
#define FREQUENCY_HZ 99
#define DEPTH 32
#define SECONDS 30
#define FLUSH_SECONDS 10
#define MADE_UP_STACKS 65536
#define TEXT_START 0x400000
#define BLOCK_BYTES 48

struct replay {
	struct machine machine;
	struct perf_event_attr attr;
	VEC(uint8_t) samples; /* whole records, one after the other */
	size_t next;
	struct ring rings[CPUS];
	struct ring_reader reader;
	uint64_t lost;
};

static _Noreturn void fail(const char *subject, const char *problem)
{
	fprintf(stderr, "replay: %s: %s\n", subject, problem);
	exit(EXIT_FAILURE);
}

static void keep_sample(struct replay *replay, const void *record, size_t size)
{
	vec_reserve(&replay->samples, size);
	memcpy(replay->samples.items + replay->samples.count, record, size);
	replay->samples.count += size;
}

/* Each block ends in a jump to another that is far away, which gives caches the least help. */
static void make_up_samples(struct replay *replay, uint64_t blocks)
{
	replay->attr.sample_type =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_BRANCH_STACK;
	fake_machine_map(&replay->machine, 1, "/bin/server", TEXT_START, blocks * BLOCK_BYTES, 0);
	for (uint64_t i = 0; i < MADE_UP_STACKS; i++) {
		struct {
			struct perf_event_header header;
			uint64_t ip;
			uint32_t pid, tid;
			uint64_t time, period, count, entries[DEPTH][3];
		} sample = {
			{ PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof(sample) }, 0, 1, 1, 0, 30000000, DEPTH
		};
		uint64_t block = hash_word(hash_word(i)) % blocks;

		for (int entry = DEPTH - 1; entry >= 0; entry--) {
			sample.entries[entry][0] = TEXT_START + block * BLOCK_BYTES + 8 + hash_word(block) % 32;
			block = (block * 7919 + 1) % blocks;
			sample.entries[entry][1] = sample.ip = TEXT_START + block * BLOCK_BYTES;
			sample.entries[entry][2] = hash_word(i + block) % 32 ? 2 : 1;
		}
		keep_sample(replay, &sample, sizeof(sample));
	}
}

/* Mappings are applied at once, and processes never end. */
static void read_samples(struct replay *replay, const char *path)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	struct {
		char magic[8];
		uint64_t size, attr_size, attrs_offset, attrs_size, data_offset, data_size;
	} head;
	static union {
		struct perf_event_header header;
		uint8_t bytes[UINT16_MAX + 1];
	} raw;
	const size_t ids_size = 16, header_size = sizeof(raw.header);

	if (!file)
		fail(path, strerror(errno));
	if (fread(&head, sizeof(head), 1, file) != 1 || memcmp(head.magic, "PERFILE2", 8) != 0 || head.size != 104 ||
	    head.attr_size <= ids_size)
		fail(path, "not a perf.data in plain file layout");
	for (uint64_t at = 0; !(replay->attr.sample_type & PERF_SAMPLE_BRANCH_STACK); at += head.attr_size)
		if (at >= head.attrs_size || fseeko(file, (off_t)(head.attrs_offset + at), SEEK_SET) < 0 ||
		    fread(&replay->attr, MIN(head.attr_size - ids_size, sizeof(replay->attr)), 1, file) != 1)
			fail(path, "no event has branch stacks; record with perf record -b");
	if (fseeko(file, (off_t)head.data_offset, SEEK_SET) < 0)
		fail(path, strerror(errno));
	for (uint64_t at = 0; at < head.data_size; at += raw.header.size) {
		struct record record;

		if (fread(&raw, header_size, 1, file) != 1 || raw.header.size < header_size ||
		    fread(raw.bytes + header_size, 1, raw.header.size - header_size, file) !=
			    raw.header.size - header_size)
			fail(path, "a record is cut short");
		if (!record_decode(&replay->attr, raw.bytes, raw.header.size, &record))
			continue;
		if (record.type == RECORD_SAMPLE && raw.header.size % 8 == 0)
			keep_sample(replay, raw.bytes, raw.header.size);
		else if (record.type == RECORD_MMAP || record.type == RECORD_FORK)
			machine_apply(&replay->machine, &record);
	}
	if (!replay->samples.count)
		fail(path, "it has no uncompressed samples");
}

static void write_sample(struct replay *replay, struct ring *ring, uint64_t time_ns)
{
	uint8_t *sample = replay->samples.items + replay->next;
	struct perf_event_header header;

	memcpy(&header, sample, sizeof(header));

	size_t time_offset = record_time_offset(&replay->attr, &header);
	if (time_offset)
		memcpy(sample + time_offset, &time_ns, sizeof(time_ns));
	replay->lost += !fake_ring_write(ring, sample, header.size);
	replay->next = (replay->next + header.size) % replay->samples.count;
}

static void deliver(void *context, const struct ring *ring, const struct record *record)
{
	if (record->type == RECORD_SAMPLE)
		machine_apply(context, record);
}

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Passes and windows follow the collector's rules. */
static void run(struct replay *replay)
{
	struct machine *machine = &replay->machine;
	uint64_t dropped = 0, windows = 0;
	double spent_ns = 0;

	for (uint64_t tick = 1; tick <= SECONDS * FREQUENCY_HZ; tick++) {
		const uint64_t now_ns = tick * NS_PER_SECOND / FREQUENCY_HZ;
		bool due = tick % FREQUENCY_HZ == 0;

		for (size_t cpu = 0; cpu < CPUS; cpu++) {
			struct ring *ring = &replay->rings[cpu];

			write_sample(replay, ring, now_ns - hash_word(cpu) % (NS_PER_SECOND / FREQUENCY_HZ));
			due |= ring->control->data_head - ring->control->data_tail >= ring->size / 2;
		}
		if (!due)
			continue;

		const double start_ns = cpu_ns();
		ring_reader_drain(&replay->reader, replay->rings, CPUS, now_ns, deliver, machine);
		spent_ns += cpu_ns() - start_ns;

		const struct window *window = machine->window;
		if (tick % (FLUSH_SECONDS * FREQUENCY_HZ) == 0 || window->bytes >= window->max_bytes / 2) {
			dropped += window->events.items[0].tallies[TALLY_DROPPED] +
				   window->events.items[0].tallies[TALLY_DROPPED_BRANCHES];
			windows++;
			fake_machine_open_window(machine, window->max_bytes);
		}
	}
	printf("%d CPUs at %d Hz for %d s, rings of %s: %" PRIu64 " stacks, %" PRIu64 " entries, %" PRIu64 " windows\n",
	       CPUS, FREQUENCY_HZ, SECONDS, format_size(replay->rings[0].size).text, machine->samples,
	       machine->branch_entries, windows);
	printf("%.0f ns a stack, %.1f ns an entry, %.2f%% of one core; %" PRIu64 " lost, %" PRIu64 " dropped\n",
	       spent_ns / (double)MAX(machine->samples, 1),
	       machine->branch_entries ? spent_ns / (double)machine->branch_entries : 0,
	       100 * spent_ns / (SECONDS * 1e9), replay->lost, dropped);
}

int main(int argc, char **argv)
{
	static struct replay replay;
	uint64_t blocks = 100000;

	if (argc > 2)
		fail("usage", "replay [BLOCKS | FILE]");
	fake_machine_init(&replay.machine, window_live_bytes(true, CPUS));
	if (argc < 2 || parse_number(argv[1], 1, UINT32_MAX, &blocks, NULL) >= 0)
		make_up_samples(&replay, blocks);
	else
		read_samples(&replay, argv[1]);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		replay.rings[cpu] = fake_ring_new(&replay.attr, sampler_ring_bytes(FREQUENCY_HZ, DEPTH, CPUS));
	run(&replay);
	return 0;
}
