#include "worker/diff/sides.h"

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"

#define REVERSED_BASE "--base-since must be earlier than --base-until"
#define FORMS                                                                                                          \
	"compare periods with `diff --since 1h`, builds with `diff --binary NAME`, or hosts with `diff --host A "      \
	"--base-host B`"

static const char *const base_keys[] = { "pid",	  "unit",  "cgroup",	"comm",	 "binary", "host",
					 "since", "until", "container", "image", "pod",	   "namespace" };

static bool names_processes(const struct selector *selector)
{
	return selector->pids.count || selector->cgroups.count || selector->unit || selector->comm ||
	       container_choice_is_made(&selector->containers);
}

static bool is_empty(const struct selector *base)
{
	return !names_processes(base) && !base->binary && !base->host && !base->since_ns && !base->until_ns;
}

static bool is_reversed(const struct selector *selector)
{
	return selector->until_ns && selector->since_ns >= selector->until_ns;
}

/* Fills in the ends of the periods that the request leaves open. */
static void choose_periods(struct selector *after, struct selector *base)
{
	const int64_t now_ns = clock_wall_ns(), since_ns = after->since_ns, until_ns = after->until_ns;

	if (since_ns && !base->until_ns && (is_empty(base) || (base->since_ns && base->since_ns < since_ns)))
		base->until_ns = since_ns;
	if (base->until_ns && since_ns && !base->since_ns)
		base->since_ns = MAX(base->until_ns - MAX((until_ns ?: now_ns) - since_ns, 1), 1);
	if (base->until_ns && !since_ns && (!until_ns || base->until_ns < until_ns))
		after->since_ns = base->until_ns;
	/* A base that comes later must not inherit the other side's end. */
	if (until_ns && base->since_ns >= until_ns && !base->until_ns)
		base->until_ns = now_ns;
}

static const char *keep_name(struct diff_sides *sides, const char *name)
{
	vec_push(&sides->names, xstrdup(name));
	return *vec_last(&sides->names);
}

/* The build that was last sampled before this one: at one of its paths, or else under its file name. */
static int choose_previous_build(struct diff_sides *sides, struct error *err)
{
	struct query *query = sides->query;
	struct selector *after = &sides->selectors[AFTER];
	CLEANUP(stored_binaries_clear) struct stored_binaries current = { 0 };
	struct store_filter filter;

	if (selector_resolve(query, after, &filter, err) < 0)
		return err->code;
	store_read_binary(query->store, filter.binary_id, &current);

	CLEANUP(strings_clear) struct strings names = store_read_paths(query->store, filter.binary_id);
	CLEANUP(binary_matches_clear)
	struct binary_matches named = store_match_binaries(query->store, after->binary);

	vec_push(&names, xstrdup(text_basename(current.items->path)));
	vec_each(name, &names) {
		CLEANUP(binary_matches_clear) struct binary_matches builds = store_match_binaries(query->store, *name);
		/* Every other build is earlier than the current one, even if it was sampled later. */
		bool passed = named.count > 1;

		vec_each(build, &builds) {
			filter.binary_id = build->id;
			if (passed && filter.binary_id != current.items->id &&
			    store_has_counts(query->store, &filter)) {
				/* Both by identity, which spares the warning that there are several builds. */
				after->binary = keep_name(sides, current.items->identity);
				sides->base.binary = keep_name(sides, build->identity);
				return 0;
			}
			passed |= filter.binary_id == current.items->id;
		}
	}
	return error_set(err, -ENODATA,
			 "no earlier build of %s has samples; name another with --base-binary, or compare periods with "
			 "--since",
			 current.items->path);
}

static int parse_selectors(const struct query *query, struct selector *after, struct selector *base, struct error *err)
{
	const json_t *given = json_object_get(query->params, "base");
	size_t known = 0;

	for (size_t i = 0; i < ARRAY_SIZE(base_keys); i++)
		known += !!json_object_get(given, base_keys[i]);
	if (given && (!json_is_object(given) || json_object_size(given) != known))
		return error_set(err, -EUSAGE,
				 "base must be an object of: pid unit cgroup comm binary host since until container "
				 "image pod namespace");
	/* The base reads the clock first, so that its `until` of "1h" does not pass a `since` of "1h". */
	if (selector_parse(&(struct query){ .params = given }, base, err) < 0)
		return is_reversed(base) ? error_set(err, -EUSAGE, REVERSED_BASE)
					 : error_prefix(err, "the before side");
	if (selector_parse(query, after, err) < 0 || query_get_bool(query, "no_children", &after->no_children, err) < 0)
		return error_prefix(err, "the after side");
	return 0;
}

