#include "collector/live/collector.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "collector/live/pmu/perf_access.h"
#include "collector/live/sampler/cpu_events.h"
#include "collector/live/stacks/stack_queue.h"
#include "collector/live/task_facts.h"
#include "collector/live/task_scan.h"
#include "collector/pipeline/machine.h"

#define MAX_SLEEP_NS NS_PER_SECOND
/* After a pass without samples, waking only serves to notice a new CPU. */
#define IDLE_SLEEP_NS (2 * NS_PER_SECOND)
/* A storm of forks wakes us at most this often. */
#define MIN_SLEEP_MS 2
#define RETRY_NS (50 * NS_PER_MS)
/* While call stacks wait, this is how often we look for their tables. */
#define TABLE_POLL_MS 20
/* A query waits this long for the call stacks that were taken before it. */
#define QUERY_PATIENCE_NS NS_PER_SECOND
/* A little under the longest sleep. */
#define TIDY_INTERVAL_NS (900 * NS_PER_MS)
#define SWEEP_INTERVAL_NS (60 * NS_PER_SECOND)
/* Between these, the CPU budget is judged once for each flush interval, so that each period holds one flush. */
#define MIN_BUDGET_PERIOD_NS NS_PER_SECOND
#define MAX_BUDGET_PERIOD_NS (10 * NS_PER_SECOND)

struct collector {
	struct sampler *sampler;
	struct inspector *inspector;
	char *refused_note;
	int wake_fd;
	pthread_t thread;
	bool running;
	collector_sink_fn *sink;
	void (*want_tables)(void *context);
	void *sink_context;

	struct rate rate;
	struct branch_sampler branches;
	bool branches_throughout;
	struct run_time sample_time, branch_time;
	_Atomic uint64_t period;
	_Atomic int64_t passed_ns; /* when the rings were last drained */
	_Atomic uint64_t requested_ticket;
	_Atomic int64_t flush_interval_ns, charged_ns;
	atomic_bool stopping;
	struct collector_counters counters;

	/* Collector thread only. Times are monotonic. */
	struct machine machine;
	struct stack_queue stacks;
	uint64_t frequency_hz, served_ticket;
	int64_t asked_ns; /* when the oldest request that is not served was seen, or 0 */
	size_t window_bytes;
	struct id_list detached; /* processes that lost their events in this pass */
	bool told_of_detached;
	bool sink_is_full;
	int64_t window_start_ns, flush_due_ns, tidy_due_ns, sweep_due_ns;
	int64_t wall_offset_ns; /* added to a record's time, gives wall time */
};

static struct image *image_for(void *context, const struct perf_record *record, bool main_program)
{
	const struct collector *collector = context;
	struct image *image = image_new(IMAGE_FILE, record->mmap.path);

	image->executable = main_program;
	image->file = record->mmap.file;
	image->mapped_ns = (int64_t)record->time_ns + collector->wall_offset_ns;
	return image;
}

static bool has_file(const struct image *image)
{
	return image->kind == IMAGE_FILE || image->kind == IMAGE_COPY;
}

static void inspect_mapping(void *context, struct task *task, int32_t tid, const struct mapping *mapping)
{
	const struct collector *collector = context;
	struct place place = { task->process->pid, tid, task->parent_pid, mapping->start, mapping->end };

	if (has_file(mapping->image))
		inspector_add_image(collector->inspector, mapping->image, &place, mapping->file_offset);
	if (jit_dump_pid(mapping->image->path, &(int32_t){ 0 }))
		inspector_add_jit(collector->inspector, task->process, &place, mapping->image);
	else if (mapping->image->may_be_jit && !task->has_jit)
		inspector_add_jit(collector->inspector, task->process, &place, NULL);
	task->has_jit |= mapping->image->may_be_jit;
}

static void inspect_process(void *context, struct task *task)
{
	const struct collector *collector = context;

	task_facts_read(task, collector->inspector);
}

