#include "collector/probes/bpf/keeper.h"

#include "collector/lock.h"
#include "collector/probes/own_thread.h"

static void *keeper_main(void *argument)
{
	struct keeper *keeper = argument;
	bool is_raised = false;
	struct error ignored;

	pthread_setname_np(pthread_self(), "probe-keeper");
	/* If this fails, the links are merely in the caller's table. */
	own_thread_take_descriptors(keeper->kept_fds, ARRAY_SIZE(keeper->kept_fds), &ignored);
	while (TEMP_FAILURE_RETRY(sem_wait(&keeper->asked)) == 0 && keeper->job) {
		if (keeper->is_urgent && !is_raised)
			own_thread_raise_priority();
		is_raised |= keeper->is_urgent;
		keeper->result = keeper->job(keeper->argument);
		sem_post(&keeper->done);
	}
	return NULL;
}

int keeper_run(struct keeper *keeper, int (*job)(void *argument), void *argument, bool is_urgent)
{
	if (keeper->state == KEEPER_ABSENT)
		return job(argument);

	LOCK_SCOPE(&keeper->lock);
	if (keeper->state == KEEPER_UNUSED) {
		sem_init(&keeper->asked, 0, 0);
		sem_init(&keeper->done, 0, 0);
		keeper->state = own_thread_start(&keeper->thread, keeper_main, keeper) ? KEEPER_ABSENT : KEEPER_RUNNING;
	}
	if (keeper->state == KEEPER_ABSENT)
		return job(argument);
	keeper->job = job;
	keeper->argument = argument;
	keeper->is_urgent = is_urgent;
	sem_post(&keeper->asked);
	TEMP_FAILURE_RETRY(sem_wait(&keeper->done));
	return keeper->result;
}

void keeper_end(struct keeper *keeper)
{
	if (keeper->state != KEEPER_RUNNING)
		return;
	keeper->job = NULL;
	sem_post(&keeper->asked);
	pthread_join(keeper->thread, NULL);
	keeper->state = KEEPER_ABSENT;
}