static int make_selectors(struct diff_sides *sides, struct error *err)
{
	struct selector *after = &sides->selectors[AFTER], *before = &sides->selectors[BEFORE], *base = &sides->base;
	bool binary_only = false;

	if (parse_selectors(sides->query, after, base, err) < 0 ||
	    query_get_bool(sides->query, "binary_only", &binary_only, err) < 0)
		return err->code;
	if (binary_only && !after->binary)
		return error_set(err, -EUSAGE, "--binary-only needs --binary");
	sides->whole = !binary_only;
	if (base->binary && !after->binary)
		return error_set(err, -EUSAGE,
				 "--base-binary needs --binary, which names the build to compare with it");
	choose_periods(after, base);
	if (is_empty(base) && !after->binary)
		return error_set(err, -EUSAGE, "nothing to compare: " FORMS);
	if (is_empty(base) && choose_previous_build(sides, err) < 0)
		return err->code;
	*before = names_processes(base) ? *base : *after;
	before->no_children = after->no_children;
	before->binary = base->binary ?: after->binary;
	before->host = base->host ?: after->host;
	before->since_ns = base->since_ns || base->until_ns ? base->since_ns : after->since_ns;
	before->until_ns = base->until_ns ?: after->until_ns;
	return is_reversed(before) ? error_set(err, -EUSAGE, REVERSED_BASE) : 0;
}

/* Narrows *name to what `other` selects too; false if that is nothing. `joint` may lead on to a narrower name. */
static bool intersect_names(const char **name, const char *other, char joint)
{
	if (!*name || !other) {
		*name = *name ?: other;
		return true;
	}

	const char *shorter = strlen(*name) < strlen(other) ? *name : other;
	size_t length = strlen(shorter);

	*name = shorter == other ? *name : other;
	return starts_with(*name, shorter) &&
	       (!(*name)[length] || (*name)[length] == joint || (length && shorter[length - 1] == joint));
}

/* One may be a name and the other an id. *found then holds the text that *host borrows. */
static bool intersect_hosts(struct store *store, const char **host, const char *other, struct strings *found)
{
	if (!*host || !other || streq(*host, other))
		return intersect_names(host, other, '\0');

	CLEANUP(strings_clear) struct strings others = store_match_hosts(store, other);

	*found = store_match_hosts(store, *host);
	vec_each(left, found) {
		vec_each(right, &others) {
			*host = *left;
			if (streq(*left, *right))
				return true;
		}
	}
	return false;
}

static bool intersect_ids(int64_t *id, int64_t other)
{
	*id = *id ?: other;
	return !other || *id == other;
}

/* The start of the first window with counts that both sides select. -1 if there is none. */
static int64_t first_shared(const struct diff_sides *sides)
{
	const struct store_filter *other = &sides->selections[AFTER].filter;
	struct store_filter both = sides->selections[BEFORE].filter;
	struct store *store = sides->selections[AFTER].store;
	CLEANUP(strings_clear) struct strings hosts = { 0 };

	if (!intersect_ids(&both.binary_id, other->binary_id) || !intersect_names(&both.comm, other->comm, '\0') ||
	    !intersect_names(&both.unit, other->unit, '.') || !intersect_names(&both.cgroup, other->cgroup, '/') ||
	    !intersect_hosts(store, &both.host, other->host, &hosts))
		return -1;
	both.processes_too = other->processes;
	/* These may cross. The filter then finds the windows that span the gap. */
	both.since_ns = MAX(both.since_ns, other->since_ns);
	both.until_ns = both.until_ns && other->until_ns ? MIN(both.until_ns, other->until_ns)
							 : MAX(both.until_ns, other->until_ns);

	CLEANUP(window_uses_clear) struct window_uses windows = store_read_window_uses(store, &both);
	int64_t first_ns = INT64_MAX;

	vec_each(window, &windows)
		first_ns = MIN(first_ns, window->start_ns);
	return windows.count ? first_ns : -1;
}

