#include "analysis/binary/dwarf/inline_stack.h"

#include <dwarf.h>

#include "analysis/binary/dwarf/split_cu.h"
#include "common/base/compare.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

#define AT_DISCRIMINATOR 0x2136 /* DW_AT_GNU_discriminator, which dwarf.h lacks */
#define MAX_DEPTH 1024
#define NO_SCOPE COPY_NONE

/* A function with code, or an inlined copy of one. */
struct scope {
	Dwarf_Die die;
	bool is_discarded;
	uint32_t caller;	  /* an earlier scope, or NO_SCOPE */
	struct source_frame call; /* its own name and start line, and the place of its call; read on first use */
};

struct scope_range {
	uint64_t vaddr, end;
	uint32_t scope;
};

struct cu_scopes {
	struct split_cu split; /* if is_split */
	bool is_split;
	VEC(struct scope) scopes;
	VEC(struct copy_stretch) stretches;
	VEC(Dwarf_Die) labels;
};

struct inline_stacks {
	struct debug_info *info;
	struct map cus; /* of struct cu_scopes, by index */
	struct split_files split_files;

	size_t lacking_cus;
	const char *first_lacking; /* the name of its .dwo file */
	bool first_is_stale, too_deep, nameless;
	char *problem;
};

DEFINE_VEC(scope_ranges, struct scope_range)

struct cu_walk {
	struct inline_stacks *stacks;
	struct cu_scopes *cu;
	struct scope_ranges ranges; /* in the order of their DIEs */
};

struct inline_stacks *inline_stacks_new(struct debug_info *info)
{
	struct inline_stacks *stacks = xcalloc(1, sizeof(*stacks));

	stacks->info = info;
	stacks->split_files.file = debug_info_binary(info);
	return stacks;
}

static void cu_scopes_free(struct cu_scopes *cu)
{
	vec_clear(&cu->scopes);
	vec_clear(&cu->stretches);
	vec_clear(&cu->labels);
	split_image_clear(&cu->split.image);
	free(cu);
}

void inline_stacks_free(struct inline_stacks *stacks)
{
	if (!stacks)
		return;
	map_each(slot, &stacks->cus)
		cu_scopes_free(slot->value);
	map_clear(&stacks->cus);
	split_files_clear(&stacks->split_files);
	free(stacks->problem);
	free(stacks);
}

static void add_range(uint64_t vaddr, uint64_t end, void *context)
{
	struct cu_walk *walk = context;

	if (vaddr < end && debug_info_is_code(walk->stacks->info, vaddr))
		vec_push(&walk->ranges, { .vaddr = vaddr, .end = end, .scope = (uint32_t)walk->cu->scopes.count });
}

/* Returns whether any of them is real code. */
static bool add_ranges(struct cu_walk *walk, Dwarf_Die *die)
{
	const size_t before = walk->ranges.count;

	split_cu_ranges(walk->cu->is_split ? &walk->cu->split : NULL, die, add_range, walk);
	return walk->ranges.count > before;
}

/* Returns the scope that the DIE's children are in. */
static uint32_t visit(struct cu_walk *walk, Dwarf_Die *die, uint32_t around)
{
	const int tag = dwarf_tag(die);
	bool is_discarded = around != NO_SCOPE && walk->cu->scopes.items[around].is_discarded;

	if (tag == DW_TAG_subprogram) {
		if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
			return NO_SCOPE;
		is_discarded = !add_ranges(walk, die);
		around = NO_SCOPE;
	} else if (tag == DW_TAG_inlined_subroutine && around != NO_SCOPE) {
		/* The calls in a discarded function are at small offsets from 0, which may look like real code. */
		if (!is_discarded)
			add_ranges(walk, die);
	} else {
		if (tag == DW_TAG_label)
			vec_push(&walk->cu->labels, *die);
		return around;
	}
	vec_push(&walk->cu->scopes, { .die = *die, .is_discarded = is_discarded, .caller = around });
	return (uint32_t)walk->cu->scopes.count - 1;
}

/* Functions are defined in namespaces, in types and in each other, so nothing can be passed over. */
static void walk_children(struct cu_walk *walk, Dwarf_Die *parent, uint32_t around, unsigned depth)
{
	Dwarf_Die die;

	if (dwarf_child(parent, &die) != 0)
		return;
	if (depth == MAX_DEPTH) {
		walk->stacks->too_deep = true;
		return;
	}
	do
		walk_children(walk, &die, visit(walk, &die, around), depth + 1);
	while (dwarf_siblingof(&die, &die) == 0);
}

DEFINE_COMPARE(stretch_compare, struct copy_stretch, vaddr)

static size_t first_unclaimed(size_t *next, size_t at)
{
	while (next[at] != at)
		at = next[at] = next[next[at]];
	return at;
}

