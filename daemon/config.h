/* The daemon's settings: defaults, then the INI file, then the flags. profd.conf(5) describes each. */
#pragma once

#include "collector/live/filter.h"
#include "collector/live/sampler/sampler.h"
#include "common/base/text/options.h"

#define SAMPLING_IS_OFF "sampling is off, so only watches give results; `enabled` in [sampling] turns it on"
#define DEFAULT_CONFIG "/etc/profd/profd.conf"

struct watch_config {
	struct strings units, cgroups, containers, images;
	struct strings paths, line_paths;
	uint64_t memory_bytes, exec_rate, trap_rate; /* the budgets of each build */
	int64_t start_cost_ns, retry_ns, hold_ns, start_up_ns, rearm_interval_ns, slice_time_ns;
	unsigned unprotected; /* 0 or 1 */
};

struct config {
	const char *path; /* what it was loaded from; borrowed, both */
	const struct options *flags;
	struct watch_config watch;
	struct sampling_config sampling;
	char *database, *socket, *group;
	char *host_id, *host_name; /* NULL for the system's */
	struct filter filter;
	int64_t flush_interval_ns, analysis_interval_ns, worker_timeout_ns;
	uint64_t cache_bytes, worker_memory_bytes;
	uint64_t max_bytes;
	int64_t retention_ns;
	struct strings debug_directories;
};

/* What a reload replaces. Any thread may read it, and the old values stay valid until profd ends. */
struct live_config {
	const struct config *_Atomic now;
	const char *_Atomic reload_error; /* why the last reload was refused, or NULL */
};

/* `path` may be NULL for no file. Clear the result even on failure. */
int config_load(struct config *config, const char *path, const struct options *flags, struct error *err);
void config_clear(struct config *config);
/* In the file's own syntax. */
void config_print(const struct config *config, FILE *out);
/* Logs each setting that differs, but takes effect only at a restart. */
void config_log_deferred(const struct config *old, const struct config *new);
/* Each glob of [filter] as "key = glob". */
struct strings config_filter_rules(const struct config *config);
