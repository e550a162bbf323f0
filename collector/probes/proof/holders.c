#include "collector/probes/proof/holders.h"

#include "collector/probes/guard/readers.h"

void holders_init(struct holders *holders, struct holder_context *context, int fd, struct file_id file,
		  const struct code_map *code)
{
	CLEANUP(freep) char *boot_id = read_text("/proc/sys/kernel/random/boot_id");

	*holders = (struct holders){
		.context = context,
		.subject = { code, file, mapped_file_path(fd) },
		.boot = boot_id ? hash_text(boot_id) : 0,
	};
}

void holders_clear(struct holders *holders)
{
	free(TAKE(holders->subject.path));
	map_clear(&holders->unseen_starts);
	map_clear(&holders->devices);
	map_clear(&holders->compared);
	map_clear(&holders->compared_before);
}

static uint64_t device_of(const struct file_id *file)
{
	return (uint64_t)file->major << 32 | file->minor;
}

static bool is_known_device(const struct holders *holders, const struct load *load)
{
	return device_of(&load->file) == device_of(&holders->subject.file) ||
	       map_get(&holders->devices, device_of(&load->file));
}

/* The two marks of a start: that of the process which did the exec, and that of all which are forked from it. */
struct start {
	uint64_t own, forks;
	bool execed;
};

/* Each exec lays out the stack anew, and forks keep that. The PID still tells execs apart where ASLR is off. */
static struct start start_of(const struct holders *holders, int32_t pid, const struct procfs_stat *stat,
			     const struct load *load)
{
	const uint64_t facts[] = { holders->boot ^ holders->share,
				   inode_key(load->file.inode),
				   load->bias,
				   stat->stack_start,
				   (uint64_t)pid,
				   stat->start_ticks };

	return (struct start){ hash_bytes(facts, sizeof(facts)), hash_bytes(facts, 4 * sizeof(*facts)), stat->execed };
}

static uint64_t start_mark(struct start start)
{
	return start.execed ? start.own : start.forks;
}

/* A start that the probes of blocks saw too has the complements of its marks as well, while those probes stay. */
static enum holder_kind note_seen(struct holders *holders, struct start start, bool known, struct holder *holder)
{
	struct seen_starts *starts = &holders->context->starts;
	const uint64_t marks[] = { start_mark(start), start.forks };
	const bool wants_more = holders->has_blocks || holders->slice;
	const bool with_blocks =
		wants_more && (!known || seen_starts_claim(starts, ~marks[0] ^ holders->slice, holders));

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		seen_starts_add(starts, marks[i], holders, clock_monotonic_ns());
		if (with_blocks)
			seen_starts_add(starts, ~marks[i] ^ holders->slice, holders, clock_monotonic_ns());
		else
			seen_starts_remove(starts, ~marks[i] ^ holders->slice);
	}
	holder->lacked_blocks |= wants_more && !with_blocks;
	return HOLDER_SEEN;
}

static enum holder_kind note_unseen_start(struct holders *holders, struct start start)
{
	map_put(&holders->unseen_starts, start_mark(start), holders);
	map_put(&holders->unseen_starts, start.forks, holders);
	return HOLDER_START_UNSEEN;
}

/* One probe stands for all here: it tells the real inode from another that has the same number. */
static bool shows_probes(const struct holders *holders, const struct load *load)
{
	const uint64_t vaddr = code_map_vaddr(holders->subject.code, probe_set_any_offset(holders->set));
	CLEANUP(closep) int memory_fd = procfs_open_memory(load->tid);

	return vaddr ? audit_has_breakpoint(memory_fd, load->bias + vaddr) : is_known_device(holders, load);
}

static enum holder_kind judge_load(struct holders *holders, int32_t pid, const struct procfs_stat *stat,
				   const struct load *load, bool started, struct holder *holder)
{
	const struct start start = start_of(holders, pid, stat, load);

	if (map_get(&holders->unseen_starts, start_mark(start)))
		return HOLDER_START_UNSEEN;

	const bool known = seen_starts_claim(&holders->context->starts, start_mark(start), holders);
	if (!holders->set)
		return known				? note_seen(holders, start, true, holder)
		       : is_known_device(holders, load) ? HOLDER_START_UNSEEN
							: HOLDER_NONE;
	if ((known && !holders->arming) || started || shows_probes(holders, load)) {
		map_put(&holders->devices, device_of(&load->file), holders);
		holder->is_new |= !known && !holders->arming;
		return known || !holders->arming ? note_seen(holders, start, known, holder)
						 : note_unseen_start(holders, start);
	}
	return is_known_device(holders, load) && loads_include(pid, &holders->subject, load->bias)
		       ? note_unseen_start(holders, start)
		       : HOLDER_NONE;
}

