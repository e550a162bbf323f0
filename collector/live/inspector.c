#include "collector/live/inspector.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include "collector/live/image_file.h"
#include "collector/live/jit_files.h"
#include "collector/live/procfs.h"
#include "collector/lock.h"
#include "common/base/map.h"

#define QUEUE_SIZE 16384
#define MAX_HELD_FILES 2048
#define PATIENCE_SECONDS 3

/* For an image, a process or a process's JIT files; it holds references. */
struct job {
	struct image *image;
	struct place place;
	uint64_t file_offset;
	struct process *process, *earlier;
	struct process *jit_process;
	struct image *jit_dump;
};

DEFINE_VEC(jobs, struct job)

struct held_file {
	struct file_version version;
	int fd; /* -1 once settled */
	int64_t met_ns;
};

struct inspector {
	pthread_t thread;
	struct jit_files *jit_files;
	struct jobs pending; /* collector thread only */
	_Atomic uint64_t added, done, dropped;
	container_finder *_Atomic find_container;

	pthread_mutex_t lock; /* never held across a system call that touches a file */
	pthread_cond_t changed;
	struct jobs queue;
	struct map files; /* by the hash of the version */
	size_t held, max_held;
	bool stopped, stopping;
	mapping_observer *observer;
	void *observer_context;
};

static uint64_t version_hash(const struct file_version *version)
{
	return hash_bytes(version, sizeof(*version));
}

/* With the lock held. */
static struct held_file *find_file(struct inspector *inspector, const struct file_version *version)
{
	struct held_file *file = map_get(&inspector->files, version_hash(version));

	return file && memcmp(&file->version, version, sizeof(*version)) == 0 ? file : NULL;
}

static bool meet_version(void *context, const struct file_version *version)
{
	struct inspector *inspector = context;

	LOCK_SCOPE(&inspector->lock);
	struct held_file *file = find_file(inspector, version);
	if (file)
		file->met_ns = clock_monotonic_ns();
	return file;
}

/* Takes the descriptor if there is room. Half of the room is kept for files that have samples. */
static void hold(struct inspector *inspector, const struct file_version *version, int *fd, bool sampled)
{
	LOCK_SCOPE(&inspector->lock);
	if (inspector->held < inspector->max_held / (sampled ? 1 : 2) &&
	    !map_get(&inspector->files, version_hash(version))) {
		struct held_file *file = xcalloc(1, sizeof(*file));

		*file = (struct held_file){ *version, TAKE_FD(*fd), clock_monotonic_ns() };
		map_put(&inspector->files, version_hash(version), file);
		inspector->held++;
	}
}

static void inspect_image(struct inspector *inspector, const struct job *job)
{
	struct image *image = job->image;
	bool located = image->state & IMAGE_LOCATED, unproven = image->kind == IMAGE_COPY && !located;
	struct file_version version;
	uint64_t shift = 0;

	if (located && meet_version(inspector, &image->version))
		return;

	CLEANUP(closep)
	int fd = image_file_open(image, &job->place, unproven ? NULL : meet_version, inspector, &version);
	if (fd == -ENOENT || (unproven && !image_file_match_copy(fd, &job->place, job->file_offset, &shift)))
		return;
	if (fd >= 0)
		hold(inspector, &version, &fd, job->place.address != 0);
	if (!located) {
		image->version = version;
		image->copy_shift = shift;
		image->state |= IMAGE_LOCATED;
	}
}

static bool read_facts(const struct inspector *inspector, const struct process *process, struct process_facts *ret)
{
	container_finder *find_container = inspector->find_container;

	if (!procfs_read_facts(process, ret))
		return false;
	ret->container = find_container ? find_container(ret->cgroup) : NULL;
	return true;
}

static void inspect_process(const struct inspector *inspector, struct process *process, struct process *earlier)
{
	CLEANUP(process_facts_clear) struct process_facts facts = { 0 };
	const bool borrows = earlier && !process_has_facts(process);
	const bool too_late = borrows && process_has_execed(process);

	if (!too_late && read_facts(inspector, process, &facts)) {
		process_set_facts(process, &facts);
		return;
	}
	if (!borrows)
		return;
	/* An ancestor may have changed since it was looked up. */
	if (earlier->pid == process->pid || process_has_execed(earlier) || !read_facts(inspector, earlier, &facts))
		facts = process_get_facts(earlier);
	facts.start_ticks = process->start_ticks;
	if (facts.known || read_facts(inspector, process, &facts))
		process_set_facts(process, &facts);
}

