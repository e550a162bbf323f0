#include "worker/select/selection.h"

#include <math.h>

#include "analysis/binary/jit/name_table.h"
#include "collector/live/sampler/burst.h"
#include "common/base/text/quantity.h"
#include "store/catalog.h"
#include "store/merge/imports.h"
#include "worker/files.h"
#include "worker/select/current_build.h"
#include "worker/symbols/symbols.h"

/* About a minute of a program's run. Fewer bursts may all fall into one of its phases. */
#define ENOUGH_BURSTS 30

void json_put_samples_in(json_t *object, const uint64_t samples[BINARY_KINDS])
{
	for (enum binary_kind kind = 0; kind < BINARY_KINDS; kind++)
		json_put(object, kind == BINARY_FILE ? "attributed" : binary_kind_name(kind),
			 json_count(samples[kind]));
}

void json_put_tallies(json_t *object, const uint64_t tallies[TALLIES])
{
	for (enum tally tally = 0; tally < TALLIES; tally++)
		json_put(object, tally_name(tally), json_count(tallies[tally]));
}

static struct cpu_use cpu_use_of(const struct basis *basis, double fraction)
{
	const double seconds = basis->cpu_seconds > 0 ? basis->cpu_seconds * fraction : -1;

	return (struct cpu_use){ seconds,
				 seconds >= 0 && basis->period.seconds > 0 ? seconds / basis->period.seconds : -1 };
}

struct cpu_use selection_cpu(const struct selection *selection, double weight)
{
	return cpu_use_of(&selection->basis, selection->weight > 0 ? weight / selection->weight : 0);
}

void json_put_cpu(json_t *object, struct cpu_use use)
{
	json_put(object, "cpu_seconds", use.seconds < 0 ? json_null() : json_real(round(use.seconds * 1e6) / 1e6));
	json_put(object, "cores", use.cores < 0 ? json_null() : json_real(round(use.cores * 1e6) / 1e6));
}

/* A clock's periods are nanoseconds, if they are known. Cycles pass only while a CPU is busy, so their rate tells. */
static void measure_cpu(struct selection *selection)
{
	struct basis *basis = &selection->basis;
	const bool is_clock = starts_with(basis->event, "cpu-clock") || starts_with(basis->event, "task-clock");
	const char *cycles = strstr(basis->event, "cycles");

	if (is_clock && selection->weight > (double)basis->samples) {
		basis->cpu_seconds = selection->weight / 1e9;
	} else if (is_clock || (cycles && strchr(":/", cycles[strlen("cycles")]) && !strstr(basis->event, "stall"))) {
		basis->cpu_seconds = basis->period.paced_seconds;
		basis->cpu_is_estimated = basis->cpu_seconds > 0;
	}
}

json_t *json_basis(const struct basis *basis)
{
	const struct sampled_period *period = &basis->period;
	json_t *object = json_pack("{so ss so}", "event", json_text(basis->event), "mode",
				   basis->has_branches ? "branches" : "ip", "samples", json_count(basis->samples));

	json_put_samples_in(object, basis->samples_in);
	json_put(object, "since", period->is_dated ? json_time(period->since_ns) : json_null());
	json_put(object, "until", period->is_dated ? json_time(period->until_ns) : json_null());
	json_put(object, "seconds", json_real(period->seconds));
	json_put(object, "frequency_hz", json_count(period->frequency_hz));
	json_put_cpu(object, cpu_use_of(basis, 1));
	json_put(object, "cpu_estimated", json_boolean(basis->cpu_is_estimated));
	json_put_tallies(object, period->tallies);
	return object;
}

/* A window is taken whole, so the samples may reach well beyond the period that was asked for. */
static void warn_of_overhang(struct query *query, const struct selection *selection)
{
	const int64_t since_ns = selection->basis.period.since_ns, until_ns = selection->basis.period.until_ns;
	const struct store_filter *asked = &selection->filter;

	if (!selection->basis.period.is_dated)
		return;

	int64_t overhang_ns =
		MAX(asked->since_ns - since_ns, 0) + (asked->until_ns ? MAX(until_ns - asked->until_ns, 0) : 0);
	if (overhang_ns > MAX(NS_PER_SECOND, (until_ns - since_ns) / 10))
		query_warn(query, "samples are stored in windows that cannot be split, so this covers %s to %s",
			   format_time(since_ns).text, format_time(until_ns).text);
}

