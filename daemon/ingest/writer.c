#include "daemon/ingest/writer.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/utsname.h>

#include "daemon/ingest/identify.h"
#include "daemon/ingest/idle.h"
#include "daemon/ingest/jit.h"
#include "daemon/ingest/tables.h"
#include "store/catalog.h"
#include "store/evidence/losses.h"
#include "store/recovery.h"

/* When this many windows are waiting, the collector keeps its window open instead of handing it over. */
#define QUEUE_SIZE 2
#define SYNC_PATIENCE_SECONDS 30
/* Samples wait this long for a lock. After that they are dropped, or the open window would keep growing. */
#define WINDOW_PATIENCE_NS (300 * NS_PER_SECOND)

/* Storing waits while a worker reads a binary, so the daemon gives that less time than it gives a query. */
#define READ_PATIENCE_NS (20 * NS_PER_SECOND)

/* A task is on the stack of the thread that waits for it. */
struct task {
	writer_task_fn *run;
	void *context;
	struct error *err;
	int result;
	bool started, done;
};

struct writer {
	struct writer_setup setup;
	struct evidence_feed feed;
	pthread_t thread;
	bool running;
	char *host_id;
	_Atomic bool lacks_findings, wants_idle_time;
	_Atomic int64_t give_up_ns; /* monotonic; 0 until profd stops */
	int64_t first_origin_id;    /* evidence stays with it, because a run of probes cannot be split */

	/* Writer thread only. */
	struct identifier *identifier;
	struct jit_namer *jit_namer;
	struct window_source source;
	struct idle_time idle;
	char *boot_id;
	struct utsname host; /* as it was named when source.origin_id was found */
	bool follows_name;
	struct filter_links links;
	char *links_path; /* NULL unless this is a daemon */
	bool links_failed;
	uint64_t unstored[TALLIES]; /* what failed windows held, to be stored with the next */
	struct error loss;	    /* why the database must be replaced */
	bool log_lost;
	struct unstored noted; /* what the reserve's note says */
	bool in_batch;
	int64_t logged_lock_ns; /* the start of the last lock that was logged */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct batch queue[QUEUE_SIZE + 1]; /* one more for the last */
	size_t queued;
	VEC(struct task *) tasks; /* not started yet, the oldest first */
	bool stopping;
	bool tables_wanted;
	bool waits_for_lock; /* false once it has given up */
	int64_t refused_ns;  /* monotonic: when it last met another program's lock */
	uint64_t done_ticket, flushes, dropped_branches, dropped, filtered;
	struct error failure; /* of the latest window that had anything to store */
};

/* DHCP or cloud-init may name the host after profd has started. A failure is tried again with the next window. */
static int follow_host_name(struct writer *writer, struct error *err)
{
	struct store *store = writer->setup.store;
	struct utsname host;

	if (!writer->follows_name || uname(&host) < 0 || streq(host.nodename, writer->host.nodename))
		return 0;
	store_begin(store, STORE_WRITE);

	const int64_t origin_id = store_add_own_origin(store, writer->host_id, host.nodename);
	if (store_end(store, err) < 0)
		return err->code;
	writer->source.origin_id = origin_id;
	writer->host = host;
	return 0;
}

/* The idle time so far, and then the window unless it is empty. */
static int write_after_idle_time(struct writer *writer, struct window *window, const struct binding *bindings,
				 struct error *err)
{
	struct store *store = writer->setup.store;

	writer->source.boot_ns = clock_wall_ns() - clock_monotonic_ns() - procfs_boot_offset_ns();
	store_begin(store, STORE_WRITE);
	/* A recording has a moment without samples before its command begins, and may have one after it. */
	if (writer->setup.is_daemon || writer->idle.end_ns - writer->idle.start_ns >= NS_PER_SECOND)
		idle_time_store(&writer->idle, store, &writer->source, window->events.items[0].name);
	if (!window_is_empty(window))
		store_write_window(store, &writer->source, window, bindings);
	if (store_end(store, err) < 0)
		return err->code;
	writer->idle = (struct idle_time){ 0 };
	return 0;
}

static int store_window(struct writer *writer, struct window *window, struct error *err)
{
	CLEANUP(bindings_clear) struct bindings bindings = { 0 };

	if (follow_host_name(writer, err) < 0 || identifier_bind(writer->identifier, window, &bindings, err) < 0 ||
	    jit_namer_bind(writer->jit_namer, window, bindings.items, err) < 0)
		return err->code;
	return write_after_idle_time(writer, window, bindings.items, err);
}

