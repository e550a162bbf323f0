#include "analysis/binary/jit/naming.h"

#include <sys/stat.h>

#include "common/base/compare.h"
#include "common/base/io.h"

/* A sample of this round, or a late one of an earlier round. */
struct lookup {
	uint64_t address, time_ns;
	struct jit_sample *sample; /* NULL for a late one */
	uint32_t late_slot;
	bool passed; /* the file has gone on to a later time */
	uint64_t name_offset;
};

DEFINE_VEC(lookups, struct lookup)
DEFINE_COMPARE(compare_times, struct lookup, time_ns)

void jit_progress_clear(struct jit_progress *progress)
{
	code_index_clear(&progress->index);
	vec_clear(&progress->late);
}

static void resume(struct jit_progress *progress, struct code_log *log)
{
	struct stat status;

	log->size = fstat(log->fd, &status) < 0 ? 0 : (uint64_t)status.st_size;
	log->offset = progress->head.offset;
	if (progress->head.format != log->round->format || log->offset > log->size ||
	    progress->head.hash != code_log_hash(log)) {
		code_index_clear(&progress->index);
		log->offset = 0;
	}
	/* What is skipped may have replaced any code that is known. The first line is then cut, and counts for nothing.
	 */
	if (log->round->format == JIT_PERF_MAP && log->size - log->offset > JIT_READ_BUDGET) {
		code_index_clear(&progress->index);
		log->offset = log->size - JIT_READ_BUDGET / 2;
		log->offset += strlen(code_log_name(log, log->offset));
	}
	if (progress->head.table != log->round->table)
		progress->late.count = 0;
}

/* Plays the file and the samples together, in the order of time. */
static void replay(struct code_index *index, struct code_log *log, struct lookups *lookups)
{
	struct code_event event;
	size_t next = 0;

	vec_sort(lookups, compare_times);
	while (code_log_next(log, &event)) {
		for (; next < lookups->count && lookups->items[next].time_ns < event.time_ns; next++) {
			lookups->items[next].name_offset = code_index_find(index, lookups->items[next].address);
			lookups->items[next].passed = true;
		}
		if (event.moved_from)
			event.code.name_offset = code_index_find(index, event.moved_from);
		code_index_add(index, event.code);
	}
	/* Code may run a moment before it is logged. */
	vec_each(lookup, lookups)
		if (!lookup->name_offset)
			lookup->name_offset = code_index_find(index, lookup->address);
}

/* `read` saves reading a name for each of its samples. Its values are places in the table's names. */
static uint32_t slot_of(struct name_table *table, const struct code_log *log, struct map *read, uint64_t name_offset)
{
	uint32_t *place = name_offset ? map_get(read, name_offset) : table->names;

	if (!place) {
		place = &table->names[name_table_slot(table, code_log_name(log, name_offset))];
		map_put(read, name_offset, place);
	}
	return (uint32_t)(place - table->names);
}

void jit_name_samples(struct jit_progress *progress, struct code_log *log, struct name_table *table,
		      struct jit_samples *samples)
{
	CLEANUP(lookups_clear) struct lookups lookups = { 0 };
	CLEANUP(map_clear) struct map read = { 0 }, waiting = { 0 };

	resume(progress, log);
	vec_each(late, &progress->late)
		vec_push(&lookups, { late->address, late->time_ns, .late_slot = (uint32_t)late->slot });
	vec_each(sample, samples)
		vec_push(&lookups, { sample->address, sample->time_ns, sample });
	replay(&progress->index, log, &lookups);

	progress->late.count = 0;
	vec_each(lookup, &lookups) {
		const bool waits = !log->round->ended && !lookup->passed && (!lookup->name_offset || log->behind);
		const struct lookup *first = waits ? map_get(&waiting, lookup->address) : NULL;
		const uint32_t slot = slot_of(table, log, &read, lookup->name_offset);

		if (waits && !lookup->late_slot)
			lookup->late_slot = first ? first->late_slot : name_table_late_slot(table);
		if (waits && lookup->late_slot && (!first || first->late_slot != lookup->late_slot)) {
			map_put(&waiting, lookup->address, lookup);
			vec_push(&progress->late, { lookup->address, lookup->time_ns, lookup->late_slot });
		}
		if (lookup->late_slot && slot)
			name_table_set_late(table, lookup->late_slot, slot);
		if (lookup->sample)
			lookup->sample->address = lookup->late_slot ?: slot;
	}
	progress->head.format = log->round->format;
	progress->head.table = log->round->table;
	progress->head.offset = log->offset;
	progress->head.hash = code_log_hash(log);
}

int jit_progress_load(struct jit_progress *progress, int fd)
{
	struct jit_codes *codes = &progress->index.settled;
	const int r = pread_all(fd, &progress->head, sizeof(progress->head), 0);

	if (r < 0)
		return r == -ENODATA ? 0 : r;
	vec_reserve(codes, progress->head.codes);
	vec_reserve(&progress->late, progress->head.late);
	codes->count = progress->head.codes;
	progress->late.count = progress->head.late;

	const size_t code_bytes = codes->count * vec_item_size(codes);
	return pread_all(fd, codes->items, code_bytes, sizeof(progress->head))
		       ?: pread_all(fd, progress->late.items, progress->late.count * vec_item_size(&progress->late),
				    sizeof(progress->head) + code_bytes);
}

int jit_progress_save(struct jit_progress *progress, int fd)
{
	const struct jit_codes *codes = &progress->index.settled;

	code_index_settle(&progress->index);
	progress->head.codes = codes->count;
	progress->head.late = progress->late.count;
	if (lseek(fd, 0, SEEK_SET) < 0)
		return -errno;

	const int r = write_all(fd, &progress->head, sizeof(progress->head))
			      ?: write_all(fd, codes->items, codes->count * vec_item_size(codes))
			      ?: write_all(fd, progress->late.items, progress->late.count * vec_item_size(&progress->late));
	return r == 0 && ftruncate(fd, lseek(fd, 0, SEEK_CUR)) < 0 ? -errno : r;
}
