#include "collector/probes/crashes.h"

#include <signal.h>

#include "collector/live/procfs.h"

/* The time allowed for a signal handler that writes a report and then ends the process. */
#define DYING_NS (5 * NS_PER_SECOND)

void crashes_note(struct crashes *crashes, const struct probe_event *event)
{
	if (crashes->last_start_ns && event->time_ns - crashes->last_start_ns > START_UP_NS) {
		crashes->has_survivor = true;
		crashes->aborts = 0;
		crashes->last_start_ns = 0;
	}
	switch (event->kind) {
	case PROBE_EVENT_START:
		crashes->last_start_ns = event->time_ns;
		break;
	case PROBE_EVENT_FINISH:
		/* A launcher may finish while the service that it forked is still starting. */
		crashes->has_survivor = true;
		crashes->aborts = 0;
		break;
	case PROBE_EVENT_TRAP:
		crashes->suspect = (struct crash){ event->pid, SIGTRAP, event->time_ns };
		break;
	case PROBE_EVENT_ATTACH:
		break;
	default:
		/* A check of the code would fail each time, so a program that has passed before may abort once. */
		if (crashes->last_start_ns && ++crashes->aborts > crashes->has_survivor)
			crashes->found = (struct crash){ event->pid, SIGABRT, event->time_ns };
		crashes->last_start_ns = 0;
		break;
	}
}

static bool may_live(const struct crash *crash)
{
	struct procfs_stat stat;

	return procfs_status_number(crash->pid, "SigCgt", 16) >> (crash->signal_number - 1) & 1 &&
	       procfs_read_stat(crash->pid, &stat) && stat.state != 'Z';
}

const struct crash *crashes_check(struct crashes *crashes)
{
	if (crashes->suspect.signal_number && clock_monotonic_ns() - crashes->suspect.time_ns > DYING_NS)
		crashes->suspect = (struct crash){ 0 };
	if (crashes->suspect.signal_number && !may_live(&crashes->suspect))
		crashes->found = crashes->suspect;
	return crashes->found.signal_number ? &crashes->found : NULL;
}