static void on_series_began(void *context, struct task *task, const struct series *series)
{
	struct collector *collector = context;
	const struct mapping *mapping = addr_space_find(&task->space, series->place.address);

	if (mapping && has_file(series->image))
		inspector_add_image(collector->inspector, series->image, &series->place, mapping->file_offset);
	if (series->image->may_be_jit)
		inspector_add_jit(collector->inspector, task->process, &series->place, NULL);
}

static struct task *scan(void *context, struct task *task)
{
	struct collector *collector = context;

	task = task_scan(&collector->machine.tasks, task);
	/* It may be gone by the time its first samples are read. */
	inspect_process(collector, task);
	addr_space_each(mapping, &task->space)
		if (!(mapping->image->state & IMAGE_LOCATED))
			inspect_mapping(collector, task, task->process->pid, mapping);
	return task;
}

/* When an exec changes the user, the kernel ends the events that follow the process, before it maps the program. */
static void note_detachment(struct collector *collector, const struct perf_record *exit)
{
	const struct task *task = task_table_find(&collector->machine.tasks, exit->pid);

	if (task && !task->process->executable && exit->pid == exit->tid && collector_target(collector)->pids.count)
		vec_push(&collector->detached, exit->pid);
}

/* Children that we know of were born before the exec, and have kept their events. */
static void adopt(struct collector *collector, int32_t pid)
{
	struct task_table *tasks = &collector->machine.tasks;
	struct task *task = task_table_find(tasks, pid);
	CLEANUP(id_list_clear) struct id_list family = { 0 };
	struct procfs_stat stat;
	struct error err;

	if (!task || !procfs_read_stat(pid, &stat) || stat.state == 'Z' ||
	    !process_started_at(task->process, stat.start_ticks))
		return;
	vec_push(&family, pid);
	for (size_t i = 0; i < family.count; i++) {
		CLEANUP(id_list_clear) struct id_list children = { 0 };

		procfs_list_children(family.items[i], &children);
		vec_each(child, &children)
			if (!task_table_find(tasks, *child))
				vec_push(&family, *child);
	}
	if (sampler_adopt(collector->sampler, &family, &err) < 0) {
		if (!collector->told_of_detached)
			log_line("warning: process %d runs a setuid program and is not sampled: %s", pid, err.message);
		collector->told_of_detached = true;
		return;
	}
	task->stale = true;
	vec_each(member, &family)
		task_table_get(tasks, *member);
}

static void deliver(void *context, const struct perf_record *record)
{
	struct collector *collector = context;

	if (record->type == RECORD_SAMPLE)
		task_facts_sample(task_table_get(&collector->machine.tasks, record->pid), collector->inspector,
				  collector->machine.window->serial, record->time_ns);
	if (record->type == RECORD_LOST)
		collector->counters.lost += record->lost;
	if (record->type == RECORD_EXIT)
		note_detachment(collector, record);
	if (record->type == RECORD_GAP)
		collector->counters.resyncs++;
	if (record->type == RECORD_SAMPLE && record->sample.branch_count)
		branch_sampler_count(&collector->branches, &collector->machine, record);
	else
		machine_apply(&collector->machine, record);
}

static const struct unwind_table *table_for(void *context, struct image *image)
{
	return stack_queue_table(&((struct collector *)context)->stacks, image);
}

static void deliver_call_stack(void *context, const struct perf_record *record)
{
	struct collector *collector = context;
	struct task *task = task_table_get(&collector->machine.tasks, record->pid);

	/* A process may have a stack and no sample in this window, and its user and cgroup must be known. */
	task_facts_sample(task, collector->inspector, collector->machine.window->serial, record->time_ns);
	stack_queue_count(&collector->stacks, task, record);
}

static void retry_stacks(struct collector *collector)
{
	stack_queue_retry(&collector->stacks);
	inspector_wake(collector->inspector);
	if (table_shelf_has_orders(collector->stacks.tables))
		collector->want_tables(collector->sink_context);
	collector->counters.stack_hz = collector->sampler->stack_hz;
	collector->counters.call_stacks = collector->stacks.counted;
	collector->counters.complete_call_stacks = collector->stacks.complete;
	collector->counters.lost_call_stacks = collector->sampler->lost_call_stacks;
}

