/*
 * Plays a perf.data with copies of stacks, and prints the mean nanoseconds of a walk, those of a walk that is also
 * counted, and the mean depth. The linker leads the pipeline's call here. The stack is first copied, as into a ring.
 */
#include <fcntl.h>

#include "analysis/binary/unwind/build.h"
#include "collector/import/recording.h"
#include "collector/pipeline/call_stack.h"
#include "common/base/debug_search.h"
#include "common/model/unwind_table.h"

static struct map tables;
static int64_t walking_ns, counting_ns;
static uint64_t stacks, frames;

static const struct unwind_table *table_for(void *context, struct image *image)
{
	struct unwind_table *table = map_get(&tables, (uintptr_t)image);
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	struct bytes bytes = { 0 };
	struct error err;

	if (table)
		return table;

	const int64_t start_ns = clock_monotonic_ns();
	elf_file_open(image->kind == IMAGE_VDSO ? open_own_vdso() : open(image->path, O_RDONLY), &file, &err);
	unwind_table_build(file, &bytes);
	map_put(&tables, (uintptr_t)image, table = xcalloc(1, sizeof(*table)));
	unwind_table_open(bytes.items, bytes.count, table);
	walking_ns -= clock_monotonic_ns() - start_ns;
	return table;
}

void timed_count(struct machine *machine, const struct perf_record *record) __asm__("__wrap_call_stack_count");

void timed_count(struct machine *machine, const struct perf_record *record)
{
	static uint8_t ring[UINT16_MAX];
	struct task *task = task_table_get(&machine->tasks, record->pid);
	struct perf_record copy = *record;
	struct call_stack stack;

	sample_stack_move(&copy.sample.stack, ring);

	const int64_t start_ns = clock_monotonic_ns();
	call_stack_walk(machine, &task->space, &copy, &stack);

	const int64_t walked_ns = clock_monotonic_ns();
	call_stack_add(machine, task, task_thread_name(task, record->tid), &copy, &stack);
	counting_ns += clock_monotonic_ns() - walked_ns;
	walking_ns += walked_ns - start_ns;
	frames += stack.depth;
	stacks++;
}

static int take_window(void *context, struct window *window, struct error *err)
{
	return 0;
}

int main(int argc, char **argv)
{
	CLEANUP(recording_clear) struct recording recording;
	struct error err;

	recording_init(&recording, &(struct recording_source){ open(argv[argc - 1], O_RDONLY),
							       .take_window = take_window, .table_for = table_for });
	if (recording_read(&recording, &err) < 0 || !stacks)
		return 1;
	printf("%f %f %f\n", (double)walking_ns / (double)stacks, (double)(walking_ns + counting_ns) / (double)stacks,
	       (double)frames / (double)stacks);
	return 0;
}
