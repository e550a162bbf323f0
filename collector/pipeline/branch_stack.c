#include "collector/pipeline/branch_stack.h"

/* The flag word of an entry is read by position: the header's bit-fields differ between kernel versions. */
#define FLAG_MISPREDICTED 1
#define FLAG_CYCLES(flags) ((flags) >> 4 & 0xffff)
#define FLAG_SPECULATION(flags) ((flags) >> 24 & 3)
#define SPECULATION_WRONG_PATH 1
/* How far after the instruction that entered the kernel a thread goes on, if it goes on there at all. */
#define RESUME_MAX_BYTES 15
/* A loop without a taken branch inside it is hardly ever longer. */
#define LOOP_MAX_BYTES 4096
/* The next samples usually follow in memory, and are in no cache yet. */
#define READ_AHEAD_BYTES 2048

struct entry {
	uint64_t from, to, flags;
};

struct seen {
	struct location location;
	bool takes_hops;
};

struct walk {
	struct machine *machine;
	const struct perf_record *record;
	struct task *task;
	uint64_t count, period;
	/* Most addresses lie in the mapping of the one before, and a call to a library comes back. */
	struct seen seen[2];
	bool last;
};

static inline bool location_has(const struct location *location, uint64_t address)
{
	return address - location->start < location->size;
}

/* Where the kernel is hidden from the recorder, its end of a branch is 0. */
static inline bool in_user_space(uint64_t address)
{
	return address - 1 < KERNEL_SPACE - 1;
}

static bool keeps_addresses(const struct location *location)
{
	return location->image->kind != IMAGE_UNMAPPED && location->image->kind != IMAGE_ANONYMOUS;
}

static bool takes_hops(const struct walk *walk, const struct location *in)
{
	return in->series && in->series->period == walk->period && keeps_addresses(in) && in_user_space(in->start) &&
	       in->size <= KERNEL_SPACE - in->start && in->start + in->shift <= UINT32_MAX &&
	       in->size <= UINT32_MAX - (in->start + in->shift);
}

/* The result stays valid through the next call. */
static inline const struct seen *see(struct walk *walk, uint64_t address)
{
	struct seen *seen = &walk->seen[walk->last];

	if (location_has(&seen->location, address))
		return seen;
	walk->last = !walk->last;
	seen = &walk->seen[walk->last];
	if (!location_has(&seen->location, address)) {
		seen->location = machine_locate(walk->machine, walk->task, walk->record, address);
		seen->takes_hops = takes_hops(walk, &seen->location);
	}
	return seen;
}

static inline const struct location *locate(struct walk *walk, uint64_t address)
{
	return &see(walk, address)->location;
}

/* A file may be mapped in parts, each with an image of its own. */
static inline bool same_binary(const struct location *a, const struct location *b)
{
	return a->image == b->image ||
	       (a->image->kind == b->image->kind && a->image->file.inode &&
		a->image->file.inode == b->image->file.inode && streq(a->image->path, b->image->path));
}

static void drop(struct walk *walk, enum tally tally)
{
	window_tally(walk->machine->window, walk->record->event, tally, walk->count);
}

static void add(struct walk *walk, const struct location *in, enum count_kind kind, uint64_t from, uint64_t to,
		uint64_t mispredicts)
{
	if (keeps_addresses(in) &&
	    !(in->series && window_add(walk->machine->window, in->series, kind,
				       &(struct count){ from, to, walk->count, mispredicts }, walk->period)))
		drop(walk, TALLY_DROPPED_BRANCHES);
}

static inline void add_branch(struct walk *walk, uint64_t from, uint64_t to, uint64_t mispredicts)
{
	struct location target = *locate(walk, to);
	const struct location *source = locate(walk, from);

	if (same_binary(source, &target)) {
		add(walk, source, COUNT_BRANCH, from + source->shift, to + target.shift, mispredicts);
		return;
	}
	add(walk, source, COUNT_BRANCH, from + source->shift, ADDRESS_FOREIGN, mispredicts);
	add(walk, &target, COUNT_BRANCH, ADDRESS_FOREIGN, to + target.shift, mispredicts);
}

