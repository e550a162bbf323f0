#include "worker/stacks/symbolizer.h"

#include "analysis/binary/demangle.h"
#include "analysis/binary/go/table.h"
#include "common/base/compare.h"
#include "common/base/text/text.h"
#include "store/stacks/read.h"
#include "worker/files.h"

int selection_read_stacks(const struct selection *selection, enum stack_scope scope, const char *thread,
			  struct stacks *ret, struct error *err)
{
	const int64_t leaf_id = scope == STACKS_ENDING_IN_BINARY ? selection->filter.binary_id : 0;
	size_t kept = 0;

	store_read_stacks(selection->store, &selection->filter, ret);
	vec_each(count, &ret->counts)
		if ((!leaf_id || ret->binary_ids.items[ret->nodes.items[count->node].binary] == leaf_id) &&
		    (!thread || streq(ret->threads.items[count->thread], thread)))
			ret->counts.items[kept++] = *count;
	ret->counts.count = kept;
	return store_check(selection->store, err);
}

int selection_read_flat(const struct selection *selection, struct stacks *ret, struct error *err)
{
	struct store_filter filter = selection->filter;

	for (enum count_kind other = 0; other < COUNT_KINDS; other++)
		filter.unwanted[other] = other != COUNT_IP;
	vec_push(&ret->threads, xstrdup(""));
	vec_each(binary, &selection->binaries) {
		CLEANUP(profile_clear) struct profile profile = { 0 };

		filter.binary_id = binary->id;
		store_read_profile(selection->store, &filter, &profile);
		vec_each(count, &profile.kinds[COUNT_IP]) {
			vec_push(
				&ret->counts,
				{ .node = (uint32_t)ret->nodes.count, .count = count->count, .weight = count->weight });
			vec_push(&ret->nodes, { STACK_ROOT, (uint32_t)ret->binary_ids.count, count->from });
		}
		vec_push(&ret->binary_ids, binary->id);
	}
	return store_check(selection->store, err);
}

double stacks_weight(const struct stacks *stacks)
{
	double weight = 0;

	vec_each(count, &stacks->counts)
		weight += count->weight;
	return weight;
}

int stacks_explain_absence(struct error *err)
{
	return error_set(err, -ENODATA,
			 "the selected samples have no call stacks; sample for longer and without --stacks off, or "
			 "import a recording of `perf record --call-graph dwarf`");
}

struct stored_binaries stacks_binaries(const struct selection *selection, const struct stacks *stacks)
{
	struct stored_binaries binaries = { 0 };

	vec_each(id, &stacks->binary_ids) {
		store_read_binary(selection->store, *id, &binaries);
		/* The selection knows by which of its paths a program ran. */
		vec_each(selected, &selection->binaries)
			if (selected->id == *id) {
				free(vec_last(&binaries)->path);
				vec_last(&binaries)->path = xstrdup(selected->path);
			}
	}
	return binaries;
}

struct address {
	uint32_t binary, node;
	uint64_t offset;
};

DEFINE_VEC(node_addresses, struct address)
DEFINE_COMPARE_2(compare_addresses, struct address, binary, offset)

/* Those of the nodes that some stack uses, sorted. */
static struct node_addresses used_addresses(const struct stacks *stacks)
{
	CLEANUP(freep) bool *seen = xcalloc(stacks->nodes.count + 1, sizeof(*seen));
	struct node_addresses addresses = { 0 };

	vec_each(count, &stacks->counts)
		for (uint32_t at = count->node; at != STACK_ROOT && !seen[at]; at = stacks->nodes.items[at].parent) {
			seen[at] = true;
			vec_push(&addresses, { stacks->nodes.items[at].binary, at, stacks->nodes.items[at].offset });
		}
	vec_sort(&addresses, compare_addresses);
	return addresses;
}

/* The binary whose turn it is. */
struct source {
	struct loaded loaded;
	uint32_t position;
	struct debug_info *info;
	struct inline_stacks *inlines;
	struct go_table *go;
	struct source_frames frames;
	struct map known; /* 1 + a frame, by the address of a function or of an inlined one's name */
};

