#include "collector/live/task_scan.h"

#include <limits.h>

#include "collector/live/procfs.h"
#include "common/base/io.h"

/* Text that was moved to huge pages begins or ends within one such page of what is left of its file. */
#define COPY_MAX_GAP (2 * MIB)

/* A process with more mappings than this rests between scans, so that those take a few percent of the time. */
#define MANY_MAPPINGS 1024
#define REST_NS_FOR_A_MAPPING 50000
#define PRUNE_GROWTH 256
#define THOROUGH_PRUNE_GROWTH 16
#define MAX_SCANNED_ANCESTORS 256

/* Owns its paths. */
struct maps {
	VEC_FIELDS(struct maps_line);
};

static void maps_clear(struct maps *maps)
{
	vec_each(line, maps)
		free((char *)line->mmap.path);
	vec_clear(maps);
}

/* "start-end rwxp offset major:minor inode   path" */
bool task_scan_parse_line(char *text, struct maps_line *ret)
{
	struct mmap_record mmap = { .start = strtoull(text, &text, 16) };

	if (*text != '-')
		return false;
	mmap.size = strtoull(text + 1, &text, 16) - mmap.start;
	if (strlen(text) < 6)
		return false;
	ret->readable = text[1] == 'r';
	ret->shared = text[4] == 's';
	ret->writable = text[2] == 'w';
	ret->executable = text[3] == 'x';
	mmap.file_offset = strtoull(text + 5, &text, 16);
	mmap.file.major = (uint32_t)strtoul(text, &text, 16);
	if (*text != ':')
		return false;
	mmap.file.minor = (uint32_t)strtoul(text + 1, &text, 16);
	mmap.file.inode = strtoull(text, &text, 10);
	text += strspn(text, " ");
	text[strcspn(text, "\n")] = '\0';
	/* The one byte that this file escapes. */
	for (char *newline = text; (newline = strstr(newline, "\\012"));) {
		*newline++ = '\n';
		memmove(newline, newline + 3, strlen(newline + 3) + 1);
	}
	mmap.path = text;
	ret->mmap = mmap;
	return true;
}

/* Keeps the executable mappings, and those of files as landmarks. */
static void read_maps(int32_t tid, struct maps *maps)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/maps", tid);
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	CLEANUP(freep) char *text = NULL;
	struct maps_line line;

	for (size_t size = 0; file && getline(&text, &size, file) > 0;) {
		if (!task_scan_parse_line(text, &line) || (!line.executable && image_kind_of(&line.mmap) != IMAGE_FILE))
			continue;
		line.mmap.path = xstrdup(line.mmap.path);
		vec_push(maps, line);
	}
}

static struct image *file_image(enum image_kind kind, const struct mmap_record *mmap, const char *program)
{
	struct image *image = image_new(kind, mmap->path);

	image->executable = streq(mmap->path, program);
	image->file = mmap->file;
	image->mapped_ns = clock_wall_ns();
	return image;
}

/* The mapping of a file that anonymous code lies right behind, or else right before. */
static const struct mmap_record *neighbouring_file(const struct maps *maps, const struct maps_line *line)
{
	const struct mmap_record *code = &line->mmap;
	const struct mmap_record *before = line > maps->items ? &line[-1].mmap : NULL;
	const struct mmap_record *after = line < vec_last(maps) ? &line[1].mmap : NULL;

	if (before &&
	    (image_kind_of(before) != IMAGE_FILE || code->start - before->start - before->size > COPY_MAX_GAP))
		before = NULL;
	if (after && (image_kind_of(after) != IMAGE_FILE || after->start - code->start - code->size > COPY_MAX_GAP))
		after = NULL;
	/* A file whose start is missing has lost it to this mapping. */
	if (after && after->file_offset && (!before || before->file.inode != after->file.inode))
		return after;
	return before;
}

static void add_mapping(struct task_table *table, struct task *task, const struct maps *maps,
			const struct maps_line *line, const char *program)
{
	const struct mmap_record *mmap = &line->mmap, *neighbour;
	const struct mapping *known = addr_space_find(&task->space, mmap->start);
	struct mapping mapping = { mmap->start, mmap->start + mmap->size, mmap->file_offset };
	bool covered = known && known->end >= mapping.end;
	CLEANUP(image_unrefp) struct image *image = NULL;

	switch (image_kind_of(mmap)) {
	case IMAGE_FILE:
		if (covered && known->image->kind == IMAGE_FILE && known->image->file.inode == mmap->file.inode &&
		    known->file_offset + (mmap->start - known->start) == mmap->file_offset)
			return;
		image = file_image(IMAGE_FILE, mmap, program);
		break;
	case IMAGE_VDSO:
		image = image_ref(table->vdso);
		break;
	default:
		if (covered && known->image->kind == IMAGE_COPY)
			return;
		neighbour = neighbouring_file(maps, line);
		if (neighbour)
			mapping.file_offset = neighbour->file_offset + (mmap->start - neighbour->start);
		image = neighbour ? file_image(IMAGE_COPY, neighbour, program) : image_ref(table->anonymous);
		break;
	}
	if (image->executable) {
		/* The record of an exec was lost. */
		if (task->process->executable && !streq(task->process->executable->path, image->path))
			task_continue(task, true);
		task_set_executable(task, image);
	}
	mapping.image = image;
	task_table_insert(table, task, &mapping);
}

