#include "daemon/upkeep/upkeep.h"

#include <sys/stat.h>

#include "collector/live/procfs.h"
#include "common/base/text/quantity.h"
#include "store/counts/lines.h"
#include "store/evidence/sightings.h"
#include "store/retention/expire.h"
#include "store/retention/rollup.h"
#include "store/retention/space.h"

#define MINUTE (60 * NS_PER_SECOND)
#define HOUR (60 * MINUTE)

#define FOLD_AGE_NS HOUR
#define SAMPLE_EVIDENCE_AGE_NS (365 * NS_PER_DAY)
/* Over the cap, everything is rolled up at this fraction of its usual age. */
#define HASTE 12
/* The cap drops counts a line at a time, so it wants room for this many. */
#define LINES_IN_CAP 8
/* Samples become evidence within minutes. After this long something stops them, and the cap waits no more. */
#define EVIDENCE_PATIENCE_NS HOUR
/* Free pages up to this stay in the file, as the next windows will fill them. */
#define SLACK_BYTES (256 * KIB)

/*
 * Each tier leaves few windows, so that a query over a day reads little more than one over an hour, and enough to
 * compare a canary's first seconds, or an hour with that of yesterday. Widest first.
 */
static const struct {
	int64_t width_ns, age_ns;
} tiers[] = {
	{ NS_PER_DAY, 2 * NS_PER_DAY },
	{ HOUR, 2 * HOUR },
	{ 10 * MINUTE, HOUR },
	{ MINUTE, 15 * MINUTE },
};

enum cost {
	COST_WINDOWS,
	COST_SAMPLES,
	COST_CACHE,
	COST_EVIDENCE,
	COSTS
};

static const char *const cost_names[COSTS] = { "windows_rolled_up_early", "samples_dropped", "cache_bytes_dropped",
					       "evidence_dropped" };

struct pass {
	const struct upkeep *upkeep;
	struct store *store;
	struct store_time now;
	int64_t retention_ns;
	int64_t target_bytes, cache_bytes;
	upkeep_pause_fn *pause;
	void *context;
	bool changed, stopped;
	struct error failure;
};

/* Runs the expression `work` in a transaction. False if it is 0, for nothing to do, or if the pass is over. */
#define STEP(pass, work) (begin_step(pass) && end_step(pass, work))

static bool begin_step(const struct pass *pass)
{
	if (pass->failure.code || pass->stopped)
		return false;
	store_begin(pass->store, STORE_WRITE);
	return true;
}

static bool end_step(struct pass *pass, int64_t done)
{
	if (store_end(pass->store, &pass->failure) < 0 || !done)
		return false;
	pass->changed = true;
	/* The store's lock is not fair: let a thread that waits for it wake up. */
	usleep(200);
	pass->stopped = pass->pause && !pass->pause(pass->context);
	return true;
}

static int64_t ask(struct pass *pass, int64_t (*question)(struct store *store))
{
	store_begin(pass->store, STORE_READ);

	int64_t answer = question(pass->store);
	store_end(pass->store, &pass->failure);
	return answer;
}

static int64_t charge(const struct pass *pass, enum cost cost, int64_t count)
{
	store_add_cost(pass->store, cost_names[cost], count);
	return count;
}

/* Cuts the cache down to a size. Returns the bytes left. */
static int64_t trim_cache(const struct upkeep *upkeep, int64_t max_bytes)
{
	return (int64_t)cache_trim(&(struct cache){ upkeep->cache->directory, (uint64_t)MAX(max_bytes, 0) }, 0);
}

static int64_t excess_bytes(struct pass *pass)
{
	return ask(pass, store_used_bytes) + pass->cache_bytes - pass->target_bytes;
}

static bool is_running(int32_t pid, uint64_t start_ticks)
{
	struct procfs_stat stat;

	return procfs_read_stat(pid, &stat) && (!start_ticks || stat.start_ticks <= start_ticks + 1);
}

/* Up to the first window that is not evidence yet. */
static void roll_up_origin(struct pass *pass, int64_t origin_id, int64_t haste)
{
	store_begin(pass->store, STORE_READ);

	int64_t limit_ns = store_first_pending_ns(pass->store, origin_id);
	CLEANUP(deploys_clear) struct deploys deploys = store_list_deploys(pass->store, origin_id);
	store_end(pass->store, &pass->failure);
	for (size_t tier = 0; tier < ARRAY_SIZE(tiers); tier++) {
		struct rollup rollup = { origin_id, tiers[tier].width_ns, pass->now.age_ns - tiers[tier].age_ns / haste,
					 limit_ns, deploys };

		while (STEP(pass, haste > 1 ? charge(pass, COST_WINDOWS, store_roll_up(pass->store, &rollup))
					    : store_roll_up(pass->store, &rollup)))
			continue;
	}
}

static int64_t fold_processes(const struct pass *pass, int64_t age_ns)
{
	return store_fold_processes(pass->store, store_date_before(pass->store, pass->now.age_ns - age_ns), is_running);
}