/* Sampling has ended, so waiting loses nothing. */
static void finish_stacks(struct collector *collector)
{
	while (stack_queue_waits(&collector->stacks)) {
		poll(NULL, 0, MIN_SLEEP_MS);
		retry_stacks(collector);
	}
}

static void read_clocks(struct collector *collector)
{
	collector->wall_offset_ns = clock_wall_ns() - clock_monotonic_ns();
	collector->machine.tasks.boot_offset_ns = procfs_boot_offset_ns();
}

static void open_window(struct collector *collector, int64_t now_ns)
{
	const struct pmu_plan *plan = &collector->sampler->plan;
	struct window *window = window_new(collector->window_bytes);
	int64_t interval_ns = collector->flush_interval_ns;
	int64_t until_midnight_ns = NS_PER_DAY - (now_ns + collector->wall_offset_ns) % NS_PER_DAY;

	window->frequency_hz = collector->frequency_hz;
	window_add_event(window, plan->event);
	if (plan->branches && !streq(plan->branch_event, plan->event))
		window_add_event(window, plan->branch_event);
	collector->machine.window = window;
	collector->window_start_ns = now_ns;
	/* Days are merged whole, so no window spans two. */
	collector->flush_due_ns = now_ns + MIN(interval_ns, until_midnight_ns);
}

/* A software event needs no counter, and always runs. */
static void read_run_times(struct collector *collector)
{
	struct event_totals samples, branches;

	if (!collector->period)
		return;
	sampler_read_totals(collector->sampler, &samples, &branches);
	run_time_update(&collector->sample_time, &samples, collector->sampler->plan.event);
	run_time_update(&collector->branch_time, &branches, "the event for branch records");
}

static void note_cut_off(const struct collector *collector, struct window *window)
{
	vec_each(pid, &collector_target(collector)->pids) {
		const struct task *task = task_table_find(&collector->machine.tasks, *pid);

		window_tally(window, 0, TALLY_CUT_OFF, task && !task->exited && window->series.count);
	}
}

static bool flush(struct collector *collector, int64_t now_ns, uint64_t ticket, bool last)
{
	struct window *window = collector->machine.window;

	window->start_ns = collector->window_start_ns + collector->wall_offset_ns;
	window->end_ns = now_ns + collector->wall_offset_ns;
	if (last && !collector->sink_is_full)
		note_cut_off(collector, window);
	window_close(window);
	if (!collector->sink_is_full)
		read_run_times(collector);
	collector->sink_is_full = !collector->sink(collector->sink_context, &(struct batch){ window, ticket, last });
	if (collector->sink_is_full) {
		collector->flush_due_ns = now_ns + RETRY_NS;
		return false;
	}
	collector->served_ticket = ticket;
	collector->asked_ns = 0;
	open_window(collector, now_ns);
	return true;
}

static void list_running(const void *context, struct id_list *running)
{
	const struct collector *collector = context;

	map_each(slot, &collector->machine.tasks.tasks) {
		const struct task *task = slot->value;

		if (!task->exited && task->process->pid > 0)
			vec_push(running, task->process->pid);
	}
}

static void reopen_cpus(struct collector *collector)
{
	CLEANUP(id_list_clear) struct id_list running = { 0 };

	list_running(collector, &running);

	unsigned reopened = sampler_reopen_cpus(collector->sampler, &running);
	if (!reopened)
		return;
	machine_apply(&collector->machine,
		      &(struct perf_record){ .type = RECORD_GAP, .time_ns = (uint64_t)clock_monotonic_ns() });
	branch_sampler_stop(&collector->branches); /* the next start takes in the new CPUs */
	collector->counters.cpus_reopened += reopened;
}

/* The window must be empty. */
static void change_rate(struct collector *collector, uint64_t frequency_hz)
{
	CLEANUP(id_list_clear) struct id_list running = { 0 };
	struct error err;

	list_running(collector, &running);

	bool changed = sampler_set_frequency(collector->sampler, frequency_hz, &running, &err) == 0;
	collector->period = sampler_period(collector->sampler);
	collector->frequency_hz = rate_settle(&collector->rate, frequency_hz, changed ? NULL : &err);
	collector->machine.window->frequency_hz = collector->frequency_hz;
}

