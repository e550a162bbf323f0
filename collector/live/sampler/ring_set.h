/*
 * Mapped perf rings, and a poll set over them. Each belongs to an idle event of our own process, so it outlasts any
 * target and its CPU going offline. Collector thread only.
 */
#pragma once

#include "collector/live/sampler/ring.h"
#include "common/base/io.h"

struct ring_set {
	VEC(struct ring) rings;
	struct fd_list fds; /* one for each ring: what events send their output to */
	int epoll_fd;
};

/* Clear the set even if this fails. */
int ring_set_init(struct ring_set *set, struct error *err);
void ring_set_clear(struct ring_set *set);

/* `size` is a power of two pages; `layout` must outlive the ring. -EPERM means short of locked memory. */
int ring_set_add(struct ring_set *set, int cpu, size_t size, size_t wakeup_bytes, const struct perf_event_attr *layout,
		 struct error *err);
/* Keeps the first `count` rings. */
void ring_set_truncate(struct ring_set *set, size_t count);
/* Makes `epoll_fd` unreadable until a ring wakes it again. */
void ring_set_acknowledge(const struct ring_set *set);

/* The next size that a ring can have: a power of two, and at least a page. */
size_t ring_round_bytes(size_t wanted);
/* The size that a CPU's ring of samples gets unless one is configured. `branch_depth` is 0 without branch stacks. */
size_t ring_default_bytes(uint64_t frequency_hz, unsigned branch_depth, size_t cpus);