/* Kept for BOLT's density, which takes them in if they lie in one function. */
static void add_false_range(struct walk *walk, uint64_t from, uint64_t to)
{
	const struct location *in = locate(walk, from);

	if (from < KERNEL_SPACE && location_has(in, to) && MAX(from, to) - MIN(from, to) <= RANGE_MAX_BYTES)
		add(walk, in, COUNT_FALSE_RANGE, from + in->shift, to + in->shift, 0);
}

static inline void add_range(struct walk *walk, uint64_t from, uint64_t to)
{
	struct location end = *locate(walk, to);
	const struct location *start = locate(walk, from);
	const bool one_binary = same_binary(start, &end);

	if (one_binary && from > to)
		drop(walk, TALLY_REVERSED_RANGES);
	else if (one_binary && to - from > RANGE_MAX_BYTES)
		drop(walk, TALLY_HUGE_RANGES);
	else if (!one_binary || start->shift != end.shift)
		drop(walk, TALLY_SPLIT_RANGES);
	else
		add(walk, start, COUNT_RANGE, from + start->shift, to + start->shift, 0);
	if (from > to)
		add_false_range(walk, from, to);
}

static void add_stack_end(struct walk *walk, uint64_t address)
{
	const struct location *in = locate(walk, address);

	if (keeps_addresses(in) && !(in->series && window_count(walk->machine->window, in->series, COUNT_STACK_END,
								address + in->shift, 0, 1, walk->period)))
		drop(walk, TALLY_DROPPED_BRANCHES);
}

/*
 * User space and the kernel each form a chain of their own, newest first. A visit to the kernel does not end a range
 * of user code, unless the thread came back somewhere else, as it does for a signal.
 */
struct chains {
	uint64_t user_from, kernel_from; /* of the newer entry: where the next range ends. 0 if there is none */
	uint64_t resumed_at;		 /* where the kernel last returned to */
	uint64_t newest_to, oldest_from; /* of user space */
};

static void pass_kernel_entry(struct walk *walk, struct chains *chains, const struct entry *entry)
{
	bool enters = in_user_space(entry->from), leaves = in_user_space(entry->to);

	if (!enters && !leaves && entry->from && entry->to)
		add_branch(walk, entry->from, entry->to, entry->flags & FLAG_MISPREDICTED);
	if (chains->kernel_from && !leaves && entry->to)
		add_range(walk, entry->to, chains->kernel_from);
	chains->kernel_from = enters ? 0 : entry->from;

	if (leaves)
		chains->resumed_at = entry->to;
	if (enters && chains->resumed_at && chains->resumed_at - entry->from > RESUME_MAX_BYTES)
		chains->user_from = 0;
}

static inline struct entry entry_at(const uint8_t *entries, size_t index)
{
	const uint8_t *bytes = entries + index * sizeof(struct entry);
	uint64_t from, to, flags;

	/* Word by word, or GCC takes it through the stack. */
	memcpy(&from, bytes + offsetof(struct entry, from), sizeof(from));
	memcpy(&to, bytes + offsetof(struct entry, to), sizeof(to));
	memcpy(&flags, bytes + offsetof(struct entry, flags), sizeof(flags));
	return (struct entry){ from, to, flags };
}

/*
 * A run is of entries that lie in one mapping and pass every filter, as most do, each with the range after it.
 * `end` is the source of the entry before, or 0 if no range comes after the first.
 */
static inline size_t read_run(const struct location *location, const uint8_t *entries, size_t available, uint64_t end)
{
	const struct location in = *location;
	const struct hop_run run = hop_table_next_run(&in.series->hops);
	uint32_t no_range = end ? 0 : HOP_NO_RANGE;
	size_t i = 0;

	end = end ?: entry_at(entries, 0).to;
	if (!location_has(&in, end))
		return 0;
	for (; i < available; i++, no_range = 0) {
		const struct entry entry = entry_at(entries, i);

		__builtin_prefetch((const void *)((uintptr_t)entries + i * sizeof(entry) + READ_AHEAD_BYTES));
		if (!location_has(&in, entry.from) || end - entry.to > MIN(end - in.start, RANGE_MAX_BYTES) ||
		    FLAG_SPECULATION(entry.flags) == SPECULATION_WRONG_PATH)
			break;
		hop_run_put(run, i, (entry.from + in.shift) << 32 | (entry.to + in.shift),
			    (uint32_t)(end - entry.to) | no_range |
				    (uint32_t)(entry.flags & FLAG_MISPREDICTED) * HOP_MISPREDICTED);
		end = entry.from;
	}
	return i;
}