static void source_clear(struct source *source)
{
	map_clear(&source->known);
	source_frames_clear(&source->frames);
	inline_stacks_free(source->inlines);
	debug_info_freep(&source->info);
	loaded_clear(&source->loaded);
}

static uint32_t frame_of(struct named_stacks *named, struct source *source, const struct function *function,
			 const char *inlined)
{
	const struct stored_binary *binary = source->loaded.binary;
	const uintptr_t key = inlined ? (uintptr_t)inlined : (uintptr_t)function;
	uintptr_t after = (uintptr_t)map_get(&source->known, key);

	if (!after) {
		const char *base = text_basename(binary->path);
		CLEANUP(freep)
		char *name = inlined	? demangle(*inlined ? inlined : "[inlined]")
			     : function ? layout_function_label(source->loaded.layout, function)
					: xasprintf(*base == '[' ? "%s" : "[%s]", base);

		after = 1 + named_stacks_frame(named, &(struct named_frame){ name, binary->path, binary->kind,
									     source->position,
									     function ? function->vaddr : 0 });
		map_put(&source->known, key, (void *)after); /* NOLINT(performance-no-int-to-ptr) */
	}
	return (uint32_t)after - 1;
}

/* The outermost function goes by its symbol, as in every other report, and not by DWARF's name. */
static struct place place_of(struct named_stacks *named, struct source *source, uint64_t offset)
{
	const uint64_t vaddr = layout_address_of(source->loaded.layout, offset);
	const struct function *function = layout_find_function(source->loaded.layout, vaddr);
	const uint32_t first = (uint32_t)named->lines.count;
	struct source_frames *frames = &source->frames;

	frames->count = 0;
	if (!source->inlines || !inline_stacks_at(source->inlines, vaddr, frames))
		go_table_frames(source->go, vaddr, frames);
	if (!frames->count)
		vec_push(frames, { 0 });
	vec_each(frame, frames)
		vec_push(&named->lines,
			 { frame_of(named, source, function, frame == frames->items ? NULL : frame->name),
			   named_stacks_file(named, frame->file ?: ""), frame->file ? frame->line : 0 });
	return (struct place){ first, (uint32_t)frames->count };
}

/* A host has too many libraries to speak of each. */
static void warn_of_absence(const struct selection *selection, int64_t binary_id, const struct error *why)
{
	vec_each(binary, &selection->binaries)
		if (binary->id == binary_id && binary->kind == BINARY_FILE && *binary->path != '[' &&
		    binary->weights[COUNT_IP] >= selection->weight / 10)
			query_warn(selection->query, "no lines or inlined functions: %s", why->message);
}

int symbolize(const struct selection *selection, bool inlined, struct named_stacks *named, struct error *err)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries binaries = stacks_binaries(selection, &named->stacks);
	CLEANUP(node_addresses_clear) struct node_addresses addresses = used_addresses(&named->stacks);

	named->places = xcalloc(named->stacks.nodes.count + 1, sizeof(*named->places));
	for (size_t i = 0; binaries.count && i < addresses.count;) {
		CLEANUP(source_clear) struct source source = { .position = addresses.items[i].binary };
		const struct stored_binary *binary = &binaries.items[source.position];
		struct error absence;

		if (selection_load_layout(selection, binary, &source.loaded, err) < 0)
			return err->code;
		if (inlined && files_open_binary(selection->query, binary, &source.loaded.file, &absence) == 0) {
			source.info = debug_info_open(source.loaded.file);
			source.inlines = source.info ? inline_stacks_new(source.info) : NULL;
			source.go = go_table_of(source.loaded.file);
		} else if (inlined) {
			warn_of_absence(selection, binary->id, &absence);
		}
		for (; i < addresses.count && addresses.items[i].binary == source.position; i++) {
			const struct address *at = &addresses.items[i];

			named->places[at->node] = i && !compare_addresses(at - 1, at)
							  ? named->places[at[-1].node]
							  : place_of(named, &source, at->offset);
		}
		if (source.inlines && inline_stacks_problem(source.inlines))
			query_warn(selection->query, "%s: %s", binary->path, inline_stacks_problem(source.inlines));
	}
	return 0;
}
