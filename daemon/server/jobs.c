#include "daemon/server/jobs.h"

#include <fcntl.h>

/* In each lane. */
#define MAX_RUNNING 4
#define MAX_RUNNING_OF_GUEST 2

struct jobs {
	int done_pipe[2]; /* carries a pointer for each job that has run */
	struct event *done_event;
	struct job *first; /* waiting, by turn */
	struct job *active[LANES * MAX_RUNNING];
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

static bool may_start(const struct jobs *jobs, const struct job *job)
{
	unsigned all = 0, own = 0, guests = 0;

	for (unsigned i = 0; i < jobs->running; i++) {
		if (jobs->active[i]->lane != job->lane)
			continue;
		all++;
		own += jobs->active[i]->uid == job->uid;
		guests += jobs->active[i]->guest;
	}
	if (all == MAX_RUNNING)
		return false;
	return job->guest ? own < MAX_RUNNING_OF_GUEST && guests < MAX_RUNNING - 1 : own < MAX_RUNNING - 1;
}

static void start_jobs(struct jobs *jobs)
{
	for (struct job **link = &jobs->first; *link;) {
		struct job *job = *link;

		if (!may_start(jobs, job)) {
			link = &job->next;
			continue;
		}
		*link = job->next;
		if (pthread_create(&job->thread, NULL, job_main, job) == 0)
			jobs->active[jobs->running++] = job;
		else
			job->finish(job);
		link = &jobs->first; /* finishing may have changed the list */
	}
}

static void finish_one(struct jobs *jobs)
{
	void *pointer;

	if (TEMP_FAILURE_RETRY(read(jobs->done_pipe[0], &pointer, sizeof(pointer))) != sizeof(pointer))
		abort();

	struct job *job = pointer;
	pthread_join(job->thread, NULL);
	for (unsigned i = 0; i < jobs->running; i++)
		if (jobs->active[i] == job)
			jobs->active[i] = jobs->active[--jobs->running];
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
	struct job **link = &jobs->first;

	/* Each user has one job in a turn, so a newcomer does not wait for another's backlog. */
	job->turn = jobs->first ? jobs->first->turn : 0;
	for (const struct job *other = jobs->first; other; other = other->next)
		if (other->uid == job->uid)
			job->turn = MAX(job->turn, other->turn);
	job->turn++;
	while (*link && (*link)->turn <= job->turn)
		link = &(*link)->next;
	job->owner = jobs;
	job->next = *link;
	*link = job;
	start_jobs(jobs);
}
