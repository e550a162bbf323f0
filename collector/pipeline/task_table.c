#include "collector/pipeline/task_table.h"

#include "common/base/text/text.h"

/* EXIT comes before the address space is torn down, so samples follow it. */
#define EXIT_GRACE_NS ((uint64_t)(2 * NS_PER_SECOND))
/* The kernel's default limit for a process is a quarter of this. */
#define MAX_OWN_MAPPINGS 262144
/* A process may always have this many. More come from a pool for all. */
#define SURE_MAPPINGS 4096
#define POOL_MAPPINGS 1000000
/* A name that holds a counter would otherwise give each sample a row of its own. */
#define MAX_NAMES 32
#define SPARE_THREAD_NAMES 4096

void task_table_init(struct task_table *table, const struct task_hooks *hooks)
{
	*table = (struct task_table){
		.hooks = *hooks,
		.vdso = image_new(IMAGE_VDSO, "[vdso]"),
		.anonymous = image_new(IMAGE_ANONYMOUS, "[anon]"),
	};
}

static void task_unmap_all(struct task *task)
{
	addr_space_clear(&task->space);
	vec_clear(&task->code);
	task->proven_mappings = 0;
}

static void forget_thread_names(struct task *task)
{
	map_each(slot, &task->thread_names)
		free(slot->value);
	map_clear(&task->thread_names);
}

const char *task_thread_name(const struct task *task, int32_t tid)
{
	return map_get(&task->thread_names, (uint32_t)tid) ?: task->process->comm;
}

void task_name_thread(struct task *task, int32_t tid, const char *name)
{
	/* Even the leader's name is kept, as the leader may take another. Where exits were lost, names would pile up.
	 */
	if (tid != task->process->pid && *name && task->thread_names.count < task->threads.count + SPARE_THREAD_NAMES)
		free(map_put(&task->thread_names, (uint32_t)tid, xstrndup(name, COMM_SIZE - 1)));
}

static void task_free(struct task_table *table, struct task *task)
{
	if (!task)
		return;
	table->last_found = NULL;
	task_unmap_all(task);
	map_clear(&task->threads);
	forget_thread_names(task);
	map_clear(&task->names);
	process_unref(task->inspected);
	process_unref(task->process);
	free(task);
}

void task_table_clear(struct task_table *table)
{
	map_each(slot, &table->tasks)
		task_free(table, slot->value);
	map_clear(&table->tasks);
	vec_clear(&table->exited);
	image_unref(TAKE(table->vdso));
	image_unref(TAKE(table->anonymous));
}

struct task *task_table_find(const struct task_table *table, int32_t pid)
{
	return map_get(&table->tasks, (uint32_t)pid);
}

struct task *task_table_replace(struct task_table *table, int32_t pid, uint64_t start_ticks)
{
	struct task *task = xcalloc(1, sizeof(*task));

	task->process = process_new(pid, start_ticks);
	task_free(table, map_put(&table->tasks, (uint32_t)pid, task));
	return task;
}

struct task *task_table_get(struct task_table *table, int32_t pid)
{
	struct task *task = table->last_found;

	if (!task || task->process->pid != pid)
		task = task_table_find(table, pid);
	if (!task) {
		task = task_table_replace(table, pid, 0);
		task->stale = true;
	}
	if (task->stale && table->now_ns >= task->rest_ns) {
		task->stale = false;
		if (table->hooks.scan && pid > 0)
			task = table->hooks.scan(table->hooks.context, task);
	}
	return table->last_found = task;
}

void task_add_thread(struct task *task, int32_t tid)
{
	map_put(&task->threads, (uint32_t)tid, task);
	task->exited = false;
}

void task_set_executable(struct task *task, struct image *image)
{
	struct image *old = task->process->executable;

	task->process->executable = image ? image_ref(image) : NULL;
	image_unref(old);
}

void task_continue(struct task *task, bool by_exec)
{
	CLEANUP(process_unrefp) struct process *earlier = task->process;

	task->process = process_continue(earlier, by_exec);
	task->facts_serial = task->samples = task->checked_samples = 0;
}

