#include "daemon/watch/build/watched_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/vfs.h>

/* The loader runs some of a file's code before its starter. */
#define LOADING_NS (20 * NS_PER_MS)

static bool is_remote(const struct statfs *system)
{
	uint32_t type = (uint32_t)system->f_type;

	return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

/* Edge-triggered, so that the monitor need not be able to drain it. */
static void set_wakes_monitor(const struct watched_file *file, int fd, bool wanted)
{
	if (fd >= 0)
		epoll_ctl(file->context->epoll_fd, wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd,
			  &(struct epoll_event){ EPOLLIN | EPOLLET });
}

/* The kernel refuses a read lease on such a file. It takes the owner or CAP_LEASE to ask. */
bool file_is_open_for_writing(int fd)
{
	struct statfs system;

	/* A writer who comes in this moment has the kernel send a signal, and this one is ignored. */
	if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
		return fcntl(fd, F_SETLEASE, F_UNLCK) < 0;
	/* Network file systems refuse every lease with the same error, so there it shows nothing. */
	return errno == EAGAIN && fstatfs(fd, &system) == 0 && !is_remote(&system);
}

/* -ETXTBSY if it is being written, or has changed since its status was taken. */
static int check_complete(const struct watched_file *file, struct error *err)
{
	struct stat now;

	if (file_is_open_for_writing(file->fd))
		return error_set(err, -ETXTBSY, "it is open for writing; try again when it is complete");
	if (watched_file_changed(file) || fstat(file->fd, &now) < 0 || !same_state(&now, &file->status))
		return error_set(err, -ETXTBSY, "it changed while it was read; try again when it is complete");
	return 0;
}

/* Finds the readers that opened the file before the gate guarded it. */
static void note_earlier_readers(struct watched_file *file)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };

	procfs_list_processes(&pids);
	vec_each(pid, &pids)
		if (may_map_open_file(*pid, presence_subject(file->presence), &file->status))
			file_guard_add_reader(&file->protection.guard, *pid, 1);
}

static int prepare_file(struct watched_file *file, const char *path, bool unprotected, struct error *err)
{
	struct file_context *context = file->context;
	const struct planned_file *planned = &file->plan.file;

	if (plan_make(&context->planner, file->fd, path, context->cancel_fd, &file->plan, err) < 0 ||
	    probes_check(err) < 0 || mapped_file_id(file->fd, &file->id, err) < 0 ||
	    presence_new(&context->holders, file->fd, file->id, &planned->code, &file->presence, err) < 0)
		return err->code;
	presence_expect_blocks(file->presence, file->plan.lines);
	mappings_add_file(&context->mappings, file, file->fd, file->id, &planned->code);
	file->protection.guard.subject = presence_subject(file->presence);
	file->protection.guard.is_library = planned->is_library;
	return protection_begin(&file->protection, &context->lookout, file->fd, unprotected, err);
}

int watched_file_new(struct file_context *context, int fd, const char *path, bool unprotected, bool lines,
		     struct watched_file **ret, struct error *err)
{
	CLEANUP(watched_file_freep) struct watched_file *file = xcalloc(1, sizeof(*file));

	*file = (struct watched_file){ context, fcntl(fd, F_DUPFD_CLOEXEC, 0), .plan.lines = lines,
				       .protection = PROTECTION_NONE };
	if (file->fd < 0 || fstat(file->fd, &file->status) < 0)
		return error_set(err, -errno, "cannot keep it open: %m");
	if (check_complete(file, err) < 0)
		return err->code;

	/* A writer who came meanwhile explains any failure. One who comes later is held. */
	const int r = prepare_file(file, path, unprotected, err);
	if (check_complete(file, err) < 0 || r < 0)
		return err->code;
	if (file->protection.gate)
		note_earlier_readers(file);
	set_wakes_monitor(file, file->protection.inotify_fd, true);
	set_wakes_monitor(file, presence_fd(file->presence), true);
	*ret = TAKE(file);
	return 0;
}

void watched_file_free(struct watched_file *file)
{
	if (!file)
		return;
	probe_set_free(file->round.set);
	probe_set_free(file->set);
	protection_end(&file->protection);
	if (file->presence)
		mappings_drop_file(&file->context->mappings, file);
	presence_free(file->presence);
	plan_clear(&file->plan);
	closep(&file->fd);
	free(file);
}

bool watched_file_changed(const struct watched_file *file)
{
	return file->spoiled || poll(&(struct pollfd){ file->protection.inotify_fd, POLLIN }, 1, 0) > 0 ||
	       file_was_written(file->fd, &file->status);
}