static void write_window(struct writer *writer, struct window *window, bool with_idle_time)
{
	uint64_t *tallies = window->events.items[0].tallies, dropped = tallies[TALLY_DROPPED], samples = 0;
	uint64_t dropped_branches = tallies[TALLY_DROPPED_BRANCHES], branches = 0;
	struct error err = { 0 };

	for (enum tally tally = 0; tally < TALLIES; tally++)
		window_tally(window, 0, tally, writer->unstored[tally]);
	if (window_is_empty(window)) {
		/* Names may still have come for earlier samples. */
		jit_namer_bind(writer->jit_namer, window, NULL, &err);
		idle_time_add(&writer->idle, window);
		/* Before the first samples, there is no report that it could change. */
		if (with_idle_time && writer->flushes)
			write_after_idle_time(writer, window, NULL, &err);
		return;
	}
	inspector_wait(collector_inspector(writer->setup.collector));

	uint64_t filtered = filter_window(&writer->setup.config->now->filter, &writer->links, window);
	vec_each(series, &window->series)
		for (enum count_kind kind = COUNT_IP; kind < COUNT_KINDS; kind++)
			*(kind == COUNT_IP ? &samples : &branches) += (*series)->totals[kind];

	bool stored = store_window(writer, window, &err) == 0;
	for (enum tally tally = 0; tally < TALLIES; tally++)
		writer->unstored[tally] = stored ? 0 : tallies[tally];
	writer->unstored[TALLY_BURSTS] = 0; /* they describe their own window */
	writer->unstored[TALLY_DROPPED] += stored ? 0 : samples;
	writer->unstored[TALLY_DROPPED_BRANCHES] += stored ? 0 : branches;
	if (!stored && err.code == -ENOSPC && !writer->failure.code)
		upkeep_make_room(writer->setup.upkeep, upkeep_now(writer->setup.store));
	if (stored && writer->failure.code)
		log_line("storing samples again");
	else if (!stored && !writer->failure.code)
		log_line("dropping samples until they can be stored: %s", err.message);

	pthread_mutex_lock(&writer->lock);
	writer->failure = stored ? (struct error){ 0 } : err;
	writer->flushes += stored;
	writer->filtered += filtered;
	writer->dropped += dropped + (stored ? 0 : samples);
	writer->dropped_branches += dropped_branches + (stored ? 0 : branches);
	pthread_mutex_unlock(&writer->lock);
}

/* Row ids are cached all over the daemon, so a new database takes a new process. */
static void guard_database(struct writer *writer)
{
	if (!writer->setup.is_daemon || writer->loss.code)
		return;
	writer->log_lost |= store_lost_its_log(writer->setup.store);
	if (writer->log_lost || store_is_lost(writer->setup.store, &writer->loss))
		kill(getpid(), SIGTERM);
	else
		reserve_keep(writer->setup.store);
}

/* After each flush, so that what could not be stored outlasts a kill as well as a stop. */
static void note_unstored(struct writer *writer)
{
	struct unstored unstored = { 0 };

	memcpy(unstored.tallies, writer->unstored, sizeof(unstored.tallies));
	writer->feed.list_unstored(writer->feed.context, &unstored);
	if (writer->setup.is_daemon && memcmp(&unstored, &writer->noted, sizeof(unstored)) != 0)
		reserve_write_note(writer->setup.store, &unstored);
	writer->noted = unstored;
}

/* The targets are kept in a file, because a previous release may also outlive this daemon. */
static void follow_links(struct writer *writer)
{
	struct error err;

	filter_links_follow(&writer->links, &writer->setup.config->now->filter);

	const bool failed = writer->links_path && filter_links_save(&writer->links, writer->links_path, &err) < 0;
	if (failed && !writer->links_failed)
		log_line("a restart would forget where the filter's links have led: %s", err.message);
	writer->links_failed = failed;
}

