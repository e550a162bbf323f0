#include "worker/annotate/choose.h"

#include "analysis/heat/function_heat.h"
#include "analysis/heat/heatmap.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "worker/select/current_build.h"
#include "worker/select/functions.h"

#define LISTED_CHOICES 5
#define LABEL_BYTES 70

struct search {
	const char *wanted;
	bool by_address;
	uint64_t address;
	enum count_kind kind;

	struct chosen_function chosen;
	double weight; /* of the chosen one */
	size_t matches;
	char choices[800];
	char **suggestion;
};

static void offer_match(struct search *search, const struct stored_binary *binary, const struct layout *layout,
			const struct function *function, double weight)
{
	if (search->weight > 0 && weight <= 0)
		return;
	if (search->weight <= 0 && weight > 0)
		search->matches = 0;
	search->chosen = (struct chosen_function){ binary, function->vaddr, !search->by_address && weight <= 0 };
	search->weight = weight;
	if (search->matches++ >= LISTED_CHOICES)
		return;

	CLEANUP(freep) char *label = layout_function_label(layout, function);
	size_t used = search->matches > 1 ? strlen(search->choices) : 0;
	size_t cut = strlen(label) > LABEL_BYTES ? strlen(label) - LABEL_BYTES : 0; /* overloads differ at the end */

	snprintf(search->choices + used, sizeof(search->choices) - used, "%s%s %s%s in %.40s%s%s%s", used ? "; " : "",
		 format_address(function->vaddr).text, cut ? "..." : "", label + cut, text_basename(binary->path),
		 *binary->build ? " (build " : "", binary->build, *binary->build ? ")" : "");
}

static void offer_hottest(struct search *search, const struct stored_binary *binary, const struct layout *layout,
			  const struct counts *counts)
{
	/* One of the two may be the heat outside any function. */
	CLEANUP(function_heats_clear) struct function_heats hottest = function_heat_hottest(layout, counts, 2);

	vec_each(heat, &hottest)
		if (heat->function && (!search->matches || heat->weight > search->weight)) {
			search->chosen = (struct chosen_function){ binary, heat->function->vaddr };
			search->weight = heat->weight;
			search->matches = 1;
		}
}

static int search_binary(struct search *search, const struct selection *selection, const struct stored_binary *binary,
			 struct error *err)
{
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };
	const struct counts *counts = &loaded.profile.kinds[search->kind];

	if (selection_load(selection, binary, &loaded, err) < 0)
		return err->code;
	if (!search->wanted) {
		offer_hottest(search, binary, loaded.layout, counts);
		return 0;
	}

	CLEANUP(function_list_clear) struct function_list found = { 0 };

	if (!search->by_address)
		found = functions_named(selection, &loaded, search->wanted);
	else if (layout_find_function(loaded.layout, search->address))
		vec_push(&found, layout_find_function(loaded.layout, search->address));
	vec_each(function, &found) {
		CLEANUP(freep) char *label = layout_function_label(loaded.layout, *function);

		/* Demangled, a cold part matches its parent's name, and it is shown with the parent anyway. */
		if (found.count > 1 && strstr(label, "[clone .cold") && !strstr(search->wanted, ".cold"))
			continue;

		struct counts own = counts_in_function(counts, *function);
		struct counts ranges = counts_in_function(&loaded.profile.kinds[COUNT_RANGE], *function);

		offer_match(search, binary, loaded.layout, *function, counts_weight(&own) + counts_weight(&ranges));
	}
	if (!search->matches && !*search->suggestion && !search->by_address)
		*search->suggestion = function_suggest(loaded.layout, counts, search->wanted);
	return 0;
}

static int explain_absence(const struct search *search, const struct selection *selection, struct error *err)
{
	const struct stored_binary *unseen = NULL;
	bool has_earlier = false;

	vec_each(binary, &selection->binaries) {
		has_earlier |= binary->current_id != 0;
		if (!unseen && binary->kind == BINARY_FILE && !binary->identified && !binary->current_id)
			unseen = binary;
	}

	CLEANUP(freep)
	char *hint =
		unseen ? xasprintf(". The file of %.200s was never seen; supply it with --binary PATH", unseen->path)
		       : xstrdup(has_earlier ? ". For an earlier build, give --binary its build-id" : "");

	if (!search->wanted)
		return error_set(err, -ENOENT, "no selected sample lies in a function of a program or library%s", hint);
	return error_set(
		err, -ENOENT,
		"no selected program or library has a function %s'%.300s'; %s`profctl top` lists the hot ones%s",
		search->by_address ? "at " : "", search->wanted, *search->suggestion ?: "", hint);
}

int annotate_choose(const struct selection *selection, const char *wanted, struct chosen_function *ret,
		    struct error *err)
{
	CLEANUP(freep) char *suggestion = NULL;
	struct search search = { .wanted = wanted,
				 .suggestion = &suggestion,
				 .by_address = wanted && starts_with(wanted, "0x"),
				 .kind = selection->basis.samples ? COUNT_IP : COUNT_RANGE };

	if (wanted && !*wanted)
		return error_set(err, -EUSAGE, "--function needs a name, or an address like 0x1a40");
	if (search.by_address && parse_address(wanted, &search.address, err) < 0)
		return error_prefix(err, "--function");
	vec_each(binary, &selection->binaries) {
		bool too_light = !wanted && search.matches && binary->weights[search.kind] <= search.weight;

		if (binary->kind == BINARY_FILE && !binary->current_id && !too_light &&
		    search_binary(&search, selection, binary, err) < 0)
			return err->code;
	}
	if (!search.matches)
		return explain_absence(&search, selection, err);
	if (search.matches > 1)
		return error_set(err, -ENOTUNIQ,
				 "'%.60s' is ambiguous: it fits %zu functions (%s%s); choose with --function ADDRESS "
				 "or --binary",
				 wanted, search.matches, search.choices,
				 search.matches > LISTED_CHOICES ? "; ..." : "");
	current_build_warn(selection->query, &selection->binaries, search.chosen.binary);
	*ret = search.chosen;
	return 0;
}
