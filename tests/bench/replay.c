/*
 * replay DATABASE CPUS SECONDS BLOCKS|FILE
 *
 * Replays a host at 99 Hz through the real ring reader, windows, store and roll-up, and prints what that cost as JSON.
 * The samples are 32-entry stacks of a made-up program with that many equally hot basic blocks, or those of a perf.data
 * in plain file layout, over and over; they must all have one layout.
 */
#include <inttypes.h>

#include "collector/live/sampler/sampler.h"
#include "common/base/text/quantity.h"
#include "tests/unit/fake_host.h"
#include "tests/unit/fake_machine.h"
#include "tests/unit/fake_ring.h"

#define FREQUENCY_HZ 99
#define DEPTH 32
#define FLUSH_SECONDS 10
#define MADE_UP_STACKS 65536
#define TEXT_START 0x400000
#define BLOCK_BYTES 48

struct replay {
	struct machine machine;
	struct perf_event_attr attr;
	VEC(uint8_t) samples; /* whole records, one after the other */
	size_t next;
	struct ring *rings;
	struct ring_reader reader;
	struct fake_host host;
	uint64_t cpus, seconds, lost, dropped;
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
		struct perf_record record;

		if (fread(&raw, header_size, 1, file) != 1 || raw.header.size < header_size ||
		    fread(raw.bytes + header_size, 1, raw.header.size - header_size, file) !=
			    raw.header.size - header_size)
			fail(path, "a record is cut short");
		if (!perf_record_decode(&replay->attr, raw.bytes, raw.header.size, &record))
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

	size_t time_offset = perf_record_time_offset(&replay->attr, &header);
	if (time_offset)
		memcpy(sample + time_offset, &time_ns, sizeof(time_ns));
	replay->lost += !fake_ring_write(ring, sample, header.size);
	replay->next = (replay->next + header.size) % replay->samples.count;
}

static void deliver(void *context, const struct ring *ring, const struct perf_record *record)
{
	if (record->type == RECORD_SAMPLE)
		machine_apply(context, record);
}

static void store_window(struct replay *replay, int64_t start_ns, int64_t end_ns)
{
	struct window *window = replay->host.window = TAKE(replay->machine.window);
	const uint64_t *tallies = window->events.items[0].tallies;

	window->start_ns = BOOT_NS + start_ns;
	window->end_ns = BOOT_NS + end_ns;
	window->frequency_hz = FREQUENCY_HZ;
	window_close(window);
	replay->dropped += tallies[TALLY_DROPPED] + tallies[TALLY_DROPPED_BRANCHES];
	vec_each(series, &window->series) {
		const char *path = (*series)->image->path;

		vec_push(&replay->host.bindings,
			 { fake_binary(&replay->host, (unsigned)hash_bytes(path, strlen(path))) });
	}
	fake_machine_open_window(&replay->machine, window->max_bytes);
	fake_flush(&replay->host);
}

/* Whether a ring is half full, which wakes the collector. */
static bool write_tick(struct replay *replay, int64_t now_ns)
{
	bool wakes = false;

	for (size_t cpu = 0; cpu < replay->cpus; cpu++) {
		struct ring *ring = &replay->rings[cpu];

		write_sample(replay, ring, (uint64_t)now_ns - hash_word(cpu) % (NS_PER_SECOND / FREQUENCY_HZ));
		wakes |= ring->control->data_head - ring->control->data_tail >= ring->size / 2;
	}
	return wakes;
}

/* Passes and windows follow the collector's rules. Returns the CPU time of all but the writing of the rings. */
static int64_t run(struct replay *replay)
{
	struct machine *machine = &replay->machine;
	const int64_t ticks = (int64_t)replay->seconds * FREQUENCY_HZ;
	int64_t spent_ns = 0, opened_ns = 0;

	for (int64_t tick = 1; tick <= ticks; tick++) {
		const int64_t now_ns = tick * NS_PER_SECOND / FREQUENCY_HZ;

		if (!write_tick(replay, now_ns) && tick % FREQUENCY_HZ)
			continue;
		spent_ns -= clock_thread_ns();
		ring_reader_drain(&replay->reader, replay->rings, replay->cpus, (uint64_t)now_ns, deliver, machine);
		if (tick == ticks || now_ns - opened_ns >= FLUSH_SECONDS * NS_PER_SECOND ||
		    machine->window->bytes >= machine->window->max_bytes / 2) {
			store_window(replay, opened_ns, now_ns);
			opened_ns = now_ns;
		}
		spent_ns += clock_thread_ns();
	}
	spent_ns -= clock_thread_ns();
	fake_upkeep(&replay->host, BOOT_NS + opened_ns + 11 * MINUTE);
	return spent_ns + clock_thread_ns();
}

int main(int argc, char **argv)
{
	static struct replay replay;
	uint64_t blocks;

	if (argc != 5 || parse_number(argv[2], 1, 8192, &replay.cpus, NULL) < 0 ||
	    parse_number(argv[3], 1, 3600, &replay.seconds, NULL) < 0)
		fail("usage", "replay DATABASE CPUS SECONDS BLOCKS|FILE");
	fake_host_open(&replay.host, argv[1]);
	fake_machine_init(&replay.machine, window_live_bytes(true, replay.cpus));
	if (parse_number(argv[4], 1, UINT32_MAX, &blocks, NULL) >= 0)
		make_up_samples(&replay, blocks);
	else
		read_samples(&replay, argv[4]);
	replay.rings = xcalloc(replay.cpus, sizeof(*replay.rings));
	for (size_t cpu = 0; cpu < replay.cpus; cpu++)
		replay.rings[cpu] = fake_ring_new(&replay.attr, ring_default_bytes(FREQUENCY_HZ, DEPTH, replay.cpus));

	int64_t spent_ns = run(&replay);
	printf("{\"cpu_ns\": %" PRId64 ", \"stacks\": %" PRIu64 ", \"entries\": %" PRIu64 ", \"stored\": %" PRId64
	       ", \"lost\": %" PRIu64 ", \"dropped\": %" PRIu64 "}\n",
	       spent_ns, replay.machine.samples, replay.machine.branch_entries,
	       fake_sql(&replay.host, "SELECT count_sum(samples) FROM merge_unit"), replay.lost, replay.dropped);
	fake_host_close(&replay.host);
	return 0;
}
