/*
 * Chunks are sorted, so single addresses need neither hashing nor sorting: a band of addresses moves up through all the
 * chunks together, and what falls into it is counted in an array that stays in the CPU's cache.
 */
#include "store/counts/chunk_sum.h"

#define BAND_ADDRESSES 16384
/* Each band looks at every chunk, and each sweep copies the sum so far. */
#define MAX_HELD_CHUNKS 1024
#define MAX_HELD_BYTES (16 * MIB)
/* Many chunks that are smaller than this on average have so little in each band that hashing is faster. */
#define FEW_CHUNKS 64
#define SMALL_CHUNK_BYTES KIB

struct band {
	uint64_t first;
	uint64_t used[BAND_ADDRESSES / 64];
	struct slot {
		uint64_t count;
		double weight;
	} slots[BAND_ADDRESSES];
};

struct reader {
	uint64_t address, count; /* the next entry. The count is 0 at the end */
	double weight;
	struct cursor rest;
	const struct held_chunk *chunk;
};

DEFINE_VEC(readers, struct reader)

static inline void reader_advance(struct reader *reader)
{
	struct cursor *rest = &reader->rest;

	/* Most steps and counts take one byte each. */
	if (rest->left >= 2 && rest->pos[0] < 0x80 && rest->pos[1] < 0x80 && rest->pos[1]) {
		reader->address += rest->pos[0];
		reader->count = rest->pos[1];
		reader->weight = 0;
		rest->pos += 2;
		rest->left -= 2;
	} else if (rest->left) {
		reader->address += cursor_uleb(rest);
		reader->count = chunk_take_count(rest, &reader->weight);
		reader->count = rest->bad ? 0 : reader->count;
	} else {
		reader->count = 0;
	}
}

static inline bool band_holds(const struct band *band, uint64_t address)
{
	return address - band->first < BAND_ADDRESSES;
}

static inline void band_add(struct band *band, uint64_t address, uint64_t count, double weight)
{
	size_t at = address % BAND_ADDRESSES;

	band->used[at / 64] |= UINT64_C(1) << at % 64;
	band->slots[at].count = count_add(band->slots[at].count, count);
	band->slots[at].weight += weight;
}

/* The reader goes by value so that it can stay in registers. */
static struct reader band_read(struct band *band, struct reader reader)
{
	const double mean_period = reader.chunk->mean_period;

	for (; reader.count && band_holds(band, reader.address); reader_advance(&reader))
		band_add(band, reader.address, reader.count,
			 reader.weight > 0 ? reader.weight : (double)(int64_t)reader.count * mean_period);
	return reader;
}

static void band_empty_into(struct band *band, struct counts *out)
{
	for (size_t word = 0; word < ARRAY_SIZE(band->used); word++) {
		for (uint64_t bits = band->used[word]; bits; bits &= bits - 1) {
			size_t at = word * 64 + (size_t)__builtin_ctzll(bits);
			struct slot *slot = &band->slots[at];

			vec_push(out, { .from = band->first + at, .count = slot->count, .weight = slot->weight });
			*slot = (struct slot){ 0 };
		}
	}
	memset(band->used, 0, sizeof(band->used));
}

/* Moves the band through every reader and drops those that end. Returns the lowest address that is left in them. */
static uint64_t read_all(struct chunk_sum *sum, struct band *band, struct readers *readers)
{
	uint64_t lowest = UINT64_MAX;
	size_t kept = 0;

	vec_each(reader, readers) {
		if (band_holds(band, reader->address))
			*reader = band_read(band, *reader);
		/* Addresses fall only if a step wraps around. */
		if (reader->rest.bad || reader->address < band->first) {
			sum->damaged_id = reader->chunk->id;
		} else if (reader->count) {
			lowest = MIN(lowest, reader->address);
			if (reader != &readers->items[kept])
				readers->items[kept] = *reader;
			kept++;
		}
	}
	readers->count = kept;
	return lowest;
}

static void sweep_addresses(struct chunk_sum *sum)
{
	CLEANUP(readers_clear) struct readers readers = { 0 };
	CLEANUP(counts_clear) struct counts before = sum->sorted;
	CLEANUP(freep) struct band *band = xcalloc(1, sizeof(*band));
	size_t offset = 0, next = 0;

	vec_each(chunk, &sum->held) {
		vec_push(&readers,
			 { .rest = cursor_over(sum->held_bytes.items + offset, chunk->size), .chunk = chunk });
		reader_advance(vec_last(&readers));
		offset += chunk->size;
	}
	sum->sorted = (struct counts){ 0 };
	while (readers.count || next < before.count) {
		for (; next < before.count && band_holds(band, before.items[next].from); next++)
			band_add(band, before.items[next].from, before.items[next].count, before.items[next].weight);

		uint64_t lowest = read_all(sum, band, &readers);

		band_empty_into(band, &sum->sorted);
		if (next < before.count)
			lowest = MIN(lowest, before.items[next].from);
		band->first = lowest - lowest % BAND_ADDRESSES;
	}
}

static void hash_entries(struct chunk_sum *sum)
{
	size_t offset = 0;

	vec_each(chunk, &sum->held) {
		if (!chunk_add_to(sum->kind, cursor_over(sum->held_bytes.items + offset, chunk->size),
				  chunk->mean_period, &sum->table))
			sum->damaged_id = chunk->id;
		offset += chunk->size;
	}
}

static void add_held(struct chunk_sum *sum)
{
	bool sparse = sum->held.count > FEW_CHUNKS && sum->held_bytes.count < sum->held.count * SMALL_CHUNK_BYTES;

	if (sparse || count_kind_has_pairs(sum->kind))
		hash_entries(sum);
	else
		sweep_addresses(sum);
	sum->held.count = sum->held_bytes.count = 0;
}

void chunk_sum_add(struct chunk_sum *sum, struct cursor chunk, double mean_period, int64_t id)
{
	if (sum->held.count == MAX_HELD_CHUNKS || sum->held_bytes.count >= MAX_HELD_BYTES)
		add_held(sum);
	vec_push(&sum->held, { chunk.left, mean_period, id });
	bytes_append(&sum->held_bytes, chunk.pos, chunk.left);
}

/* One chunk is its own sum. */
static void unpack_only_chunk(struct chunk_sum *sum)
{
	struct cursor chunk = cursor_over(sum->held_bytes.items, sum->held_bytes.count);

	if (!chunk_unpack(sum->kind, chunk, sum->held.items->mean_period, &sum->sorted))
		sum->damaged_id = sum->held.items->id;
	counts_normalize(&sum->sorted);
}

struct counts chunk_sum_finish(struct chunk_sum *sum)
{
	if (sum->held.count == 1 && !sum->sorted.count && !sum->table.entries.count)
		unpack_only_chunk(sum);
	else if (sum->held.count)
		add_held(sum);
	if (sum->table.entries.count) {
		vec_each(entry, &sum->sorted)
			count_table_add(&sum->table, entry);
		counts_clear(&sum->sorted);
		sum->sorted = count_table_finish(&sum->table);
	}

	struct counts counts = sum->sorted;

	sum->sorted = (struct counts){ 0 };
	vec_clear(&sum->held);
	bytes_clear(&sum->held_bytes);
	return counts;
}