static void job_clear(struct job *job)
{
	if (job->image)
		job->image->state &= ~(unsigned)IMAGE_QUEUED;
	image_unref(job->image);
	process_unref(job->process);
	process_unref(job->earlier);
	process_unref(job->jit_process);
	image_unref(job->jit_dump);
}

/* With the lock held. Returns when there may be work, or the JIT files are due. */
static void rest(struct inspector *inspector, int64_t poll_ns)
{
	if (poll_ns)
		pthread_cond_clockwait(&inspector->changed, &inspector->lock, CLOCK_MONOTONIC,
				       &(struct timespec){ poll_ns / NS_PER_SECOND, poll_ns % NS_PER_SECOND });
	else
		pthread_cond_wait(&inspector->changed, &inspector->lock);
}

static void *inspector_main(void *context)
{
	struct inspector *inspector = context;
	int64_t poll_ns = 0;

	pthread_mutex_lock(&inspector->lock);
	while (!inspector->stopping || inspector->queue.count) {
		CLEANUP(jobs_clear) struct jobs jobs = inspector->queue;

		inspector->queue = (struct jobs){ 0 };
		if (!jobs.count && (!poll_ns || clock_monotonic_ns() < poll_ns)) {
			rest(inspector, poll_ns);
			continue;
		}

		mapping_observer *observer = inspector->observer;
		void *observer_context = inspector->observer_context;
		pthread_mutex_unlock(&inspector->lock);
		/* Files come first: they are out of reach once the process ends, while a parent can give its facts. */
		vec_each(job, &jobs) {
			if (job->image)
				inspect_image(inspector, job);
			if (job->image && job->image->kind == IMAGE_FILE && observer)
				observer(observer_context, job->image, &job->place, job->file_offset);
		}
		vec_each(job, &jobs)
			if (job->process)
				inspect_process(inspector, job->process, job->earlier);
		vec_each(job, &jobs) {
			if (job->jit_process)
				jit_files_meet(inspector->jit_files, job->jit_process, &job->place, job->jit_dump);
			job_clear(job);
		}
		poll_ns = jit_files_poll(inspector->jit_files);
		pthread_mutex_lock(&inspector->lock);
		inspector->done += jobs.count;
		pthread_cond_broadcast(&inspector->changed);
	}
	inspector->stopped = true;
	pthread_cond_broadcast(&inspector->changed);
	pthread_mutex_unlock(&inspector->lock);
	return NULL;
}

int inspector_new(struct inspector **ret, struct error *err)
{
	CLEANUP(freep) struct inspector *inspector = xcalloc(1, sizeof(*inspector));
	struct rlimit descriptors = { 0 };

	getrlimit(RLIMIT_NOFILE, &descriptors);
	inspector->max_held = MIN(descriptors.rlim_cur / 4, MAX_HELD_FILES);
	inspector->jit_files = jit_files_new(MIN(descriptors.rlim_cur / 4, 2 * MAX_HELD_FILES));
	pthread_mutex_init(&inspector->lock, NULL);
	pthread_cond_init(&inspector->changed, NULL);

	int r = -pthread_create(&inspector->thread, NULL, inspector_main, inspector);
	if (r < 0) {
		jit_files_free(inspector->jit_files);
		return error_set(err, r, "cannot start a thread: %m");
	}
	pthread_setname_np(inspector->thread, "profd-inspect");
	*ret = TAKE(inspector);
	return 0;
}

static struct timespec patience(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	return deadline;
}

void inspector_free(struct inspector *inspector)
{
	if (!inspector)
		return;
	inspector_wake(inspector);
	pthread_mutex_lock(&inspector->lock);
	inspector->stopping = true;
	pthread_cond_broadcast(&inspector->changed);

	/* Stuck in a file system, the thread keeps its memory and must not keep us from exiting. */
	struct timespec deadline = patience();
	while (!inspector->stopped &&
	       !pthread_cond_clockwait(&inspector->changed, &inspector->lock, CLOCK_MONOTONIC, &deadline))
		continue;

	const bool stopped = inspector->stopped;
	pthread_mutex_unlock(&inspector->lock);
	if (!stopped)
		return;
	pthread_join(inspector->thread, NULL);
	inspector_expire(inspector, INT64_MAX);
	map_clear(&inspector->files);
	jit_files_free(inspector->jit_files);
	jobs_clear(&inspector->queue);
	jobs_clear(&inspector->pending);
	free(inspector);
}

