#include "common/model/window/members.h"

void members_clear(struct members *members)
{
	vec_each(member, members)
		free(member->name);
	vec_clear(members);
}

static const struct member *member_at(const struct members *members, uint64_t offset)
{
	const size_t after = vec_upper_bound(members, start, offset);
	const struct member *member = after ? &members->items[after - 1] : NULL;

	return member && offset - member->start < member->size ? member : NULL;
}

struct split {
	struct window *window;
	struct series *archive;
	const struct members *members;
	struct series **parts; /* by member */
};

static struct series *part_for(const struct split *split, const struct member *member)
{
	const size_t position = (size_t)(member - split->members->items);
	const struct series *archive = split->archive;

	if (split->parts[position])
		return split->parts[position];

	CLEANUP(freep) char *path = xasprintf("%s!/%s", archive->image->path, member->name);
	struct series *part = xcalloc(1, sizeof(*part));
	*part = (struct series){
		.period = archive->period,
		.process = process_ref(archive->process),
		.image = image_new(IMAGE_FILE, path),
		.event = archive->event,
		.executable = archive->executable ? image_ref(archive->executable) : NULL,
	};
	part->image->member = position;
	memcpy(part->comm, archive->comm, COMM_SIZE);
	vec_push(&split->window->series, part);
	return split->parts[position] = part;
}

static uint64_t offset_in(const struct member *member, uint64_t offset)
{
	return offset - member->start < member->size ? offset - member->start : ADDRESS_FOREIGN;
}

/* A NULL member stands for the rest of the archive. */
static void add_count(const struct split *split, const struct member *member, enum count_kind kind, struct count count)
{
	struct series *series = member ? part_for(split, member) : split->archive;

	if (member)
		count.from = offset_in(member, count.from);
	if (member && count_kind_has_pairs(kind))
		count.to = offset_in(member, count.to);
	count_table_add(&series->tables[kind], &count);
	series_add_totals(series, kind, count.count, (uint64_t)MIN(count.weight, (double)COUNT_MAX));
}

static void move_frames(const struct split *split)
{
	struct window_stacks *stacks = &split->window->stacks;

	vec_each(node, &stacks->tree.nodes) {
		const struct member *member =
			node->binary + 1 == split->archive->stack_slot ? member_at(split->members, node->offset) : NULL;

		if (!member)
			continue;
		node->binary = window_stacks_slot(stacks, part_for(split, member));
		node->offset -= member->start;
	}
}

void window_split_members(struct window *window, struct series *archive, const struct members *members)
{
	CLEANUP(freep) struct series **parts = xcalloc(members->count, sizeof(struct series *));
	const struct split split = { window, archive, members, parts };
	CLEANUP(profile_clear) struct profile all = { 0 };

	for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++) {
		all.kinds[kind] = series_counts(archive, kind);
		archive->totals[kind] = archive->periods[kind] = 0;
	}
	if (archive->stack_slot)
		move_frames(&split);
	series_clear_counts(archive);
	jit_samples_clear(&archive->jit);
	map_clear(&archive->jit_frames);
	for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++) {
		vec_each(count, &all.kinds[kind]) {
			const struct member *from = member_at(members, count->from);
			const struct member *to = count_kind_has_pairs(kind) ? member_at(members, count->to) : from;

			/* A branch between two members counts in both, as one between two files does. */
			if (from == to || (kind == COUNT_BRANCH && from))
				add_count(&split, from, kind, *count);
			if (from != to && kind == COUNT_BRANCH && to)
				add_count(&split, to, kind, *count);
		}
	}
}
