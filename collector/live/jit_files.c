#include "collector/live/jit_files.h"

#include <fcntl.h>
#include <inttypes.h>

#include "collector/live/image_file.h"
#include "collector/live/procfs.h"
#include "collector/lock.h"
#include "common/base/io.h"
#include "common/base/map.h"

/* How exactly it is known when a line of a perf map was written. */
#define POLL_NS (100 * NS_PER_MS)
/* A process is polled for so long after it was last met. One without a file is polled only at first. */
#define POLLED_FOR_NS (30 * NS_PER_SECOND)
#define AWAITED_FOR_NS (2 * NS_PER_SECOND)
#define MAX_GROWTHS 1024
/* Start times and the times of files are both coarse. */
#define CLOCK_SLACK_NS (30 * NS_PER_MS)
/* The directory, the file, and the writer's progress in it. */
#define DESCRIPTORS_EACH 3

struct source {
	struct process *process;
	int32_t own_pid; /* in its own namespace */
	int64_t uid;
	int tmp_fd, fd; /* or -1 */
	enum jit_format format;
	struct jit_growths growths;
	int64_t first_met_ns, met_ns, looked_ns; /* monotonic */
	bool seen_ended;
};

struct jit_files {
	pthread_mutex_t lock;
	struct map sources; /* by key */
	size_t max_sources;
	int64_t next_poll_ns;
};

struct jit_files *jit_files_new(size_t max_descriptors)
{
	struct jit_files *files = xcalloc(1, sizeof(*files));

	*files = (struct jit_files){ PTHREAD_MUTEX_INITIALIZER, .max_sources = max_descriptors / DESCRIPTORS_EACH };
	return files;
}

static void source_free(struct source *source)
{
	process_unref(source->process);
	closep(&source->tmp_fd);
	closep(&source->fd);
	jit_growths_clear(&source->growths);
	free(source);
}

void jit_files_free(struct jit_files *files)
{
	map_each(slot, &files->sources)
		source_free(slot->value);
	map_clear(&files->sources);
	free(files);
}

uint64_t jit_files_key(const struct process *process)
{
	return process->start_ticks << 24 | (uint32_t)process->pid;
}

static bool is_alive(const struct process *process)
{
	struct procfs_stat stat;

	return procfs_read_stat(process->pid, &stat) && process_started_at(process, stat.start_ticks) &&
	       (stat.state != 'Z' || procfs_status_number(process->pid, "Threads", 10) > 1);
}

/* Its number in its innermost PID namespace, or 0 if it is gone. */
static int32_t own_pid_of(int32_t pid)
{
	CLEANUP(freep) char *text = read_text("/proc/%d/status", pid);
	char *line = text ? strstr(text, "\nNSpid:\t") : NULL;

	if (!line)
		return text ? pid : 0;
	*strchrnul(line + 1, '\n') = '\0';
	return (int32_t)strtol(strrchr(line, '\t'), NULL, 10);
}

/* A link there would be resolved in our root, not in the process's. */
static int open_tmp(int32_t tid)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/root/tmp", tid);

	return open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A process that is gone already is taken to have had its parent's /tmp, if the parent is in our PID namespace. */
static void find_tmp(struct source *source, const struct place *place)
{
	CLEANUP(process_facts_clear) struct process_facts facts = process_get_facts(source->process);
	const int64_t uid = (int64_t)procfs_status_number(place->pid, "Uid", 10);
	const int32_t own_pid = own_pid_of(place->pid);
	CLEANUP(closep) int fd = open_tmp(place->pid);

	if (fd < 0)
		fd = open_tmp(place->tid);
	if (fd >= 0 && own_pid && is_alive(source->process)) {
		closep(&source->tmp_fd);
		source->tmp_fd = TAKE_FD(fd);
		source->own_pid = own_pid;
		source->uid = uid;
	} else if (!source->own_pid && facts.known && own_pid_of(place->parent_pid) == place->parent_pid) {
		source->tmp_fd = open_tmp(place->parent_pid);
		source->own_pid = place->pid;
		source->uid = facts.uid;
	}
}

static int64_t modified_ago_ns(const struct stat *status)
{
	const int64_t seconds = MIN(MAX(status->st_mtim.tv_sec, 0), INT64_MAX / NS_PER_SECOND - 1);

	return clock_wall_ns() - seconds * NS_PER_SECOND - status->st_mtim.tv_nsec;
}

/*
 * A process may have made its file as root, before it changed its user. We can read more than the process, so such a
 * file must be no secret. A file that was last written before the process began is that of an earlier one.
 */
static bool is_its_own(const struct source *source, const struct stat *status)
{
	const int64_t age_ns =
		clock_monotonic_ns() + procfs_boot_offset_ns() - (int64_t)source->process->start_ticks * NS_PER_TICK;

	return S_ISREG(status->st_mode) && status->st_nlink <= 1 &&
	       (status->st_uid == source->uid || (status->st_uid == 0 && status->st_mode & S_IROTH)) &&
	       modified_ago_ns(status) <= age_ns + CLOCK_SLACK_NS;
}

/* `place_fd` is an O_PATH descriptor, so nothing has been opened yet. */
static void adopt(struct source *source, int place_fd, enum jit_format format)
{
	struct stat status, held;

	if (fstat(place_fd, &status) < 0 || !is_its_own(source, &status) ||
	    (fstat(source->fd, &held) == 0 && held.st_ino == status.st_ino && held.st_dev == status.st_dev))
		return;

	const int fd = open_regular(fd_link(place_fd).path);
	if (fd < 0)
		return;
	closep(&source->fd);
	source->fd = fd;
	source->format = format;
	source->growths.count = 0;
}

