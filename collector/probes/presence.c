#include "collector/probes/presence.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "collector/procfs.h"
#include "collector/task_scan.h"
#include "common/map.h"

#define MAX_WITNESSES 8
#define MAX_ELDERS 64
#define MAX_HOLDERS 1000000
/* An exec or dlclose has no event, so time is counted only when the file is seen to be there still, or at an exit. */
#define PROOF_INTERVAL_NS (2 * NS_PER_SECOND)
#define SCAN_INTERVAL_NS (10 * NS_PER_SECOND)
/* The pause after a scan, in multiples of its cost: if there is a reason for the next, and if there is none. */
#define URGENT_SCAN_PAUSE 200
#define SCAN_PAUSE 1000
/* A process that was being loaded while we armed reaches the starter within this time. */
#define LOADING_NS (10 * NS_PER_SECOND)
/* The least that a process has had the file loaded, if it hit the starter. */
#define TRAP_NS 1000

/* A process that has the file, and whose exit we hear of. */
struct witness {
	int32_t pid;
	int fd;
	int64_t since_ns;
};

struct presence {
	struct file_id file;
	int epoll_fd;
	VEC(struct witness) witnesses;
	struct map holders, early; /* sets of PIDs: now, and when we armed */
	bool has_starter, wants_scan;
	int64_t begun_ns, counted_ns, proof_due_ns, scanned_ns, scan_cost_ns;
	struct presence_totals totals;
};

/* Finds the mapping that starts at `start`, or with 0 the executable one of `file`. */
static bool search_maps(int32_t tid, uint64_t start, struct file_id *file, bool *ret_empty)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/maps", tid), *text = NULL;
	CLEANUP(fclosep) FILE *maps = fopen(path, "re");
	struct maps_line line;

	*ret_empty = maps;
	for (size_t size = 0; maps && getline(&text, &size, maps) > 0;) {
		const struct file_id *its = &line.mmap.file;

		*ret_empty = false;
		if (!task_scan_parse_line(text, &line))
			continue;
		if (start ? line.mmap.start == start
			  : line.executable && its->inode == file->inode && its->major == file->major &&
				    its->minor == file->minor) {
			*file = *its;
			return true;
		}
	}
	return false;
}

static bool has_file(struct presence *presence, int32_t pid)
{
	CLEANUP(id_list_clear) struct id_list threads = { 0 };
	bool empty, found = search_maps(pid, 0, &presence->file, &empty);

	/* A leader that exits first has nothing in its maps. */
	if (empty)
		procfs_list_threads(pid, &threads);
	return threads.count > 1 ? search_maps(*vec_last(&threads), 0, &presence->file, &empty) : found;
}

static void count_span(struct presence *presence, int64_t since_ns, int64_t until_ns)
{
	presence->totals.loaded_ns += MAX(until_ns - MAX(since_ns, presence->counted_ns), 0);
	presence->counted_ns = MAX(presence->counted_ns, until_ns);
}

static bool is_witness(const struct presence *presence, int32_t pid)
{
	vec_each(witness, &presence->witnesses)
		if (witness->pid == pid)
			return true;
	return false;
}

/* False if the process no longer has the file. */
static bool add_witness(struct presence *presence, int32_t pid, int64_t since_ns)
{
	if (presence->witnesses.count >= MAX_WITNESSES || is_witness(presence, pid))
		return true;

	CLEANUP(closep) int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (fd < 0 || !has_file(presence, pid) ||
	    epoll_ctl(presence->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }) < 0)
		return false;
	vec_push(&presence->witnesses, { pid, TAKE_FD(fd), since_ns });
	return true;
}

static void drop_witness(struct presence *presence, struct witness *witness)
{
	/* A child of ours may share the descriptor for a moment, so closing it would not do. */
	epoll_ctl(presence->epoll_fd, EPOLL_CTL_DEL, witness->fd, NULL);
	close(witness->fd);
	map_remove(&presence->holders, (uint32_t)witness->pid);
	memmove(witness, witness + 1, (size_t)(vec_last(&presence->witnesses) - witness) * sizeof(*witness));
	/* It may have left a child behind. */
	presence->wants_scan |= !--presence->witnesses.count;
}

static bool is_ours(int32_t pid, const struct procfs_stat *stat)
{
	return pid == getpid() || stat->parent_pid == getpid();
}

static bool began_while_armed(const struct presence *presence, const struct procfs_stat *stat)
{
	return presence->begun_ns && stat->execed &&
	       (int64_t)stat->start_ticks * NS_PER_TICK > presence->begun_ns + procfs_boot_offset_ns();
}

void presence_scan(struct presence *presence)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	CLEANUP(map_clear) struct map before = presence->holders;
	int64_t cost_ns = -clock_thread_ns();
	struct procfs_stat stat;

	presence->holders = (struct map){ 0 };
	procfs_list_processes(&pids);
	vec_each(pid, &pids) {
		if (!has_file(presence, *pid) || !procfs_read_stat(*pid, &stat) || is_ours(*pid, &stat))
			continue;
		map_put(&presence->holders, (uint32_t)*pid, presence);
		add_witness(presence, *pid, clock_monotonic_ns());
		if (!presence->has_starter && !map_get(&before, (uint32_t)*pid) && began_while_armed(presence, &stat))
			presence->totals.starts++;
	}
	presence->wants_scan = false;
	presence->scanned_ns = clock_monotonic_ns();
	presence->scan_cost_ns = cost_ns + clock_thread_ns();
}

