#include "worker/select/selector.h"

#include <inttypes.h>

#include "analysis/binary/elf/internal.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/merge/imports.h"
#include "worker/files.h"
#include "worker/select/current_build.h"
#include "worker/select/processes.h"
#include "worker/select/same_program.h"

#define MAX_LISTED 6
#define MIN_ID_DIGITS 6
#define CODE_HASH_DIGITS 64

/* "a, b, c and 4 more". The caller frees it. */
static char *list_choices(const struct strings *choices)
{
	char *list = xstrdup("");

	for (size_t i = 0; i < MIN(choices->count, MAX_LISTED); i++)
		text_append(&list, "%s%s", i ? ", " : "", choices->items[i]);
	if (choices->count > MAX_LISTED)
		text_append(&list, " and %zu more", choices->count - MAX_LISTED);
	return list;
}

static char *list_events(const struct stored_events *events)
{
	CLEANUP(strings_clear) struct strings names = { 0 };

	vec_each(event, events)
		vec_push(&names, xstrdup(event->name));
	return list_choices(&names);
}

/* --binary may name a copy at a path that nothing ran from. A namesake of another build is refused. */
static int match_named_file(struct query *query, struct binary_matches *matches, struct error *err)
{
	CLEANUP(freep) char *hash = NULL;
	CLEANUP(elf_file_freep) struct elf_file *file = files_open_named(query);

	if (!file || elf_file_code_hash(file, &hash, err) < 0)
		return 0;

	const char *build_id = elf_file_build_id(file), *path = file->found_at;
	CLEANUP(freep) char *provisional = provisional_identity(build_id, "", "");
	CLEANUP(freep) char *identity = binary_identity(build_id, hash);
	const char *names[] = { identity, provisional, text_basename(path) };
	size_t tried = 0;

	while (tried < ARRAY_SIZE(names) && !matches->count)
		*matches = store_match_binaries(query->store, names[tried++]);

	const struct binary_match *namesake = tried == ARRAY_SIZE(names) && matches->count ? matches->items : NULL;
	if (namesake && (*namesake->build_id || *namesake->code_hash))
		return error_set(err, -ESTALE,
				 "%s (%s) is another build than the %s that was sampled (%s); supply that one", path,
				 *build_id ? build_id : hash, namesake->path,
				 *namesake->build_id ? namesake->build_id : namesake->code_hash);
	return 0;
}

/* "build-id:hash", each cut short, as reports print it where the build-id alone is not enough. */
static bool is_short_identity(const char *name, const struct binary_match *binary)
{
	const char *colon = strchr(name, ':'), *hash = binary->code_hash;

	return colon && strlen(colon + 1) < strlen(hash) && strncasecmp(hash, colon + 1, strlen(colon + 1)) == 0;
}

/* Any file can carry any build-id. If several binaries have the given id, nothing shows which one the user means. */
static int check_one_claimant(const char *name, const struct binary_matches *matches, struct error *err)
{
	size_t claimants = 0;

	vec_each(binary, matches) {
		const char *hash = binary->code_hash;

		/* A kernel has a shorter hash, and a new one after each boot. */
		claimants += strlen(hash) == CODE_HASH_DIGITS &&
			     (strncasecmp(binary->build_id, name, strlen(name)) == 0 ||
			      strncasecmp(hash, name, strlen(name)) == 0 || is_short_identity(name, binary));
	}
	if (claimants < 2 || strlen(name) < MIN_ID_DIGITS)
		return 0;

	CLEANUP(strings_clear) struct strings identities = { 0 };
	vec_each(binary, matches)
		vec_push(&identities, xasprintf("%s (%s)", binary->path, binary->identity));

	CLEANUP(freep) char *list = list_choices(&identities);
	return error_set(err, -ENOTUNIQ, "'%s' is ambiguous; give --binary the path or the whole identity: %s", name,
			 list);
}

static int select_binary(struct query *query, const char *name, struct store_filter *filter, struct error *err)
{
	if (!name)
		return 0;

	CLEANUP(binary_matches_clear) struct binary_matches all = store_match_binaries(query->store, name);
	if (!all.count && match_named_file(query, &all, err) < 0)
		return err->code;
	if (check_one_claimant(name, &all, err) < 0)
		return err->code;

	if (!all.count)
		return error_set(err, -ENOENT,
				 "no binary '%s' was sampled or watched; `profctl binaries` and `profctl watch` list "
				 "those that were",
				 name);

	CLEANUP(stored_binaries_clear) struct stored_binaries builds = { 0 };

	vec_each(match, &all)
		store_read_binary(query->store, match->id, &builds);
	current_build_choose(query, filter, name[0] == '/' ? name : NULL, &builds);

	CLEANUP(freep) char *list = current_build_list(&builds);
	/* Each release may have a directory of its own. */
	for (size_t i = 1; i < builds.count && name[0] != '/'; i++)
		if (!streq(builds.items->path, builds.items[i].path) &&
		    !binaries_resemble(query->store, builds.items->id, builds.items[i].id))
			return error_set(err, -ENOTUNIQ,
					 "'%s' is ambiguous: %s; give --binary the path or the build-id", name, list);
	current_build_warn(query, &builds, builds.items);
	filter->binary_id = builds.items->id;
	return 0;
}

static int get_time(const struct query *query, const char *name, int64_t *value, struct error *err)
{
	const char *text = NULL;

	if (query_get_text(query, name, &text, err) < 0)
		return err->code;
	if (text && parse_time(text, clock_wall_ns(), value, err) < 0)
		return error_prefix(err, "%s", name);
	if (text)
		*value = MAX(*value, 1); /* 0 would leave the period open */
	return 0;
}

