#include "collector/import/perf_data/queue.h"

void record_queue_clear(struct record_queue *queue)
{
	vec_each(item, queue)
		free(item->record);
	vec_clear(queue);
	queue->bytes = 0;
}

/* One allocation: the record, then what it points to. */
static struct queued_record copy_record(turn_t turn, const struct perf_record *record)
{
	const size_t branch_bytes =
		record->type == RECORD_SAMPLE ? record->sample.branch_count * sizeof(struct perf_branch_entry) : 0;
	size_t extra = 0;

	if (record->type == RECORD_SAMPLE)
		extra = branch_bytes + sample_stack_bytes(&record->sample.stack);
	else if (record->type == RECORD_COMM)
		extra = strlen(record->comm) + 1;
	else if (record->type == RECORD_MMAP)
		extra = strlen(record->mmap.path) + 1 + record->mmap.build_id_size;

	struct perf_record *copy = xreallocarray(NULL, 1, sizeof(*copy) + extra);
	char *room = (char *)(copy + 1);

	*copy = *record;
	if (record->type == RECORD_SAMPLE && extra) {
		if (branch_bytes)
			copy->sample.branches = memcpy(room, record->sample.branches, branch_bytes);
		sample_stack_move(&copy->sample.stack, room + branch_bytes);
	} else if (record->type == RECORD_COMM) {
		copy->comm = memcpy(room, record->comm, extra);
	} else if (record->type == RECORD_MMAP) {
		size_t path_size = extra - record->mmap.build_id_size;

		copy->mmap.path = memcpy(room, record->mmap.path, path_size);
		if (record->mmap.build_id_size)
			copy->mmap.build_id = memcpy(room + path_size, record->mmap.build_id, extra - path_size);
	}
	return (struct queued_record){ turn, copy, sizeof(struct queued_record) + sizeof(*copy) + extra };
}

void record_queue_push(struct record_queue *queue, turn_t turn, const struct perf_record *record)
{
	struct queued_record item = copy_record(turn, record);
	size_t at = queue->count;

	vec_push(queue, item);
	for (; at && queue->items[(at - 1) / 2].turn > turn; at = (at - 1) / 2)
		queue->items[at] = queue->items[(at - 1) / 2];
	queue->items[at] = item;
	queue->bytes += item.bytes;
}

void record_queue_pop(struct record_queue *queue)
{
	struct queued_record last = queue->items[--queue->count];
	size_t at = 0;

	queue->bytes -= queue->items[0].bytes;
	free(queue->items[0].record);
	for (size_t child = 1; child < queue->count; at = child, child = 2 * at + 1) {
		child += child + 1 < queue->count && queue->items[child + 1].turn < queue->items[child].turn;
		if (last.turn <= queue->items[child].turn)
			break;
		queue->items[at] = queue->items[child];
	}
	queue->items[at] = last;
}