/* Returns the time of the next step. */
static int64_t step_branches(struct collector *collector, int64_t now_ns)
{
	const struct branch_demand demand = {
		.frequency_hz = collector->frequency_hz,
		.period = collector->period,
		.throughout = collector->branches_throughout || rate_is_boosted(&collector->rate, now_ns),
		.budget_cpus = rate_budget_cpus(&collector->rate),
		.samples = collector->counters.samples,
	};

	return branch_sampler_step(&collector->branches, &demand, list_running, collector);
}

/* Answers to clients are left out, because a lower rate would not make them cheaper. */
static void account(struct collector *collector, int64_t now_ns)
{
	int64_t interval_ns = collector->flush_interval_ns;

	if (now_ns - collector->rate.period_start_ns <
	    MIN(MAX(interval_ns, MIN_BUDGET_PERIOD_NS), MAX_BUDGET_PERIOD_NS))
		return;
	rate_account(&collector->rate, now_ns,
		     clock_thread_ns() + inspector_cpu_ns(collector->inspector) + collector->charged_ns +
			     branch_sampler_kernel_ns(&collector->branches) + collector->stacks.kernel_ns,
		     collector->counters.samples + collector->counters.lost + collector->sampler->short_tasks.thinned);
}

/* Makes up for what the kernel does not report. */
static void tidy_tasks(struct collector *collector, int64_t now_ns)
{
	struct task_table *tasks = &collector->machine.tasks;
	const bool sweep = now_ns >= collector->sweep_due_ns;

	collector->tidy_due_ns = now_ns + TIDY_INTERVAL_NS;
	if (sweep)
		collector->sweep_due_ns = now_ns + SWEEP_INTERVAL_NS;
	map_each(slot, &tasks->tasks) {
		struct task *task = slot->value;

		if (task->exited || task->process->pid <= 0)
			continue;
		/* The record of its exit was lost, or it had left our cgroup. */
		if (sweep && kill(task->process->pid, 0) < 0 && errno == ESRCH)
			task_table_mark_exited(tasks, task);
		task_facts_check(task, collector->inspector);
		task_prune(task, sweep);
	}
}

static void drain(struct collector *collector, int64_t now_ns)
{
	struct task_table *tasks = &collector->machine.tasks;

	read_clocks(collector);
	sampler_drain(collector->sampler, deliver, deliver_call_stack, collector);
	vec_each(pid, &collector->detached)
		adopt(collector, *pid);
	collector->detached.count = 0;
	if (sampler_misses_cpus(collector->sampler, now_ns))
		reopen_cpus(collector);
	task_table_reap(tasks, (uint64_t)now_ns);
	if (now_ns >= collector->tidy_due_ns)
		tidy_tasks(collector, now_ns);
	retry_stacks(collector);
	collector->counters.samples = collector->machine.samples;
	collector->counters.branch_entries = collector->machine.branch_entries;
	collector->counters.lost_records = collector->sampler->lost_changes;
	collector->counters.dropped_mappings = tasks->dropped_mappings;
	collector->counters.processes = tasks->tasks.count;
}

static void sleep_until_needed(struct collector *collector, int64_t last_pass_ns, int64_t due_ns, int64_t longest_ns)
{
	struct pollfd fds[] = { { collector->wake_fd, POLLIN }, { collector->sampler->rings.epoll_fd, POLLIN } };
	int64_t timeout_ns = MIN(MAX(MIN(collector->flush_due_ns, due_ns) - clock_monotonic_ns(), 0), longest_ns);
	eventfd_t ignored;

	if (stack_queue_waits(&collector->stacks))
		timeout_ns = MIN(timeout_ns, TABLE_POLL_MS * NS_PER_MS);
	poll(fds, ARRAY_SIZE(fds), (int)((timeout_ns + NS_PER_MS - 1) / NS_PER_MS));
	if (!fds[0].revents && clock_monotonic_ns() - last_pass_ns < MIN_SLEEP_MS * NS_PER_MS)
		poll(fds, 1, MIN_SLEEP_MS);
	if (fds[0].revents)
		eventfd_read(collector->wake_fd, &ignored);
}

