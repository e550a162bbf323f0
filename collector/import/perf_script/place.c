#include "collector/import/perf_script/place.h"

#include "common/base/text/text.h"

/* In no process's mappings. */
#define NOWHERE (KERNEL_SPACE - 1)

struct thread {
	int32_t pid;
	bool announced; /* by a task record, so the mappings of its process are complete */
};

struct search {
	uint64_t address;
	bool as_offset;
	struct word file;  /* empty if unknown */
	uint64_t nearby;   /* the newest branch target in user space, or 0 */
	bool file_by_name; /* the binary may have moved since */

	const struct task *task;
	const struct mapping *mapping;
	unsigned rank;
	bool doubtful;
};

void script_places_clear(struct script_places *places)
{
	map_each(slot, &places->threads)
		free(slot->value);
	map_clear(&places->threads);
}

int script_places_apply(struct script_places *places, struct perf_record *record, struct error *err)
{
	if (record->type == RECORD_MMAP && record->pid == -1) {
		if (starts_with(record->mmap.path, KERNEL_PATH)) {
			/* The offset is the address of _text. Older versions of perf give a start far below it. */
			places->kernel_start = record->mmap.file_offset;
			recording_place_kernel(places->recording, &record->mmap);
		}
		return 0;
	}
	if (record->type != RECORD_LOST) {
		if (record->type == RECORD_IGNORED || places->recording->link_addresses)
			return 0;

		struct thread *thread = map_get(&places->threads, (uint32_t)record->tid);
		if (!thread)
			map_put(&places->threads, (uint32_t)record->tid, thread = xcalloc(1, sizeof(*thread)));
		thread->pid = places->last_pid = record->pid;
		thread->announced |= record->type != RECORD_MMAP;
	}
	return recording_apply(places->recording, record, err);
}

static bool is_file(const struct search *search, const struct image *image)
{
	const char *name = search->file.text, *path = image->path;
	size_t length = search->file.length;

	if (search->file_by_name) {
		const char *slash = memrchr(name, '/', length);

		length -= slash ? (size_t)(slash + 1 - name) : 0;
		name = slash ? slash + 1 : name;
		path = text_basename(path);
	}

	size_t known = strlen(path);
	return known <= length && strncasecmp(name, path, known) == 0 &&
	       (known == length || starts_with(name + known, " (deleted)"));
}

static uint64_t offset_in(const struct search *search, const struct mapping *mapping)
{
	return search->as_offset ? search->address : search->address - mapping->start + mapping->file_offset;
}

static uint64_t address_of(const struct search *search)
{
	return offset_in(search, search->mapping) - search->mapping->file_offset + search->mapping->start;
}

/* Empty for "[unknown]" and "inlined". */
static struct word file_of(const struct script_line *line)
{
	return line->file.length && (*line->file.text == '/' || starts_with(line->file.text, "[vdso]"))
		       ? line->file
		       : (struct word){ 0 };
}

static void consider(struct search *search, const struct task *task, const struct mapping *mapping)
{
	bool named = search->file.length && is_file(search, mapping->image);

	if (search->file.length && !named && (search->as_offset || search->file_by_name))
		return;

	bool near = search->nearby - mapping->start < mapping->end - mapping->start;
	unsigned rank = 1 + 4u * named + 2u * near + !task->exited;

	if (rank < search->rank)
		return;
	if (rank == search->rank) {
		search->doubtful |= !streq(mapping->image->path, search->mapping->image->path) ||
				    offset_in(search, mapping) != offset_in(search, search->mapping);
		if (task->process->pid > search->task->process->pid)
			return;
	} else {
		search->doubtful = false;
	}
	search->rank = rank;
	search->task = task;
	search->mapping = mapping;
}

static void search_task(struct search *search, struct task *task)
{
	const struct mapping *found = search->as_offset ? NULL : addr_space_find(&task->space, search->address);

	if (found)
		consider(search, task, found);
	if (!search->as_offset)
		return;
	addr_space_each(mapping, &task->space)
		if (mapping->image->kind != IMAGE_ANONYMOUS &&
		    search->address - mapping->file_offset < mapping->end - mapping->start)
			consider(search, task, mapping);
}

static bool search_tasks(struct script_places *places, struct search *search, struct task *own, bool only_own)
{
	if (own)
		search_task(search, own);
	if (search->mapping || only_own)
		return search->mapping;
	map_each(slot, &places->recording->machine.tasks.tasks)
		search_task(search, slot->value);
	return search->mapping;
}

