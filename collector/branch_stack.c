#include "collector/branch_stack.h"

/* The flag word of an entry is read by position: the header's bit-fields differ between kernel versions. */
#define FLAG_MISPREDICTED 1
#define FLAG_SPECULATION(flags) ((flags) >> 24 & 3)
#define SPECULATION_WRONG_PATH 1
/* How far after the instruction that entered the kernel a thread goes on, if it goes on there at all. */
#define RESUME_MAX_BYTES 15

struct entry {
	uint64_t from, to, flags;
};

struct walk {
	struct machine *machine;
	const struct record *record;
	struct task *task;
	uint64_t count, period;
	struct location last; /* most addresses lie in the mapping of the one before */
};

static inline bool location_has(const struct location *location, uint64_t address)
{
	return address - location->start < location->size;
}

static inline const struct location *locate(struct walk *walk, uint64_t address)
{
	if (!location_has(&walk->last, address))
		walk->last = machine_locate(walk->machine, walk->task, walk->record, address);
	return &walk->last;
}

static bool keeps_addresses(const struct location *location)
{
	return location->series && location->image->kind != IMAGE_ANONYMOUS;
}

/* A file may be mapped in parts, each with an image of its own. */
static bool same_binary(const struct location *a, const struct location *b)
{
	return a->image == b->image ||
	       (a->image->kind == b->image->kind && a->image->file.inode &&
		a->image->file.inode == b->image->file.inode && streq(a->image->path, b->image->path));
}

static inline void add(struct walk *walk, const struct location *in, enum count_kind kind, uint64_t from, uint64_t to,
		       uint64_t mispredicts)
{
	struct count *entry = keeps_addresses(in) ? window_count(walk->machine->window, in->series, kind, from, to,
								 walk->count, walk->period)
						  : NULL;

	if (entry && mispredicts)
		entry->mispredicts = count_add(entry->mispredicts, mispredicts);
}

static void drop(struct walk *walk, enum tally tally)
{
	window_tally(walk->machine->window, walk->record->event, tally, walk->count);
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

static inline void add_range(struct walk *walk, uint64_t from, uint64_t to)
{
	struct location end = *locate(walk, to);
	const struct location *start = locate(walk, from);

	if (!same_binary(start, &end))
		drop(walk, TALLY_SPLIT_RANGES);
	else if (from > to)
		drop(walk, TALLY_REVERSED_RANGES);
	else if (to - from > RANGE_MAX_BYTES)
		drop(walk, TALLY_HUGE_RANGES);
	else if (start->shift != end.shift)
		drop(walk, TALLY_SPLIT_RANGES); /* NOLINT(bugprone-branch-clone): the order decides the name */
	else
		add(walk, start, COUNT_RANGE, from + start->shift, to + start->shift, 0);
}

static void add_stack_end(struct walk *walk, uint64_t address)
{
	const struct location *in = locate(walk, address);

	add(walk, in, COUNT_STACK_END, address + in->shift, 0, 0);
}

/* Where the kernel is hidden from the recorder, its end of a branch is 0. */
static inline bool in_user_space(uint64_t address)
{
	return address - 1 < KERNEL_SPACE - 1;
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

void branch_stack_count(struct machine *machine, const struct record *record)
{
	struct walk walk = { machine, record, task_table_get(&machine->tasks, record->pid), 1,
			     MAX(record->sample.period, 1) };
	const uint8_t *next = record->sample.branches;
	struct chains chains = { 0 };

	machine->branch_entries += record->sample.branch_count;
	for (size_t left = record->sample.branch_count; left; left--, next += sizeof(struct entry)) {
		struct entry entry;

		memcpy(&entry, next, sizeof(entry));
		if (!entry.from && !entry.to) {
			drop(&walk, TALLY_EMPTY_BRANCHES);
			machine->branch_entries--;
			chains.user_from = chains.kernel_from = 0;
		} else if (FLAG_SPECULATION(entry.flags) == SPECULATION_WRONG_PATH) {
			drop(&walk, TALLY_WRONG_PATH_BRANCHES);
		} else if (!in_user_space(entry.from) || !in_user_space(entry.to)) {
			pass_kernel_entry(&walk, &chains, &entry);
		} else {
			if (chains.user_from)
				add_range(&walk, entry.to, chains.user_from);
			add_branch(&walk, entry.from, entry.to, entry.flags & FLAG_MISPREDICTED);
			chains = (struct chains){ .user_from = entry.from,
						  .oldest_from = entry.from,
						  .newest_to = chains.newest_to ? chains.newest_to : entry.to };
		}
	}
	if (chains.newest_to) {
		add_stack_end(&walk, chains.newest_to);
		add_stack_end(&walk, chains.oldest_from);
	}
}

void branch_stack_add_count(struct machine *machine, const struct record *record, enum count_kind kind,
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