static bool request_is_due(struct collector *collector, uint64_t ticket, int64_t now_ns)
{
	if (ticket <= collector->served_ticket)
		return false;
	collector->asked_ns = collector->asked_ns ?: now_ns;
	return !stack_queue_waits(&collector->stacks) || now_ns - collector->asked_ns >= QUERY_PATIENCE_NS;
}

static void *collector_main(void *context)
{
	struct collector *collector = context;

	for (bool last = false; !last;) {
		uint64_t ticket = collector->requested_ticket, samples_before = collector->counters.samples;
		int64_t now_ns = clock_monotonic_ns();

		last = collector->stopping;
		if (last) {
			branch_sampler_stop(&collector->branches);
			sampler_stop(collector->sampler);
		}
		drain(collector, now_ns);
		if (last)
			finish_stacks(collector);
		account(collector, now_ns);
		collector->passed_ns = now_ns;
		if (collector->flush_due_ns - now_ns > collector->flush_interval_ns)
			collector->flush_due_ns = now_ns; /* a reload has shortened the interval */

		uint64_t wanted_hz = rate_wanted(&collector->rate, now_ns);
		bool new_rate = !last && (wanted_hz != collector->frequency_hz ||
					  sampler_needs_new_period(collector->sampler, now_ns));
		bool due = last || new_rate || request_is_due(collector, ticket, now_ns) ||
			   now_ns >= collector->flush_due_ns ||
			   collector->machine.window->bytes >= collector->window_bytes / 2;
		if (due && flush(collector, now_ns, ticket, last) && new_rate)
			change_rate(collector, wanted_hz);
		if (!last)
			sleep_until_needed(collector, now_ns, step_branches(collector, now_ns),
					   collector->counters.samples == samples_before ? IDLE_SLEEP_NS
											 : MAX_SLEEP_NS);
	}
	return NULL;
}

DEFINE_CLEANUP(struct collector *, collector_free)

int collector_new(const struct sampling_config *config, int64_t flush_interval_ns, struct collector **ret,
		  struct error *err)
{
	CLEANUP(collector_freep) struct collector *collector = xcalloc(1, sizeof(*collector));
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	struct machine *machine = &collector->machine;

	machine_init(machine, &(struct task_hooks){ image_for, inspect_mapping, inspect_process, scan, collector });
	machine->series_began = on_series_began;
	machine->table_for = table_for;
	stack_queue_init(&collector->stacks, machine, config->recording);
	machine->kernel_hidden = !procfs_kernel_slide(&machine->kernel_slide);
	collector->frequency_hz = config->frequency_hz;
	collector->flush_interval_ns = flush_interval_ns;
	collector->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (collector->wake_fd < 0)
		return error_set(err, -errno, "cannot create an eventfd: %m");
	if (inspector_new(&collector->inspector, err) < 0 || sampler_new(config, &collector->sampler, err) < 0)
		return err->code;
	rate_init(&collector->rate, config->frequency_hz,
		  (double)collector->sampler->stack_hz / (double)config->frequency_hz);
	branch_sampler_init(&collector->branches, collector->sampler);
	collector->branches_throughout = config->recording;
	collector->period = sampler_period(collector->sampler);
	rate_configure(&collector->rate, config->frequency_hz, config->cpu_budget_ppm);
	collector->window_bytes =
		window_live_bytes(collector->sampler->plan.branches, (size_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1));
	collector->refused_note = target_note_refused(&collector->sampler->target);
	read_clocks(collector);
	open_window(collector, clock_monotonic_ns());

	/* Existing mappings make no records. The events are on already, so no change falls between the two. */
	task_table_reap(&machine->tasks, (uint64_t)clock_monotonic_ns());
	target_list_processes(&collector->sampler->target, &pids);
	vec_each(pid, &pids)
		task_table_get(&machine->tasks, *pid);
	inspector_wake(collector->inspector);
	inspector_wait(collector->inspector);
	step_branches(collector, clock_monotonic_ns());
	*ret = TAKE(collector);
	return 0;
}

