#include "worker/select/current_build.h"

#include "common/base/compare.h"
#include "common/base/map.h"
#include "common/base/text/text.h"
#include "store/evidence/evidence.h"
#include "store/origins.h"
#include "worker/files.h"
#include "worker/select/machines.h"
#include "worker/select/same_program.h"

#define MAX_LISTED 6
/* A host that builds software has thousands of unrelated programs called a.out, and each pair would be compared. */
#define MAX_NAMESAKES_COMPARED 16

struct build {
	struct stored_binary *binary;
	size_t position;		/* among the binaries as they came */
	size_t program;			/* the position of its program's first build */
	const char *name;		/* of its file */
	size_t name_length;		/* of the part that all the builds of a program have in common */
	size_t watch_rank;		/* 1 for the build that was watched last; 0 if it is not watched */
	int64_t sampled_ns, started_ns; /* the latest of all its runs; 0 without counts */
	struct last_runs runs;		/* its part of the ranking's */
	bool running, running_elsewhere;
	size_t hosts_lost; /* on which another build has taken over */
};

DEFINE_VEC(build_list, struct build)

struct ranking {
	struct query *query;
	const struct store_filter *filter;
	struct build_list builds;
	struct machines machines;
	struct last_runs runs; /* by binary, one for each machine */
};

static void ranking_clear(struct ranking *ranking)
{
	build_list_clear(&ranking->builds);
	machines_clear(&ranking->machines);
	last_runs_clear(&ranking->runs);
}

static void read_watch_ranks(struct ranking *ranking)
{
	CLEANUP(row_ids_clear)
	struct row_ids ids = ranking->query->wants_evidence
				     ? store_observed_binaries(ranking->query->store, ranking->filter)
				     : (struct row_ids){ 0 };
	CLEANUP(map_clear) struct map by_id = { 0 };

	vec_each(build, &ranking->builds)
		map_put(&by_id, (uint64_t)build->binary->id, build);
	for (size_t i = 0; i < ids.count; i++) {
		struct build *build = map_get(&by_id, (uint64_t)ids.items[i]);

		if (build)
			build->watch_rank = i + 1;
	}
}

/* Joins the runs by machine, and gives each build its own. */
static void assign_runs(struct ranking *ranking)
{
	ranking->machines = machines_read(ranking->query);
	machines_join_runs(&ranking->machines, &ranking->runs);
	vec_each(build, &ranking->builds) {
		size_t at = vec_upper_bound(&ranking->runs, binary_id, build->binary->id);

		for (; at && ranking->runs.items[at - 1].binary_id == build->binary->id; build->runs.count++)
			build->runs.items = &ranking->runs.items[--at];
	}
}

/* A build still runs if no other was sampled after it on one of its hosts, unless that host has long been silent. */
static void find_running(const struct build_list *builds)
{
	CLEANUP(map_clear) struct map last_on_host = { 0 };
	int64_t last_ns = 0;

	vec_each(build, builds) {
		vec_each(run, &build->runs) {
			const struct last_run *last = map_get(&last_on_host, (uint64_t)run->origin_id);

			if (!last || last->sampled_ns < run->sampled_ns)
				map_put(&last_on_host, (uint64_t)run->origin_id, run);
			build->sampled_ns = MAX(build->sampled_ns, MAX(run->sampled_ns, 1));
			build->started_ns = MAX(build->started_ns, run->started_ns);
			last_ns = MAX(last_ns, run->sampled_ns);
		}
	}
	vec_each(build, builds) {
		vec_each(run, &build->runs) {
			const struct last_run *last = map_get(&last_on_host, (uint64_t)run->origin_id);

			build->hosts_lost += run->sampled_ns < last->sampled_ns;
			if (run->sampled_ns == last->sampled_ns && run->sampled_ns >= last_ns - NS_PER_DAY) {
				build->running = true;
				build->running_elsewhere |= run->origin_id != THIS_MACHINE;
			}
		}
	}
}

static int compare_latest_first(const void *left, const void *right)
{
	const struct build *a = left, *b = right;

	if (a->running != b->running)
		return COMPARE(b->running, a->running);
	/* A host that lags behind a deploy may well have started the old build last. */
	if (a->running && a->hosts_lost != b->hosts_lost)
		return COMPARE(a->hosts_lost, b->hosts_lost);
	if (a->running && a->started_ns != b->started_ns)
		return COMPARE(b->started_ns, a->started_ns);
	if (a->sampled_ns != b->sampled_ns)
		return COMPARE(b->sampled_ns, a->sampled_ns);
	if (!a->sampled_ns)
		return COMPARE(a->position, b->position);
	return COMPARE(b->binary->added_ns, a->binary->added_ns) ?: strcmp(a->binary->identity, b->binary->identity);
}

