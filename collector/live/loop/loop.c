#include <poll.h>
#include <sys/eventfd.h>

#include "collector/live/loop/state.h"
#include "collector/live/task_facts.h"

/* After a pass without samples, waking only serves to notice a new CPU. */
#define IDLE_SLEEP_NS (2 * NS_PER_SECOND)
/* A storm of forks wakes us at most this often. */
#define MIN_SLEEP_MS 2
#define RETRY_NS (50 * NS_PER_MS)
/* While call stacks wait, this is how often we look for their tables. */
#define TABLE_POLL_MS 20
/* A query waits this long for the call stacks that were taken before it. */
#define QUERY_PATIENCE_NS NS_PER_SECOND
/* Between these, the CPU budget is judged once for each flush interval, so that each period holds one flush. */
#define MIN_BUDGET_PERIOD_NS NS_PER_SECOND
#define MAX_BUDGET_PERIOD_NS (10 * NS_PER_SECOND)

static void deliver(void *context, const struct perf_record *record)
{
	struct collector *collector = context;

	if (record->type == RECORD_SAMPLE)
		task_facts_sample(task_table_get(&collector->machine.tasks, record->pid), collector->inspector,
				  collector->machine.window->serial, record->time_ns);
	if (record->type == RECORD_LOST)
		collector->counters.lost += record->lost;
	if (record->type == RECORD_EXIT)
		collector_note_detachment(collector, record);
	if (record->type == RECORD_GAP)
		collector->counters.resyncs++;
	if (record->type == RECORD_SAMPLE && record->sample.branch_count)
		branch_sampler_count(&collector->branches, &collector->machine, record);
	else
		machine_apply(&collector->machine, record);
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
	vec_each(pid, &collector->sampler->target.pids) {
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

static void reopen_cpus(struct collector *collector)
{
	CLEANUP(id_list_clear) struct id_list running = { 0 };

	collector_list_running(collector, &running);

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

	collector_list_running(collector, &running);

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

	return branch_sampler_step(&collector->branches, &demand, collector_list_running, collector);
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

static void drain(struct collector *collector, int64_t now_ns)
{
	struct task_table *tasks = &collector->machine.tasks;

	read_clocks(collector);
	sampler_drain(collector->sampler, deliver, deliver_call_stack, collector);
	collector_adopt_detached(collector);
	if (sampler_misses_cpus(collector->sampler, now_ns))
		reopen_cpus(collector);
	collector_tidy_tasks(collector, now_ns);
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

void *collector_loop(void *context)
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

void collector_open(struct collector *collector)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	struct machine *machine = &collector->machine;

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
}
