/* Makes and ends the collector, and answers other threads. */
#include <signal.h>
#include <sys/eventfd.h>

#include "collector/live/loop/state.h"
#include "collector/live/pmu/perf_access.h"

DEFINE_CLEANUP(struct collector *, collector_free)

int collector_new(const struct sampling_config *config, int64_t flush_interval_ns, struct collector **ret,
		  struct error *err)
{
	CLEANUP(collector_freep) struct collector *collector = xcalloc(1, sizeof(*collector));
	struct machine *machine = &collector->machine;

	collector_init_machine(collector);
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
		  (double)collector->sampler->stack_hz / (double)config->frequency_hz,
		  strstr(collector->sampler->plan.event, "-clock"));
	branch_sampler_init(&collector->branches, collector->sampler);
	collector->branches_throughout = config->recording;
	collector->period = sampler_period(collector->sampler);
	rate_configure(&collector->rate, config->frequency_hz, config->cpu_budget_ppm);
	collector->window_bytes =
		window_live_bytes(collector->sampler->plan.branches, (size_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1));
	collector->refused_note = target_note_refused(&collector->sampler->target);
	collector_open(collector);
	*ret = TAKE(collector);
	return 0;
}

int collector_start(struct collector *collector, collector_sink_fn *sink, void (*want_tables)(void *context),
		    void *context, struct error *err)
{
	collector->sink = sink;
	collector->want_tables = want_tables;
	collector->sink_context = context;

	int r = -pthread_create(&collector->thread, NULL, collector_loop, collector);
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
