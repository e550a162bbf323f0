#include "daemon/watch/build.h"

#include "common/units.h"
#include "daemon/writer.h"

int build_new(const struct service *service, int64_t binary_id, const char *path, struct build **ret, struct error *err)
{
	struct evidence_key key = { binary_id, writer_origin(service->writer), EVIDENCE_PROBES };
	struct ledger ledger;

	if (ledger_load(&ledger, service->store, &key, err) < 0)
		return err->code;
	*ret = xcalloc(1, sizeof(**ret));
	**ret = (struct build){
		.path = xstrdup(path), .ledger = ledger, .budget.limits = &service->config->watch, .state = WATCH_OFF
	};
	return 0;
}

void build_free(struct build *build)
{
	vec_each(file, &build->files)
		watched_file_free(*file);
	vec_clear(&build->files);
	ledger_clear(&build->ledger);
	free(build->path);
	free(build);
}

static void begin_disarm(struct build *build)
{
	vec_each(file, &build->files)
		if ((*file)->arming.set)
			probe_set_begin_disarm((*file)->arming.set);
}

void build_disarm(struct build *build)
{
	begin_disarm(build);
	vec_each(file, &build->files)
		watched_file_disarm(*file, &build->ledger);
}

/* The armed period ends where it was last accounted. */
static void back_off(struct build *build, enum watch_state state, const struct error *why)
{
	struct moment now = moment_now();

	if (state != build->state) {
		ledger_doubt_starts(&build->ledger);
		ledger_begin(&build->ledger, state, now);
	}
	build_disarm(build);
	budget_back_off(&build->budget, now.monotonic_ns);
	if (state != build->state)
		log_line("not watching %s for now: %s; trying again in %s", build->path, why->message,
			 format_duration(build->budget.pause_ns).text);
	build->state = state;
	build->problem = *why;
}

static bool has_sound_file(const struct build *build)
{
	vec_each(file, &build->files)
		if (!(*file)->spoiled)
			return true;
	return false;
}

static void end_if_empty(struct build *build)
{
	if (has_sound_file(build) || build->state == WATCH_OFF || build->stopped)
		return;
	ledger_begin(&build->ledger, WATCH_OFF, moment_now());
	build->state = WATCH_OFF;
}

/* Whatever time a file has not had counted yet goes with it. */
static bool drop_changed(struct build *build)
{
	bool found = false;

	vec_each(file, &build->files) {
		if ((*file)->spoiled || (*file)->being_armed || !watched_file_changed(*file))
			continue;
		watched_file_disarm(*file, &build->ledger);
		watched_file_release(*file);
		log_line("%s is being changed in place; its probes are lifted", build->path);
		found = true;
	}
	if (found)
		end_if_empty(build);
	return found;
}

static bool drop_failed(struct build *build)
{
	struct error why;
	int64_t since_ns;

	vec_each(file, &build->files) {
		if ((*file)->arming.set && probe_set_failure((*file)->arming.set, &since_ns, &why) < 0) {
			back_off(build, WATCH_FAILED, &why);
			return true;
		}
	}
	return false;
}

bool build_listen(struct build *build)
{
	if (build->stopped)
		return false;

	bool found = drop_changed(build);
	vec_each(file, &build->files)
		watched_file_listen(*file, false);
	return found;
}

/* The order is the proof: first the time, then that the probes were still sound after it, then the hits. */
void build_account(struct build *build)
{
	struct presence_totals sum = { 0 };
	uint64_t elders = 0;

	if (build->stopped)
		return;
	vec_each(file, &build->files)
		watched_file_listen(*file, true);

	struct moment now = moment_now();
	drop_changed(build);
	if (drop_failed(build))
		return;
	vec_each(file, &build->files) {
		struct presence_totals totals = presence_take((*file)->presence);

		if (!(*file)->arming.set)
			continue;
		/* Files may be loaded at the same time, so only the longest is certain. */
		sum.loaded_ns = MAX(sum.loaded_ns, totals.loaded_ns);
		sum.starts += totals.starts;
		elders += presence_count_older((*file)->presence,
					       now.monotonic_ns - (now.wall_ns - build->ledger.began_ns));
		arming_collect(&(*file)->arming, &build->ledger);
	}
	ledger_extend(&build->ledger, now, sum.loaded_ns, sum.starts);
	if (build->ledger.periods.count)
		vec_last(&build->ledger.periods)->elders = elders;
}

