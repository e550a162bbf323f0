#include "analysis/export/llvm/places.h"

#include "analysis/binary/pseudo_probes/read.h"

static void find_flow_sensitive_mark(const struct elf_symbol *symbol, void *found)
{
	*(bool *)found |= streq(symbol->name, "__llvm_fs_discriminator__");
}

static void note_sampled(struct sample_places *places, const struct function *function)
{
	const struct probed_function *owner =
		function ? pseudo_probes_owner(&places->probes, places->program->layout, function) : NULL;

	if (owner)
		map_put(&places->sampled, owner->guid, places);
}

static int open_probes(struct sample_places *places, const struct function_list *sampled, struct error *err)
{
	if (pseudo_probes_read(places->program->file, &places->probes, err) < 0)
		return err->code;
	vec_each(function, &places->probes.functions)
		places->has_unique_names |= strstr(function->name, ".__uniq.") != NULL;
	vec_each(function, sampled)
		note_sampled(places, *function);
	return 0;
}

int sample_places_open(struct sample_places *places, struct program *program, const struct function_list *sampled,
		       struct error *err)
{
	places->program = program;
	places->by_probes = elf_file_has_pseudo_probes(program->file);
	elf_file_walk_symbols(program->file, find_flow_sensitive_mark, &places->flow_sensitive);
	if (places->by_probes) {
		if (open_probes(places, sampled, err) < 0)
			return err->code;
	} else {
		places->info = debug_info_open(program->file);
		if (!places->info)
			return error_set(
				err, -ENODATA,
				"a sample profile needs DWARF, and the binary has none; install its debug file, "
				"name the unstripped file with --binary, or build it with " SAMPLE_LINE_FLAGS);
		places->stacks = inline_stacks_new(places->info);
	}
	function_names_init(&places->names, program->layout, places->stacks, &places->probes);
	return 0;
}

void sample_places_clear(struct sample_places *places)
{
	sample_path_clear(&places->path);
	source_frames_clear(&places->frames);
	function_names_clear(&places->names);
	inline_stacks_free(places->stacks);
	debug_info_free(places->info);
	map_clear(&places->sampled);
	pseudo_probes_clear(&places->probes);
}

bool sample_name_is_ambiguous(const char *name)
{
	return starts_with(name, "__cxx_global_var_init") || starts_with(name, "__tls_init");
}

/* Clang packs several numbers into a discriminator, each in 1, 7 or 14 bits. This takes off the lowest. */
static uint32_t take_component(uint32_t *packed)
{
	const uint32_t bits = *packed;

	*packed >>= bits & 1 ? 1 : bits & 0x40 ? 14 : 7;
	if (bits & 1)
		return 0;
	return (bits >> 1 & 0x1f) | (bits & 0x40 ? bits >> 2 & 0xfe0 : 0);
}

uint64_t sample_places_add_line(struct sample_places *places, uint64_t vaddr, struct sample_path *path)
{
	uint64_t rounds = 0;

	if (!inline_stacks_at(places->stacks, vaddr, &places->frames))
		return 0;
	vec_each(frame, &places->frames) {
		uint32_t packed = frame->discriminator;

		if (!*frame->name)
			break;
		places->has_discriminators |= packed != 0;
		vec_push(path, { frame->name, .place = { (uint16_t)(frame->line - frame->start_line),
							 places->flow_sensitive ? packed : take_component(&packed) } });
		rounds = places->flow_sensitive ? 1 : take_component(&packed) ?: 1;
	}
	return rounds;
}

/* Inlined code that lost its callers passes for the function's own, and is no reason to give that a profile. */
static bool add_body(const struct sample_places *places, uint32_t position, struct sample_place place,
		     struct sample_path *path)
{
	const struct probe_body *body = &places->probes.bodies.items[position];

	if (body->caller == PROBE_BODY_NONE
		    ? !map_get(&places->sampled, body->function->guid)
		    : !add_body(places, body->caller, (struct sample_place){ body->call_index }, path))
		return false;
	vec_push(path, { body->function->name, body->function->checksum, place });
	return true;
}

bool sample_places_add_probe(const struct sample_places *places, const struct pseudo_probe *probe,
			     struct sample_path *path)
{
	return add_body(places, probe->body, (struct sample_place){ probe->index, probe->discriminator }, path);
}

bool sample_places_add_call(struct sample_places *places, uint64_t vaddr, struct sample_path *path)
{
	if (!places->by_probes)
		return sample_places_add_line(places, vaddr, path);

	const struct probe_addresses here = pseudo_probes_at(&places->probes, vaddr);

	/* A caller may be in every stack, and yet have no count of its own. */
	note_sampled(places, layout_find_function(places->program->layout, vaddr));
	vec_each(placed, &here) {
		const struct pseudo_probe *probe = &places->probes.probes.items[placed->position];

		if (probe->is_call && add_body(places, probe->body, (struct sample_place){ probe->index }, path))
			return true;
	}
	return false;
}

/* The node of the last place in `places->path`, which is used up, or NULL. Adds `total` to each function on the way. */
static struct sample_node *reach(struct sample_places *places, struct sample_tree *tree, uint64_t vaddr, uint64_t total)
{
	sample_path_cut(&places->path);

	const struct sample_path path = places->path;
	struct sample_node *node = &tree->root;
	struct sample_place place = { 0 };

	places->path.count = 0;
	vec_each(frame, &path) {
		if (sample_name_is_ambiguous(frame->name))
			return NULL;
		node = sample_tree_child(tree, node, SAMPLE_FUNCTION, place, frame->name);
		node->count = count_add(node->count, total);
		node->checksum = frame->checksum;
		if (!node->function) {
			node->function = layout_find_function(places->program->layout, vaddr);
			places->has_unique_names |= strstr(frame->name, ".__uniq.") != NULL;
		}
		place = frame->place;
	}
	return sample_tree_child(tree, node, SAMPLE_LINE, place, "");
}

/* The copies of a probe each run for some of the times that its block did, so they add up. */
static void count_probes(struct sample_places *places, struct sample_tree *tree, uint64_t vaddr, uint64_t runs)
{
	const struct probe_addresses here = pseudo_probes_at(&places->probes, vaddr);

	vec_each(placed, &here) {
		const struct pseudo_probe *probe = &places->probes.probes.items[placed->position];

		if (!sample_places_add_probe(places, probe, &places->path))
			continue;

		struct sample_node *line = reach(places, tree, vaddr, runs);
		if (!line)
			continue;
		line->count = count_add(line->count, runs);
		if (probe->index == PROBE_ENTRY_INDEX)
			line->parent->head = count_add(line->parent->head, runs);
	}
}

void sample_places_count(struct sample_places *places, struct sample_tree *tree, const struct instruction *instruction,
			 uint64_t runs)
{
	if (places->by_probes) {
		count_probes(places, tree, instruction->vaddr, runs);
		return;
	}

	const uint64_t rounds = sample_places_add_line(places, instruction->vaddr, &places->path);
	struct sample_node *line =
		rounds ? reach(places, tree, instruction->vaddr, count_multiply(runs, instruction->size)) : NULL;

	if (line)
		line->count = MAX(line->count, count_multiply(runs, rounds));
}

struct sample_node *sample_places_reach_call(struct sample_places *places, struct sample_tree *tree, uint64_t vaddr)
{
	return sample_places_add_call(places, vaddr, &places->path) ? reach(places, tree, vaddr, 0) : NULL;
}
