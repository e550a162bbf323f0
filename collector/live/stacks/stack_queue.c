#include "collector/live/stacks/stack_queue.h"

#include "collector/live/stacks/secret.h"
#include "collector/pipeline/call_stack.h"

/* Round figures for the interrupt with the kernel's own walk, and for the copy. */
#define KERNEL_STACK_NS 4000
#define KERNEL_BYTES_PER_NS 8

/* A task as it was. Its stacks share it for as long as its mappings stay the same. */
struct snapshot {
	struct task task; /* only the process, the parent and the mappings */
	size_t references;
};

/* The sample's bytes follow it. */
struct waiting {
	size_t size; /* with those */
	struct snapshot *snapshot;
	struct image *lacking; /* the snapshot holds it */
	struct perf_record record;
	char thread[COMM_SIZE];
};

void stack_queue_init(struct stack_queue *queue, struct machine *machine, bool recording)
{
	*queue = (struct stack_queue){
		.machine = machine,
		.tables = table_shelf_new(recording ? GIB : 64 * MIB),
		.size = recording ? 256 * MIB : 4 * MIB,
		.patience_ns = (recording ? 30 : 10) * NS_PER_SECOND,
	};
}

static bool shares_blocks(const struct addr_space *a, const struct addr_space *b)
{
	return a->blocks.count == b->blocks.count &&
	       memcmp(a->blocks.items, b->blocks.items, a->blocks.count * sizeof(*a->blocks.items)) == 0;
}

static struct snapshot *snapshot_get(struct stack_queue *queue, const struct task *task)
{
	struct snapshot *snapshot = map_get(&queue->snapshots, (uint32_t)task->process->pid);

	if (!snapshot || snapshot->task.process != task->process ||
	    !shares_blocks(&snapshot->task.space, &task->space)) {
		snapshot = xcalloc(1, sizeof(*snapshot));
		snapshot->task = (struct task){ process_ref(task->process), task->parent_pid };
		addr_space_copy(&snapshot->task.space, &task->space);
		map_put(&queue->snapshots, (uint32_t)task->process->pid, snapshot);
	}
	snapshot->references++;
	return snapshot;
}

static void snapshot_put(struct stack_queue *queue, struct snapshot *snapshot)
{
	const uint32_t pid = (uint32_t)snapshot->task.process->pid;

	if (--snapshot->references)
		return;
	if (map_get(&queue->snapshots, pid) == snapshot)
		map_remove(&queue->snapshots, pid);
	addr_space_clear(&snapshot->task.space);
	process_unref(snapshot->task.process);
	free(snapshot);
}

static struct waiting *waiting_at(const struct stack_queue *queue, size_t at)
{
	return (void *)(queue->room + at);
}

void stack_queue_clear(struct stack_queue *queue)
{
	for (size_t at = 0; at < queue->used; at += waiting_at(queue, at)->size)
		snapshot_put(queue, waiting_at(queue, at)->snapshot);
	secret_free(queue->room, queue->size);
	map_clear(&queue->snapshots);
	table_shelf_free(queue->tables);
}

const struct unwind_table *stack_queue_table(struct stack_queue *queue, struct image *image)
{
	const struct unwind_table *table = NULL;
	const enum table_state state = table_shelf_find(queue->tables, image, queue->pid, &table);

	if (!queue->lacking && (state == TABLE_MISSING || state == TABLE_COMING))
		queue->lacking = image;
	return table;
}

/* Returns the image whose table is on its way, or NULL if the walk is as good as it will get. */
static struct image *walk(struct stack_queue *queue, struct task *task, const struct perf_record *record,
			  struct call_stack *ret)
{
	const struct unwind_table *table;

	queue->pid = record->pid;
	queue->lacking = NULL;
	call_stack_walk(queue->machine, &task->space, record, ret);
	for (size_t i = 0; queue->lacking && i < ret->depth; i++) {
		const struct mapping *mapping = ret->mappings[i];

		if (mapping && mapping->image == queue->lacking &&
		    table_shelf_find(queue->tables, mapping->image, record->pid, &table) == TABLE_MISSING)
			table_shelf_order(queue->tables, mapping->image, task->process,
					  &(struct place){ record->pid, record->tid, task->parent_pid, mapping->start,
							   mapping->end });
	}
	return queue->lacking;
}

static void add(struct stack_queue *queue, struct task *task, const char *thread, const struct perf_record *record,
		const struct call_stack *stack)
{
	call_stack_add(queue->machine, task, thread, record, stack);
	queue->counted++;
	queue->complete += stack->end == STACK_COMPLETE;
}

void stack_queue_count(struct stack_queue *queue, struct task *task, const struct perf_record *record)
{
	const char *thread = task_thread_name(task, record->tid);
	const size_t bytes = sample_stack_bytes(&record->sample.stack);
	const size_t size = sizeof(struct waiting) + (bytes + 7) / 8 * 8;
	struct call_stack stack;

	queue->kernel_ns += KERNEL_STACK_NS + (int64_t)bytes / KERNEL_BYTES_PER_NS;
	if (!record->tid)
		return; /* an idle CPU */

	struct image *lacking = walk(queue, task, record, &stack);
	if (!lacking || size > queue->size - queue->used) {
		add(queue, task, thread, record, &stack);
		return;
	}
	if (!queue->room)
		queue->room = secret_new(queue->size);

	struct waiting *waiting = waiting_at(queue, queue->used);
	*waiting = (struct waiting){ size, snapshot_get(queue, task), lacking, *record };
	snprintf(waiting->thread, sizeof(waiting->thread), "%s", thread);
	sample_stack_move(&waiting->record.sample.stack, waiting + 1);
	queue->used += size;
}

/* False if it goes on waiting. */
static bool try_again(struct stack_queue *queue, struct waiting *waiting, int64_t now_ns)
{
	const bool overdue = now_ns - (int64_t)waiting->record.time_ns > queue->patience_ns;
	struct task *task = &waiting->snapshot->task;
	const struct unwind_table *table;
	struct call_stack stack;

	if (!overdue && table_shelf_find(queue->tables, waiting->lacking, waiting->record.pid, &table) == TABLE_COMING)
		return false;
	waiting->lacking = walk(queue, task, &waiting->record, &stack);
	if (waiting->lacking && !overdue)
		return false;
	add(queue, task, waiting->thread, &waiting->record, &stack);
	snapshot_put(queue, waiting->snapshot);
	return true;
}

void stack_queue_retry(struct stack_queue *queue)
{
	const int64_t now_ns = clock_monotonic_ns();
	size_t kept = 0;

	table_shelf_restock(queue->tables, now_ns);
	for (size_t at = 0, size; at < queue->used; at += size) {
		struct waiting *waiting = waiting_at(queue, at), *moved = waiting_at(queue, kept);

		size = waiting->size;
		if (try_again(queue, waiting, now_ns))
			continue;
		if (moved != waiting) {
			memmove(moved, waiting, sizeof(*moved));
			sample_stack_move(&moved->record.sample.stack, moved + 1);
		}
		kept += size;
	}
	queue->used = kept;
	if (!kept)
		secret_free(TAKE(queue->room), queue->size);
}