/*
 * A watch sees each deploy, even of a build that has no samples, so the build that was watched last is preferred. It
 * loses only to one that was added later, or that ran later from another path.
 */
static struct build *prefer_watched(const struct build_list *builds, struct build *latest)
{
	struct build *watched = NULL;
	int64_t newest_ns = 0;

	vec_each(build, builds) {
		if (build->watch_rank && (!watched || build->watch_rank < watched->watch_rank))
			watched = build;
		if (build->sampled_ns || !latest->sampled_ns)
			newest_ns = MAX(newest_ns, build->binary->added_ns);
	}
	if (!watched)
		return latest;
	if (latest->watch_rank)
		return !watched->sampled_ns || watched->running || streq(watched->binary->path, latest->binary->path)
			       ? watched
			       : latest;
	return watched->binary->added_ns >= newest_ns && !watched->sampled_ns ? watched : latest;
}

static bool is_watched_only_here(const struct ranking *ranking, const struct build *build)
{
	CLEANUP(row_ids_clear)
	struct row_ids ids = store_evidence_origins(ranking->query->store, ranking->filter, build->binary->id);

	for (size_t i = 0; i < ids.count; i++)
		if (machine_of(&ranking->machines, ids.items[i]) != THIS_MACHINE)
			return false;
	return ids.count;
}

/* The file that is installed here today can only show which build is current on this machine, and now. */
static bool is_here_and_now(const struct ranking *ranking, const struct build *build)
{
	bool ran_here = false;

	if (ranking->filter->until_ns && ranking->filter->until_ns <= clock_wall_ns())
		return false;
	vec_each(run, &build->runs)
		ran_here |= run->origin_id == THIS_MACHINE;
	return build->runs.count ? ran_here && !build->running_elsewhere : is_watched_only_here(ranking, build);
}

/* The file that is now where the selected processes ran a build, unless the user gave a path. */
static struct elf_file *open_installed(const struct ranking *ranking, const struct build *build, const char *path)
{
	if (!is_here_and_now(ranking, build))
		return NULL;
	if (path || !build->sampled_ns)
		return files_open_path(ranking->query, path ?: build->binary->path);

	CLEANUP(freep) char *run_path = store_read_run_path(ranking->query->store, ranking->filter, build->binary->id);

	return run_path ? files_open_path(ranking->query, run_path) : NULL;
}

static struct build *prefer_installed(const struct ranking *ranking, const struct build_list *builds,
				      struct build *latest, const char *path)
{
	CLEANUP(elf_file_freep) struct elf_file *file = open_installed(ranking, latest, path);

	vec_each(build, builds)
		if (file && build != latest && (build->sampled_ns || build->watch_rank) &&
		    files_is_build(file, build->binary) && !files_is_build(file, latest->binary))
			return build;
	return latest;
}

/* Sorts the builds of one program, the current one first. */
static void sort_builds(const struct ranking *ranking, struct build_list *builds, const char *path)
{
	find_running(builds);
	vec_sort(builds, compare_latest_first);

	struct build *latest = prefer_watched(builds, builds->items);
	struct build *current = prefer_installed(ranking, builds, latest, path);
	const struct build moved = *current;

	memmove(builds->items + 1, builds->items, (size_t)(current - builds->items) * sizeof(moved));
	builds->items[0] = moved;
}

static void list_builds(struct ranking *ranking, struct stored_binaries *binaries)
{
	vec_each(binary, binaries) {
		const size_t position = (size_t)(binary - binaries->items);

		vec_push(&ranking->builds, { .binary = binary, .position = position, .program = position });
	}
}

/* Puts the binaries into the order of the builds, which must not be used afterwards. */
static void apply_order(const struct build_list *builds, struct stored_binaries *binaries)
{
	struct stored_binaries ordered = { 0 };

	vec_each(build, builds)
		vec_push(&ordered, *build->binary);
	vec_clear(binaries);
	*binaries = ordered;
}

static struct stored_binaries take_replaced(struct stored_binaries *binaries)
{
	struct stored_binaries replaced = { 0 };
	size_t kept = 0;

	vec_each(binary, binaries) {
		if (binary->replaced)
			vec_push(&replaced, *binary);
		else
			binaries->items[kept++] = *binary;
	}
	binaries->count = kept;
	return replaced;
}