bool build_check_budgets(struct build *build)
{
	struct probe_costs costs = { 0 };
	struct error why;

	if (build->state != WATCH_ARMED || build->stopped || drop_failed(build))
		return false;
	vec_each(file, &build->files)
		watched_file_charge(*file, &costs);

	enum watch_state state = budget_check(&build->budget, &costs, clock_monotonic_ns(), &why);
	if (state == WATCH_ARMED)
		return costs.traps > 0;
	build_account(build);
	if (build->state == WATCH_ARMED)
		back_off(build, state, &why);
	return true;
}

void build_add_file(struct build *build, struct watched_file *file)
{
	file->build = build;
	vec_push(&build->files, file);
}

void build_remove_file(struct build *build, struct watched_file *file)
{
	build_account(build);
	watched_file_disarm(file, &build->ledger);
	if (!file->spoiled)
		build->former[build->former_count++ % FORMER_FILES] = file->status;
	vec_each(slot, &build->files)
		if (*slot == file)
			*slot = build->files.items[--build->files.count];
	watched_file_free(file);
	end_if_empty(build);
}

/* A function counts as armed only if it is so in every file. */
static struct marks list_probed(const struct build *build)
{
	struct marks armed = { 0 }, probed = { 0 };
	uint64_t files = 0;

	vec_each(file, &build->files) {
		const struct arming *arming = &(*file)->arming;

		files += arming->set != NULL;
		for (size_t i = 0; i < arming->vaddrs.count; i++) {
			if (probe_set_state(arming->set, i, NULL) == PROBE_REFUSED)
				vec_push(&probed, { arming->vaddrs.items[i], MARK_REFUSED });
			else
				vec_push(&armed, { arming->vaddrs.items[i], MARK_ARMED, .samples = 1 });
		}
	}
	/* Merging adds up `samples`, which here counts the files. */
	marks_normalize(&armed);
	vec_each(mark, &armed)
		if (mark->samples == files)
			vec_push(&probed, { mark->vaddr, MARK_ARMED });
	marks_clear(&armed);
	return probed;
}

/* One for each file of the build. */
struct attempt {
	struct arming arming;
	size_t processes;
	bool wanted;
};

static enum watch_state prepare(struct build *build, struct attempt *attempts, struct error *why)
{
	struct probe_costs costs = { 0 };

	for (size_t i = 0; i < build->files.count; i++) {
		struct watched_file *file = build->files.items[i];

		if (file->spoiled)
			continue;
		presence_scan(file->presence);
		attempts[i].wanted = file->being_armed = !file->arming.set;
		attempts[i].processes = presence_count(file->presence);
		costs.memory_bytes +=
			watched_file_choose(file, &build->ledger, &attempts[i].arming) * attempts[i].processes;
	}
	return budget_check(&build->budget, &costs, clock_monotonic_ns(), why);
}

/* What needs no probe goes into the record too, which gives it the same roster on every host. */
static void note_known(struct build *build, const struct watched_file *file)
{
	CLEANUP(marks_clear) struct marks known = { 0 };

	vec_each(probe, &file->plan.probes)
		if (probe->ran & MARK_RAN && !ledger_has_run(&build->ledger, probe->vaddr))
			vec_push(&known, { probe->vaddr, probe->ran & MARK_RAN, probe->ran_ns, probe->ran_ns });
	ledger_add_hits(&build->ledger, &known);
}

static void install(struct build *build, struct attempt *attempts)
{
	/* The keeper may have backed off meanwhile, and then the retry will arm them all. */
	for (size_t i = 0; i < build->files.count; i++)
		if (!build->files.items[i]->spoiled && !build->files.items[i]->arming.set && !attempts[i].wanted)
			return;
	if (build->stopped || !has_sound_file(build))
		return;
	for (size_t i = 0; i < build->files.count; i++)
		if (attempts[i].wanted && !build->files.items[i]->spoiled)
			watched_file_install(build->files.items[i], &attempts[i].arming);
	vec_each(file, &build->files)
		note_known(build, *file);

	CLEANUP(marks_clear) struct marks probed = list_probed(build);
	if (build->state != WATCH_ARMED && build->state != WATCH_OFF)
		log_line("watching %s again", build->path);
	ledger_arm(&build->ledger, &probed, moment_now());
	budget_armed(&build->budget, clock_monotonic_ns());
	build->state = WATCH_ARMED;
}