void task_rename(struct task *task, const char *comm)
{
	char name[COMM_SIZE] = "";

	snprintf(name, sizeof(name), "%s", comm);
	if (streq(name, task->process->comm))
		return;
	/* The first name also applies to the samples so far, so it starts no new stretch. */
	if (*task->process->comm) {
		uint64_t hash = hash_bytes(name, sizeof(name));

		if (!task->names.count)
			memcpy(task->first_name, task->process->comm, COMM_SIZE);
		if (task->names.count < MAX_NAMES)
			map_put(&task->names, hash, task);
		else if (!map_get(&task->names, hash))
			memcpy(name, task->first_name, COMM_SIZE);
		if (!streq(name, task->process->comm))
			task_continue(task, false);
	}
	memcpy(task->process->comm, name, COMM_SIZE);
}

void task_table_mark_exited(struct task_table *table, struct task *task)
{
	if (!task->exited)
		vec_push(&table->exited, task->process->pid);
	task->exited = true;
	task->exited_ns = table->now_ns;
	map_clear(&task->threads);
}

void task_table_reap(struct task_table *table, uint64_t now_ns)
{
	size_t waiting = 0;

	table->now_ns = now_ns;
	if (now_ns < table->next_reap_ns)
		return;
	table->next_reap_ns = now_ns + EXIT_GRACE_NS / 2;
	vec_each(pid, &table->exited) {
		struct task *task = task_table_find(table, *pid);

		if (!task || !task->exited)
			continue;
		if (task->exited_ns + EXIT_GRACE_NS > now_ns)
			table->exited.items[waiting++] = *pid;
		else
			task_free(table, map_remove(&table->tasks, (uint32_t)*pid));
	}
	table->exited.count = waiting;
}

static bool is_not_anonymous(const void *context, const struct mapping *mapping)
{
	return mapping->image->kind != IMAGE_ANONYMOUS;
}

/* Only the process with too many pays, and first with its anonymous code, which a rescan brings back. */
static void make_room(struct task_table *table, struct task *task)
{
	const size_t before = task->space.count;

	if (before < SURE_MAPPINGS || (before < MAX_OWN_MAPPINGS && addr_space_total() < POOL_MAPPINGS))
		return;
	addr_space_retain(&task->space, is_not_anonymous, NULL);
	if (task->space.count > before / 2)
		addr_space_clear(&task->space);
	table->dropped_mappings += before - task->space.count;
	task->proven_mappings = MIN(task->proven_mappings, task->space.count);
}

void task_table_insert(struct task_table *table, struct task *task, const struct mapping *mapping)
{
	struct mapping dated = *mapping;

	dated.known_ns = table->now_ns;
	make_room(table, task);
	addr_space_insert(&task->space, &dated);
}

/* A suspected copy of `original`'s text. The caller owns the reference. */
static struct image *image_copy_of(const struct image *original)
{
	struct image *copy = image_new(IMAGE_COPY, original->path);

	copy->executable = original->executable;
	copy->file = original->file;
	copy->mapped_ns = original->mapped_ns;
	return copy;
}

/* Anonymous code over a file's text is either that text, moved to huge pages, or a JIT in a closed library's place. */
static struct image *anonymous_image(struct task_table *table, const struct task *task, struct mapping *mapping)
{
	const struct mapping *under = addr_space_overlap(&task->space, mapping->start, mapping->end);

	if (!under || !table->hooks.scan || (under->image->kind != IMAGE_FILE && under->image->kind != IMAGE_COPY))
		return image_ref(table->anonymous);
	mapping->file_offset = under->file_offset + (mapping->start - under->start);
	return image_copy_of(under->image);
}

/* How much a file's name suggests that it is the program of a process with this command name. */
static int program_likeness(const struct image *image, const char *comm)
{
	const char *name = text_basename(image->path), *suffix = strstr(name, ".so");

	if (suffix && (!suffix[3] || suffix[3] == '.'))
		return 0;
	return *comm && starts_with(name, comm) ? 2 : 1;
}

/* After an exec the program comes first. A recorder lists a running process's files by address instead. */
static bool is_executable(const struct task_table *table, const struct process *process, const struct image *image)
{
	return !process->executable ||
	       (!table->hooks.scan &&
		program_likeness(image, process->comm) > program_likeness(process->executable, process->comm));
}