static void handle_batch(struct writer *writer, const struct batch *batch)
{
	CLEANUP(window_freep) struct window *window = batch->window;
	/* The clock may have stepped back since the window closed. */
	int64_t age_ns = MAX(clock_wall_ns(), window->end_ns) - window->start_ns;
	int64_t keep_ns = age_ns + writer->setup.config->now->flush_interval_ns;

	/* The last flush may use the disk space held in reserve, and what probes saw gets it first. */
	if (batch->last && writer->setup.is_daemon && reserve_spend_to_stop(writer->setup.store))
		writer->feed.store(writer->feed.context, true);
	follow_links(writer);
	write_window(writer, window,
		     batch->last ||
			     (batch->ticket > writer->done_ticket && atomic_exchange(&writer->wants_idle_time, false)));
	writer->feed.store(writer->feed.context, batch->last || batch->ticket > writer->done_ticket);
	note_unstored(writer);
	pthread_mutex_lock(&writer->lock);
	writer->lacks_findings = writer->noted.build_count;
	writer->done_ticket = batch->last ? UINT64_MAX : batch->ticket;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);

	guard_database(writer);
	vec_each(series, &window->series)
		identifier_cache(writer->identifier, *series);
	writer->feed.fill_cache(writer->feed.context);
	inspector_expire(collector_inspector(writer->setup.collector), clock_monotonic_ns() - keep_ns);
	if (window->bytes > MIB) {
		window_free(TAKE(window));
		malloc_trim(0);
	}
}

/* These are called with the lock held, and let go of it while they work. */
static void take_batch(struct writer *writer)
{
	struct batch batch = writer->queue[0];
	int64_t before_ns = clock_thread_ns();

	pthread_mutex_unlock(&writer->lock);
	writer->in_batch = true;
	handle_batch(writer, &batch);
	writer->in_batch = false;
	collector_charge(writer->setup.collector, clock_thread_ns() - before_ns);
	pthread_mutex_lock(&writer->lock);
	memmove(writer->queue, writer->queue + 1, --writer->queued * sizeof(batch));
}

static void take_task(struct writer *writer)
{
	struct task *task = writer->tasks.items[0];

	vec_drop_first(&writer->tasks, 1);
	task->started = true;
	pthread_mutex_unlock(&writer->lock);
	task->result = task->run(writer->setup.store, task->context, task->err);
	pthread_mutex_lock(&writer->lock);
	task->done = true;
	pthread_cond_broadcast(&writer->changed);
}

static void take_table_order(struct writer *writer)
{
	struct collector *collector = writer->setup.collector;
	const int64_t before_ns = clock_thread_ns();

	pthread_mutex_unlock(&writer->lock);
	tables_make_next(&writer->setup.examiner, collector, &writer->links);
	collector_charge(collector, clock_thread_ns() - before_ns);
	pthread_mutex_lock(&writer->lock);
	writer->tables_wanted = table_shelf_has_orders(collector_tables(collector));
}

/* One of each kind of work, so that none can starve another. */
static void take_turn(struct writer *writer)
{
	if (writer->queued)
		take_batch(writer);
	if (writer->tasks.count)
		take_task(writer);
	if (writer->tables_wanted && !writer->stopping)
		take_table_order(writer);
}

static void *writer_main(void *context)
{
	struct writer *writer = context;

	pthread_mutex_lock(&writer->lock);
	while (writer->queued || !writer->stopping) {
		if (writer->queued || writer->tasks.count || writer->tables_wanted)
			take_turn(writer);
		else
			pthread_cond_wait(&writer->changed, &writer->lock);
	}
	pthread_mutex_unlock(&writer->lock);
	return NULL;
}

void writer_catch_up(struct writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	take_turn(writer);
	pthread_mutex_unlock(&writer->lock);
}

static bool keeps_waiting(void *context, int64_t waited_ns)
{
	struct writer *writer = context;
	const int64_t now_ns = clock_monotonic_ns(), since_ns = store_locked_since_ns(writer->setup.store);
	bool waits = waited_ns < STORE_PATIENCE_NS || (writer->in_batch && now_ns - since_ns < WINDOW_PATIENCE_NS);

	if (now_ns - since_ns >= STORE_PATIENCE_NS && writer->logged_lock_ns != since_ns) {
		writer->logged_lock_ns = since_ns;
		log_line("storing is held up, as another program has locked %s", store_path(writer->setup.store));
	}
	pthread_mutex_lock(&writer->lock);
	waits &= !writer->give_up_ns || now_ns < writer->give_up_ns;
	writer->waits_for_lock = waits;
	writer->refused_ns = now_ns;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
	return waits;
}

/* With the lock held. How long storing has been held up, or 0 if it is not, or only for a moment so far. */
static int64_t held_up_ns(const struct writer *writer)
{
	const int64_t since_ns = store_locked_since_ns(writer->setup.store);
	const int64_t age_ns = writer->refused_ns - since_ns;

	return writer->waits_for_lock && since_ns && age_ns >= BRIEF_LOCK_NS ? age_ns : 0;
}

static int explain_hold_up(const struct writer *writer, int64_t age_ns, struct error *err)
{
	return error_set(err, -EBUSY,
			 "storing has been held up for %.1f s, as another program has locked %s; end its transaction",
			 (double)age_ns / NS_PER_SECOND, store_path(writer->setup.store));
}