/* Where ranges overlap the last DIE wins, as in LLVM. That is the innermost, or one of several folded functions. */
static void flatten(struct cu_scopes *cu, const struct scope_ranges *ranges)
{
	vec_each(range, ranges) {
		vec_push(&cu->stretches, { .vaddr = range->vaddr, .copy = NO_SCOPE });
		vec_push(&cu->stretches, { .vaddr = range->end, .copy = NO_SCOPE });
	}
	vec_sort(&cu->stretches, stretch_compare);

	CLEANUP(freep) size_t *next = xcalloc(cu->stretches.count + 1, sizeof(*next));
	size_t kept = 0;

	for (size_t i = 0; i < cu->stretches.count; i++)
		next[i] = i;
	for (size_t i = ranges->count; i--;) {
		const struct scope_range *range = &ranges->items[i];
		size_t at = vec_upper_bound(&cu->stretches, vaddr, range->vaddr) - 1;

		while (cu->stretches.items[at = first_unclaimed(next, at)].vaddr < range->end) {
			cu->stretches.items[at].copy = range->scope;
			next[at] = at + 1;
		}
	}
	vec_each(stretch, &cu->stretches) {
		if (kept && cu->stretches.items[kept - 1].vaddr == stretch->vaddr)
			kept--;
		cu->stretches.items[kept++] = *stretch;
	}
	cu->stretches.count = kept;
}

/* Returns the DIE to walk. A skeleton is better than nothing: with -fsplit-dwarf-inlining it has the calls. */
static Dwarf_Die follow_skeleton(struct inline_stacks *stacks, Dwarf_Die die, struct cu_scopes *cu)
{
	const char *name = split_cu_name(&die);

	if (!name)
		return die;

	int r = split_cu_open(stacks->info, &stacks->split_files, &die, &cu->split);
	if (r < 0 && !stacks->lacking_cus++) {
		stacks->first_lacking = name;
		stacks->first_is_stale = r == -ESTALE;
	}
	cu->is_split = r == 0;
	return cu->is_split ? cu->split.image.cu : die;
}

static struct cu_scopes *read_cu(struct inline_stacks *stacks, size_t index)
{
	struct cu_walk walk = { .stacks = stacks, .cu = xcalloc(1, sizeof(*walk.cu)) };
	Dwarf_Die die = follow_skeleton(stacks, debug_info_cu(stacks->info, index), walk.cu);

	walk_children(&walk, &die, NO_SCOPE, 0);
	flatten(walk.cu, &walk.ranges);
	scope_ranges_clear(&walk.ranges);
	map_put(&stacks->cus, index, walk.cu);
	return walk.cu;
}

