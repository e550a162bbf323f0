#include "daemon/watch/watch_list.h"

#include "common/base/text/text.h"
#include "daemon/watch/list/internal.h"
#include "daemon/watch/targets/vouching.h"
#include "store/evidence/watches.h"

/* While nothing but watched time is new, it is stored once in this many flush intervals. */
#define CHECKPOINT_FLUSHES 60

static void vouch_for_plug_ins(struct watch_list *watch_list)
{
	vec_each(target, &watch_list->targets) {
		CLEANUP(watched_paths_clear) struct watched_paths members = { 0 };

		vec_each(path, &(*target)->paths)
			vec_push(&members, list_find_watch(watch_list, *path));
		vouching_offer(&members);
	}
	vouching_settle(&watch_list->monitor);
}

static void store_evidence(void *context, bool all)
{
	struct watch_list *watch_list = context;
	struct monitor *monitor = &watch_list->monitor;

	/* So that a copy which has just run is known. */
	if (all)
		inspector_wait(collector_inspector(watch_list->monitor.setup.collector));
	lock(watch_list);
	monitor_account(monitor, all);
	vouch_for_plug_ins(watch_list);
	vec_each(watch, &watch_list->watches)
		watched_path_account(*watch);
	if (all || journal_has_news(&monitor->journal) || ++watch_list->quiet_flushes >= CHECKPOINT_FLUSHES) {
		journal_store(&monitor->journal, &monitor->lock);
		watch_list->quiet_flushes = 0;
	}
	unlock(watch_list);
}

static void fill_cache(void *context)
{
	struct watch_list *watch_list = context;

	journal_fill_cache(&watch_list->monitor.journal);
}

static void list_unstored(void *context, struct unstored *unstored)
{
	struct watch_list *watch_list = context;
	const struct journal *journal = &watch_list->monitor.journal;

	lock(watch_list);
	vec_each(account, &journal->accounts)
		if (journal->failure.code && ledger_has_findings(&(*account)->ledger))
			unstored_add_build(unstored, (*account)->binary_id);
	unlock(watch_list);
}

DEFINE_CLEANUP(struct watch_list *, watch_list_free)

int watch_list_new(struct monitor_setup setup, struct examiner examiner, struct writer *writer, struct store *store,
		   const struct cache *cache, struct watch_list **ret, struct error *err)
{
	CLEANUP(watch_list_freep) struct watch_list *watch_list = xcalloc(1, sizeof(*watch_list));
	struct mappings *mappings = &watch_list->monitor.context.mappings;

	*watch_list = (struct watch_list){ .writer = writer, .store = store, .turn = PTHREAD_MUTEX_INITIALIZER };
	watch_list->contained = (struct contained){ &watch_list->monitor, &watch_list->watches, &watch_list->targets };
	if (monitor_start(&watch_list->monitor, setup,
			  (struct planner){ examiner, store_path(store), writer_host_id(writer) }, err) < 0)
		return err->code;
	inspector_observe(collector_inspector(setup.collector), mappings_observe, mappings);
	lock(watch_list);
	watch_list->monitor.journal = (struct journal){ store, cache, writer_origin(writer) };
	unlock(watch_list);
	writer_set_feed(writer, (struct evidence_feed){ watch_list, store_evidence, list_unstored, fill_cache });
	*ret = TAKE(watch_list);
	return 0;
}

static struct watch_target *restore_target(struct watch_list *watch_list, const char *kind, const char *value)
{
	CLEANUP(freep) char *name = xasprintf("%s%s", kind, value);
	CLEANUP(watch_target_freep) struct watch_target *target = NULL;
	struct error err;

	if (watch_target_new(name, &target, &err) < 0) {
		log_line("%s", err.message);
		return NULL;
	}

	struct watch_target *old = list_find_target(watch_list, target->name);
	if (old)
		return old;
	store_begin(watch_list->store, STORE_READ);
	target->settings = store_read_watch_settings(watch_list->store, target->name);
	store_end(watch_list->store, NULL);
	vec_push(&watch_list->targets, target);
	return TAKE(target);
}