/* Whether the mapping's series has a table to which so many hops can be offered. */
static inline bool prepare_hops(const struct walk *walk, const struct seen *in, size_t count)
{
	struct series *series = in->location.series;

	if (!in->takes_hops || series->hops.total > UINT32_MAX - HOP_RUN_MAX)
		return false;
	if (!hop_table_has_room(&series->hops, count))
		window_reserve_hops(walk->machine->window, series, count);
	return series->hops.size;
}

/* Counts the run that `entries` begins with and returns its length, which may be 0. */
static size_t count_run(struct walk *walk, const struct seen *in, const uint8_t *entries, size_t available,
			uint64_t end)
{
	struct series *series = in->location.series;

	available = MIN(available, HOP_RUN_MAX);
	if (!prepare_hops(walk, in, available))
		return 0;

	const size_t counted = hop_table_add_run(&series->hops, read_run(&in->location, entries, available, end));
	const uint64_t ranges = counted - (counted && !end);
	series_add_totals(series, COUNT_BRANCH, counted, count_multiply(counted, walk->period));
	series_add_totals(series, COUNT_RANGE, ranges, count_multiply(ranges, walk->period));
	return counted;
}

/* False if the mapping takes no hops, or this one is new and the window is full. */
__attribute__((always_inline)) static inline bool add_hop(struct walk *walk, const struct seen *in, uint64_t from,
							  uint64_t to, uint32_t rest)
{
	struct series *series = in->location.series;

	if (!prepare_hops(walk, in, 1))
		return false;
	hop_run_put(hop_table_next_run(&series->hops), 0, from << 32 | to, rest);
	if (!hop_table_add_run(&series->hops, 1))
		return false;
	series_add_totals(series, COUNT_BRANCH, 1, walk->period);
	if (!(rest & HOP_NO_RANGE))
		series_add_totals(series, COUNT_RANGE, 1, walk->period);
	return true;
}

/* A call to a library, or the return from it, is a hop on each side. False if the entry is anything else. */
static bool count_crossing(struct walk *walk, const struct seen *target, const struct entry *entry, uint64_t end)
{
	const uint32_t missed = entry->flags & FLAG_MISPREDICTED, flag = missed * HOP_MISPREDICTED;

	if (end && (!location_has(&target->location, end) || end - entry->to > RANGE_MAX_BYTES))
		return false;

	const struct seen *source = see(walk, entry->from);
	const uint64_t from = entry->from + source->location.shift, to = entry->to + target->location.shift;
	const uint32_t rest = end ? (uint32_t)(end - entry->to) : HOP_NO_RANGE;

	if (same_binary(&source->location, &target->location))
		return false;
	if (!add_hop(walk, source, from, HOP_FOREIGN, HOP_NO_RANGE | flag))
		add(walk, &source->location, COUNT_BRANCH, from, ADDRESS_FOREIGN, missed);
	if (add_hop(walk, target, HOP_FOREIGN, to, rest | flag))
		return true;
	add(walk, &target->location, COUNT_BRANCH, ADDRESS_FOREIGN, to, missed);
	if (end)
		add_range(walk, entry->to, end);
	return true;
}

/* Counts at least the first of the entries, which is in user space, and returns how many. */
static inline size_t count_user_entries(struct walk *walk, const uint8_t *entries, size_t available, uint64_t end)
{
	const struct entry entry = entry_at(entries, 0);
	const struct seen *target = see(walk, entry.to);
	const size_t length =
		location_has(&target->location, entry.from) ? count_run(walk, target, entries, available, end) : 0;

	if (length || count_crossing(walk, target, &entry, end))
		return MAX(length, 1);
	if (end)
		add_range(walk, entry.to, end);
	add_branch(walk, entry.from, entry.to, entry.flags & FLAG_MISPREDICTED);
	return 1;
}