/* The wrong clock may be the reader's own. */
static void warn_of_future(struct query *query, const struct selection *selection)
{
	struct store_filter later = selection->filter;

	later.since_ns = later.future_ns;
	later.future_ns = 0;
	if (later.since_ns && store_has_counts(query->store, &later))
		query_warn(query, "samples that are dated in the future are left out; a later --until takes them in");
}

void selection_warn_of_periods(struct query *query, const struct selection *selection)
{
	const uint64_t samples = selection->binaries.assumed.samples;

	if (samples)
		query_warn(query,
			   "%s of the samples were imported without a period, and are weighted by the mean period of "
			   "the others",
			   format_count(samples).text);
}

int selection_choose(struct query *query, const struct selector *selector, struct selection *selection,
		     struct error *err)
{
	*selection = (struct selection){ .query = query, .store = query->store };
	if (selector_resolve(query, selector, &selection->filter, err) < 0)
		return err->code;
	return selector_choose_event(query, &selection->filter, &selection->basis, err);
}

void selection_read(struct selection *selection)
{
	struct query *query = selection->query;
	struct basis *basis = &selection->basis;

	store_read_binaries(query->store, &selection->filter, &selection->binaries);
	selection->filter.assumed = selection->binaries.assumed;
	selection_warn_of_periods(query, selection);
	vec_each(binary, &selection->binaries) {
		basis->samples_in[binary->kind] = count_add(basis->samples_in[binary->kind], binary->totals[COUNT_IP]);
		basis->samples = count_add(basis->samples, binary->totals[COUNT_IP]);
		selection->weight += binary->weights[COUNT_IP];
		if (binary->executable)
			binaries_put_first(&selection->binaries, binary);
	}
	warn_of_future(query, selection);
	selection->windows = store_read_window_uses(query->store, &selection->filter);
	store_find_idle_time(query->store, &selection->filter, selection->idle_rule, &selection->windows);
	basis->period = store_sum_period(query->store, &selection->filter, &selection->windows);
	measure_cpu(selection);
	warn_of_overhang(query, selection);
}

int selection_of(struct query *query, const struct selector *selector, struct selection *selection, struct error *err)
{
	if (selection_choose(query, selector, selection, err) < 0)
		return err->code;
	selection_read(selection);
	return 0;
}

int selection_resolve(struct query *query, json_t *result, struct selection *ret, struct error *err)
{
	CLEANUP(selector_clear) struct selector selector = { 0 };

	if (selector_parse(query, &selector, err) < 0 || selection_of(query, &selector, ret, err) < 0)
		return err->code;
	json_put(result, "basis", json_basis(&ret->basis));
	return 0;
}

void selection_clear(struct selection *selection)
{
	stored_binaries_clear(&selection->binaries);
	window_uses_clear(&selection->windows);
	free(TAKE(selection->basis.event));
}

/* A recording's binary may have turned up since it was imported. Its names then serve this one answer. */
static struct layout *supplied_layout(struct query *query, const struct stored_binary *binary)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	struct layout *layout = NULL;
	enum name_source names;
	struct error err;

	if (binary->kind != BINARY_FILE || !identity_is_provisional(binary->identity))
		return layout_new();
	if (files_open_binary(query, binary, &file, &err) == 0 &&
	    elf_file_read_layout(file, &layout, &names, &err) == 0)
		return layout;
	if ((layout = symbols_recorded_layout(query, binary)))
		return layout;
	if (json_object_get(query->params, "binary"))
		query_warn(query, "no names: %s", err.message);
	return layout_new();
}

/* --binary may name an unstripped copy of what was sampled, and --symfs may hold one. NULL if neither does. */
static struct layout *unstripped_layout(const struct selection *selection, const struct stored_binary *binary)
{
	struct query *query = selection->query;