static void withdraw(struct writer *writer, const struct task *task)
{
	size_t kept = 0;

	vec_each(other, &writer->tasks)
		if (*other != task)
			writer->tasks.items[kept++] = *other;
	writer->tasks.count = kept;
}

int writer_run(struct writer *writer, writer_task_fn *run, void *context, struct error *err)
{
	struct task task = { run, context, err };
	const int64_t began_ns = clock_monotonic_ns();

	pthread_mutex_lock(&writer->lock);
	vec_push(&writer->tasks, &task);
	pthread_cond_broadcast(&writer->changed);
	while (!task.done) {
		const int64_t age_ns = held_up_ns(writer);

		if (!task.started && MIN(age_ns, writer->refused_ns - began_ns) >= STORE_PATIENCE_NS) {
			withdraw(writer, &task);
			task.result = explain_hold_up(writer, age_ns, err);
			break;
		}
		pthread_cond_wait(&writer->changed, &writer->lock);
	}
	pthread_mutex_unlock(&writer->lock);
	return task.result;
}

bool writer_offer(void *context, const struct batch *batch)
{
	struct writer *writer = context;

	pthread_mutex_lock(&writer->lock);
	bool room = writer->queued < QUEUE_SIZE || batch->last;
	if (room) {
		writer->queue[writer->queued++] = *batch;
		pthread_cond_broadcast(&writer->changed);
	}
	pthread_mutex_unlock(&writer->lock);
	return room;
}

void writer_want_tables(void *context)
{
	struct writer *writer = context;

	pthread_mutex_lock(&writer->lock);
	writer->tables_wanted = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
}

static int find_origin(struct writer *writer, struct error *err)
{
	CLEANUP(freep) char *machine_id = read_text("/etc/machine-id");
	struct store *store = writer->setup.store;
	const struct config *config = writer->setup.config->now;

	uname(&writer->host);
	writer->follows_name = !config->host_name && writer->setup.is_daemon;

	const char *name = config->host_name ?: writer->host.nodename;
	writer->boot_id = read_text("/proc/sys/kernel/random/boot_id");
	writer->source.boot_id = writer->boot_id ? writer->boot_id : "";
	writer->source.live = true;
	writer->host_id = xstrdup(config->host_id ?: machine_id && *machine_id ? machine_id : name);
	store_begin(store, STORE_WRITE);
	writer->source.origin_id = writer->first_origin_id = store_own_origin(store, writer->host_id, name);
	return store_end(store, err);
}

/* Takes over what the daemon before could not store. */
static int inherit_unstored(struct writer *writer, struct error *err)
{
	struct store *store = writer->setup.store;

	writer->noted = reserve_read_note(store);
	memcpy(writer->unstored, writer->noted.tallies, sizeof(writer->unstored));
	if (!writer->noted.build_count)
		return 0;
	store_begin(store, STORE_WRITE);
	store_note_unstored(store, &writer->noted, writer->source.origin_id, clock_wall_ns());
	if (store_end(store, err) < 0)
		return err->code;
	log_line("profd last ended before it could store what its probes had seen, so their watched time begins again");
	return 0;
}

DEFINE_CLEANUP(struct writer *, writer_free)