static void roll_up(struct pass *pass, int64_t haste)
{
	store_begin(pass->store, STORE_READ);

	CLEANUP(row_ids_clear) struct row_ids origins = store_own_origins(pass->store);
	store_end(pass->store, &pass->failure);
	while (STEP(pass, fold_processes(pass, FOLD_AGE_NS / haste)))
		continue;
	vec_each(id, &origins)
		roll_up_origin(pass, *id, haste);
}

static bool drop_binary(struct pass *pass, enum binary_worth worth, int64_t unused_ns, bool forced)
{
	CLEANUP(freep) char *identity = store_drop_binary(pass->store, worth, unused_ns, pass->now.wall_ns);

	if (!identity)
		return false;
	cache_remove(pass->upkeep->cache, identity);
	if (forced && worth != WORTH_NAMES)
		charge(pass, COST_EVIDENCE, 1);
	return true;
}

static void drop_orphans(struct pass *pass)
{
	while (STEP(pass, store_drop_orphans(pass->store, pass->now.age_ns - pass->retention_ns)))
		continue;
	if (begin_step(pass)) {
		store_note_unused_binaries(pass->store, pass->now.age_ns);
		end_step(pass, 0);
	}
	/* A binary is stored a moment before its first counts are. */
	while (STEP(pass, drop_binary(pass, WORTH_NAMES, pass->now.age_ns - 10 * MINUTE, false)))
		continue;
}

static void expire(struct pass *pass)
{
	struct partition_choice expired = { .last_ns = pass->now.age_ns - pass->retention_ns, .day = -1 };
	int64_t samples = 0;

	while (STEP(pass, store_drop_partitions(pass->store, &expired, NULL, &samples)))
		continue;
	drop_orphans(pass);
	while (STEP(pass, drop_binary(pass, WORTH_SAMPLES, pass->now.age_ns - SAMPLE_EVIDENCE_AGE_NS, false)))
		continue;
}

static int64_t charge_partitions(const struct pass *pass, const struct partition_choice *choice,
				 const struct store_time *overdue)
{
	int64_t samples = 0, partitions = store_drop_partitions(pass->store, choice, overdue, &samples);

	charge(pass, COST_SAMPLES, samples);
	return partitions;
}

typedef int64_t list_fn(struct store *store, struct store_time now, int64_t age_ns, struct partition_choices *choices);

static void force_out(struct pass *pass, list_fn *list, int64_t age_ns, const struct store_time *overdue)
{
	CLEANUP(partition_choices_clear) struct partition_choices choices = { 0 };

	if (excess_bytes(pass) <= 0 || !STEP(pass, list(pass->store, pass->now, age_ns, &choices)))
		return;
	for (size_t i = 0; i < choices.count && excess_bytes(pass) > 0; i++) {
		bool dropped = false;

		while (STEP(pass, charge_partitions(pass, &choices.items[i], overdue)))
			dropped = true;
		if (dropped)
			drop_orphans(pass);
	}
}

static void force_out_cache(struct pass *pass, int64_t bytes)
{
	int64_t before = trim_cache(pass->upkeep, INT64_MAX);

	pass->cache_bytes = trim_cache(pass->upkeep, before - bytes);
	(void)STEP(pass, charge(pass, COST_CACHE, before - pass->cache_bytes));
}

static void limit_line(struct pass *pass)
{
	int64_t max_bytes = pass->target_bytes / LINES_IN_CAP;

	if (ask(pass, store_used_bytes) > max_bytes && begin_step(pass)) {
		store_limit_line(pass->store, max_bytes);
		end_step(pass, 0);
	}
}

static void enforce_cap(struct pass *pass)
{
	const struct store_time overdue = { pass->now.age_ns - EVIDENCE_PATIENCE_NS,
					    pass->now.wall_ns - EVIDENCE_PATIENCE_NS };

	if (excess_bytes(pass) <= 0)
		return;
	roll_up(pass, HASTE);
	force_out(pass, store_list_days, HOUR, NULL);
	force_out(pass, store_list_lines, HOUR, NULL);
	force_out_cache(pass, excess_bytes(pass));
	force_out(pass, store_list_lines, 0, &overdue);
	if (excess_bytes(pass) <= 0)
		return;
	/* The counts that are left wait to become evidence, and no evidence is given up in their place. */
	pass->target_bytes += ask(pass, store_counts_bytes);
	for (enum binary_worth worth = WORTH_NAMES; worth <= WORTH_COVERAGE; worth++)
		while (excess_bytes(pass) > 0 && STEP(pass, drop_binary(pass, worth, INT64_MAX, true)))
			continue;
}

static int64_t file_bytes(const struct upkeep *upkeep, const char *suffix)
{
	CLEANUP(freep) char *path = xasprintf("%s%s", store_path(upkeep->store), suffix);
	struct stat status;

	return stat(path, &status) < 0 ? 0 : status.st_size;
}

