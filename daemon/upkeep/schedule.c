#include "daemon/upkeep/schedule.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "daemon/upkeep/sample_evidence.h"
#include "store/reports.h"

#define UPKEEP_INTERVAL_NS (120 * NS_PER_SECOND)
/* A round of reports can cost as much as sampling does, so a small change waits for up to this many rounds. */
#define PATIENT_ROUNDS 12
/* Turning samples into evidence takes a worker, so only one pass in this many does it. No roll-up is due sooner. */
#define EVIDENCE_PASSES 3
#define BUSIEST_BINARIES 8
#define MAX_REPORT_BYTES (4 * MIB)

static const struct {
	enum method_id method;
	const char *params;
} analyses[] = {
	{ METHOD_HEATMAP, "{}" },
	{ METHOD_DENSITY, "{}" },
	{ METHOD_CHECK, "{}" },
	{ METHOD_COVERAGE, "{\"summary\":true}" },
};

struct schedule {
	struct job job; /* first, so that a job is its schedule */
	const struct upkeep *upkeep;
	const struct worker_setup *worker;
	struct writer *writer;
	struct symbol_finder *symbol_finder;
	struct jobs *jobs;
	struct event *timer;
	int64_t waited_ns; /* since the last analyses, once the timer has run out */
	uint64_t rounds;   /* of analyses */
	unsigned passes;   /* since evidence was last updated */
	int cancel_pipe[2];
	atomic_bool cancelled;
};

struct report {
	int64_t binary_id;
	const char *method, *stamp;
	const struct bytes *reply;
};

static int keep_report(struct store *store, void *context, struct error *err)
{
	const struct report *report = context;

	store_begin(store, STORE_WRITE);
	store_put_report(store, report->binary_id, report->method, report->stamp, report->reply);
	return store_end(store, err);
}

static int recompute(const struct schedule *schedule, size_t analysis, const struct stale_report *stale,
		     int64_t since_day, struct error *err)
{
	json_auto_t *params = json_loads(analyses[analysis].params, 0, NULL);
	CLEANUP(bytes_clear) struct bytes reply = { 0 };
	struct worker_request request = {
		.method = analyses[analysis].method,
		.params = params,
		.database = store_path(schedule->upkeep->store),
		.cancel_fd = schedule->cancel_pipe[0],
		.provide = cache_provide,
		.context = (void *)schedule->upkeep->cache,
	};

	json_put(params, "binary", json_text(stale->identity));
	json_put(params, "since", json_time(since_day * NS_PER_DAY));

	CLEANUP(closep) int fd = worker_call(schedule->worker, &request, err);
	if (fd < 0)
		return fd;

	int r = pread_file(fd, MAX_REPORT_BYTES, &reply);
	if (r < 0)
		return error_set(err, r, "cannot keep the report: %m");

	struct report report = { stale->binary_id, methods[request.method].name, stale->stamp, &reply };
	return writer_run(schedule->writer, keep_report, &report, err);
}

static bool pause_upkeep(void *context)
{
	const struct schedule *schedule = context;

	writer_catch_up(schedule->writer);
	return !schedule->cancelled;
}

static int run_upkeep(struct store *store, void *context, struct error *err)
{
	const struct schedule *schedule = context;

	return schedule->cancelled ? 0 : upkeep_run(schedule->upkeep, upkeep_now(store), pause_upkeep, context, err);
}

static void run_round(struct job *job)
{
	struct schedule *schedule = (struct schedule *)job;
	struct store *store = schedule->upkeep->store;
	int64_t yesterday = clock_wall_ns() / NS_PER_DAY - 1;
	bool analyses_due = schedule->waited_ns >= schedule->upkeep->config->now->analysis_interval_ns;
	struct error err;

	if (++schedule->passes == EVIDENCE_PASSES || analyses_due || upkeep_nears_cap(schedule->upkeep)) {
		schedule->passes = 0;
		if (sample_evidence_update(store, schedule->worker, schedule->writer, schedule->cancel_pipe[0], &err) <
			    0 &&
		    err.code != -ECANCELED)
			log_line("scheduled evidence: %s", err.message);
	}
	if (writer_run(schedule->writer, run_upkeep, schedule, &err) < 0)
		log_line("roll-up and expiry: %s", err.message);
	if (!analyses_due)
		return;
	schedule->waited_ns = 0;
	symbols_find(schedule->symbol_finder, SEARCH_THOROUGH, schedule->cancel_pipe[0]);

	bool any_change = schedule->rounds++ % PATIENT_ROUNDS == 0;
	for (size_t analysis = 0; analysis < ARRAY_SIZE(analyses); analysis++) {
		const char *name = methods[analyses[analysis].method].name;

		store_begin(store, STORE_READ);
		CLEANUP(stale_reports_clear)
		struct stale_reports stale = store_stale_reports(store, name, yesterday, BUSIEST_BINARIES, any_change);
		if (store_end(store, &err) < 0)
			log_line("scheduled %s: %s", name, err.message);

		for (size_t i = 0; i < stale.count && !schedule->cancelled; i++)
			if (recompute(schedule, analysis, &stale.items[i], yesterday, &err) < 0 &&
			    err.code != -ECANCELED)
				log_line("scheduled %s: %s", name, err.message);
	}
}

/* The interval runs from the end of a round, so that slow rounds cannot pile up. */
static void wait_for_next_round(struct job *job)
{
	struct schedule *schedule = (struct schedule *)job;
	int64_t interval_ns = schedule->upkeep->config->now->analysis_interval_ns - schedule->waited_ns;

	interval_ns = MIN(MAX(interval_ns, 0), UPKEEP_INTERVAL_NS);
	schedule->waited_ns += interval_ns;
	event_add(schedule->timer,
		  &(struct timeval){ interval_ns / NS_PER_SECOND, interval_ns % NS_PER_SECOND / 1000 });
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct schedule *schedule = context;

	jobs_add(schedule->jobs, &schedule->job);
}

int schedule_new(struct event_base *loop, struct jobs *jobs, const struct upkeep *upkeep,
		 const struct worker_setup *worker, struct writer *writer, struct symbol_finder *symbol_finder,
		 struct schedule **ret, struct error *err)
{
	CLEANUP(freep) struct schedule *schedule = xcalloc(1, sizeof(*schedule));

	*schedule =
		(struct schedule){ { run_round, wait_for_next_round }, upkeep, worker, writer, symbol_finder, jobs };
	if (pipe2(schedule->cancel_pipe, O_CLOEXEC) < 0)
		return error_set(err, -errno, "cannot create a pipe: %m");
	schedule->timer = evtimer_new(loop, on_timer, schedule);
	wait_for_next_round(&schedule->job);
	*ret = TAKE(schedule);
	return 0;
}

void schedule_cancel(struct schedule *schedule)
{
	if (!schedule)
		return;
	schedule->cancelled = true;
	closep(&schedule->cancel_pipe[1]);
}

void schedule_free(struct schedule *schedule)
{
	if (!schedule)
		return;
	event_free(schedule->timer);
	closep(&schedule->cancel_pipe[0]);
	closep(&schedule->cancel_pipe[1]);
	free(schedule);
}
