/* Samples a process again after the kernel has taken its events away. */
#include <poll.h>

#include "collector/live/sampler/cpu_events.h"
#include "collector/live/sampler/sampler.h"

/* Otherwise each adoption would hold its descriptors for good. */
static void close_ended_events(struct cpu *cpu, int kind)
{
	struct fd_list ended = { 0 };
	struct fd_list *events = &cpu->events[kind];
	size_t kept = 0;

	vec_each(fd, events) {
		struct pollfd state = { *fd };

		if (poll(&state, 1, 0) > 0 && state.revents & POLLHUP)
			vec_push(&ended, *fd);
		else
			events->items[kept++] = *fd;
	}
	events->count = kept;
	sampler_retire_events(cpu, kind, &ended);
}

int sampler_adopt(struct sampler *sampler, const struct id_list *pids, struct error *err)
{
	CLEANUP(id_list_clear) struct id_list threads = { 0 };
	const struct perf_event_attr trial = target_dummy_attr();

	if (sampler->stopped || !pids->count)
		return 0;

	CLEANUP(closep) int allowed = target_open_event(&sampler->target, &trial, pids->items[0], -1);
	if (allowed == -EACCES)
		return error_set(err, allowed, "this user may not trace it; run as root to sample it");
	vec_each(pid, pids)
		procfs_list_threads(*pid, &threads);
	for (int kind = 0; kind < EVENT_KINDS; kind++) {
		if (!sampler_uses(sampler, kind))
			continue;
		vec_each(cpu, &sampler->cpus)
			close_ended_events(cpu, kind);
		if (sampler_attach(sampler, &(struct attachment){ kind, .added_threads = &threads }, err) < 0)
			return err->code;
	}
	return 0;
}