/* What a build costs is also in the libraries and the kernel that it calls. */
static void take_whole_processes(struct selection *selection)
{
	struct row_ids *ids = xcalloc(1, sizeof(*ids));
	struct store_filter lately = selection->filter;

	/* Earlier runs of a job show that it was idle, and not absent, when the period began. */
	lately.since_ns = MAX(lately.since_ns - NS_PER_DAY, 0);
	*ids = store_find_users_of_binary(selection->store, &lately);
	vec_push(&selection->query->id_lists, ids);
	selection->filter.processes = ids;
	selection->filter.binary_id = 0;
}

/* A side may be resolved more than once, and only the warnings of the last time hold. */
static int resolve_side(struct diff_sides *sides, enum side side, struct error *err)
{
	struct query *query = sides->query;
	struct selection *selection = &sides->selections[side];
	const json_t *daemon = query->daemon;

	/* What the daemon says of a running process is about the selector's own PID. */
	if (side == BEFORE && sides->base.pids.count)
		query->daemon = NULL;
	query->warnings = sides->warnings[side];
	json_array_clear(query->warnings);
	selection_clear(selection);

	int r = selection_choose(query, &sides->selectors[side], selection, err);

	query->daemon = daemon;
	if (r < 0)
		return error_prefix(err, "the %s side", side_name(side));
	sides->asked[side] = selection->filter;
	if (sides->whole && selection->filter.binary_id)
		take_whole_processes(selection);
	if (sides->base.binary || names_processes(&sides->base))
		selection->idle_rule = IDLE_IN_PROCESSES;
	selection_read(selection);
	return 0;
}

static int resolve_with_one_event(struct diff_sides *sides, struct error *err)
{
	if (resolve_side(sides, AFTER, err) < 0)
		return err->code;
	sides->selectors[BEFORE].event = sides->selectors[AFTER].event =
		keep_name(sides, sides->selections[AFTER].basis.event);
	if (resolve_side(sides, BEFORE, err) == 0)
		return 0;
	sides->selectors[BEFORE].event = NULL;
	if (resolve_side(sides, BEFORE, err) < 0)
		return err->code;
	return error_set(err, -ENODATA,
			 "the after side counts %s and the before side %s, and different events are never compared; "
			 "choose one that both have with --event",
			 sides->selections[AFTER].basis.event, sides->selections[BEFORE].basis.event);
}

static bool ends_first(const struct diff_sides *sides, enum side side)
{
	int64_t until_ns = sides->selections[side].filter.until_ns;

	return until_ns && until_ns <= sides->selections[!side].filter.since_ns;
}

/* A window cannot be split, so one that overlaps both periods counts only in the later period. */
static int keep_apart(struct diff_sides *sides, json_t *notes, struct error *err)
{
	enum side earlier = ends_first(sides, BEFORE) ? BEFORE : AFTER;
	int64_t shared_ns = first_shared(sides);

	if (shared_ns < 0)
		return 0;
	if (!ends_first(sides, earlier) && sides->whole &&
	    sides->asked[BEFORE].binary_id != sides->asked[AFTER].binary_id) {
		sides->whole = false;
		json_array_append_new(notes,
				      json_text("One process ran both binaries, so only their own code is compared."));
		return resolve_with_one_event(sides, err) < 0 ? err->code : 0;
	}
	if (!ends_first(sides, earlier))
		return error_set(err, -EUSAGE,
				 "the two sides overlap: both have the samples from %s; give them separate periods, or "
				 "each its own binary, host or process (--no-children parts a parent from its child)",
				 format_time(shared_ns).text);
	sides->selectors[earlier].until_ns = MAX(shared_ns, 1);
	if (is_reversed(&sides->selectors[earlier]) || resolve_side(sides, earlier, err) < 0 ||
	    first_shared(sides) >= 0)
		return error_set(
			err, -ENODATA,
			"the samples from %s on are stored in a window that reaches into both periods and cannot be "
			"split, which leaves the %s side none; choose periods that are longer or further apart",
			format_time(shared_ns).text, side_name(earlier));
	json_array_append_new(notes,
			      json_textf("The %s side ends at %s: a stored window that reaches into both periods "
					 "counts only in the later.",
					 side_name(earlier), format_time(shared_ns).text));
	return 0;
}

