#include "collector/probes/guard/file_guard.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "collector/lock.h"

/*
 * How long a new process runs before a reader may lift the probes. Else a tool that reads each program as it starts
 * would hide every start-up.
 */
#define HEAD_START_NS NS_PER_SECOND
#define MAX_READERS 4096

void file_guard_clear(struct file_guard *guard)
{
	vec_clear(&guard->readers);
}

/* With the lock held. */
static struct reader *find_reader(struct file_guard *guard, int32_t pid)
{
	vec_each(reader, &guard->readers)
		if (reader->pid == pid)
			return reader;
	return NULL;
}

static void add_reader(struct file_guard *guard, struct reader added)
{
	LOCK_SCOPE(&guard->lock);
	if (guard->readers.count >= MAX_READERS)
		vec_drop_first(&guard->readers, 1);

	struct reader *known = find_reader(guard, added.pid);
	if (known) {
		known->open_files += added.open_files;
		known->opened_ns = added.opened_ns;
	} else {
		vec_push(&guard->readers, added);
	}
}

void file_guard_note_reader(struct file_guard *guard, const struct reader *reader)
{
	add_reader(guard, (struct reader){ reader->pid, 1, clock_monotonic_ns(), reader->had_load });
	if (file_guard_holds_readers(guard))
		eventfd_write(guard->lift_fd, 1);
}

void file_guard_add_reader(struct file_guard *guard, int32_t pid, unsigned open_files)
{
	add_reader(guard, (struct reader){ pid, open_files, clock_monotonic_ns(), .is_unheld = true });
}

void file_guard_note_close(struct file_guard *guard, int32_t tid)
{
	pthread_mutex_lock(&guard->lock);
	const bool any = guard->readers.count;
	vec_each(reader, &guard->readers) {
		if (reader->open_files &&
		    (reader->pid == tid || syscall(SYS_tgkill, reader->pid, tid, 0) == 0 || errno == EPERM)) {
			reader->open_files--;
			break;
		}
	}
	pthread_mutex_unlock(&guard->lock);
	if (any)
		eventfd_write(guard->arm_fd, 1);
}

bool file_guard_holds_readers(struct file_guard *guard)
{
	LOCK_SCOPE(&guard->lock);

	return guard->probed;
}

int64_t file_guard_holds_starts(struct file_guard *guard)
{
	LOCK_SCOPE(&guard->lock);

	return !guard->armed ? guard->patience_ns : guard->readers.count ? INT64_MAX : 0;
}

void file_guard_note_start(struct file_guard *guard, int32_t tid)
{
	LOCK_SCOPE(&guard->lock);
	guard->missed_start |= !guard->armed && guard->patience_ns;
	guard->starts[guard->start_count++ % RECENT_STARTS] = (struct recent_start){ tid, clock_monotonic_ns() };
}

bool file_guard_wants_lifting(struct file_guard *guard)
{
	LOCK_SCOPE(&guard->lock);

	bool wanted = guard->armed && guard->readers.count;
	for (const struct recent_start *start = guard->starts; wanted && start < guard->starts + RECENT_STARTS; start++)
		wanted = !start->tid || clock_monotonic_ns() - start->time_ns >= HEAD_START_NS ||
			 (kill(start->tid, 0) < 0 && errno == ESRCH);
	vec_each(reader, &guard->readers)
		wanted |= guard->armed && reader->is_unheld;
	return wanted;
}

int32_t file_guard_find_reader(struct file_guard *guard)
{
	for (;;) {
		pthread_mutex_lock(&guard->lock);

		const struct reader first = guard->readers.count ? *guard->readers.items : (struct reader){ -1 };
		pthread_mutex_unlock(&guard->lock);
		if (first.pid < 0 || reader_is_active(&first, guard->subject))
			return first.pid;
		pthread_mutex_lock(&guard->lock);

		/* It may have opened the file again meanwhile. */
		struct reader *reader = find_reader(guard, first.pid);
		if (reader && reader->opened_ns == first.opened_ns)
			*reader = guard->readers.items[--guard->readers.count];
		pthread_mutex_unlock(&guard->lock);
	}
}

bool file_guard_begin_arming(struct file_guard *guard, int64_t patience_ns)
{
	LOCK_SCOPE(&guard->lock);

	const bool free_of_readers = guard->probed = !guard->readers.count;
	if (free_of_readers && guard->patience_ns)
		guard->patience_ns = clock_monotonic_ns() + patience_ns;
	return free_of_readers;
}

bool file_guard_note_armed(struct file_guard *guard)
{
	LOCK_SCOPE(&guard->lock);

	const bool missed = guard->missed_start;
	guard->armed = true;
	guard->missed_start = false;
	guard->patience_ns = 0;
	return missed;
}

void file_guard_hold_starts(struct file_guard *guard, int64_t wait_ns)
{
	LOCK_SCOPE(&guard->lock);
	guard->armed = false;
	guard->patience_ns = wait_ns ? clock_monotonic_ns() + wait_ns : 0;
}

void file_guard_note_lifted(struct file_guard *guard)
{
	LOCK_SCOPE(&guard->lock);
	guard->probed = guard->armed = false;
}