/* A path, a directory or a target. */
static void restore_named(struct watch_list *watch_list, const char *name)
{
	const bool has_lines = path_is_listed(&watch_list->monitor.setup.config->line_paths, name);
	struct stat status;

	if (*name != '/' || (stat(name, &status) == 0 && S_ISDIR(status.st_mode))) {
		struct watch_target *target = restore_target(watch_list, *name == '/' ? "directory:" : "", name);

		if (target)
			target->settings.lines |= has_lines;
		return;
	}

	struct watched_path *watch = list_find_watch(watch_list, name) ?: list_restore_watch(watch_list, name);
	watch->named = true;
	watch->lines_by_config = has_lines;
}

static bool is_member(const char *stored)
{
	return *stored != '/' && strchr(stored, '\n');
}

/* So that a service's files are armed before it starts. Its target may have been taken out of profd.conf. */
static void restore_member(struct watch_list *watch_list, const char *stored)
{
	CLEANUP(freep) char *name = xstrndup(stored, strcspn(stored, "\n"));
	struct watch_target *target = list_find_target(watch_list, name);
	const char *path = stored + strlen(name) + 1;

	if (!target) {
		list_note(watch_list, stored, WATCH_REMOVED, &(struct watch_settings){ 0 });
		return;
	}
	if (*path == CONTAINED_MARK) {
		vec_push(&target->contained_paths, xstrdup(path + 1));
		return;
	}
	vec_push(&target->paths, xstrdup(path));
	if (!list_find_watch(watch_list, path))
		list_restore_watch(watch_list, path);
}

static int resume(struct watch_list *watch_list, struct error *err)
{
	CLEANUP(strings_clear) struct strings paths = { 0 };
	struct seen_starts *starts = &watch_list->monitor.context.holders.starts;
	const struct watch_config *config = watch_list->monitor.setup.config;

	store_begin(watch_list->store, STORE_READ);
	store_list_watches(watch_list->store, &paths);
	store_read_seen_starts(watch_list->store, starts);
	if (store_end(watch_list->store, err) < 0)
		return err->code;
	vec_each(path, &config->paths)
		vec_push(&paths, xstrdup(*path));
	vec_each(path, &config->line_paths)
		vec_push(&paths, xstrdup(*path));
	take_turn(watch_list);
	watch_list->monitor.journal.starts = starts;
	vec_each(unit, &config->units)
		restore_target(watch_list, "unit:", *unit);
	vec_each(name, &config->containers)
		restore_target(watch_list, "container:", *name);
	vec_each(name, &config->images)
		restore_target(watch_list, "image:", *name);
	vec_each(cgroup, &config->cgroups)
		restore_target(watch_list, "cgroup:", *cgroup);
	vec_each(path, &paths)
		if (!is_member(*path))
			restore_named(watch_list, *path);
	vec_each(path, &paths)
		if (is_member(*path))
			restore_member(watch_list, *path);
	list_follow_all(watch_list, true);
	end_turn(watch_list);
	return 0;
}

int watch_list_start(struct watch_list *watch_list, struct error *err)
{
	if (watch_list->monitor.setup.lasts && resume(watch_list, err) < 0)
		return err->code;

	int r = -pthread_create(&watch_list->follower, NULL, list_follower_main, watch_list);
	watch_list->following = r == 0;
	return r < 0 ? error_set(err, r, "cannot start a thread: %m") : 0;
}

void watch_list_stop(struct watch_list *watch_list)
{
	if (watch_list)
		monitor_stop(&watch_list->monitor);
}

void watch_list_free(struct watch_list *watch_list)
{
	if (!watch_list)
		return;
	watch_list_stop(watch_list);
	if (watch_list->following)
		pthread_join(watch_list->follower, NULL);
	contained_clear(&watch_list->contained);
	take_turn(watch_list);
	while (watch_list->watches.count)
		list_remove_watch(watch_list, watch_list->watches.items[0]);
	end_turn(watch_list);
	inspector_observe(collector_inspector(watch_list->monitor.setup.collector), NULL, NULL);
	inspector_wait(collector_inspector(watch_list->monitor.setup.collector));
	monitor_clear(&watch_list->monitor);
	vec_each(target, &watch_list->targets)
		watch_target_free(*target);
	vec_clear(&watch_list->targets);
	vec_clear(&watch_list->watches);
	free(watch_list);
}

int watch_list_check_stored(struct watch_list *watch_list, struct error *err)
{
	if (!watch_list)
		return 0;
	lock(watch_list);

	const int r = watch_list->monitor.journal.failure.code;
	if (r < 0)
		*err = watch_list->monitor.journal.failure;
	unlock(watch_list);
	return r;
}
