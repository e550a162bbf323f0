#include "collector/import/perf_data/file_view.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* A huge page, so that the kernel can map the page cache's own in one step. */
#define STEP_BYTES (2 * MIB)

static struct file_view *volatile views;
static volatile sig_atomic_t failed;
static struct sigaction usual_action;

static void on_bus_error(int signal, siginfo_t *info, void *context)
{
	const int saved_errno = errno;
	const struct file_view *view = views;

	while (view && (uintptr_t)info->si_addr - (uintptr_t)view->bytes >= view->size)
		view = view->next;
	if (view &&
	    mmap(view->bytes, view->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
		failed = true;
	else
		sigaction(SIGBUS, &usual_action, NULL); /* the access is tried again */
	errno = saved_errno;
}

static uint8_t *find_mapping(int fd, uint64_t start, size_t size)
{
	for (const struct file_view *view = views; view; view = view->next)
		if (view->fd == fd && view->start == start && view->size == size)
			return view->bytes;
	return NULL;
}

void file_view_clear(struct file_view *view)
{
	if (!view->bytes)
		return;

	struct file_view *volatile *link = &views;
	while (*link != view)
		link = &(*link)->next;
	*link = view->next;
	if (!views)
		sigaction(SIGBUS, &usual_action, NULL);
	if (!find_mapping(view->fd, view->start, view->size))
		munmap(view->bytes, view->size);
	*view = (struct file_view){ 0 };
}

bool file_view_move(struct file_view *view, int fd, uint64_t offset, size_t least, uint64_t end)
{
	const uint64_t start = offset - offset % STEP_BYTES;
	const size_t size = MIN(STEP_BYTES + least, end - start);

	file_view_clear(view);

	uint8_t *bytes = find_mapping(fd, start, size) ?: mmap(NULL, size, PROT_READ, MAP_SHARED, fd, (off_t)start);
	if (bytes == MAP_FAILED)
		return false;
	if (!views)
		sigaction(SIGBUS, &(struct sigaction){ .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO },
			  &usual_action);
	*view = (struct file_view){ bytes, fd, start, size, views };
	views = view;
	return true;
}

bool file_views_failed(int fd, uint64_t end)
{
	struct stat status;
	/* The rest of a file's last page reads as zeroes without a signal. */
	const bool result = failed || fstat(fd, &status) < 0 || (uint64_t)status.st_size < end;

	failed = false;
	return result;
}