static void apply_mmap(struct task_table *table, const struct perf_record *record)
{
	struct task *task = task_table_get(table, record->pid);
	struct mapping mapping = {
		.start = record->mmap.start,
		.end = record->mmap.start + record->mmap.size,
		.file_offset = record->mmap.file_offset,
	};

	switch (image_kind_of(&record->mmap)) {
	case IMAGE_FILE:
		mapping.image = table->hooks.image_for(table->hooks.context, record, !task->process->executable);
		if (is_executable(table, task->process, mapping.image))
			task_set_executable(task, mapping.image);
		break;
	case IMAGE_VDSO:
		mapping.image = image_ref(table->vdso);
		mapping.file_offset = 0;
		break;
	default:
		mapping.image = anonymous_image(table, task, &mapping);
		break;
	}
	/* A setuid exec reports an EXIT and then its new mappings. */
	task_add_thread(task, record->tid);
	task_table_insert(table, task, &mapping);
	if (table->hooks.mapped)
		table->hooks.mapped(table->hooks.context, task, record->tid, &mapping);
	image_unref(mapping.image);
}

static void apply_comm(struct task_table *table, const struct perf_record *record)
{
	struct task *task = task_table_get(table, record->pid);

	if (record->misc & PERF_RECORD_MISC_COMM_EXEC) {
		task_continue(task, true);
		task->process->born_ns = task->process->born_ns ?: record->time_ns;
		task_unmap_all(task);
		task_set_executable(task, NULL);
		map_clear(&task->names);
		task->process->comm[0] = '\0';
		task->rest_ns = 0;
		/* A thread that execs takes the leader's id, and its own never exits. */
		map_clear(&task->threads);
		forget_thread_names(task);
		if (table->hooks.execed)
			table->hooks.execed(table->hooks.context, task);
	}
	task_add_thread(task, record->tid);
	if (record->pid == record->tid)
		task_rename(task, record->comm);
	else
		task_name_thread(task, record->tid, record->comm);
}

static void apply_fork(struct task_table *table, const struct perf_record *record)
{
	if (record->pid == record->parent_pid || record->pid != record->tid) {
		struct task *task = task_table_get(table, record->pid);

		task_add_thread(task, record->tid);
		task_name_thread(task, record->tid, task_thread_name(task, record->parent_tid));
		return;
	}

	const struct task *parent = task_table_get(table, record->parent_pid);
	uint64_t start_ticks = (record->time_ns + (uint64_t)table->boot_offset_ns) / NS_PER_TICK;
	struct task *child = task_table_replace(table, record->pid, start_ticks);

	child->parent_pid = record->parent_pid;
	child->inspected = process_ref(parent->inspected);
	if (record->parent_pid > 0)
		process_set_parent(child->process, parent->process);
	task_add_thread(child, record->tid);
	snprintf(child->process->comm, COMM_SIZE, "%s", task_thread_name(parent, record->parent_tid));
	/* perf makes up a FORK for each process that ran before it did, and lists the mappings next. */
	if (record->misc & PERF_RECORD_MISC_FORK_EXEC)
		return;
	child->process->born_ns = record->time_ns;
	task_set_executable(child, parent->process->executable);
	addr_space_copy(&child->space, &parent->space);
	child->proven_mappings = parent->proven_mappings;
}

static void apply_exit(struct task_table *table, const struct perf_record *record)
{
	struct task *task = task_table_find(table, record->pid);

	if (!task)
		return;
	map_remove(&task->threads, (uint32_t)record->tid);
	free(map_remove(&task->thread_names, (uint32_t)record->tid));
	if (!task->threads.count)
		task_table_mark_exited(table, task);
}

void task_table_apply(struct task_table *table, const struct perf_record *record)
{
	task_table_reap(table, MAX(record->time_ns, table->now_ns));
	switch (record->type) {
	case RECORD_GAP:
		map_each(slot, &table->tasks)
			((struct task *)slot->value)->stale = true;
		break;
	case RECORD_MMAP:
		apply_mmap(table, record);
		break;
	case RECORD_COMM:
		apply_comm(table, record);
		break;
	case RECORD_FORK:
		apply_fork(table, record);
		break;
	case RECORD_EXIT:
		apply_exit(table, record);
		break;
	default:
		break;
	}
}