int32_t watched_file_find_reader(struct watched_file *file)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };

	presence_list(file->presence, HOLDER_READER, &pids);
	vec_each(pid, &pids)
		file_guard_add_reader(&file->protection.guard, *pid, 0);
	return file_guard_find_reader(&file->protection.guard);
}

void watched_file_note_debuggers(struct watched_file *file)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };

	presence_take_debugged(file->presence, &pids);
	vec_each(pid, &pids)
		file_guard_add_reader(&file->protection.guard, *pid, 0);
}

int32_t watched_file_find_mover(const struct watched_file *file)
{
	const struct moved_code *moved = file->trusted ? NULL : presence_find_moved_code(file->presence);

	if (!moved)
		return 0;
	vec_each(probe, &file->plan.probes)
		if (probe->place.vaddr >= moved->start && probe->place.vaddr < moved->end)
			return moved->pid;
	return 0;
}

size_t watched_file_processes(const struct watched_file *file)
{
	return presence_count(file->presence, HOLDER_SEEN) + presence_count(file->presence, HOLDER_START_UNSEEN);
}

uint64_t watched_file_choose(const struct watched_file *file, const struct ledger *ledger, bool for_round,
			     struct probe_places *sites)
{
	uint64_t page_bytes = (uint64_t)getpagesize(), bytes = 0;

	vec_each(probe, for_round ? &file->plan.entries : &file->plan.probes) {
		const bool has_run = ledger_has_run(ledger, probe->place.entry_vaddr);

		if (!share_holds(file->share, probe))
			continue;
		if (for_round ? !has_run : has_run && !map_get(&ledger->dormant, probe->place.entry_vaddr))
			continue;
		if (!sites->count || vec_last(sites)->file_offset / page_bytes != probe->place.file_offset / page_bytes)
			bytes += page_bytes;
		vec_push(sites, probe->place);
	}
	return bytes;
}

int watched_file_set_probes(const struct watched_file *file, const struct probe_places *sites, size_t processes,
			    struct probe_set **ret, struct error *err)
{
	const struct planned_file *planned = &file->plan.file;
	const struct probe_places finishers = { (struct probe_place *)planned->finishers, planned->finisher_count };

	return probe_set_new(&(struct probe_request){ file->fd, sites, planned->starter_offset, &finishers, processes },
			     ret, err);
}

bool watched_file_install(struct watched_file *file, struct probe_set *set)
{
	file->set = set;
	file->charged = (struct probe_counts){ 0 };
	file->collected = (struct probe_cursor){ 0 };
	file->footprint = (struct footprint){ 0 };
	if (file->deployed_ns)
		mappings_note_armed(&file->context->mappings, file, file->deployed_ns);
	file->deployed_ns = 0;
	presence_begin(file->presence, set);
	set_wakes_monitor(file, probe_set_event_fd(set), true);

	const bool missed = file_guard_note_armed(&file->protection.guard);
	protection_wake_gate(&file->protection);
	return missed;
}

static void note_maybe_running(struct ledger *ledger, uint64_t vaddr)
{
	const int64_t now_ns = clock_wall_ns();

	if (map_get(&ledger->dormant, vaddr))
		ledger_add_run(ledger, (struct mark){ vaddr, MARK_PROBE | MARK_LATER, now_ns, now_ns });
}

/* A lost probe voids earlier time, so its mark must not be dated before that time if the clock has gone back. */
static void note_lost(struct ledger *ledger, uint64_t vaddr)
{
	const int64_t now_ns = MAX(clock_wall_ns(), ledger->latest_ns);

	note_maybe_running(ledger, vaddr);
	ledger_add_mark(ledger, (struct mark){ vaddr, MARK_LOST, now_ns, now_ns });
}

/* The probe whose code holds the address, or NULL. */
static const struct planned_probe *probe_over(const struct planned_probes *probes, uint64_t vaddr)
{
	const size_t above = vec_upper_bound(probes, place.entry_vaddr, vaddr);
	const struct planned_probe *probe = above ? &probes->items[above - 1] : NULL;

	return probe && vaddr - probe->place.entry_vaddr < probe->size ? probe : NULL;
}