void presence_free(struct presence *presence)
{
	if (!presence)
		return;
	vec_each(witness, &presence->witnesses)
		close(witness->fd);
	vec_clear(&presence->witnesses);
	map_clear(&presence->holders);
	map_clear(&presence->early);
	closep(&presence->epoll_fd);
	free(presence);
}

int presence_new(int fd, struct presence **ret, struct error *err)
{
	CLEANUP(presence_freep) struct presence *presence = xcalloc(1, sizeof(*presence));
	bool empty;

	presence->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (presence->epoll_fd < 0)
		return error_set(err, -errno, "cannot create a poll set: %m");

	/* On overlayfs and btrfs, maps name a file otherwise than stat() does. */
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED)
		return error_set(err, -errno, "cannot map the file: %m");

	bool found = search_maps(getpid(), (uintptr_t)page, &presence->file, &empty);
	munmap(page, 1);
	if (!found)
		return error_set(err, -ENOENT, "cannot read our own maps; is /proc mounted?");
	presence_scan(presence);
	*ret = TAKE(presence);
	return 0;
}

void presence_begin(struct presence *presence, bool has_starter)
{
	presence->has_starter = has_starter;
	presence->begun_ns = presence->counted_ns = clock_monotonic_ns();
	presence->totals = (struct presence_totals){ 0 };
	presence_scan(presence);
	map_clear(&presence->early);
	/* What was started after the last probe is late enough, though the scan has met it. */
	map_each(slot, &presence->holders) {
		struct procfs_stat stat;

		if (!procfs_read_stat((int32_t)slot->key, &stat) || !began_while_armed(presence, &stat))
			map_put(&presence->early, slot->key, presence);
	}
}

void presence_note_start(struct presence *presence, int32_t pid, int64_t time_ns)
{
	bool early = pid ? map_remove(&presence->early, (uint32_t)pid) != NULL : presence->early.count > 0;
	struct procfs_stat stat;

	if (pid && procfs_read_stat(pid, &stat) && is_ours(pid, &stat))
		return;
	presence->proof_due_ns = MAX(presence->proof_due_ns, presence->witnesses.count ? 0 : time_ns);
	if (!early || time_ns > presence->begun_ns + LOADING_NS)
		presence->totals.starts++;
	if (!pid || !add_witness(presence, pid, time_ns)) {
		presence->wants_scan |= !presence->witnesses.count;
		if (!presence->witnesses.count)
			count_span(presence, time_ns, time_ns + TRAP_NS);
	} else if (is_witness(presence, pid) && presence->holders.count < MAX_HOLDERS) {
		map_put(&presence->holders, (uint32_t)pid, presence);
	} else {
		presence->wants_scan = true;
	}
}

int presence_fd(const struct presence *presence)
{
	return presence->epoll_fd;
}

static void take_exits(struct presence *presence, int64_t now_ns, bool prompt)
{
	struct epoll_event exits[MAX_WITNESSES];
	int count = epoll_wait(presence->epoll_fd, exits, MAX_WITNESSES, 0);

	for (int i = 0; i < count; i++) {
		vec_each(witness, &presence->witnesses) {
			if (witness->fd != exits[i].data.fd)
				continue;
			/* One that has been there longer, and still is, will answer for this time too. */
			if (prompt && witness == presence->witnesses.items)
				count_span(presence, witness->since_ns, now_ns);
			drop_witness(presence, witness);
			break;
		}
	}
}

void presence_update(struct presence *presence, bool exact)
{
	int64_t now_ns = clock_monotonic_ns();

	/* If we were held up, an exit may be long past. */
	take_exits(presence, now_ns, now_ns < presence->proof_due_ns + PROOF_INTERVAL_NS);
	if (exact || now_ns >= presence->proof_due_ns || !presence->witnesses.count) {
		presence->proof_due_ns = now_ns + PROOF_INTERVAL_NS;
		while (presence->witnesses.count && !has_file(presence, presence->witnesses.items->pid))
			drop_witness(presence, presence->witnesses.items);
		if (presence->witnesses.count)
			count_span(presence, presence->witnesses.items->since_ns, now_ns);
	}

	bool urgent = presence->wants_scan || (!presence->has_starter && !presence->witnesses.count);
	int64_t pause_ns = urgent ? presence->scan_cost_ns * URGENT_SCAN_PAUSE
				  : MAX(presence->scan_cost_ns * SCAN_PAUSE, SCAN_INTERVAL_NS);
	if (now_ns >= presence->scanned_ns + pause_ns)
		presence_scan(presence);
}

size_t presence_count_older(const struct presence *presence, int64_t time_ns)
{
	struct procfs_stat stat;
	size_t looked_at = 0, older = 0;

	map_each(slot, &presence->early) {
		if (!map_get(&presence->holders, slot->key) || looked_at++ >= MAX_ELDERS)
			continue;
		older += procfs_read_stat((int32_t)slot->key, &stat) && stat.state != 'Z' &&
			 (int64_t)stat.start_ticks * NS_PER_TICK < time_ns + procfs_boot_offset_ns();
	}
	return older;
}

size_t presence_count(const struct presence *presence)
{
	return presence->holders.count;
}

struct presence_totals presence_take(struct presence *presence)
{
	struct presence_totals totals = presence->totals;

	presence->totals = (struct presence_totals){ 0 };
	return totals;
}
