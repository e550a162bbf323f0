#include "daemon/server/status.h"

#include <sys/resource.h>
#include <sys/time.h>

#include "collector/live/doctor.h"

json_t *status_describe_plan(const struct sampling_config *config, const struct pmu_plan *plan)
{
	json_t *pids = json_array(), *pmus = json_array(), *reasons = json_array();

	vec_each(pid, &config->pids)
		json_array_append_new(pids, json_integer(*pid));
	vec_each(reason, &plan->reasons)
		json_array_append_new(reasons, json_text(*reason));
	vec_each(choice, &plan->choices) {
		CLEANUP(freep) char *cpus = cpu_list_format(&choice->cpus);

		json_array_append_new(pmus,
				      json_pack("{so ss si ss? si}", "name", json_text(choice->name), "cpus", cpus,
						"precise_ip", (int)choice->attr.precise_ip, "branch_hardware",
						choice->branch_hardware, "branch_depth", (int)choice->branch_depth));
	}
	return json_pack("{ss so so so ss sb so so}", "target",
			 config->pids.count	 ? "pid"
			 : config->cgroups.count ? "cgroup"
						 : "host",
			 "pids", pids, "cgroups", json_texts(&config->cgroups), "event", json_text(plan->event), "mode",
			 plan->branches ? "branches" : "ip", "kernel", plan->kernel, "pmus", pmus, "reasons", reasons);
}

json_t *status_describe_target(const struct collector_status *status)
{
	if (!status->exited_pid)
		return json_text(status->refused_note);
	return json_textf("process %d has exited; only the children it left are still sampled", status->exited_pid);
}

void status_put_rate(json_t *object, const struct rate_report *rate)
{
	json_put(object, "frequency_hz", json_count(rate->current_hz));
	json_put(object, "configured_frequency_hz", json_count(rate->configured_hz));
	json_put(object, "boost_until", rate->boost_until_ns ? json_time(rate->boost_until_ns) : json_null());
}

static json_t *describe_budget(const struct rate_report *rate)
{
	return json_pack("{so so so so}", "use", rate->use < 0 ? json_null() : json_real(rate->use), "budget",
			 rate->budget > 0 ? json_real(rate->budget) : json_null(), "limit_hz",
			 rate->limit_hz ? json_count(rate->limit_hz) : json_null(), "steps_down",
			 json_count(rate->steps_down));
}

static json_t *with_run_time(json_t *event, const struct run_time *time)
{
	json_put(event, "enabled_seconds", json_real((double)time->enabled_ns / NS_PER_SECOND));
	json_put(event, "running_seconds", json_real((double)time->running_ns / NS_PER_SECOND));
	json_put(event, "running_share", json_real(1 - time->recent_missed));
	return event;
}

static json_t *describe_branches(const struct collector_status *status)
{
	const struct branch_report *report = &status->branches;
	json_t *object = json_object();

	json_put(object, "event", json_text(status->plan->branch_event));
	json_put(object, "throughout", json_boolean(report->throughout));
	json_put(object, "bursts", json_count(report->bursts));
	json_put(object, "burst_seconds", json_real((double)BURST_NS / NS_PER_SECOND));
	json_put(object, "interval_seconds", json_real((double)(report->spacing * BURST_NS) / NS_PER_SECOND));
	json_put(object, "kernel_limit_hz", json_count(report->kernel_limit_hz));
	json_put(object, "stacks", json_count(report->stacks));
	json_put(object, "partial_stacks", json_count(report->partial_stacks));
	json_put(object, "lost_stacks", json_count(report->lost_stacks));
	json_put(object, "context_switches", json_count(report->switches));
	json_put(object, "error", json_text(report->failure.code ? report->failure.message : NULL));
	return with_run_time(object, status->branch_time);
}

static json_t *describe_stacks(const struct collector_status *status)
{
	const struct collector_counters *counters = status->counters;

	return json_pack("{so so so so so}", "frequency_hz", json_count(counters->stack_hz), "stacks",
			 json_count(counters->call_stacks), "complete", json_count(counters->complete_call_stacks),
			 "lost", json_count(counters->lost_call_stacks), "table_bytes",
			 json_count(status->table_bytes));
}