void current_build_use_run_path(struct query *query, const struct store_filter *filter, struct stored_binary *binary)
{
	char *path = store_read_run_path(query->store, filter, binary->id);

	if (path) {
		free(binary->path);
		binary->path = path;
	}
}

/* What a build did at another path does not count if it also ran from the one that the user gave. */
static void read_runs_from(struct ranking *ranking, struct stored_binary *binary, const char *path)
{
	struct store *store = ranking->query->store;
	struct store_filter one = *ranking->filter;

	one.binary_id = binary->id;
	one.executable = path;
	if (path && !store_has_counts(store, &one))
		one.executable = NULL;
	store_read_last_runs(store, &one, &ranking->runs);
	current_build_use_run_path(ranking->query, &one, binary);
}

void current_build_choose(struct query *query, const struct store_filter *filter, const char *path,
			  struct stored_binaries *builds)
{
	CLEANUP(ranking_clear) struct ranking ranking = { query, filter };

	if (builds->count < 2)
		return;
	list_builds(&ranking, builds);
	read_watch_ranks(&ranking);
	vec_each(binary, builds)
		read_runs_from(&ranking, binary, path);
	assign_runs(&ranking);
	sort_builds(&ranking, &ranking.builds, path);
	for (struct build *build = ranking.builds.items + 1; build <= vec_last(&ranking.builds); build++) {
		build->binary->current_id = ranking.builds.items->binary->id;
		build->binary->replaced = ranking.runs.count && !build->sampled_ns;
	}
	apply_order(&ranking.builds, builds);

	struct stored_binaries without_counts = take_replaced(builds);
	stored_binaries_clear(&without_counts);
}

/* What is left of "app-v1.2", "app.bolted" or "libapp.so.3" without the part that a deploy may change. */
static size_t stem_length(const char *name)
{
	size_t length = strcspn(name, ".0123456789");

	if (length >= 2 && name[length] && name[length - 1] == 'v' && strchr("-_", name[length - 2]))
		length--;
	while (length && strchr("-_", name[length - 1]))
		length--;
	return length ?: strlen(name);
}

static int compare_names(const struct build *a, const struct build *b)
{
	return COMPARE(a->name_length, b->name_length) ?: memcmp(a->name, b->name, a->name_length);
}

static int compare_names_and_positions(const void *left, const void *right)
{
	const struct build *a = left, *b = right;

	return compare_names(a, b) ?: COMPARE(a->position, b->position);
}

/* Namesakes are of one program if they have the same path, or mostly the same functions. */
static void group_namesakes(struct store *store, const struct build_list *namesakes)
{
	struct {
		const struct build *build;
		struct name_set names;
	} firsts[MAX_NAMESAKES_COMPARED] = { 0 };
	CLEANUP(map_clear) struct map by_path = { 0 };
	bool has_first_names = false; /* they are read only once there is another path */
	size_t count = 0;

	vec_each(build, namesakes) {
		const char *path = build->binary->path;
		const struct build *same_path = map_put(&by_path, hash_text(path), build);

		if (same_path && streq(same_path->binary->path, path)) {
			build->program = same_path->program;
			continue;
		}

		struct name_set names = count ? name_set_read(store, build->binary->id) : (struct name_set){ 0 };

		if (count && !has_first_names)
			firsts[0].names = name_set_read(store, firsts[0].build->binary->id);
		has_first_names = count;
		for (size_t i = 0; i < count && build->program == build->position; i++)
			if (function_match_mostly(&names.matched, &firsts[i].names.matched))
				build->program = firsts[i].build->program;
		if (build->program == build->position && count < MAX_NAMESAKES_COMPARED) {
			firsts[count].build = build;
			firsts[count++].names = names;
		} else {
			name_set_clear(&names);
		}
	}
	while (count--)
		name_set_clear(&firsts[count].names);
}

DEFINE_COMPARE_2(compare_programs, struct build, program, position)

/* Leaves the builds of each program side by side. False if no program has several. */
static bool group_programs(struct ranking *ranking)
{
	const struct store_filter *filter = ranking->filter;
	/* Within one service a new file name is a deploy. On a whole host, gcc-12 and gcc-13 are both in use. */
	const bool one_service = filter_selects_processes(filter);
	struct build_list *builds = &ranking->builds;
	bool several = false;

	vec_each(build, builds) {
		build->name = text_basename(build->binary->path);
		if (build->binary->kind == BINARY_FILE && *build->binary->path != '[')
			build->name_length = one_service ? stem_length(build->name) : strlen(build->name);
	}
	vec_sort(builds, compare_names_and_positions);
	for (size_t first = 0, end = 0; first < builds->count; first = end) {
		while (end < builds->count && !compare_names(&builds->items[first], &builds->items[end]))
			end++;
		if (builds->items[first].name_length && end - first > 1)
			group_namesakes(ranking->query->store,
					&(struct build_list){ .items = builds->items + first, .count = end - first });
	}
	vec_each(build, builds)
		several |= build->program != build->position;
	vec_sort(builds, compare_programs);
	return several;
}