/* Ancestors that are not sampled get no task. */
static void find_ancestors(const struct task_table *table, struct process *process, int32_t parent_pid, unsigned depth)
{
	const struct task *known = task_table_find(table, parent_pid);
	struct procfs_stat stat;

	if (parent_pid <= 0 || depth == MAX_SCANNED_ANCESTORS || !procfs_read_stat(parent_pid, &stat) ||
	    !process_started_at(process, stat.start_ticks))
		return;
	if (known && process_started_at(known->process, stat.start_ticks)) {
		process_set_parent(process, known->process);
		return;
	}

	CLEANUP(process_unrefp) struct process *parent = process_new(parent_pid, stat.start_ticks);
	find_ancestors(table, parent, stat.parent_pid, depth + 1);
	process_set_parent(process, parent);
}

static void name_thread(struct task *task, int32_t tid)
{
	CLEANUP(freep) char *name = read_text("/proc/%d/task/%d/comm", task->process->pid, tid);

	if (name)
		task_name_thread(task, tid, name);
}

struct task *task_scan(struct task_table *table, struct task *task)
{
	CLEANUP(id_list_clear) struct id_list threads = { 0 };
	CLEANUP(maps_clear) struct maps maps = { 0 };
	int32_t pid = task->process->pid;
	char program[PATH_MAX] = "";
	struct procfs_stat stat;

	if (!procfs_read_stat(pid, &stat)) {
		task_table_mark_exited(table, task);
		return task;
	}
	if ((!task->process->start_ticks && !task->inspected) || !process_started_at(task->process, stat.start_ticks)) {
		task = task_table_replace(table, pid, stat.start_ticks);
		find_ancestors(table, task->process, stat.parent_pid, 0);
	}
	task->parent_pid = stat.parent_pid;
	task_rename(task, stat.comm);

	procfs_list_threads(pid, &threads);
	map_clear(&task->threads);
	vec_each(tid, &threads) {
		/* A leader that exits first stays as a zombie, with nothing in its maps. */
		if (*tid == pid && stat.state == 'Z')
			continue;
		task_add_thread(task, *tid);
		if (*tid != pid)
			name_thread(task, *tid);
		if (maps.count)
			continue;

		CLEANUP(freep) char *link = xasprintf("/proc/%d/exe", *tid);
		ssize_t length = readlink(link, program, sizeof(program) - 1);
		program[MAX(length, 0)] = '\0';
		read_maps(*tid, &maps);
	}
	if (!task->threads.count)
		task_table_mark_exited(table, task);
	vec_each(line, &maps)
		if (line->executable)
			add_mapping(table, task, &maps, line, program);
	task->proven_mappings = task->proven_mappings ?: task->space.count;
	if (maps.count > MANY_MAPPINGS)
		task->rest_ns = table->now_ns + maps.count * REST_NS_FOR_A_MAPPING;
	return task;
}

static bool may_be_mapped(const void *context, const struct mapping *mapping)
{
	const struct task *task = context;
	size_t next = vec_upper_bound(&task->code, end, mapping->start);

	return mapping->known_ns >= task->listed_ns ||
	       (next < task->code.count && task->code.items[next].start < mapping->end);
}

void task_prune(struct task *task, bool thorough)
{
	CLEANUP(maps_clear) struct maps maps = { 0 };
	const size_t proven = task->proven_mappings;

	if (task->code.count) {
		addr_space_retain(&task->space, may_be_mapped, task);
		vec_clear(&task->code);
		task->proven_mappings = 0;
		addr_space_each(mapping, &task->space)
			task->proven_mappings += mapping->known_ns < task->listed_ns;
		return;
	}
	if (task->exited || task->space.count < proven + (thorough ? THOROUGH_PRUNE_GROWTH : proven + PRUNE_GROWTH))
		return;
	task->listed_ns = (uint64_t)clock_monotonic_ns();
	map_each(thread, &task->threads)
		if (!maps.count)
			read_maps((int32_t)thread->key, &maps);
	vec_each(line, &maps)
		if (line->executable)
			vec_push(&task->code, { line->mmap.start, line->mmap.start + line->mmap.size });
	task->proven_mappings = task->space.count;
}