static void describe_collector(const struct service *service, json_t *daemon)
{
	const struct collector_status status = collector_status(service->collector);

	json_object_update_new(daemon, json_deep_copy(service->plan));
	json_put(daemon, "sampling", json_boolean(service->config->now->sampling.enabled));
	json_put(daemon, "target_note", status_describe_target(&status));
	status_put_rate(daemon, &status.rate);
	json_put(daemon, "cpu", describe_budget(&status.rate));
	json_put(daemon, "counter",
		 status.period
			 ? with_run_time(json_pack("{so}", "period", json_count(status.period)), status.sample_time)
			 : json_null());
	json_put(daemon, "branch_records", status.plan->branches ? describe_branches(&status) : json_null());
	json_put(daemon, "call_stacks", describe_stacks(&status));
	json_put(daemon, "kernel_names", json_boolean(status.kernel_names));
	json_put(daemon, "samples", json_count(status.counters->samples));
	json_put(daemon, "branch_entries", json_count(status.counters->branch_entries));
	json_put(daemon, "lost", json_count(status.counters->lost));
	json_put(daemon, "lost_records", json_count(status.counters->lost_records));
	json_put(daemon, "resyncs", json_count(status.counters->resyncs));
	json_put(daemon, "cpus_reopened", json_count(status.counters->cpus_reopened));
	json_put(daemon, "processes", json_count(status.counters->processes));
	json_put(daemon, "mappings", json_count(status.mappings));
	json_put(daemon, "dropped_mappings", json_count(status.counters->dropped_mappings));
	json_put(daemon, "dropped_inspections", json_count(status.dropped_inspections));
}

static void describe_descriptors(json_t *daemon)
{
	CLEANUP(closedirp) DIR *folder = opendir("/proc/self/fd");
	struct rlimit limit = { 0 };
	uint64_t count = 0;

	getrlimit(RLIMIT_NOFILE, &limit);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	json_put(daemon, "descriptors", folder ? json_count(count) : json_null());
	json_put(daemon, "max_descriptors", json_count(limit.rlim_cur));
}

json_t *status_describe(const struct service *service)
{
	CLEANUP(strings_clear) struct strings rules = config_filter_rules(service->config->now);
	CLEANUP(freep) char *pages = read_text("/proc/self/statm");
	const char *resident = pages ? strchr(pages, ' ') : NULL;
	json_t *daemon = json_object();
	struct rusage own, workers;

	getrusage(RUSAGE_SELF, &own);
	getrusage(RUSAGE_CHILDREN, &workers);
	timeradd(&own.ru_utime, &own.ru_stime, &own.ru_utime);
	timeradd(&workers.ru_utime, &workers.ru_stime, &workers.ru_utime);
	timeradd(&own.ru_utime, &workers.ru_utime, &own.ru_utime);

	json_put(daemon, "pid", json_integer(getpid()));
	json_put(daemon, "release", json_string(PROFD_VERSION));
	json_put(daemon, "started", json_time(service->started_ns));
	json_put(daemon, "cpu_seconds", json_real((double)own.ru_utime.tv_sec + (double)own.ru_utime.tv_usec / 1e6));
	json_put(daemon, "resident_bytes",
		 json_count(resident ? strtoull(resident, NULL, 10) * (size_t)getpagesize() : 0));
	describe_descriptors(daemon);
	describe_collector(service, daemon);
	writer_describe(service->writer, daemon);
	upkeep_describe(&service->upkeep, daemon);
	json_put(daemon, "filters", json_texts(&rules));
	json_put(daemon, "reload_error", json_text(service->config->reload_error));
	return daemon;
}

json_t *status_doctor(void)
{
	static const char *const names[] = {
		[DOCTOR_OK] = "ok", [DOCTOR_WARNING] = "warning", [DOCTOR_ERROR] = "error"
	};
	CLEANUP(doctor_checks_clear) struct doctor_checks checks = doctor_examine();
	json_t *rows = json_array();

	vec_each(check, &checks)
		json_array_append_new(rows, json_pack("{ss ss so so*}", "id", check->id, "status", names[check->status],
						      "message", json_text(check->message), "remedy",
						      *check->remedy ? json_text(check->remedy) : NULL));
	return json_pack("{so sI}", "checks", rows, "uid", (json_int_t)geteuid());
}