static void rank_program(const struct ranking *ranking, struct build_list *builds)
{
	sort_builds(ranking, builds, NULL);

	struct stored_binary *current = builds->items->binary;

	for (struct build *build = builds->items + 1; build <= vec_last(builds); build++) {
		current->executable |= build->binary->executable;
		build->binary->executable = false;
		build->binary->current_id = current->id;
		build->binary->replaced = !build->running;
	}
}

/* The store names an executable only if all the processes ran the same build. */
static void find_executable(const struct ranking *ranking)
{
	struct build *current = NULL, *found = NULL;

	vec_each(build, &ranking->builds) {
		if (build->binary->executable)
			return;
		if (!build->binary->current_id)
			current = build;
		vec_each(run, &build->runs) {
			if (run->is_program && found && found != current)
				return;
			if (run->is_program)
				found = current;
		}
	}
	/* Binaries without counts were chosen by their watches, and not by any process. */
	if (found && (found->binary->totals[COUNT_IP] || found->binary->totals[COUNT_RANGE]))
		found->binary->executable = true;
}

/* A current build moves to the position of its program's first build, and that one comes right after it. */
static int compare_places(const void *left, const void *right)
{
	const struct build *a = left, *b = right;

	return COMPARE(b->binary->executable, a->binary->executable)
		       ?: COMPARE(a->binary->current_id ? a->position : a->program,
				  b->binary->current_id ? b->position : b->program)
		       ?: COMPARE(a->binary->current_id, b->binary->current_id);
}

void current_builds_rank(struct query *query, const struct store_filter *filter, struct stored_binaries *binaries)
{
	CLEANUP(ranking_clear) struct ranking ranking = { query, filter };
	struct build_list *builds = &ranking.builds;

	vec_each(binary, binaries) {
		binary->current_id = 0;
		binary->replaced = false;
	}
	list_builds(&ranking, binaries);
	if (!group_programs(&ranking))
		return;
	read_watch_ranks(&ranking);
	store_read_last_runs(query->store, filter, &ranking.runs);
	assign_runs(&ranking);
	for (size_t first = 0, end = 0; first < builds->count; first = end) {
		while (end < builds->count && builds->items[end].program == builds->items[first].program)
			end++;
		if (end - first > 1)
			rank_program(&ranking,
				     &(struct build_list){ .items = builds->items + first, .count = end - first });
	}
	find_executable(&ranking);
	vec_sort(builds, compare_places);
	apply_order(builds, binaries);
}

void binaries_put_first(struct stored_binaries *binaries, struct stored_binary *binary)
{
	const struct stored_binary moved = *binary;

	memmove(binaries->items + 1, binaries->items, (size_t)(binary - binaries->items) * sizeof(moved));
	binaries->items[0] = moved;
}

char *current_build_list(const struct stored_binaries *builds)
{
	char *list = NULL;

	for (size_t i = 0; i < MIN(builds->count, MAX_LISTED); i++)
		text_append(&list, "%s%s (%s)", i ? ", " : "", builds->items[i].path,
			    *builds->items[i].build ? builds->items[i].build : "unread");
	if (builds->count > MAX_LISTED)
		text_append(&list, " and %zu more", builds->count - MAX_LISTED);
	return list;
}

void current_builds_drop_replaced(struct query *query, struct stored_binaries *binaries)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries replaced = take_replaced(binaries);
	CLEANUP(freep) char *list = current_build_list(&replaced);

	if (list)
		query_warn(query, "builds that have been replaced are left out: %s; --binary takes a build-id", list);
}

void current_build_warn(struct query *query, const struct stored_binaries *binaries,
			const struct stored_binary *current)
{
	struct stored_binaries borrowed = { 0 };

	vec_push(&borrowed, *current);
	vec_each(binary, binaries)
		if (binary->current_id == current->id)
			vec_push(&borrowed, *binary);

	CLEANUP(freep) char *list = current_build_list(&borrowed);

	if (borrowed.count > 1)
		query_warn(query,
			   "there are several builds, and this is the first, the current one: %s; --binary takes a "
			   "build-id",
			   list);
	vec_clear(&borrowed);
}