static int select_named_event(struct query *query, const char *name, struct store_filter *filter, struct error *err)
{
	if (!name || (filter->event_id = store_find_event(query->store, name)))
		return 0;

	CLEANUP(stored_events_clear)
	struct stored_events events = store_read_events(query->store, &(struct store_filter){ 0 });
	CLEANUP(freep) char *list = list_events(&events);
	return error_set(err, -ENOENT, "there are no samples of the event '%s'; --event takes one of: %s", name,
			 *list ? list : "(none yet)");
}

static int check_host(struct query *query, const struct store_filter *filter, struct error *err)
{
	if (!filter->host)
		return 0;

	CLEANUP(strings_clear) struct strings hosts = store_match_hosts(query->store, filter->host);
	CLEANUP(freep) char *list = list_choices(&hosts);
	if (!hosts.count)
		return error_set(err, -ENOENT,
				 "there is no host '%s' in this database; `profctl hosts` lists those there are",
				 filter->host);
	if (hosts.count > 1)
		query_warn(query, "several hosts are named '%s', and this covers them all; --host also takes an id: %s",
			   filter->host, list);
	return 0;
}

int selector_parse(const struct query *query, struct selector *selector, struct error *err)
{
	if (query_get_text(query, "unit", &selector->unit, err) < 0 ||
	    query_get_text(query, "comm", &selector->comm, err) < 0 ||
	    get_time(query, "since", &selector->since_ns, err) < 0 ||
	    get_time(query, "until", &selector->until_ns, err) < 0)
		return err->code;
	if (selector->until_ns && selector->since_ns >= selector->until_ns)
		return error_set(err, -EUSAGE, "--since (%s) must be earlier than --until (%s)",
				 format_time(selector->since_ns).text, format_time(selector->until_ns).text);
	if (query_get_text(query, "host", &selector->host, err) < 0 ||
	    query_get_text(query, "event", &selector->event, err) < 0 ||
	    selector_parse_processes(query, selector, err) < 0)
		return err->code;
	return query_get_text(query, "binary", &selector->binary, err);
}

int selector_resolve(struct query *query, const struct selector *selector, struct store_filter *ret, struct error *err)
{
	struct store_filter filter = { .unit = selector->unit,
				       .comm = selector->comm,
				       .host = selector->host,
				       .since_ns = selector->since_ns,
				       .until_ns = selector->until_ns };

	if (filter.since_ns && !filter.until_ns && filter.since_ns <= clock_wall_ns())
		filter.future_ns = clock_wall_ns() + CLOCK_SKEW_NS;
	if ((selector->host || selector->pids.count || selector->unit || selector->comm || selector->cgroups.count ||
	     container_choice_is_made(&selector->containers)) &&
	    store_is_summed(query->store))
		return error_set(err, -EUSAGE,
				 "this database holds a server's sums, in which hosts and processes cannot be told "
				 "apart; give --host, --unit, --cgroup or --comm to `profctl fleet pull` instead");
	if (check_host(query, &filter, err) < 0 || select_named_event(query, selector->event, &filter, err) < 0 ||
	    selector_resolve_processes(query, selector, &filter, err) < 0 ||
	    select_binary(query, selector->binary, &filter, err) < 0)
		return err->code;
	*ret = filter;
	return 0;
}

int selector_read(struct query *query, struct store_filter *ret, struct error *err)
{
	CLEANUP(selector_clear) struct selector selector = { 0 };

	return selector_parse(query, &selector, err) < 0 ? err->code : selector_resolve(query, &selector, ret, err);
}

static int explain_no_samples(struct query *query, const struct store_filter *filter, struct error *err)
{
	struct store_filter any_time = *filter;

	if (json_is_false(json_object_get(json_object_get(query->daemon, "collector"), "sampling")))
		return error_set(err, -ENODATA, "no samples: sampling is off; `enabled` in [sampling] turns it on");
	any_time.since_ns = any_time.until_ns = any_time.future_ns = 0;

	const struct sampled_period period = store_read_period(query->store, &any_time);
	if (period.is_dated)
		return error_set(err, -ENODATA, "no samples in that period; there are some from %s to %s",
				 format_time(period.since_ns).text, format_time(period.until_ns).text);
	if (store_has_counts(query->store, &(struct store_filter){ 0 }))
		return error_set(err, -ENODATA,
				 "no samples match that selector; `profctl processes` and `profctl binaries` list what "
				 "has some");
	return error_set(err, -ENODATA, "no samples yet; %s",
			 json_object_get(query->daemon, "collector")
				 ? "they are taken only while a target uses CPU time, so give it work and ask again"
				 : "record something that uses CPU time, or for longer");
}

int selector_choose_event(struct query *query, struct store_filter *filter, struct basis *basis, struct error *err)
{
	CLEANUP(stored_events_clear) struct stored_events events = store_read_events(query->store, filter);
	const struct stored_event *event = events.items;

	if (!event)
		return explain_no_samples(query, filter, err);
	if (events.count > 1) {
		CLEANUP(freep) char *list = list_events(&events);

		query_warn(query, "this is %s, the most sampled event; --event chooses among: %s", event->name, list);
	}
	filter->event_id = event->id;
	basis->event = xstrdup(event->name);
	basis->has_branches = event->has_branches;
	return 0;
}