int collector_start(struct collector *collector, collector_sink_fn *sink, void (*want_tables)(void *context),
		    void *context, struct error *err)
{
	collector->sink = sink;
	collector->want_tables = want_tables;
	collector->sink_context = context;

	int r = -pthread_create(&collector->thread, NULL, collector_main, collector);
	if (r < 0)
		return error_set(err, r, "cannot start a thread: %m");
	pthread_setname_np(collector->thread, "profd-collect");
	collector->running = true;
	return 0;
}

void collector_stop(struct collector *collector)
{
	if (!collector || !collector->running)
		return;
	collector->stopping = true;
	eventfd_write(collector->wake_fd, 1);
	pthread_join(collector->thread, NULL);
	collector->running = false;
}

void collector_free(struct collector *collector)
{
	if (!collector)
		return;
	collector_stop(collector);
	sampler_free(collector->sampler);
	inspector_free(collector->inspector);
	stack_queue_clear(&collector->stacks);
	window_free(collector->machine.window);
	machine_clear(&collector->machine);
	id_list_clear(&collector->detached);
	free(collector->refused_note);
	closep(&collector->wake_fd);
	free(collector);
}

uint64_t collector_request_flush(struct collector *collector)
{
	uint64_t ticket = ++collector->requested_ticket;

	eventfd_write(collector->wake_fd, 1);
	return ticket;
}

int collector_boost(struct collector *collector, uint64_t frequency_hz, int64_t duration_ns, struct error *err)
{
	if ((duration_ns && perf_access_check_frequency(NULL, frequency_hz, err) < 0) ||
	    rate_boost(&collector->rate, frequency_hz, duration_ns, err) < 0)
		return err->code;
	eventfd_write(collector->wake_fd, 1);
	return rate_wait(&collector->rate, err);
}

int collector_reconfigure(struct collector *collector, const struct sampling_config *config, int64_t flush_interval_ns,
			  struct error *err)
{
	if (perf_access_check_frequency(NULL, config->frequency_hz, err) < 0)
		return err->code;
	rate_configure(&collector->rate, config->frequency_hz, config->cpu_budget_ppm);
	collector->flush_interval_ns = flush_interval_ns;
	eventfd_write(collector->wake_fd, 1);
	return 0;
}

void collector_charge(struct collector *collector, int64_t cpu_ns)
{
	collector->charged_ns += cpu_ns;
}

bool collector_is_alive(const struct collector *collector)
{
	return clock_monotonic_ns() - collector->passed_ns < 10 * MAX_SLEEP_NS;
}

const struct target *collector_target(const struct collector *collector)
{
	return &collector->sampler->target;
}

struct inspector *collector_inspector(const struct collector *collector)
{
	return collector->inspector;
}

struct table_shelf *collector_tables(const struct collector *collector)
{
	return collector->stacks.tables;
}

bool collector_kernel_slide(const struct collector *collector, uint64_t *ret)
{
	*ret = collector->machine.kernel_slide;
	return !collector->machine.kernel_hidden;
}

struct collector_status collector_status(struct collector *collector)
{
	struct collector_status status = {
		.plan = &collector->sampler->plan,
		.refused_note = collector->refused_note,
		.rate = rate_report(&collector->rate),
		.branches = branch_sampler_report(&collector->branches),
		.sample_time = &collector->sample_time,
		.branch_time = &collector->branch_time,
		.kernel_names = !collector->machine.kernel_hidden,
		.period = collector->period,
		.counters = &collector->counters,
		.table_bytes = table_shelf_bytes(collector->stacks.tables),
		.mappings = addr_space_total(),
		.dropped_inspections = inspector_dropped(collector->inspector),
	};

	vec_each(pid, &collector->sampler->target.pids)
		if (!status.exited_pid && kill(*pid, 0) < 0 && errno == ESRCH)
			status.exited_pid = *pid;
	return status;
}