static bool has_kind(const struct selection *selection, enum count_kind kind)
{
	vec_each(binary, &selection->binaries)
		if (binary->totals[kind])
			return true;
	return false;
}

static int choose_kind(struct diff_sides *sides, struct error *err)
{
	static const enum count_kind kinds[] = { COUNT_IP, COUNT_RANGE };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		sides->kind = kinds[i];
		for (enum side side = 0; side < SIDES; side++)
			sides->selections[side].needs_ranges = kinds[i] == COUNT_RANGE;
		if (has_kind(&sides->selections[BEFORE], kinds[i]) && has_kind(&sides->selections[AFTER], kinds[i]))
			return 0;
	}
	return error_set(
		err, -ENODATA,
		"the sides have neither IP samples nor ranges of branch records in common, and different kinds "
		"of count are never compared; record both in the same way");
}

static void pass_warnings(const struct diff_sides *sides)
{
	json_auto_t *said = json_object();
	json_t *warning;
	size_t i;

	for (enum side side = 0; side < SIDES; side++) {
		json_array_foreach(sides->warnings[side], i, warning) {
			if (!json_object_get(said, json_string_value(warning)))
				query_warn(sides->query, "the %s side: %s", side_name(side),
					   json_string_value(warning));
			json_put(said, json_string_value(warning), json_true());
		}
	}
}

static json_t *describe_selector(const struct selector *selector)
{
	json_t *object = json_pack("{ss* ss* ss* ss* so* so*}", "binary", selector->binary, "unit", selector->unit,
				   "comm", selector->comm, "host", selector->host, "since",
				   selector->since_ns ? json_exact_time(selector->since_ns) : NULL, "until",
				   selector->until_ns ? json_exact_time(selector->until_ns) : NULL);

	vec_each(cgroup, &selector->cgroups)
		json_put_another(object, "cgroup", json_string(*cgroup));
	for (size_t i = 0; i < CONTAINER_LABELS; i++)
		if (selector->containers.labels[i])
			json_put(object, container_keys[i], json_text(selector->containers.labels[i]));
	vec_each(pid, &selector->pids)
		json_put_another(object, "pid", json_integer(*pid));
	if (selector->no_children)
		json_put(object, "no_children", json_true());
	json_put(object, "event", json_text(selector->event));
	return object;
}

int diff_sides_resolve(struct query *query, json_t *result, struct diff_sides *sides, struct error *err)
{
	json_auto_t *notes = json_array();
	json_t *warnings = query->warnings;

	sides->query = query;
	for (enum side side = 0; side < SIDES; side++)
		sides->warnings[side] = json_array();
	query->warnings = sides->warnings[AFTER];

	bool failed = make_selectors(sides, err) < 0 || resolve_with_one_event(sides, err) < 0 ||
		      keep_apart(sides, notes, err) < 0 || choose_kind(sides, err) < 0;

	query->warnings = warnings;
	if (failed)
		return err->code;
	for (enum side side = 0; side < SIDES; side++)
		json_put(result, side_name(side),
			 json_pack("{so so}", "selector", describe_selector(&sides->selectors[side]), "basis",
				   json_basis(&sides->selections[side].basis)));
	json_put(result, "source", json_text(sides->kind == COUNT_IP ? "ip" : "branches"));
	json_object_set(result, "notes", notes);
	pass_warnings(sides);
	return 0;
}

void diff_sides_clear(struct diff_sides *sides)
{
	selector_clear(&sides->base);
	selector_clear(&sides->selectors[AFTER]);
	strings_clear(&sides->names);
	for (enum side side = 0; side < SIDES; side++) {
		selection_clear(&sides->selections[side]);
		json_decref(TAKE(sides->warnings[side]));
	}
}