void watched_file_note_running(const struct watched_file *file, struct ledger *ledger, bool for_round)
{
	CLEANUP(code_addresses_clear) struct code_addresses found = { 0 };
	CLEANUP(map_clear) struct map entered = { 0 };

	presence_scan_stacks(file->presence, &found);
	vec_each(vaddr, &found) {
		const struct planned_probe *function = probe_over(&file->plan.entries, *vaddr);
		const struct planned_probe *block = probe_over(&file->plan.probes, *vaddr - 1);

		/* The start of a function may be a mere pointer to it. */
		if (function && function->place.entry_vaddr == *vaddr)
			continue;
		if (function)
			note_maybe_running(ledger, function->place.entry_vaddr);
		if (for_round)
			continue;
		if (function && !ledger_has_run(ledger, function->owner_vaddr))
			map_put(&entered, function->owner_vaddr, ledger);
		if (!block || (!function && !file->plan.lines))
			continue;
		if (!ledger_has_run(ledger, block->owner_vaddr))
			map_put(&entered, block->owner_vaddr, ledger);
		note_lost(ledger, block->place.entry_vaddr);
	}
	/* Any of the blocks of such a function may have led to where it is now. */
	for (size_t i = 0; entered.count && i < file->plan.probes.count; i++)
		if (map_get(&entered, file->plan.probes.items[i].owner_vaddr))
			note_lost(ledger, file->plan.probes.items[i].place.entry_vaddr);
}

void watched_file_end_round(struct watched_file *file, struct ledger *ledger)
{
	if (!file->round.set)
		return;
	presence_set_round(file->presence, NULL);
	probe_set_disarm(file->round.set);
	collect_marks(file, file->round.set, &file->round.collected, ledger);
	probe_set_free(file->round.set);
	file->round = (struct file_round){ 0 };
}

void watched_file_disarm(struct watched_file *file, struct ledger *ledger)
{
	if (!file->set)
		return;
	set_wakes_monitor(file, probe_set_event_fd(file->set), false);
	presence_end(file->presence);
	probe_set_begin_disarm(file->set);
	watched_file_end_round(file, ledger);
	probe_set_disarm(file->set);
	/* Readers must wait for the probes of a round that is being set, too. */
	if (!file->being_armed)
		file_guard_note_lifted(&file->protection.guard);
	protection_wake_gate(&file->protection);
	collect_marks(file, file->set, &file->collected, ledger);
	probe_set_free(TAKE(file->set));
}

static uint8_t kinds_of_hit(const struct watched_file *file, int64_t hit_ns)
{
	const struct turnover turnover = presence_turnover(file->presence);
	const bool is_early = turnover.last_start_ns && hit_ns >= turnover.first_start_ns - LOADING_NS &&
			      hit_ns <= turnover.last_start_ns + file->context->holders.start_up_ns;

	return is_early ? MARK_PROBE : MARK_PROBE | MARK_LATER;
}

void collect_marks(const struct watched_file *file, const struct probe_set *set, struct probe_cursor *cursor,
		   struct ledger *ledger)
{
	CLEANUP(probe_positions_clear) struct probe_positions changed = { 0 };
	const struct moment now = moment_now();

	if (set)
		probe_set_list_changes(set, cursor, &changed);
	vec_each(position, &changed) {
		const uint64_t vaddr = probe_set_sites(set)->items[*position].entry_vaddr;
		int64_t hit_ns = 0;
		const enum probe_state state = probe_set_state(set, *position, &hit_ns);
		const int64_t wall_ns = hit_ns + now.wall_ns - now.monotonic_ns;
		const struct planned_probe *function = probe_over(&file->plan.entries, vaddr);

		if (state == PROBE_HIT && function && function->place.entry_vaddr == vaddr)
			ledger_add_run(ledger, (struct mark){ vaddr, kinds_of_hit(file, hit_ns), wall_ns, wall_ns });
		else if (state == PROBE_HIT)
			ledger_add_mark(ledger, (struct mark){ vaddr, MARK_PROBE, wall_ns, wall_ns });
		else if (state == PROBE_LOST)
			note_lost(ledger, vaddr);
	}
}

void watched_file_charge(struct watched_file *file, struct probe_costs *costs)
{
	if (!file->set)
		return;

	const struct probe_counts now = probe_set_counts(file->set), *before = &file->charged;
	/* Lifting a probe copies its page in the forks that we do not know of too. */
	if (now.hits != before->hits)
		presence_hasten_scan(file->presence);
	costs->memory_bytes += footprint_bytes(&file->footprint, file->presence, file->set, costs->file_share_bytes);
	costs->starts += now.starts - before->starts;
	costs->placements += (now.starts - before->starts) * (now.armed + 1);
	costs->traps += now.traps - before->traps;
	costs->warming_hits += file->plan.lines ? now.hits : 0;
	file->charged = now;
}
