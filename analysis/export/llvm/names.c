#include "analysis/export/llvm/names.h"

#include "common/base/compare.h"

struct name_lookup {
	struct named_function *named;
	bool done;
};

static uint64_t hash_stem(const struct layout *layout, const struct function *function)
{
	const char *symbol = layout_string(layout, function->name);

	return hash_bytes(symbol, strcspn(symbol, "."));
}

DEFINE_COMPARE_2(compare_stems, struct symbol_stem, hash, function->vaddr)

void function_names_init(struct function_names *names, const struct layout *layout, struct inline_stacks *stacks,
			 const struct pseudo_probes *probes)
{
	*names = (struct function_names){ .layout = layout, .stacks = stacks, .probes = probes };
	names->lookups = xcalloc(layout->functions.count + 1, sizeof(*names->lookups));
	vec_each(function, &layout->functions)
		vec_push(&names->stems, { hash_stem(layout, function), function });
	vec_sort(&names->stems, compare_stems);
}

void function_names_clear(struct function_names *names)
{
	map_each(slot, &names->by_name) {
		vec_clear(&((struct named_function *)slot->value)->parts);
		free(slot->value);
	}
	map_clear(&names->by_name);
	vec_clear(&names->stems);
	free(names->lookups);
}

static const char *name_of(const struct function_names *names, const struct function *function)
{
	CLEANUP(source_frames_clear) struct source_frames frames = { 0 };

	if (names->stacks)
		return inline_stacks_at(names->stacks, function->vaddr, &frames) && frames.count ? frames.items[0].name
												 : "";

	const struct probed_function *owner = pseudo_probes_owner(names->probes, names->layout, function);
	return owner ? owner->name : "";
}

static struct named_function *add_part(struct function_names *names, const struct function *function)
{
	const char *name = name_of(names, function);

	if (!*name)
		return NULL;

	uint64_t key = hash_text(name);
	struct named_function *named;

	/* Nothing is ever removed, so a name whose hash is taken can have the next key. */
	while ((named = map_get(&names->by_name, key)) && !streq(named->name, name))
		key++;
	if (!named) {
		named = xcalloc(1, sizeof(*named));
		named->name = name;
		map_put(&names->by_name, key, named);
	}
	vec_push(&named->parts, function);
	return named;
}

struct named_function *function_names_find(struct function_names *names, const struct function *function)
{
	const struct function *first = names->layout->functions.items;

	if (!names->lookups[function - first].done) {
		const uint64_t hash = hash_stem(names->layout, function);

		for (size_t i = vec_upper_bound(&names->stems, hash, hash);
		     i-- && names->stems.items[i].hash == hash;) {
			const struct function *namesake = names->stems.items[i].function;

			names->lookups[namesake - first] = (struct name_lookup){ add_part(names, namesake), true };
		}
	}
	return names->lookups[function - first].named;
}

/* Without a last .llvm.N from ThinLTO, and then without a last .part.N from partial inlining. */
static char *canonical_name(const char *name)
{
	static const char *const suffixes[] = { ".llvm", ".part" };
	char *copy = xstrdup(name);

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *dot = strrchr(copy, '.');
		const size_t length = strlen(suffixes[i]);

		if (dot && (size_t)(dot - copy) > length && starts_with(dot - length, suffixes[i]))
			*(dot - length) = '\0';
	}
	return copy;
}

char *function_names_callee(struct function_names *names, uint64_t vaddr)
{
	const struct function *function = layout_find_function(names->layout, vaddr);

	if (!function || function->vaddr != vaddr)
		return NULL;

	const struct named_function *named = function_names_find(names, function);
	CLEANUP(freep) char *symbol = canonical_name(layout_string(names->layout, function->name));

	if (!named)
		return names->stacks || !*symbol || layout_is_stub(names->layout, function) ? NULL : TAKE(symbol);
	/* A jump to the cold part of a function does not call it. */
	return named->parts.count == 1 || streq(symbol, named->name) ? canonical_name(named->name) : NULL;
}
