#include "collector/live/sampler/ring_set.h"

#include <sys/epoll.h>
#include <sys/mman.h>

#include "collector/live/sampler/target.h"
#include "common/base/text/quantity.h"

/* With a ring of changes beside it, this fits into the 512 KiB that the kernel lets anyone lock for each CPU. */
#define UNPRIVILEGED_RING_BYTES (256 * KIB)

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
	struct perf_event_attr owner = target_dummy_attr();
	size_t page = (size_t)getpagesize();

	owner.watermark = 1;
	owner.wakeup_watermark = (uint32_t)wakeup_bytes;

	CLEANUP(closep) int fd = perf_open(&owner, getpid(), cpu, 0);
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

size_t ring_round_bytes(size_t wanted)
{
	size_t size = (size_t)getpagesize();

	while (size < wanted)
		size *= 2;
	return size;
}

size_t ring_default_bytes(uint64_t frequency_hz, unsigned branch_depth, size_t cpus)
{
	const size_t sample_bytes = 40 + (branch_depth ? 8 + branch_depth * sizeof(struct perf_branch_entry) : 0);
	size_t most = branch_depth ? 2 * MIB : UNPRIVILEGED_RING_BYTES;

	while (most > UNPRIVILEGED_RING_BYTES && most * cpus > 64 * MIB)
		most /= 2;
	/* A pass comes at least once a second, and earlier when a ring is half full. */
	return ring_round_bytes(MIN(MAX(frequency_hz * sample_bytes * 3 / 2, 32 * KIB), most));
}
