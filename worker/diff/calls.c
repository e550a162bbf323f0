#include "worker/diff/calls.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/binary/symbol_name.h"
#include "analysis/diff/gain.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"
#include "worker/stacks/report.h"

/* A narrower box cannot be seen. */
#define MIN_DRAWN_SHARE 8e-5

/* Clones and cold parts have the number of their source function. */
static uint32_t function_number(struct diff_calls *calls, const char *program, const char *name)
{
	const char *clone = strstr(name, " [clone ");
	CLEANUP(freep) char *bare = xstrndup(name, clone ? (size_t)(clone - name) : strlen(name));
	CLEANUP(symbol_name_clear) struct symbol_name parsed = symbol_name_parse(bare);
	CLEANUP(freep) char *key = xasprintf("%zu %s%s", strlen(program), program, parsed.source);
	bool is_new;

	return (uint32_t)interned_number(&calls->numbers, key, strlen(key), &is_new);
}

/* Code without a name goes by that of its row in the table. */
static uint32_t frame_number(struct diff_calls *calls, const struct named_stacks *named,
			     const struct named_frame *frame, const struct program_names *programs)
{
	CLEANUP(freep) char *unnamed = xasprintf("fn_%" PRIx64, frame->vaddr);
	const char *name = *frame->binary && !frame->vaddr && *frame->name == '[' ? NO_FUNCTION : frame->name;

	vec_each(program, programs)
		if (*frame->binary && program->binary_id == named->stacks.binary_ids.items[frame->binary_at])
			return function_number(calls, program->path,
					       program->several_builds && streq(name, unnamed) ? UNNAMED_FUNCTIONS
											       : name);
	return function_number(calls, frame->binary, name);
}

/* Inlined frames are left out: the old build's file is often gone, and all that only one side showed would be new. */
int diff_calls_read(struct diff_calls *calls, const struct diff_sides *sides, const struct program_names *programs,
		    struct error *err)
{
	for (enum side side = 0; side < SIDES; side++) {
		const struct selection *selection = &sides->selections[side];
		struct side_calls *own = &calls->sides[side];

		if (selection_read_stacks(selection, STACKS_ENDING_IN_BINARY, NULL, &own->named.stacks, err) < 0 ||
		    symbolize(selection, false, &own->named, err) < 0)
			return err->code;
		own->tree = call_tree_of(&own->named);
		own->functions = xcalloc(own->named.frames.count + 1, sizeof(*own->functions));
		vec_each(frame, &own->named.frames)
			own->functions[frame - own->named.frames.items] =
				frame_number(calls, &own->named, frame, programs);
	}
	return 0;
}

void diff_calls_clear(struct diff_calls *calls)
{
	for (enum side side = 0; side < SIDES; side++) {
		named_stacks_clear(&calls->sides[side].named);
		call_tree_clear(&calls->sides[side].tree);
		free(TAKE(calls->sides[side].functions));
	}
	interned_clear(&calls->numbers);
}

/* To learn that malloc called _int_malloc helps nobody. */
static bool is_runtime(const struct named_frame *frame)
{
	static const char *const libraries[] = { "libc.so",    "libc-",	      "ld-",	     "libm.so",
						 "libpthread", "libgcc_s",    "libstdc++",   "libc++",
						 "[vdso]",     "libjemalloc", "libtcmalloc", "libmimalloc" };

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (starts_with(text_basename(frame->binary), libraries[i]))
			return true;
	return frame->kind == BINARY_KERNEL;
}

/* The nearest other function that is no part of the runtime, or else the nearest. NULL if the stack has none. */
static const struct call_node *caller_of(const struct side_calls *side, const struct call_node *node)
{
	const struct call_node *nearest = NULL;

	for (uint32_t at = node->parent; at != STACK_ROOT; at = side->tree.items[at].parent) {
		const struct call_node *above = &side->tree.items[at];
		const struct named_frame *frame = &side->named.frames.items[above->frame];

		if (!*frame->binary || side->functions[above->frame] == side->functions[node->frame])
			continue;
		if (!is_runtime(frame))
			return above;
		nearest = nearest ?: above;
	}
	return nearest;
}

/* The stacks that end in one function: all of them, or those under one caller. */
struct ending {
	double weights[SIDES];
	const struct named_frame *caller;
};

static struct ending *ending_at(struct map *endings, uint64_t key)
{
	if (!map_get(endings, key))
		map_put(endings, key, xcalloc(1, sizeof(struct ending)));
	return map_get(endings, key);
}

static void endings_clear(struct map *endings)
{
	map_each(slot, endings)
		free(slot->value);
	map_clear(endings);
}

/* IP samples are the more numerous, so they say what the function cost, and the stacks only divide that up. */
static double gain_under(const struct ending *part, const struct ending *all, const struct amount amounts[SIDES],
			 const struct diff_scale *scale)
{
	struct amount own[SIDES] = { amounts[BEFORE], amounts[AFTER] };

	for (enum side side = 0; side < SIDES; side++) {
		const enum side known = all->weights[side] > 0 ? side : AFTER;

		own[side].weight *= part->weights[known] / all->weights[known];
	}
	return diff_gain(own, scale);
}