static void give_back(struct pass *pass, int64_t slack_bytes)
{
	while (ask(pass, store_free_bytes) > slack_bytes && STEP(pass, store_shrink(pass->store)))
		continue;
	if (pass->changed || file_bytes(pass->upkeep, "-wal") > (int64_t)SLACK_BYTES)
		store_truncate_log(pass->store);
}

struct store_time upkeep_now(struct store *store)
{
	struct timespec tick;

	/* As for the periods of watches, a tick is fine enough, and tests can speed this clock up without the timers.
	 */
	clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
	store_begin(store, STORE_READ);

	const int64_t before_ns = store_uncounted_ns(store);
	const struct store_time now = store_tick(store, tick.tv_sec * NS_PER_SECOND + tick.tv_nsec, clock_wall_ns());
	const int64_t uncounted_ns = store_uncounted_ns(store);
	store_end(store, NULL);
	if (uncounted_ns - before_ns >= NS_PER_DAY)
		log_line("the date is %s past the time that profd has counted; in case it is wrong, history ages by"
			 " that much only after up to %s of running",
			 format_duration(uncounted_ns).text, format_duration(2 * CLOCK_TRIAL_NS).text);
	return now;
}

static struct pass pass_begin(const struct upkeep *upkeep, struct store_time now)
{
	int64_t max_bytes = (int64_t)upkeep->config->now->max_bytes;

	/* The rest is for the log, and for what arrives before the next pass. */
	return (struct pass){
		.upkeep = upkeep,
		.store = upkeep->store,
		.now = now,
		.retention_ns = upkeep->config->now->retention_ns,
		.target_bytes = max_bytes - max_bytes / 10 - MIN(max_bytes / 3, (int64_t)(16 * MIB)),
		.cache_bytes = trim_cache(upkeep, max_bytes / 4),
	};
}

int upkeep_run(const struct upkeep *upkeep, struct store_time now, upkeep_pause_fn *pause, void *context,
	       struct error *err)
{
	if (!upkeep->deletes)
		return 0;

	struct pass pass = pass_begin(upkeep, now);

	pass.pause = pause;
	pass.context = context;
	while (STEP(&pass, store_date_arrivals(pass.store, now)))
		continue;
	(void)STEP(&pass, store_end_clock_trial(pass.store));
	expire(&pass);
	roll_up(&pass, 1);
	limit_line(&pass);
	enforce_cap(&pass);
	give_back(&pass, SLACK_BYTES);
	if (pass.failure.code)
		*err = pass.failure;
	return pass.failure.code;
}

static int64_t log_bytes(const struct upkeep *upkeep)
{
	return file_bytes(upkeep, "-wal") + file_bytes(upkeep, "-shm");
}

bool upkeep_nears_cap(const struct upkeep *upkeep)
{
	/* The cache may take another quarter, and a small cap keeps nearly half free. */
	return file_bytes(upkeep, "") + log_bytes(upkeep) > (int64_t)upkeep->config->now->max_bytes / 4;
}

bool upkeep_make_room(const struct upkeep *upkeep, struct store_time now)
{
	if (!upkeep->deletes)
		return false;

	struct pass pass = pass_begin(upkeep, now);
	int64_t before = file_bytes(upkeep, "") + log_bytes(upkeep) + pass.cache_bytes;

	/* These two first, as they need no room themselves. */
	pass.cache_bytes = trim_cache(upkeep, pass.cache_bytes / 2);
	store_truncate_log(upkeep->store);
	roll_up(&pass, HASTE);
	give_back(&pass, 0);
	return file_bytes(upkeep, "") + log_bytes(upkeep) + pass.cache_bytes < before;
}

void upkeep_describe(const struct upkeep *upkeep, json_t *object)
{
	if (!upkeep->deletes)
		return;

	int64_t database = file_bytes(upkeep, ""), log = log_bytes(upkeep), cache = trim_cache(upkeep, INT64_MAX);
	json_t *disk = json_object();

	json_put(disk, "bytes", json_integer(database + log + cache));
	json_put(disk, "database_bytes", json_integer(database));
	json_put(disk, "wal_bytes", json_integer(log));
	json_put(disk, "cache_bytes", json_integer(cache));
	json_put(disk, "limit_bytes", json_count(upkeep->config->now->max_bytes));
	json_put(disk, "retention_seconds", json_integer(upkeep->config->now->retention_ns / NS_PER_SECOND));
	store_begin(upkeep->store, STORE_READ);
	for (enum cost cost = 0; cost < COSTS; cost++)
		json_put(disk, cost_names[cost], json_integer(store_read_cost(upkeep->store, cost_names[cost])));
	json_put(disk, "uncounted_seconds", json_integer(store_uncounted_ns(upkeep->store) / NS_PER_SECOND));
	store_end(upkeep->store, NULL);
	json_put(object, "disk", disk);
}