void build_arm(struct build *build, pthread_mutex_t *lock)
{
	CLEANUP(freep) struct attempt *attempts = xcalloc(build->files.count, sizeof(*attempts));
	struct error why;

	if (build->stopped)
		return;
	build_account(build);

	enum watch_state state = prepare(build, attempts, &why);
	pthread_mutex_unlock(lock);
	for (size_t i = 0; i < build->files.count && state == WATCH_ARMED; i++)
		if (attempts[i].wanted && watched_file_set_probes(build->files.items[i], attempts[i].processes,
								  &attempts[i].arming, &why) < 0)
			state = WATCH_FAILED;
	pthread_mutex_lock(lock);

	build_account(build);
	if (state == WATCH_ARMED)
		install(build, attempts);
	else if (!build->stopped && has_sound_file(build))
		back_off(build, state, &why);
	for (size_t i = 0; i < build->files.count; i++) {
		/* What ran under probes that are given up has still run. */
		arming_collect(&attempts[i].arming, &build->ledger);
		arming_clear(&attempts[i].arming);
		build->files.items[i]->being_armed = false;
	}
	/* A writer who came meanwhile has been kept waiting, as the new probes could not be lifted yet. */
	drop_changed(build);
}

bool build_wants_retry(const struct build *build)
{
	return build->state != WATCH_ARMED && !build->stopped && has_sound_file(build) &&
	       clock_monotonic_ns() >= build->budget.retry_ns;
}

void build_restart(struct build *build)
{
	if (build->stopped)
		return;
	build_disarm(build);
	vec_each(file, &build->files)
		vec_each(probe, &(*file)->plan.probes)
			probe->ran = 0;
	ledger_restart(&build->ledger, moment_now());
	build->budget = (struct budget){ build->budget.limits };
	build->state = WATCH_OFF;
}

void build_begin_stop(struct build *build)
{
	build_account(build);
	build->stopped = true;
	begin_disarm(build);
}

static bool is_version_of(const struct file_version *version, const struct stat *status)
{
	return version->device == status->st_dev && version->inode == status->st_ino;
}

void build_note_sampled(struct build *build, const struct image *image)
{
	if (build->state == WATCH_OFF)
		return;
	/* Text that was copied into anonymous memory has no probes, whichever file it came from. */
	if (image->kind == IMAGE_FILE) {
		vec_each(file, &build->files)
			if (is_version_of(&image->version, &(*file)->status))
				return;
		for (size_t i = 0; i < MIN(build->former_count, FORMER_FILES); i++)
			if (is_version_of(&image->version, &build->former[i]) &&
			    image->version.modified_ns ==
				    build->former[i].st_mtim.tv_sec * NS_PER_SECOND + build->former[i].st_mtim.tv_nsec)
				return;
	}
	ledger_add_copy(&build->ledger, image->path);
}

void build_describe(const struct build *build, const struct watched_file *file, json_t *row)
{
	static const char *const names[WATCH_STATES] = {
		[WATCH_ARMED] = "armed",
		[WATCH_OFF] = "waiting",
		[WATCH_OVER_MEMORY] = "over-memory",
		[WATCH_OVER_EXEC_RATE] = "over-exec-rate",
		[WATCH_OVER_TRAP_RATE] = "over-trap-rate",
		[WATCH_FAILED] = "failed",
	};
	bool waits = file->spoiled || (build->state == WATCH_ARMED && !file->arming.set && !build->stopped);
	enum watch_state state = waits ? WATCH_OFF : build->state;
	uint64_t armed = 0, known = 0, refused = 0, processes = presence_count(file->presence);

	vec_each(probe, &file->plan.probes) {
		const struct mark *mark = ledger_find(&build->ledger, probe->vaddr);
		uint8_t kinds = probe->ran ? MARK_RAN : mark ? mark->kinds : 0;

		known += (kinds & MARK_RAN) != 0;
		refused += kinds == MARK_REFUSED;
		armed += kinds == MARK_ARMED && state == WATCH_ARMED;
	}
	json_put(row, "state", json_string(names[state]));
	json_put(row, "armed", json_count(armed));
	json_put(row, "known", json_count(known));
	json_put(row, "unwatchable", json_count(file->plan.unwatchable + refused));
	json_put(row, "processes", json_count(processes));
	json_put(row, "needs_restart",
		 json_boolean(state == WATCH_ARMED && processes && !ledger_has_start(&build->ledger)));
	if (state == WATCH_OFF) {
		json_put(row, "problem",
			 json_string(file->spoiled ? "it was changed in place" : "its probes are being set"));
	} else if (state != WATCH_ARMED) {
		json_put(row, "problem", json_text(build->problem.message));
		json_put(row, "retry",
			 json_time(clock_wall_ns() + MAX(build->budget.retry_ns - clock_monotonic_ns(), 0)));
	}
}