	if (binary->kind != BINARY_FILE || store_layout_names(selection->store, binary->id) >= NAMES_SYMTAB)
		return NULL;

	CLEANUP(offer_clear) struct offer given = files_ask(&query->client, json_pack("{ss}", "want", "named"));
	CLEANUP(elf_file_freep) struct elf_file *named = offer_open(&given, 0), *file = NULL;
	struct layout *layout = NULL;
	enum name_source names;
	struct error err;

	if (((selection->filter.binary_id && named && elf_file_has_symtab(named)) ||
	     json_get_bool(given.reply, "has_symfs")) &&
	    files_open_binary(query, binary, &file, &err) == 0 &&
	    elf_file_read_layout(file, &layout, &names, &err) == 0 && names < NAMES_SYMTAB)
		layout_free(TAKE(layout));
	return layout;
}

/* Whether the ranges come from so few bursts that the IP samples, which cover the whole run, tell more. */
static bool ranges_are_too_brief(const struct selection *selection, const struct stored_binary *binary,
				 const struct store_filter *filter)
{
	if (selection->needs_ranges || !binary->totals[COUNT_IP] || !binary->totals[COUNT_RANGE])
		return false;

	const struct range_cover cover = store_read_range_cover(selection->store, filter);

	return cover.in_bursts > cover.throughout &&
	       cover.bursts + cover.throughout_seconds * NS_PER_SECOND / BURST_NS < ENOUGH_BURSTS;
}

int selection_load_layout(const struct selection *selection, const struct stored_binary *binary, struct loaded *loaded,
			  struct error *err)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	store_read_layout(selection->store, binary->id, &encoded);
	if (!encoded.count)
		loaded->layout = supplied_layout(selection->query, binary);
	else if (!(loaded->layout = unstripped_layout(selection, binary)) &&
		 layout_decode(encoded.items, encoded.count, &loaded->layout, err) < 0)
		return error_prefix(err, "the stored function table of %s", binary->path);
	loaded->binary = binary;
	return 0;
}

int selection_load(const struct selection *selection, const struct stored_binary *binary, struct loaded *loaded,
		   struct error *err)
{
	struct store_filter filter = selection->filter;

	if (selection_load_layout(selection, binary, loaded, err) < 0)
		return err->code;
	filter.binary_id = binary->id;

	const bool samples_only = ranges_are_too_brief(selection, binary, &filter);
	for (enum count_kind kind = COUNT_RANGE; kind < COUNT_KINDS; kind++)
		filter.unwanted[kind] |= samples_only;
	store_read_profile(selection->store, &filter, &loaded->profile);
	loaded->profile.samples_only = samples_only;
	layout_translate(loaded->layout, &loaded->profile);
	if (stored_binary_is_jit(binary))
		name_table_fold(loaded->layout, &loaded->profile.kinds[COUNT_IP]);
	return store_check(selection->store, err);
}

void loaded_clear(struct loaded *loaded)
{
	profile_clear(&loaded->profile);
	layout_free(loaded->layout);
	elf_file_free(loaded->file);
}

json_t *selection_describe(const struct selection *selection, const struct stored_binary *binary)
{
	json_t *object = json_pack("{so so so so ss sb so so}", "path", json_text(binary->path), "build",
				   json_text(binary->build), "build_id", json_text(binary->build_id), "identity",
				   json_text(binary->identity), "kind", binary_kind_name(binary->kind), "identified",
				   binary->identified, "samples", json_count(binary->totals[COUNT_IP]), "share",
				   json_percent(binary->weights[COUNT_IP], selection->weight));

	json_put_cpu(object, selection_cpu(selection, binary->weights[COUNT_IP]));
	return object;
}

bool selection_period_differs(const struct selection *selection, double weight, uint64_t samples)
{
	double expected = selection->weight * (double)samples / (double)MAX(selection->basis.samples, 1);

	return fabs(weight - expected) > expected / 100;
}
