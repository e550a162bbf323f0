#include "collector/live/sampler/ring_set.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>

#include "collector/live/sampler/target.h"
#include "common/base/text/quantity.h"

struct perf_event_attr ring_set_dummy_attr(void)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

int ring_set_init(struct ring_set *set, struct error *err)
{
	*set = (struct ring_set){ .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	if (set->epoll_fd < 0)
		return error_set(err, -errno, "cannot create a poll set: %m");
	return 0;
}

void ring_set_clear(struct ring_set *set)
{
	ring_set_truncate(set, 0);
	vec_clear(&set->rings);
	vec_clear(&set->fds);
	closep(&set->epoll_fd);
}

int ring_set_add(struct ring_set *set, int cpu, size_t size, size_t wakeup_bytes, const struct perf_event_attr *layout,
		 struct error *err)
{
	struct perf_event_attr owner = ring_set_dummy_attr();
	size_t page = (size_t)getpagesize();

	owner.watermark = 1;
	owner.wakeup_watermark = (uint32_t)wakeup_bytes;

	CLEANUP(closep) int fd = target_open_own_event(&owner, cpu);
	if (fd < 0)
		return error_set(err, fd, "cannot create a sample buffer on CPU %d: %m%s", cpu,
				 fd == -EMFILE ? "; raise the limit on open files (LimitNOFILE=, ulimit -n)" : "");

	/* Writable, or the kernel overwrites records we have not read. */
	uint8_t *base = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		return error_set(
			err, -errno, "cannot map a sample buffer of %s: %m%s", format_size(size).text,
			errno == EPERM ? "; raise kernel.perf_event_mlock_kb or ulimit -l, or grant CAP_IPC_LOCK" : "");
	if (epoll_ctl(set->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN }) < 0) {
		error_set(err, -errno, "cannot poll a sample buffer: %m");
		munmap(base, page + size);
		return err->code;
	}

	struct ring ring = {
		.control = (struct perf_event_mmap_page *)base, .data = base + page, .size = size, .attr = layout
	};
	vec_push(&set->rings, ring);
	vec_push(&set->fds, TAKE_FD(fd));
	return 0;
}

void ring_set_truncate(struct ring_set *set, size_t count)
{
	while (set->rings.count > count) {
		const struct ring *ring = &set->rings.items[--set->rings.count];

		munmap(ring->control, (size_t)getpagesize() + ring->size);
		close(set->fds.items[--set->fds.count]);
	}
}

void ring_set_acknowledge(const struct ring_set *set)
{
	struct epoll_event ready[64];

	/* Polling a ring clears its readiness. */
	while (epoll_wait(set->epoll_fd, ready, ARRAY_SIZE(ready), 0) == ARRAY_SIZE(ready))
		continue;
}