static bool in_kernel(const struct script_places *places, uint64_t address)
{
	/* A 32-bit kernel lies above its processes too. */
	return address >= KERNEL_SPACE || (places->kernel_start && address >= places->kernel_start);
}

static uint64_t newest_user_target(const struct script_places *places, const struct sample_record *sample)
{
	const struct script_branch *branches = sample->branches;

	for (size_t i = 0; i < sample->branch_count; i++)
		if (branches[i].to && !in_kernel(places, branches[i].to))
			return branches[i].to;
	return 0;
}

static void search_leaf(struct script_places *places, struct search *search, struct task *own, bool only_own)
{
	search->as_offset = !places->chains_have_addresses;
	if (search_tasks(places, search, own, only_own)) {
		/* Without the other files' mappings, nothing shows that the offset is not theirs. */
		search->doubtful |=
			search->as_offset && search->file_by_name && !search->file.length &&
			search->nearby - search->mapping->start >= search->mapping->end - search->mapping->start;
	} else if (search->as_offset) {
		search->as_offset = false;
		places->chains_have_addresses =
			search_tasks(places, search, own, only_own) && search->mapping->image->kind == IMAGE_FILE;
	}
}

static void name_process(struct script_places *places, int32_t pid, struct word comm)
{
	struct task *task = task_table_get(&places->recording->machine.tasks, pid);
	char name[COMM_SIZE];
	const struct thread *thread = map_get(&places->threads, (uint32_t)pid);

	if (thread && thread->announced)
		return;
	snprintf(name, sizeof(name), "%.*s", (int)comm.length, comm.text);
	task_rename(task, name);
}

static bool is_idle(const struct script_line *line)
{
	if (line->tid != NO_ID)
		return line->tid == 0;
	return line->comm.length == strlen("swapper") && starts_with(line->comm.text, "swapper");
}

bool script_places_find(struct script_places *places, const struct script_line *line, bool leaf,
			struct perf_record *record)
{
	const struct thread *thread = map_get(&places->threads, (uint32_t)line->tid);
	bool linked = places->recording->link_addresses, only_own = linked || (thread && thread->announced);
	bool kernel = in_kernel(places, line->ip) || (line->file.length && starts_with(line->file.text, KERNEL_PATH));
	struct search search = { .nearby = newest_user_target(places, &record->sample), .file_by_name = linked };

	if (linked)
		record->pid = 0;
	else if (line->pid != NO_ID)
		record->pid = line->pid;
	else if (thread)
		record->pid = thread->pid;
	else
		record->pid = line->tid == NO_ID ? places->last_pid : line->tid;
	record->misc = kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	record->sample.ip = kernel ? line->ip : NOWHERE;

	struct task_table *tasks = &places->recording->machine.tasks;
	struct task *own = linked || line->tid != NO_ID ? task_table_find(tasks, record->pid) : NULL;

	search.address = kernel ? search.nearby : line->ip;
	if (!kernel)
		search.file = file_of(line);
	if (leaf && !kernel)
		search_leaf(places, &search, own, only_own);
	else if (search.address)
		search_tasks(places, &search, own, only_own);

	if (search.mapping && !search.doubtful)
		record->pid = places->last_pid = search.task->process->pid;
	/* The thread 0 is the idle task, but the process 0 also stands for a program that the text does not name. */
	if (kernel && is_idle(line))
		record->pid = record->tid = 0;
	else
		record->tid = record->pid ?: -1;
	if (!linked && line->comm.length && (line->tid == record->pid || line->tid == NO_ID))
		name_process(places, record->pid, line->comm);
	if (kernel)
		return true;
	places->user_samples++;
	places->doubtful += search.doubtful;
	if (search.mapping && !search.doubtful) {
		places->placed++;
		record->sample.ip = address_of(&search);
	}
	return search.mapping && !search.doubtful;
}

uint64_t script_places_find_frame(struct script_places *places, const struct script_line *frame, int32_t pid)
{
	struct search search = { frame->ip, !places->chains_have_addresses, file_of(frame),
				 .file_by_name = places->recording->link_addresses };
	struct task *own = task_table_find(&places->recording->machine.tasks, pid);

	if (in_kernel(places, frame->ip))
		return frame->ip;
	if (!search_tasks(places, &search, own, true)) {
		search.as_offset = false;
		search_tasks(places, &search, own, true);
	}
	return search.mapping && !search.doubtful ? address_of(&search) : 0;
}