void diff_calls_put_callers(struct diff_calls *calls, json_t *functions, const struct amount (*amounts)[SIDES])
{
	CLEANUP(endings_clear) struct map wholes = { 0 }, parts = { 0 };
	CLEANUP(map_clear) struct map wanted = { 0 }; /* an element of `amounts`, by the function's number */

	json_each_at(i, function, functions) {
		const char *name = json_get_text(function, "name");

		if (json_get_bool(function, "significant") && json_get_real(function, "gain") > 0) {
			const uint32_t number = function_number(calls, json_get_text(function, "binary"),
								streq(name, NO_SYMBOLS) ? NO_FUNCTION : name);

			/* Of namesakes, the one that gained more. */
			if (!map_get(&wanted, number))
				map_put(&wanted, number, (void *)amounts[i]);
		}
	}
	for (enum side side = 0; side < SIDES; side++) {
		const struct side_calls *own = &calls->sides[side];

		vec_each(node, &own->tree) {
			const uint64_t number = own->functions[node->frame];
			const struct call_node *caller =
				node->self_count && map_get(&wanted, number) ? caller_of(own, node) : NULL;

			if (!caller)
				continue;

			struct ending *part = ending_at(&parts, number << 32 | own->functions[caller->frame]);

			part->caller = &own->named.frames.items[caller->frame];
			part->weights[side] += node->self_weight;
			ending_at(&wholes, number)->weights[side] += node->self_weight;
		}
	}
	map_each(slot, &parts) {
		const struct ending *part = slot->value, *all = map_get(&wholes, slot->key >> 32);
		const struct amount(*own)[SIDES] = map_get(&wanted, slot->key >> 32);
		json_t *function = json_array_get(functions, (size_t)(own - amounts));

		/* Without stacks from before, a caller is known only of what has mostly been gained. */
		if (part->weights[AFTER] <= 0 ||
		    (all->weights[BEFORE] <= 0 &&
		     2 * diff_rate(*own, calls->scale, BEFORE) > diff_rate(*own, calls->scale, AFTER)))
			continue;

		const double gain = round(gain_under(part, all, *own, calls->scale) * 1e4) / 1e4;

		if (gain > json_get_real(json_object_get(function, "caller"), "gain"))
			json_put(function, "caller",
				 json_pack("{so so sf}", "name", json_text(part->caller->name), "binary",
					   json_text(part->caller->binary), "gain", gain));
	}
}

int diff_calls_put_tree(const struct diff_calls *calls, const struct diff_sides *sides, json_t *result,
			struct error *err)
{
	const struct side_calls *after = &calls->sides[AFTER];
	const size_t most = calls->sides[BEFORE].tree.count + after->tree.count + 1;
	CLEANUP(freep) struct amount(*amounts)[SIDES] = xcalloc(most, sizeof(*amounts)); /* by path */
	CLEANUP(freep) uint32_t *paths = xcalloc(most, sizeof(*paths)); /* by node, of one side after the other */
	CLEANUP(interned_clear) struct interned numbers = { 0 };
	struct diff_scale scale = *calls->scale;

	for (enum side side = 0; side < SIDES; side++) {
		const struct side_calls *own = &calls->sides[side];

		if (own->tree.weight <= 0) {
			stacks_explain_absence(err);
			return error_prefix(err, "the %s side", side_name(side));
		}
		scale.wholes[side].count = own->tree.samples;
		vec_each(node, &own->tree) {
			const uint32_t key[] = { node->parent == STACK_ROOT ? STACK_ROOT : paths[node->parent],
						 own->functions[node->frame] };
			bool is_new;
			const uint64_t path = interned_number(&numbers, key, sizeof(key), &is_new);

			paths[node - own->tree.items] = (uint32_t)path;
			amount_add(&amounts[path][side],
				   (struct amount){ node->count,
						    node->weight / own->tree.weight * scale.wholes[side].weight });
		}
	}

	CLEANUP(call_order_clear)
	struct call_order order = call_tree_hottest(&after->tree, SIZE_MAX, after->tree.weight * MIN_DRAWN_SHARE);
	json_t *tree =
		json_call_tree(&sides->selections[AFTER], &after->named, &after->tree, &order, after->tree.weight);

	json_each_at(i, node, json_object_get(tree, "nodes")) {
		const struct amount *own = amounts[paths[order.items[i]]];
		const double before = diff_rate(own, &scale, BEFORE);

		json_put((json_t *)node, "gain", json_real(round(diff_gain(own, &scale) * 1e4) / 1e4));
		json_put((json_t *)node, "growth",
			 before > 0 ? json_percent(diff_rate(own, &scale, AFTER) - before, before) : json_null());
		json_put((json_t *)node, "significant", json_boolean(diff_gain_stands_out(own, &scale)));
	}
	json_put(result, "tree", tree);
	return 0;
}