static bool has_same_code(struct holders *holders, int32_t pid, const struct load *load)
{
	static char same, different;
	const uint64_t facts[] = { device_of(&load->file), load->file.inode, load->file_offset };
	const uint64_t key = hash_bytes(facts, sizeof(facts));
	char *verdict = map_get(&holders->compared, key) ?: map_get(&holders->compared_before, key);

	if (verdict != &different && !(holders->context->scope && target_covers(holders->context->scope, pid)))
		return false;
	if (!verdict) {
		const struct code_map *code = holders->subject.code;
		CLEANUP(closep) int fd = load_open(pid, load);

		if (fd < 0)
			return false;
		verdict = code_map_hash(code, fd, load->file_offset) == code->hash ? &same : &different;
	}
	map_put(&holders->compared, key, verdict);
	return verdict == &same;
}

static bool is_copy(struct holders *holders, int32_t pid, const struct load *load)
{
	if (!load->same_inode && map_get(&holders->context->watched_inodes, inode_key(load->file.inode)))
		return false;
	/* Without probes, an overlay's view of the file cannot be told from a copy. */
	if (load->same_inode && !holders->set)
		return false;
	if (load->same_path && !load->same_inode && !ends_with(load->path, DELETED_SUFFIX))
		return holders->context->scope && target_covers(holders->context->scope, pid);
	return (load->same_path && !load->same_inode) ||
	       (load->same_size && has_same_code(holders, pid, load) &&
		(!load->same_inode || loads_include(pid, &holders->subject, load->bias)));
}

bool holder_is_ours(int32_t pid)
{
	struct procfs_stat stat;

	return pid == getpid() || (procfs_read_stat(pid, &stat) && stat.parent_pid == getpid());
}

struct holder holders_judge(struct holders *holders, int32_t pid, bool started)
{
	CLEANUP(loads_clear) struct loads loads = { 0 };
	struct holder holder = { HOLDER_NONE };
	struct procfs_stat stat;

	loads_find(pid, &holders->subject, &loads);
	/* A process that is exiting or in the middle of an exec has no stack. */
	if (!loads.count || !procfs_read_stat(loads.items->tid, &stat) || !stat.stack_start || holder_is_ours(pid))
		return holder;
	vec_each(load, &loads) {
		enum holder_kind kind =
			load->same_inode ? judge_load(holders, pid, &stat, load, started, &holder) : HOLDER_NONE;

		if (kind == HOLDER_NONE && !holder.copy_path && is_copy(holders, pid, load)) {
			kind = HOLDER_COPY;
			holder.copy_path = TAKE(load->path);
		}
		if (load->moved_end)
			holder.moved = (struct moved_code){ pid, load->moved_start, load->moved_end };
		holder.kind = MAX(holder.kind, kind);
	}
	if (!holders->set && loads_need_true_bytes(pid, &loads))
		holder.kind = HOLDER_READER;
	return holder;
}

void holders_end_round(struct holders *holders, bool any_unseen_start)
{
	map_clear(&holders->compared_before);
	holders->compared_before = holders->compared;
	holders->compared = (struct map){ 0 };
	if (!any_unseen_start)
		map_clear(&holders->unseen_starts);
	seen_starts_sweep(&holders->context->starts, holders);
}

bool holders_audit(struct holders *holders, int32_t pid)
{
	CLEANUP(loads_clear) struct loads loads = { 0 };
	bool audited = false;

	loads_find(pid, &holders->subject, &loads);
	vec_each(load, &loads) {
		if (!load->same_inode || !is_known_device(holders, load) ||
		    !probe_set_audit_load(load->tid, load->bias, &holders->subject, holders->set, 0,
					  probe_set_sites(holders->set)->count))
			continue;
		probe_set_note_load(holders->set, load->tid, load->bias);
		if (holders->round && probe_set_audit_load(load->tid, load->bias, &holders->subject, holders->round, 0,
							   probe_set_sites(holders->round)->count))
			probe_set_note_load(holders->round, load->tid, load->bias);
		audited = true;
	}
	return audited;
}

void holders_scan_stacks(const struct holders *holders, int32_t pid, struct code_addresses *found)
{
	const struct code_map *code = holders->subject.code;
	CLEANUP(loads_clear) struct loads loads = { 0 };

	loads_find(pid, &holders->subject, &loads);
	vec_each(load, &loads) {
		for (size_t i = 0; i < code->count && load->same_inode; i++) {
			const uint64_t start = load->bias + code->segments[i].vaddr;
			size_t next = found->count;

			audit_scan_stacks(pid, start, start + code->segments[i].size, found);
			for (; next < found->count; next++)
				found->items[next] -= load->bias;
		}
	}
}