/* dwz leaves a DIE that has addresses in its own CU, so the file of a call is one of that CU's. */
static void describe(struct inline_stacks *stacks, size_t cu_index, struct scope *scope)
{
	static const unsigned names[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	Dwarf_Die *die = &scope->die;
	Dwarf_Attribute attribute;
	Dwarf_Word file;

	for (size_t i = 0; i < ARRAY_SIZE(names) && !scope->call.name; i++)
		scope->call.name = dwarf_formstring(debug_info_inherited(die, names[i], &attribute));
	if (!scope->call.name) {
		scope->call.name = "";
		stacks->nameless = true;
	}
	scope->call.start_line = debug_info_number(debug_info_inherited(die, DW_AT_decl_line, &attribute));
	scope->call.line = debug_info_number(dwarf_attr(die, DW_AT_call_line, &attribute));
	scope->call.column = debug_info_number(dwarf_attr(die, DW_AT_call_column, &attribute));
	scope->call.discriminator = debug_info_number(dwarf_attr(die, AT_DISCRIMINATOR, &attribute));
	if (dwarf_formudata(dwarf_attr(die, DW_AT_call_file, &attribute), &file) == 0)
		scope->call.file = debug_info_file(stacks->info, cu_index, file);
}

bool inline_stacks_at(struct inline_stacks *stacks, uint64_t vaddr, struct source_frames *frames)
{
	struct source_line at = { 0 };
	size_t index, depth = 0;

	frames->count = 0;
	if (!debug_info_find_cu(stacks->info, vaddr, &index))
		return false;

	struct cu_scopes *cu = map_get(&stacks->cus, index) ?: read_cu(stacks, index);
	const size_t after = vec_upper_bound(&cu->stretches, vaddr, vaddr);
	const uint32_t innermost = after ? cu->stretches.items[after - 1].copy : NO_SCOPE;
	const bool has_line = debug_info_line(stacks->info, vaddr, &at);
	struct source_frame frame = { "", at.file, 0, at.line, at.column, at.discriminator };

	if (innermost == NO_SCOPE) {
		if (has_line)
			vec_push(frames, frame);
		return has_line;
	}
	for (uint32_t i = innermost; i != NO_SCOPE; i = cu->scopes.items[i].caller)
		depth++;
	vec_reserve(frames, depth);
	frames->count = depth;
	for (uint32_t i = innermost; i != NO_SCOPE; i = cu->scopes.items[i].caller) {
		struct scope *scope = &cu->scopes.items[i];

		if (!scope->call.name)
			describe(stacks, index, scope);
		frame.name = scope->call.name;
		frame.start_line = scope->call.start_line;
		frames->items[--depth] = frame;
		frame = scope->call;
	}
	return true;
}

/* A file's number belongs to the CU that holds the attribute, which under LTO is not that of the code. */
static const char *declared_file(struct inline_stacks *stacks, size_t cu_index, const struct cu_scopes *cu,
				 Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	if (!debug_info_inherited(die, DW_AT_decl_file, &attribute))
		return NULL;
	return cu->is_split ? debug_info_file(stacks->info, cu_index, debug_info_number(&attribute))
			    : debug_info_imported_file(stacks->info, cu_index, &attribute);
}

/* GCC gives an abstract instance to all that it inlines. LLVM need not, but lists calls only when it optimises. */
static bool may_be_inlined(Dwarf_Die *die, bool is_from_gcc)
{
	return dwarf_hasattr(die, DW_AT_abstract_origin) ||
	       (!is_from_gcc &&
		(dwarf_hasattr(die, DW_AT_call_all_calls) || dwarf_hasattr(die, DW_AT_GNU_all_call_sites)));
}

void inline_stacks_list(struct inline_stacks *stacks, size_t cu_index, struct code_copies *ret)
{
	struct cu_scopes *cu = map_get(&stacks->cus, cu_index) ?: read_cu(stacks, cu_index);
	Dwarf_Die unit = cu->is_split ? cu->split.image.cu : debug_info_cu(stacks->info, cu_index);
	Dwarf_Attribute attribute;

	ret->count = ret->stretches.count = ret->labels.count = 0;
	ret->is_from_gcc = starts_with(dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute)) ?: "", "GNU ");
	vec_each(scope, &cu->scopes) {
		const char *plain = dwarf_formstring(debug_info_inherited(&scope->die, DW_AT_name, &attribute)) ?: "";

		describe(stacks, cu_index, scope);
		vec_push(ret, {
				      .may_be_inlined = may_be_inlined(&scope->die, ret->is_from_gcc),
				      .name = cu->is_split ? debug_info_keep(stacks->info, scope->call.name)
							   : scope->call.name,
				      .file = declared_file(stacks, cu_index, cu, &scope->die),
				      .line = scope->call.start_line,
				      .call_file = scope->call.file,
				      .call_line = scope->call.line,
				      .call_column = scope->call.column,
				      .caller = scope->caller,
				      .is_nested = starts_with(plain, "operator()") || *plain == '{' ||
						   starts_with(plain, "<lambda") || starts_with(plain, "~<lambda"),
				      .is_implicit = (debug_info_inherited(&scope->die, DW_AT_artificial, &attribute) &&
						      !starts_with(plain, "operator()")) ||
						     debug_info_number(debug_info_inherited(
							     &scope->die, DW_AT_defaulted, &attribute)),
			      });
	}
	vec_each(stretch, &cu->stretches)
		vec_push(&ret->stretches, *stretch);
	vec_each(label, &cu->labels)
		vec_push(&ret->labels, { declared_file(stacks, cu_index, cu, label),
					 debug_info_number(debug_info_inherited(label, DW_AT_decl_line, &attribute)) });
	cu_scopes_free(map_remove(&stacks->cus, cu_index));
}

static const char *describe_lacking(struct inline_stacks *stacks)
{
	CLEANUP(freep) char *name = text_inert(stacks->first_lacking);

	free(stacks->problem);
	stacks->problem =
		xasprintf("the split DWARF of %zu source file%s is missing, and with it the inlined calls: %s %s; "
			  "put this build's .dwo files or its .dwp beside the binary, or in --symfs DIR",
			  stacks->lacking_cus, stacks->lacking_cus == 1 ? "" : "s", name,
			  stacks->first_is_stale ? "is of another build or damaged" : "was not found");
	return stacks->problem;
}

static const char *describe_lacking_common(struct inline_stacks *stacks)
{
	CLEANUP(freep) char *name = text_inert(debug_info_lacking_common(stacks->info));

	free(stacks->problem);
	stacks->problem = xasprintf("some functions are named only in the dwz common file %s, which is missing or of "
				    "another build; put this build's there, beside the binary, or in --symfs DIR",
				    name);
	return stacks->problem;
}

const char *inline_stacks_problem(struct inline_stacks *stacks)
{
	if (stacks->lacking_cus)
		return describe_lacking(stacks);
	if (stacks->nameless && debug_info_lacking_common(stacks->info))
		return describe_lacking_common(stacks);
	if (stacks->too_deep)
		return "the DWARF is nested more than 1024 deep, and calls below that are left out; inline less deeply";
	return NULL;
}