int writer_new(struct writer_setup setup, struct writer **ret, struct error *err)
{
	CLEANUP(writer_freep) struct writer *writer = xcalloc(1, sizeof(*writer));

	if (setup.is_daemon)
		setup.examiner.worker.timeout_ns = MIN(setup.examiner.worker.timeout_ns, READ_PATIENCE_NS);
	*writer = (struct writer){ setup, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
	writer->identifier = identifier_new(setup.examiner, setup.collector, setup.store, setup.cache);
	writer->jit_namer =
		jit_namer_new(setup.examiner, inspector_jit_files(collector_inspector(setup.collector)), setup.store);
	if (find_origin(writer, err) < 0 || (setup.is_daemon && inherit_unstored(writer, err) < 0))
		return err->code;
	if (setup.is_daemon) {
		writer->links_path = xasprintf("%s.links", store_path(setup.store));
		if (filter_links_load(&writer->links, writer->links_path, err) < 0)
			return err->code;
	}
	follow_links(writer);

	int r = -pthread_create(&writer->thread, NULL, writer_main, writer);
	if (r < 0)
		return error_set(err, r, "cannot start a thread: %m");
	pthread_setname_np(writer->thread, "profd-write");
	store_set_writer(setup.store, writer->thread, keeps_waiting, writer);
	writer->running = true;
	*ret = TAKE(writer);
	return 0;
}

void writer_set_feed(struct writer *writer, struct evidence_feed feed)
{
	writer->feed = feed;
}

void writer_hurry(struct writer *writer)
{
	if (writer && !writer->give_up_ns)
		writer->give_up_ns = clock_monotonic_ns() + STORE_PATIENCE_NS;
}

int writer_finish(struct writer *writer, struct error *err)
{
	if (!writer || !writer->running)
		return 0;
	writer_hurry(writer);
	pthread_mutex_lock(&writer->lock);
	writer->stopping = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
	pthread_join(writer->thread, NULL);
	store_set_writer(writer->setup.store, pthread_self(), NULL, NULL);
	writer->running = false;
	if (writer->log_lost)
		return error_set(err, -ESTALE,
				 "the write-ahead log of %s was deleted; its contents are being saved, and a restart "
				 "makes a new one",
				 store_path(writer->setup.store));
	if (writer->loss.code) {
		struct error failure;

		if (store_replace(writer->setup.store, &writer->loss, &failure) < 0)
			log_line("%s", failure.message);
		return error_set(err, writer->loss.code, "%s; start profd again to go on with a new one",
				 writer->loss.message);
	}
	if (!writer->failure.code)
		return 0;
	return error_set(err, writer->failure.code, "the last samples were not stored: %s", writer->failure.message);
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	writer_finish(writer, NULL);
	identifier_free(writer->identifier);
	jit_namer_free(writer->jit_namer);
	vec_clear(&writer->tasks);
	free(writer->boot_id);
	free(writer->host_id);
	filter_links_clear(&writer->links);
	free(writer->links_path);
	free(writer);
}

int64_t writer_origin(const struct writer *writer)
{
	return writer->first_origin_id;
}

const char *writer_host_id(const struct writer *writer)
{
	return writer->host_id;
}

/* Gives up on a lock that is `lock_patience_ns` old, but only if it is still met after this call began. */
int writer_sync(struct writer *writer, int64_t lock_patience_ns, struct error *err)
{
	const int64_t began_ns = clock_monotonic_ns();
	uint64_t ticket = collector_request_flush(writer->setup.collector);
	struct timespec deadline;
	int r = 0;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += SYNC_PATIENCE_SECONDS;
	pthread_mutex_lock(&writer->lock);
	while (writer->done_ticket < ticket && r == 0) {
		const int64_t age_ns = held_up_ns(writer);

		if (writer->refused_ns > began_ns && age_ns >= lock_patience_ns)
			r = explain_hold_up(writer, age_ns, err);
		else if (pthread_cond_clockwait(&writer->changed, &writer->lock, CLOCK_MONOTONIC, &deadline))
			r = error_set(err, -ETIMEDOUT, "the daemon is still storing them");
	}
	if (r == 0 && writer->failure.code)
		r = (*err = writer->failure).code;
	pthread_mutex_unlock(&writer->lock);
	if (r == -EBUSY)
		return error_prefix(err, "the newest samples and probe evidence are left out");
	return r < 0 ? error_prefix(err, "the newest samples are left out") : 0;
}

void writer_want_idle_time(struct writer *writer)
{
	writer->wants_idle_time = true;
}

int writer_check_held_up(struct writer *writer, struct error *err)
{
	pthread_mutex_lock(&writer->lock);
	const int64_t age_ns = held_up_ns(writer);
	pthread_mutex_unlock(&writer->lock);
	return age_ns ? explain_hold_up(writer, age_ns, err) : 0;
}

bool writer_lacks_findings(struct writer *writer)
{
	return writer->lacks_findings;
}

void writer_describe(struct writer *writer, json_t *object)
{
	CLEANUP(freep) char *set_aside = store_describe_set_aside(writer->setup.store);

	json_put(object, "set_aside", json_text(set_aside));
	pthread_mutex_lock(&writer->lock);
	json_put(object, "flushes", json_count(writer->flushes));
	json_put(object, "dropped", json_count(writer->dropped));
	json_put(object, "filtered", json_count(writer->filtered));
	json_put(object, "dropped_branches", json_count(writer->dropped_branches));

	const int64_t age_ns = held_up_ns(writer);
	struct error problem = writer->failure;
	if (age_ns)
		explain_hold_up(writer, age_ns, &problem);
	json_put(object, "store_error", json_text(problem.code ? problem.message : NULL));
	json_put(object, "store_held_up_seconds", json_real((double)age_ns / NS_PER_SECOND));
	pthread_mutex_unlock(&writer->lock);
}
