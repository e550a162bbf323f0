#include "collector/import/trait_sums.h"

#include "common/base/map.h"
#include "common/base/text/text.h"

#define PAGE_OFFSET_MASK 0xfff
#define NS_PER_MICROSECOND 1000

static inline uint64_t scramble(uint64_t value)
{
	return hash_word(hash_word(value) + 1);
}

static inline void add_scrambled(struct trait_sums *sums, enum trait trait, uint64_t term)
{
	sums->sums[trait] += term;
	sums->shown[trait]++;
}

static inline void add(struct trait_sums *sums, enum trait trait, uint64_t value)
{
	add_scrambled(sums, trait, scramble(value));
}

void trait_sums_add_event(struct trait_sums *sums, const char *name)
{
	const size_t length = strlen(name);
	/* Options such as --all-user change an event and not the name that perf prints for it. */
	const bool has_mode = length > 2 && name[length - 2] == ':';

	vec_push(&sums->events,
		 streq(name, "unknown") ? 0 : scramble(hash_bytes(name, has_mode ? length - 2 : length)));
}

void trait_sums_add_mapping(struct trait_sums *sums, const struct perf_record *record)
{
	const char *name = text_basename(record->mmap.path);

	add(sums, TRAIT_MAPPINGS, hash_word(hash_text(name) + record->mmap.start) + (uint32_t)record->pid);
}

/* Entry i counts 2i + 1 times. Running sums give that without a product for each. */
static uint64_t hash_stack(const struct sample_record *sample)
{
	typedef uint64_t pair __attribute__((vector_size(16)));
	pair sum = { 0 }, sum_of_sums = { 0 };

	for (size_t i = 0; i < sample->branch_count; i++) {
		pair ends;

		memcpy(&ends, (const uint8_t *)sample->branches + i * sizeof(struct perf_branch_entry), sizeof(ends));
		sum += ends;
		sum_of_sums += sum;
	}
	sum = sum * (2 * (uint64_t)sample->branch_count + 1) - 2 * sum_of_sums;
	return sum[0] * UINT64_C(0x9e3779b97f4a7c15) + sum[1];
}

void trait_sums_add_sample(struct trait_sums *sums, const struct perf_record *record, enum shown_address how,
			   uint64_t address)
{
	sums->samples++;
	if (how != SHOWN_NONE) {
		add(sums, how == SHOWN_LEAF ? TRAIT_LEAVES : TRAIT_ADDRESSES, address);
		add(sums, TRAIT_PAGE_OFFSETS, address & PAGE_OFFSET_MASK);
	}
	if (record->time_ns)
		add(sums, TRAIT_TIMES, record->time_ns / NS_PER_MICROSECOND);
	if (sums->events.items[record->event])
		add_scrambled(sums, TRAIT_EVENTS, sums->events.items[record->event]);
	if (record->sample.period)
		add(sums, TRAIT_PERIODS, record->sample.period);
	if (record->sample.branch_count)
		add(sums, TRAIT_BRANCHES, hash_stack(&record->sample));
}

static uint32_t shorten(uint64_t hash)
{
	return (uint32_t)(hash ^ hash >> 32) ?: 1;
}

struct traits trait_sums_finish(const struct trait_sums *sums, const char *code_hash)
{
	struct traits traits = { sums->samples };

	for (enum trait trait = 0; trait < TRAITS; trait++) {
		/* Every sample has these, so one that the text shows only for some cannot be compared. */
		const bool of_all = trait != TRAIT_LEAVES && trait != TRAIT_MAPPINGS && trait != TRAIT_BRANCHES;

		if (sums->shown[trait] && (!of_all || sums->shown[trait] == sums->samples))
			traits.hashes[trait] = shorten(sums->sums[trait]);
	}
	/* Under a precise event a chain begins a little after the sample's address, so times are the better guide. */
	if (traits.hashes[TRAIT_LEAVES] && traits.hashes[TRAIT_TIMES])
		traits.hashes[TRAIT_PAGE_OFFSETS] = 0;
	if (code_hash)
		traits.hashes[TRAIT_CODE] = shorten(hash_text(code_hash));
	return traits;
}
