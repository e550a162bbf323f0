#include "common/base/side_job.h"

#include <sched.h>

/* The default of 8 MiB would count against the worker's memory limit. */
#define STACK_BYTES (256 * KIB)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int running, waiting; /* jobs, and threads that wait for one */

static void add_to(int *count, int change)
{
	pthread_mutex_lock(&mutex);
	*count += change;
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&mutex);
}

static void *run(void *argument)
{
	const struct side_job *job = argument;
	cpu_set_t cpus;
	const int spare = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) - 1 : CPU_SETSIZE;

	pthread_mutex_lock(&mutex);
	/* While a caller waits, one more than there are CPUs, so that the last job is less often left to run alone. */
	while (running >= spare + 2 * waiting)
		pthread_cond_wait(&changed, &mutex);
	if (++running < spare + 2 * waiting)
		pthread_cond_signal(&changed);
	pthread_mutex_unlock(&mutex);
	job->run(job->context);
	add_to(&running, -1);
	return NULL;
}

void side_job_start(struct side_job *job)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	job->has_thread = job->is_done = pthread_create(&job->thread, &attributes, run, job) == 0;
	pthread_attr_destroy(&attributes);
}

void side_job_cancel(struct side_job *job)
{
	if (!job->has_thread)
		return;
	add_to(&waiting, 1);
	pthread_join(job->thread, NULL);
	add_to(&waiting, -1);
	job->has_thread = false;
}

void side_job_finish(struct side_job *job)
{
	side_job_cancel(job);
	if (!job->is_done)
		job->run(job->context);
	job->is_done = true;
}