static void find_dump(struct source *source, const struct place *place, const struct image *dump)
{
	CLEANUP(strings_clear) struct strings paths = { 0 };
	int32_t named_pid;

	/* A child inherits the mapping of its parent's. */
	if (!jit_dump_pid(dump->path, &named_pid) || named_pid != source->own_pid)
		return;
	vec_push(&paths, xasprintf("/proc/%d/root%s", place->tid, dump->path));
	vec_push(&paths, xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, place->tid, place->start, place->end));
	vec_push(&paths, xasprintf("/proc/%d/root%s", place->parent_pid, dump->path));
	vec_each(path, &paths) {
		CLEANUP(closep) int fd = source->fd < 0 ? open(*path, O_PATH | O_CLOEXEC) : -1;
		struct stat status;

		if (fd >= 0 && fstat(fd, &status) == 0 && image_file_has_inode(dump, &status))
			adopt(source, fd, JIT_DUMP);
	}
}

static void note_growth(struct source *source, const struct stat *status)
{
	struct jit_growths *growths = &source->growths;
	const uint64_t size = (uint64_t)status->st_size;
	const int64_t now_ns = clock_monotonic_ns();
	const int64_t by_ns = MAX(now_ns - MAX(modified_ago_ns(status), 0), source->looked_ns);

	if (growths->count && size == vec_last(growths)->size)
		return;
	if (growths->count && size < vec_last(growths)->size)
		growths->count = 0;
	/* With every other one left out, the old times are only less exact. */
	if (growths->count == MAX_GROWTHS) {
		for (size_t i = 0; i < MAX_GROWTHS / 2; i++)
			growths->items[i] = growths->items[2 * i + 1];
		growths->count /= 2;
	}
	vec_push(growths, { size, (uint64_t)source->looked_ns, (uint64_t)by_ns });
}

/* A perf map goes before a jitdump, because runtimes write it without delay. */
static void look(struct source *source)
{
	CLEANUP(freep) char *name = xasprintf("perf-%d.map", source->own_pid);
	const int64_t now_ns = clock_monotonic_ns();
	CLEANUP(closep)
	int fd = source->seen_ended ? -1 : openat(source->tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (fd >= 0)
		adopt(source, fd, JIT_PERF_MAP);
	if (source->fd >= 0 && fstat(source->fd, &status) == 0)
		note_growth(source, &status);
	source->looked_ns = now_ns;
}

void jit_files_meet(struct jit_files *files, struct process *process, const struct place *place,
		    const struct image *dump)
{
	LOCK_SCOPE(&files->lock);
	struct source *source = map_get(&files->sources, jit_files_key(process));

	if (!source) {
		if (files->sources.count >= files->max_sources)
			return;
		source = xcalloc(1, sizeof(*source));
		*source = (struct source){ process_ref(process), .tmp_fd = -1, .fd = -1,
					   .first_met_ns = clock_monotonic_ns() };
		map_put(&files->sources, jit_files_key(process), source);
	}
	source->met_ns = clock_monotonic_ns();
	if (source->fd < 0)
		find_tmp(source, place);
	if (dump)
		find_dump(source, place, dump);
	look(source);
	files->next_poll_ns = files->next_poll_ns ?: source->met_ns + POLL_NS;
}

int64_t jit_files_poll(struct jit_files *files)
{
	const int64_t now_ns = clock_monotonic_ns();

	LOCK_SCOPE(&files->lock);
	if (!files->next_poll_ns || now_ns < files->next_poll_ns)
		return files->next_poll_ns;
	files->next_poll_ns = 0;
	map_each(slot, &files->sources) {
		struct source *source = slot->value;

		if (source->fd < 0 ? now_ns > source->first_met_ns + AWAITED_FOR_NS
				   : now_ns > source->met_ns + POLLED_FOR_NS || source->seen_ended)
			continue;
		look(source);
		files->next_poll_ns = now_ns + POLL_NS;
	}
	return files->next_poll_ns;
}

void jit_files_expire(struct jit_files *files, int64_t before_ns)
{
	VEC(uint64_t) keys = { 0 };

	LOCK_SCOPE(&files->lock);
	map_each(slot, &files->sources) {
		struct source *source = slot->value;

		/* What a process writes as it ends may name earlier samples, so its file is kept for one more flush. */
		if (source->met_ns < before_ns && (source->fd < 0 || source->seen_ended))
			vec_push(&keys, slot->key);
		else if (!source->seen_ended && !is_alive(source->process)) {
			look(source);
			source->seen_ended = true;
			source->met_ns = clock_monotonic_ns();
		}
	}
	vec_each(key, &keys)
		source_free(map_remove(&files->sources, *key));
	vec_clear(&keys);
}

bool jit_files_open(struct jit_files *files, uint64_t key, struct jit_file *ret)
{
	LOCK_SCOPE(&files->lock);
	struct source *source = map_get(&files->sources, key);

	if (!source)
		return false;

	const bool ended = !is_alive(source->process);
	look(source);

	const int fd = source->growths.count ? fcntl(source->fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (fd < 0)
		return false;
	*ret = (struct jit_file){ fd, source->format, source->uid, ended };
	vec_each(growth, &source->growths)
		vec_push(&ret->growths, *growth);
	return true;
}

bool jit_files_knows(struct jit_files *files, uint64_t key)
{
	LOCK_SCOPE(&files->lock);
	return map_get(&files->sources, key);
}

void jit_file_clear(struct jit_file *file)
{
	closep(&file->fd);
	jit_growths_clear(&file->growths);
}
