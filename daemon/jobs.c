#include "daemon/jobs.h"

#include <fcntl.h>

#define MAX_RUNNING 4

struct jobs {
	int done_pipe[2]; /* carries a pointer for each job that has run */
	struct event *done_event;
	struct job *first, *last;
	unsigned running;
};

static void *job_main(void *context)
{
	struct job *job = context;

	job->run(job);
	/* It cannot fill up or be closed while a job runs. */
	if (write(job->owner->done_pipe[1], &context, sizeof(context)) != sizeof(context))
		abort();
	return NULL;
}

static void start_jobs(struct jobs *jobs)
{
	while (jobs->first && jobs->running < MAX_RUNNING) {
		struct job *job = jobs->first;

		jobs->first = job->next;
		if (pthread_create(&job->thread, NULL, job_main, job) == 0)
			jobs->running++;
		else
			job->finish(job);
	}
}

static void finish_one(struct jobs *jobs)
{
	void *pointer;

	if (TEMP_FAILURE_RETRY(read(jobs->done_pipe[0], &pointer, sizeof(pointer))) != sizeof(pointer))
		abort();

	struct job *job = pointer;
	pthread_join(job->thread, NULL);
	jobs->running--;
	job->finish(job);
}

static void on_done(evutil_socket_t fd, short what, void *context)
{
	finish_one(context);
	start_jobs(context);
}

int jobs_new(struct event_base *loop, struct jobs **ret, struct error *err)
{
	CLEANUP(freep) struct jobs *jobs = xcalloc(1, sizeof(*jobs));

	if (pipe2(jobs->done_pipe, O_CLOEXEC) < 0)
		return error_set(err, -errno, "cannot create a pipe: %m");
	jobs->done_event = event_new(loop, jobs->done_pipe[0], EV_READ | EV_PERSIST, on_done, jobs);
	event_add(jobs->done_event, NULL);
	*ret = TAKE(jobs);
	return 0;
}

void jobs_free(struct jobs *jobs)
{
	if (!jobs)
		return;
	while (jobs->running)
		finish_one(jobs);
	for (struct job *job; (job = jobs->first);) {
		jobs->first = job->next;
		job->finish(job);
	}
	event_free(jobs->done_event);
	close(jobs->done_pipe[0]);
	close(jobs->done_pipe[1]);
	free(jobs);
}

void jobs_add(struct jobs *jobs, struct job *job)
{
	job->owner = jobs;
	job->next = NULL;
	*(jobs->first ? &jobs->last->next : &jobs->first) = job;
	jobs->last = job;
	start_jobs(jobs);
}
