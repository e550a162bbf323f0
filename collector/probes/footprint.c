/*
 * It reads /proc/PID/pagemap for the probed pages alone, as smaps would walk all of a process's memory. Without
 * CAP_SYS_ADMIN that file tells only whether a copy is shared, not with whom. But a copy is shared only through fork,
 * so the shared copies of one parent's children count once.
 */
#include "collector/probes/footprint.h"

#include <fcntl.h>

#include "common/base/io.h"

#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGEMAP_FILE (UINT64_C(1) << 61)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define ENTRIES_AT_ONCE 1024

#define SAMPLE_PROCESSES 32
#define SAMPLE_NS (10 * NS_PER_MS)
/* One odd process in a small sample must not end a watch, so a result above the allowance takes a larger one. */
#define CONFIRMING_PROCESSES 512
#define CONFIRMING_NS (50 * NS_PER_MS)
/* The pause after a measurement, in multiples of its cost. */
#define PAUSE 400

DEFINE_VEC(page_numbers, uint64_t)

/* Copies of probed code, counted in pages. */
struct copies {
	uint64_t own, shared;
};

/* The children of one parent that are in the sample. */
struct family {
	uint64_t members, shared_pages;
};

struct sample {
	const struct load_subject *subject;
	struct page_numbers pages; /* link-time, in the order of the file */
	struct id_list pids;	   /* the first `taken` are in the sample */
	struct map holders;	   /* the same as a set */
	size_t taken;
	uint64_t own_pages;
	struct map families; /* struct family, by the parent's PID */
};

static void sample_clear(struct sample *sample)
{
	map_each(slot, &sample->families)
		free(slot->value);
	map_clear(&sample->families);
	map_clear(&sample->holders);
	id_list_clear(&sample->pids);
	page_numbers_clear(&sample->pages);
}

static void list_pages(const struct probe_set *set, struct page_numbers *pages)
{
	const uint64_t page_bytes = (uint64_t)getpagesize();

	vec_each(site, probe_set_sites(set))
		if (!pages->count || *vec_last(pages) != site->vaddr / page_bytes)
			vec_push(pages, site->vaddr / page_bytes);
}

static void count_copies(const struct page_numbers *pages, const struct load *load, struct copies *copies)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/pagemap", load->tid);
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	const uint64_t page_bytes = (uint64_t)getpagesize();
	uint64_t entries[ENTRIES_AT_ONCE];

	for (size_t next = 0, end = 0; fd >= 0 && next < pages->count;) {
		const uint64_t first = pages->items[next];

		while (end < pages->count && pages->items[end] >= (end > next ? pages->items[end - 1] : first) &&
		       pages->items[end] - first < ENTRIES_AT_ONCE)
			end++;
		if (pread_all(fd, entries, (pages->items[end - 1] - first + 1) * sizeof(*entries),
			      (first * page_bytes + load->bias) / page_bytes * sizeof(*entries)) < 0)
			return;
		for (; next < end; next++) {
			const uint64_t entry = entries[pages->items[next] - first];

			if (!(entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)) || (entry & PAGEMAP_FILE))
				continue;
			if (entry & PAGEMAP_EXCLUSIVE)
				copies->own++;
			else
				copies->shared++;
		}
	}
}

static void add_to_family(struct sample *sample, int32_t parent_pid, uint64_t shared_pages)
{
	struct family *family = map_get(&sample->families, (uint32_t)parent_pid);

	if (!family)
		map_put(&sample->families, (uint32_t)parent_pid, family = xcalloc(1, sizeof(*family)));
	family->members++;
	family->shared_pages = MAX(family->shared_pages, shared_pages);
}

/* A process that has ended stays in the sample at no cost, since it stands for the others that have ended. */
static void take_process(struct sample *sample, int32_t pid)
{
	CLEANUP(loads_clear) struct loads loads = { 0 };
	struct copies copies = { 0 };
	struct procfs_stat stat;

	loads_find(pid, sample->subject, &loads);
	vec_each(load, &loads)
		if (load->same_inode)
			count_copies(&sample->pages, load, &copies);
	sample->own_pages += copies.own;
	/* After an exec it can share only with its descendants, which count those copies. */
	if (!copies.shared || !procfs_read_stat(pid, &stat) || stat.execed)
		return;
	if (map_get(&sample->holders, (uint32_t)stat.parent_pid))
		add_to_family(sample, stat.parent_pid, copies.shared);
	else /* Of an orphan's copies we know only that another process has them too. */
		sample->own_pages += howmany(copies.shared, 2);
}

/* Draws at random until the sample has that many processes, or that CPU time is spent. */
static void grow_sample(struct sample *sample, size_t processes, int64_t time_ns)
{
	const int64_t end_ns = clock_thread_ns() + time_ns;
	int32_t *pids = sample->pids.items;

	while (sample->taken < MIN(processes, sample->pids.count)) {
		const int64_t now_ns = clock_thread_ns();
		const size_t drawn =
			sample->taken + hash_bytes(&now_ns, sizeof(now_ns)) % (sample->pids.count - sample->taken);
		const int32_t pid = pids[drawn];

		if (sample->taken && now_ns >= end_ns)
			return;
		pids[drawn] = pids[sample->taken];
		pids[sample->taken++] = pid;
		take_process(sample, pid);
	}
}

static uint64_t estimate_bytes(const struct sample *sample)
{
	uint64_t scaled_pages = sample->own_pages, pages = 0;

	/* A family that was met only once stands for the small ones that were not met. */
	map_each(slot, &sample->families) {
		const struct family *family = slot->value;

		if (family->members == 1)
			scaled_pages += family->shared_pages;
		else
			pages += family->shared_pages;
	}
	return (pages + scaled_pages * sample->pids.count / MAX(sample->taken, 1)) * (uint64_t)getpagesize();
}

static uint64_t measure(const struct presence *presence, const struct probe_set *set, uint64_t allowed_bytes)
{
	CLEANUP(sample_clear) struct sample sample = { presence_subject(presence) };

	list_pages(set, &sample.pages);
	presence_list(presence, HOLDER_SEEN, &sample.pids);
	presence_list(presence, HOLDER_START_UNSEEN, &sample.pids);
	vec_each(pid, &sample.pids)
		map_put(&sample.holders, (uint32_t)*pid, &sample);
	grow_sample(&sample, SAMPLE_PROCESSES, SAMPLE_NS);
	if (estimate_bytes(&sample) > allowed_bytes)
		grow_sample(&sample, CONFIRMING_PROCESSES, CONFIRMING_NS);
	return estimate_bytes(&sample);
}

uint64_t footprint_bytes(struct footprint *footprint, const struct presence *presence, const struct probe_set *set,
			 uint64_t allowed_bytes)
{
	const size_t processes = presence_count(presence, HOLDER_SEEN) + presence_count(presence, HOLDER_START_UNSEEN);

	if (!footprint->pages) {
		CLEANUP(page_numbers_clear) struct page_numbers pages = { 0 };

		list_pages(set, &pages);
		footprint->pages = pages.count;
	}

	const uint64_t most_bytes = footprint->pages * (uint64_t)getpagesize() * processes;
	if (most_bytes > allowed_bytes && clock_monotonic_ns() >= footprint->due_ns) {
		const int64_t began_ns = clock_thread_ns();

		footprint->measured_bytes = measure(presence, set, allowed_bytes);
		footprint->due_ns = clock_monotonic_ns() + (clock_thread_ns() - began_ns) * PAUSE;
	}
	footprint->bytes = most_bytes > allowed_bytes ? MIN(footprint->measured_bytes, most_bytes) : most_bytes;
	return footprint->bytes;
}