static bool same_branch(struct entry a, struct entry b)
{
	return a.from == b.from && a.to == b.to;
}

/*
 * Skylake sometimes writes the newest entry twice, which makes a range of everything that the branch jumped back over.
 * A loop repeats an entry too, but it is short and goes backwards, and its first round seldom takes as many cycles as
 * its second. After a third round the range is real either way.
 */
static bool newest_is_doubled(const uint8_t *entries, size_t count)
{
	if (count < 3)
		return false;

	const struct entry newest = entry_at(entries, 0), next = entry_at(entries, 1);

	if (!same_branch(newest, next) || !newest.from || !newest.to || same_branch(next, entry_at(entries, 2)))
		return false;
	return newest.from - newest.to > LOOP_MAX_BYTES || (FLAG_CYCLES(newest.flags) && newest.flags == next.flags);
}

bool branch_stack_is_partial(const struct sample_record *sample)
{
	size_t ranges = 0, impossible = 0;
	uint64_t end = 0;

	for (size_t i = 0; i < sample->branch_count; i++) {
		const struct entry entry = entry_at(sample->branches, i);

		if (FLAG_SPECULATION(entry.flags) == SPECULATION_WRONG_PATH)
			continue;
		if (in_user_space(end) && in_user_space(entry.to)) {
			ranges++;
			impossible += end - entry.to > RANGE_MAX_BYTES;
		}
		end = entry.from;
	}
	/* A signal or a doubled entry explains one or two. */
	return impossible > 2 && impossible * 5 > ranges;
}

uint64_t branch_stack_entries(const struct sample_record *sample)
{
	uint64_t filled = 0;

	for (size_t i = 0; i < sample->branch_count; i++)
		filled += !same_branch(entry_at(sample->branches, i), (struct entry){ 0 });
	return filled;
}

void branch_stack_count(struct machine *machine, const struct perf_record *record)
{
	struct walk walk = { machine, record, task_table_get(&machine->tasks, record->pid), 1,
			     MAX(record->sample.period, 1) };
	const uint8_t *entries = record->sample.branches;
	const size_t count = record->sample.branch_count;
	const bool doubled = newest_is_doubled(entries, count);
	struct chains chains = { 0 };

	machine->branch_entries += record->sample.branch_count;
	if (doubled) {
		drop(&walk, TALLY_DOUBLED_BRANCHES);
		add_false_range(&walk, entry_at(entries, 0).to, entry_at(entries, 0).from);
	}
	for (size_t next = doubled; next < count;) {
		const struct entry entry = entry_at(entries, next++);

		if (!entry.from && !entry.to) {
			drop(&walk, TALLY_EMPTY_BRANCHES);
			machine->branch_entries--;
			chains.user_from = chains.kernel_from = 0;
		} else if (FLAG_SPECULATION(entry.flags) == SPECULATION_WRONG_PATH) {
			drop(&walk, TALLY_WRONG_PATH_BRANCHES);
		} else if (!in_user_space(entry.from) || !in_user_space(entry.to)) {
			pass_kernel_entry(&walk, &chains, &entry);
		} else {
			next--;
			next += count_user_entries(&walk, entries + next * sizeof(entry), count - next,
						   chains.user_from);

			const uint64_t from = entry_at(entries, next - 1).from;
			chains = (struct chains){ .user_from = from,
						  .oldest_from = from,
						  .newest_to = chains.newest_to ? chains.newest_to : entry.to };
		}
	}
	if (chains.newest_to) {
		add_stack_end(&walk, chains.newest_to);
		add_stack_end(&walk, chains.oldest_from);
	}
}

void branch_stack_add_count(struct machine *machine, const struct perf_record *record, enum count_kind kind,
			    const struct count *count)
{
	struct walk walk = { machine, record, task_table_get(&machine->tasks, record->pid), count->count,
			     count->count };

	if (kind == COUNT_RANGE) {
		add_range(&walk, count->from, count->to);
	} else {
		machine->branch_entries = count_add(machine->branch_entries, count->count);
		add_branch(&walk, count->from, count->to, count->mispredicts);
	}
}