static void add_job(struct inspector *inspector, struct job *job)
{
	if (inspector->added - inspector->done >= QUEUE_SIZE) {
		inspector->dropped++;
		job_clear(job);
		return;
	}
	vec_push(&inspector->pending, *job);
	inspector->added++;
}

void inspector_add_image(struct inspector *inspector, struct image *image, const struct place *place,
			 uint64_t file_offset)
{
	/* A request made for a sample knows more than one made for the mapping, so it is never left out for it. */
	if (image->state & IMAGE_SETTLED || (image->state & IMAGE_QUEUED && image->state & IMAGE_LOCATED))
		return;
	image->state |= IMAGE_QUEUED;
	add_job(inspector, &(struct job){ .image = image_ref(image), .place = *place, .file_offset = file_offset });
}

void inspector_add_process(struct inspector *inspector, struct process *process, struct process *earlier)
{
	add_job(inspector, &(struct job){ .process = process_ref(process), .earlier = process_ref(earlier) });
}

void inspector_add_jit(struct inspector *inspector, struct process *process, const struct place *place,
		       struct image *dump)
{
	add_job(inspector, &(struct job){ .place = *place,
					  .jit_process = process_ref(process),
					  .jit_dump = dump ? image_ref(dump) : NULL });
}

struct jit_files *inspector_jit_files(struct inspector *inspector)
{
	return inspector->jit_files;
}

void inspector_wake(struct inspector *inspector)
{
	if (!inspector->pending.count)
		return;
	pthread_mutex_lock(&inspector->lock);
	vec_each(job, &inspector->pending)
		vec_push(&inspector->queue, *job);
	pthread_cond_broadcast(&inspector->changed);
	pthread_mutex_unlock(&inspector->lock);
	inspector->pending.count = 0;
}

uint64_t inspector_dropped(const struct inspector *inspector)
{
	return inspector->dropped;
}

int64_t inspector_cpu_ns(const struct inspector *inspector)
{
	struct timespec used = { 0 };
	clockid_t clock;

	if (pthread_getcpuclockid(inspector->thread, &clock) == 0)
		clock_gettime(clock, &used);
	return used.tv_sec * NS_PER_SECOND + used.tv_nsec;
}

void inspector_observe(struct inspector *inspector, mapping_observer *observer, void *context)
{
	LOCK_SCOPE(&inspector->lock);
	inspector->observer = observer;
	inspector->observer_context = context;
}

void inspector_name_containers(struct inspector *inspector, container_finder *finder)
{
	inspector->find_container = finder;
}

void inspector_wait(struct inspector *inspector)
{
	struct timespec deadline = patience();
	uint64_t added = inspector->added;

	LOCK_SCOPE(&inspector->lock);
	while (inspector->done < added &&
	       pthread_cond_clockwait(&inspector->changed, &inspector->lock, CLOCK_MONOTONIC, &deadline) == 0)
		continue;
}

int inspector_open(struct inspector *inspector, const struct image *image, const struct place *place,
		   struct file_version *ret_version)
{
	pthread_mutex_lock(&inspector->lock);
	const struct held_file *file = find_file(inspector, &image->version);
	CLEANUP(closep) int fd = file && file->fd >= 0 ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
	pthread_mutex_unlock(&inspector->lock);

	if (fd >= 0 && image_file_unchanged(fd, &image->version)) {
		*ret_version = image->version;
		return TAKE_FD(fd);
	}
	return image_file_open(image, place, NULL, NULL, ret_version);
}

void inspector_settle(struct inspector *inspector, const struct file_version *version)
{
	int fd = -1;

	pthread_mutex_lock(&inspector->lock);
	struct held_file *file = find_file(inspector, version);
	if (file && file->fd >= 0) {
		fd = TAKE_FD(file->fd);
		inspector->held--;
	}
	pthread_mutex_unlock(&inspector->lock);
	closep(&fd);
}

void inspector_expire(struct inspector *inspector, int64_t before_ns)
{
	VEC(struct held_file *) expired = { 0 };

	pthread_mutex_lock(&inspector->lock);
	map_each(slot, &inspector->files)
		if (((struct held_file *)slot->value)->met_ns < before_ns)
			vec_push(&expired, slot->value);
	vec_each(file, &expired) {
		map_remove(&inspector->files, version_hash(&(*file)->version));
		inspector->held -= (*file)->fd >= 0;
	}
	pthread_mutex_unlock(&inspector->lock);

	vec_each(file, &expired) {
		closep(&(*file)->fd);
		free(*file);
	}
	vec_clear(&expired);
	jit_files_expire(inspector->jit_files, before_ns);
}
