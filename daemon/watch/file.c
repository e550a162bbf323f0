#include "daemon/watch/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#define MAX_STARTS_AT_ONCE 4096

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool is_remote(const struct statfs *system)
{
	uint32_t type = (uint32_t)system->f_type;

	return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

/* Edge-triggered, so that the keeper need not be able to drain it. */
static void ring_for(const struct watched_file *file, int fd, bool wanted)
{
	if (fd >= 0)
		epoll_ctl(file->doorbell->epoll_fd, wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd,
			  &(struct epoll_event){ EPOLLIN | EPOLLET });
}

/*
 * Probes that outlast a rewrite of the file land in the middle of its new instructions. A lease makes the writer's
 * open() wait until they are gone. It takes the owner or CAP_LEASE; without one we hear of the first write instead.
 */
static int guard(struct watched_file *file, struct error *err)
{
	CLEANUP(freep) char *link = xasprintf("/proc/self/fd/%d", file->fd);
	struct f_owner_ex keeper = { F_OWNER_TID, file->doorbell->thread_id };

	file->leased = fcntl(file->fd, F_SETSIG, LEASE_SIGNAL) == 0 && fcntl(file->fd, F_SETOWN_EX, &keeper) == 0 &&
		       fcntl(file->fd, F_SETLEASE, F_RDLCK) == 0;
	if (file->leased)
		return 0;

	/* Network file systems refuse a lease in the same words. */
	struct statfs system;
	if (errno == EAGAIN && fstatfs(file->fd, &system) == 0 && !is_remote(&system))
		return error_set(err, -ETXTBSY, "it is open for writing; try again when it is complete");
	file->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (file->inotify_fd < 0 || inotify_add_watch(file->inotify_fd, link, IN_MODIFY) < 0)
		return error_set(err, -errno, "cannot guard it against being rewritten: inotify: %m; grant CAP_LEASE");
	ring_for(file, file->inotify_fd, true);
	return 0;
}

int watched_file_new(const struct service *service, int fd, const char *path, const struct doorbell *doorbell,
		     int cancel_fd, struct watched_file **ret, struct error *err)
{
	CLEANUP(watched_file_freep) struct watched_file *file = xcalloc(1, sizeof(*file));
	struct stat now;

	*file = (struct watched_file){ .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .doorbell = doorbell, .inotify_fd = -1 };
	if (file->fd < 0 || fstat(file->fd, &file->status) < 0)
		return error_set(err, -errno, "cannot keep it open: %m");
	/* The guard comes after the reading, which would keep a writer waiting for long. */
	if (plan_make(service, file->fd, path, cancel_fd, &file->plan, err) < 0 || probes_check(err) < 0 ||
	    presence_new(file->fd, &file->presence, err) < 0 || guard(file, err) < 0)
		return err->code;
	if (watched_file_changed(file) || fstat(file->fd, &now) < 0 || !same_time(now.st_ctim, file->status.st_ctim))
		return error_set(err, -ETXTBSY, "it changed while it was read; try again when it is complete");
	ring_for(file, presence_fd(file->presence), true);
	*ret = TAKE(file);
	return 0;
}

void watched_file_free(struct watched_file *file)
{
	if (!file)
		return;
	arming_clear(&file->arming);
	watched_file_release(file);
	presence_free(file->presence);
	plan_clear(&file->plan);
	closep(&file->fd);
	free(file);
}

/* The change time is no use here: a deploy that renames or unlinks the file moves it too. */
bool watched_file_changed(const struct watched_file *file)
{
	struct stat now;

	return file->spoiled || (file->leased && fcntl(file->fd, F_GETLEASE) != F_RDLCK) ||
	       poll(&(struct pollfd){ file->inotify_fd, POLLIN }, 1, 0) > 0 || fstat(file->fd, &now) < 0 ||
	       now.st_size != file->status.st_size || !same_time(now.st_mtim, file->status.st_mtim);
}

void watched_file_release(struct watched_file *file)
{
	if (file->leased)
		fcntl(file->fd, F_SETLEASE, F_UNLCK);
	file->leased = false;
	file->spoiled = true;
	closep(&file->inotify_fd);
}

uint64_t watched_file_choose(const struct watched_file *file, const struct ledger *ledger, struct arming *arming)
{
	uint64_t page_bytes = (uint64_t)getpagesize(), bytes = 0;

	vec_each(probe, &file->plan.probes) {
		if (probe->ran || ledger_has_run(ledger, probe->vaddr))
			continue;
		if (!arming->offsets.count ||
		    *vec_last(&arming->offsets) / page_bytes != probe->file_offset / page_bytes)
			bytes += page_bytes;
		vec_push(&arming->offsets, probe->file_offset);
		vec_push(&arming->vaddrs, probe->vaddr);
	}
	return bytes;
}

int watched_file_set_probes(const struct watched_file *file, size_t processes, struct arming *arming, struct error *err)
{
	struct probe_request request = { file->fd, arming->offsets.items, arming->offsets.count,
					 file->plan.starter_offset, processes };

	return probe_set_new(&request, &arming->set, err);
}

void watched_file_install(struct watched_file *file, struct arming *arming)
{
	struct probe_start start;

	file->arming = *arming;
	*arming = (struct arming){ 0 };
	/* These came before the period begins. */
	for (int i = 0; i < MAX_STARTS_AT_ONCE && probe_set_next_start(file->arming.set, &start); i++)
		continue;
	presence_begin(file->presence, file->plan.starter_offset);
	ring_for(file, probe_set_start_fd(file->arming.set), true);
}

void watched_file_disarm(struct watched_file *file, struct ledger *ledger)
{
	if (!file->arming.set)
		return;
	ring_for(file, probe_set_start_fd(file->arming.set), false);
	probe_set_disarm(file->arming.set);
	arming_collect(&file->arming, ledger);
	arming_clear(&file->arming);
}

void arming_clear(struct arming *arming)
{
	probe_set_free(arming->set);
	probe_addresses_clear(&arming->offsets);
	probe_addresses_clear(&arming->vaddrs);
	*arming = (struct arming){ 0 };
}

void watched_file_listen(struct watched_file *file, bool exact)
{
	struct probe_start start;

	for (int i = 0; i < MAX_STARTS_AT_ONCE && file->arming.set && probe_set_next_start(file->arming.set, &start);
	     i++)
		presence_note_start(file->presence, start.pid, start.time_ns);
	presence_update(file->presence, exact);
}

void arming_collect(const struct arming *arming, struct ledger *ledger)
{
	CLEANUP(marks_clear) struct marks hits = { 0 };
	struct moment now = moment_now();

	/* Every position is read each time: a count could lag behind a hit, and no stored period may. */
	for (size_t i = 0; arming->set && i < arming->vaddrs.count; i++) {
		int64_t hit_ns;

		if (probe_set_state(arming->set, i, &hit_ns) != PROBE_HIT ||
		    ledger_has_run(ledger, arming->vaddrs.items[i]))
			continue;
		hit_ns += now.wall_ns - now.monotonic_ns;
		vec_push(&hits, { arming->vaddrs.items[i], MARK_PROBE, hit_ns, hit_ns });
	}
	ledger_add_hits(ledger, &hits);
}

void watched_file_charge(struct watched_file *file, struct probe_costs *costs)
{
	if (!file->arming.set)
		return;

	struct probe_counts now = probe_set_counts(file->arming.set), *before = &file->arming.charged;
	costs->memory_bytes += now.pages * (uint64_t)getpagesize() * presence_count(file->presence);
	costs->starts += now.starts - before->starts;
	costs->placements += (now.starts - before->starts) * (now.armed + 1);
	costs->traps += now.traps - before->traps;
	*before = now;
}
