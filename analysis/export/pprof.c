/*
 * pprof's profile.proto, gzipped. Protobuf lets repeated fields come in any order, so each string, function, location
 * and sample is written as it is met. Addresses are link-time ones.
 */
#include "analysis/binary/demangle.h"
#include "analysis/binary/dwarf/inline_stack.h"
#include "analysis/binary/go/table.h"
#include "analysis/export/export.h"
#include "analysis/export/interned.h"
#include "analysis/export/weighted_counts.h"
#include "analysis/stacks/call_tree.h"
#include "common/base/compare.h"
#include "common/base/gzip.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

#define WIRE_VARINT 0
#define WIRE_BYTES 2

/* Field numbers, message by message. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME = 9,
	PROFILE_DURATION,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD
};
enum {
	VALUE_TYPE = 1,
	VALUE_UNIT
};
enum {
	SAMPLE_LOCATION = 1,
	SAMPLE_VALUE,
	SAMPLE_LABEL
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT
};
enum {
	MAPPING_ID = 1,
	MAPPING_START,
	MAPPING_LIMIT,
	MAPPING_OFFSET,
	MAPPING_FILE,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_FILES,
	MAPPING_HAS_LINES,
	MAPPING_HAS_INLINING
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_ADDRESS,
	LOCATION_LINE
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER,
	LINE_COLUMN
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_LINKED_NAME,
	FUNCTION_FILE,
	FUNCTION_START_LINE
};

struct pprof {
	struct bytes profile;
	struct interned strings, functions;
	enum count_kind kind;
	uint64_t mappings, locations, binaries, total;
	double weight;
	uint64_t *node_locations; /* for each node of the stacks; 0 if it is left out */
	uint64_t with_callers;	  /* samples */
	bool has_file;
	char *go_path; /* of the first file, if that is a Go program */
	bool go_has_start_lines;
};

/* An address that needs a location: for a count, or else for a node of the stacks. */
struct spot {
	uint64_t vaddr;
	const struct count *count;
	size_t node;
};

DEFINE_VEC(spots, struct spot)
DEFINE_COMPARE(compare_spots, struct spot, vaddr)

/* One binary on its way in. */
struct source {
	const struct export_binary *binary;
	struct inline_stacks *stacks; /* NULL without DWARF */
	struct go_table *go;	      /* or NULL */
	bool in_stacks;
	struct source_frames frames;
	char *label; /* of the latest function without a name */
	uint64_t last_vaddr;
	struct segment mapped; /* what the latest mapping covers */
};

static void put_number(struct bytes *message, unsigned field, uint64_t value)
{
	bytes_append_uleb(message, field << 3 | WIRE_VARINT);
	bytes_append_uleb(message, value);
}

static void put_bytes(struct bytes *message, unsigned field, const void *data, size_t size)
{
	bytes_append_uleb(message, field << 3 | WIRE_BYTES);
	bytes_append_uleb(message, size);
	bytes_append(message, data, size);
}

/* Uses `inner` up. */
static void put_message(struct bytes *message, unsigned field, struct bytes *inner)
{
	put_bytes(message, field, inner->items, inner->count);
	bytes_clear(inner);
}

/* Protobuf's strings must be UTF-8, and pprof prints them as they are. */
static uint64_t string_index(struct pprof *pprof, const char *raw)
{
	CLEANUP(freep) char *text = text_inert(raw);
	bool is_new;
	const uint64_t index = interned_number(&pprof->strings, text, strlen(text), &is_new);

	if (is_new)
		put_bytes(&pprof->profile, PROFILE_STRING, text, strlen(text));
	return index;
}

static uint64_t function_id(struct pprof *pprof, const struct source_frame *frame)
{
	const uint64_t key[] = { string_index(pprof, frame->name), string_index(pprof, frame->file ? frame->file : ""),
				 frame->start_line };
	bool is_new;
	const uint64_t id = 1 + interned_number(&pprof->functions, key, sizeof(key), &is_new);

	if (is_new) {
		CLEANUP(freep) char *name = demangle(frame->name);
		struct bytes function = { 0 };

		put_number(&function, FUNCTION_ID, id);
		put_number(&function, FUNCTION_NAME, string_index(pprof, name));
		put_number(&function, FUNCTION_LINKED_NAME, key[0]);
		put_number(&function, FUNCTION_FILE, key[1]);
		put_number(&function, FUNCTION_START_LINE, key[2]);
		put_message(&pprof->profile, PROFILE_FUNCTION, &function);
	}
	return id;
}

/* Without a segment, as for the kernel or a file never seen, from here to the last address that has a count. */
static struct segment extent_around(const struct source *source, uint64_t vaddr)
{
	const struct export_binary *binary = source->binary;
	uint64_t end = MIN(source->last_vaddr, UINT64_MAX - 1) + 1;

	vec_each(segment, &binary->layout->segments) {
		if (vaddr - segment->vaddr < segment->size)
			return *segment;
		if (segment->vaddr > vaddr)
			end = MIN(end, segment->vaddr);
	}
	return (struct segment){ binary->kind == BINARY_FILE ? vaddr : 0, vaddr, end - vaddr };
}

static uint64_t mapping_id(struct pprof *pprof, struct source *source, uint64_t vaddr)
{
	const struct export_binary *binary = source->binary;
	struct bytes mapping = { 0 };

	if (vaddr - source->mapped.vaddr < source->mapped.size)
		return pprof->mappings;
	source->mapped = extent_around(source, vaddr);
	put_number(&mapping, MAPPING_ID, ++pprof->mappings);
	put_number(&mapping, MAPPING_START, source->mapped.vaddr);
	put_number(&mapping, MAPPING_LIMIT, source->mapped.vaddr + source->mapped.size);
	put_number(&mapping, MAPPING_OFFSET, source->mapped.file_offset);
	put_number(&mapping, MAPPING_FILE, string_index(pprof, binary->path));
	put_number(&mapping, MAPPING_BUILD_ID, string_index(pprof, binary->build_id));
	/* pprof looks for the binary itself unless told that the names are there. */
	put_number(&mapping, MAPPING_HAS_FUNCTIONS, binary->kind != BINARY_FILE || binary->layout->functions.count);
	put_number(&mapping, MAPPING_HAS_FILES, source->stacks || source->go);
	put_number(&mapping, MAPPING_HAS_LINES, source->stacks || source->go);
	put_number(&mapping, MAPPING_HAS_INLINING, source->stacks || source->go);
	put_message(&pprof->profile, PROFILE_MAPPING, &mapping);
	return pprof->mappings;
}

/* False if the address is to be left out of its stacks. */
static bool find_frames(struct source *source, uint64_t vaddr)
{
	const struct export_binary *binary = source->binary;
	const struct function *function = layout_find_function(binary->layout, vaddr);
	struct source_frames *frames = &source->frames;

	/*
	 * Go's compiler looks for calls as its runtime reports them. With a wrapper left between a call and its method,
	 * it would neither inline the method nor call it directly.
	 */
	if (source->in_stacks && go_table_traceback(source->go, vaddr, frames))
		return frames->count;
	if (!source->stacks || !inline_stacks_at(source->stacks, vaddr, frames))
		go_table_frames(source->go, vaddr, frames);
	if (!frames->count && (function || binary->kind != BINARY_FILE))
		vec_push(frames, { .name = binary->path });
	if (!function)
		return true;
	/* The outermost goes by its symbol, as in every other report, and not by DWARF's name. */
	free(source->label);
	source->label = function->name ? NULL : layout_function_label(binary->layout, function);
	frames->items[0].name = source->label ?: layout_string(binary->layout, function->name);
	return true;
}

/* Returns its id, or 0 if it is left out. */
static uint64_t put_location(struct pprof *pprof, struct source *source, uint64_t vaddr)
{
	const struct source_frames *frames = &source->frames;
	struct bytes location = { 0 };

	if (!find_frames(source, vaddr))
		return 0;
	put_number(&location, LOCATION_ID, ++pprof->locations);
	put_number(&location, LOCATION_MAPPING, mapping_id(pprof, source, vaddr));
	put_number(&location, LOCATION_ADDRESS, vaddr);
	for (size_t i = frames->count; i--;) {
		struct bytes line = { 0 };

		put_number(&line, LINE_FUNCTION, function_id(pprof, &frames->items[i]));
		put_number(&line, LINE_NUMBER, frames->items[i].line);
		put_number(&line, LINE_COLUMN, frames->items[i].column);
		put_message(&location, LOCATION_LINE, &line);
	}
	put_message(&pprof->profile, PROFILE_LOCATION, &location);
	return pprof->locations;
}

/* Adds the values to a sample that has the rest, and uses it up. */
static void put_sample(struct pprof *pprof, struct bytes *sample, const struct count *count)
{
	struct bytes values = { 0 };

	bytes_append_uleb(&values, count->count);
	bytes_append_uleb(&values, nearest_count(count->weight));
	put_message(sample, SAMPLE_VALUE, &values);
	put_message(&pprof->profile, PROFILE_SAMPLE, sample);
	pprof->total = count_add(pprof->total, count->count);
	pprof->weight += count->weight;
}

static void put_label(struct pprof *pprof, struct bytes *sample, const char *key, const char *text)
{
	struct bytes label = { 0 };

	put_number(&label, LABEL_KEY, string_index(pprof, key));
	put_number(&label, LABEL_TEXT, string_index(pprof, text));
	put_message(sample, SAMPLE_LABEL, &label);
}

static void put_stack(struct pprof *pprof, const struct stacks *stacks, const struct stack_count *count)
{
	struct bytes sample = { 0 }, locations = { 0 };

	for (uint32_t at = count->node; at != STACK_ROOT; at = stacks->nodes.items[at].parent)
		if (pprof->node_locations[at])
			bytes_append_uleb(&locations, pprof->node_locations[at]);
	if (stacks->nodes.items[count->node].parent != STACK_ROOT)
		pprof->with_callers = count_add(pprof->with_callers, count->count);
	put_message(&sample, SAMPLE_LOCATION, &locations);
	if (*stacks->threads.items[count->thread])
		put_label(pprof, &sample, "thread", stacks->threads.items[count->thread]);
	put_label(pprof, &sample, "stack", stack_end_name(count->end));
	put_sample(pprof, &sample, &(struct count){ .count = count->count, .weight = count->weight });
}

static struct spots spots_of(const struct export *export, const struct export_binary *binary, enum count_kind kind)
{
	const struct stacks *stacks = &export->stacks;
	struct spots spots = { 0 };

	if (!stacks->counts.count)
		vec_each(count, &binary->profile->kinds[kind])
			vec_push(&spots, { count->from, count });
	vec_each(node, &stacks->nodes)
		if (stacks->binary_ids.items[node->binary] == binary->id)
			vec_push(&spots, { layout_address_of(binary->layout, node->offset), NULL,
					   (size_t)(node - stacks->nodes.items) });
	vec_sort(&spots, compare_spots);
	return spots;
}

static struct pprof *pprof_of(struct export *export)
{
	if (!export->state) {
		struct pprof *pprof = export->state = xcalloc(1, sizeof(*pprof));

		/* Like `top`, prefer IP samples: they measure time, which pprof shows, while ranges count runs. */
		pprof->kind = export->basis->samples ? COUNT_IP : COUNT_RANGE;
		pprof->node_locations = xcalloc(export->stacks.nodes.count + 1, sizeof(*pprof->node_locations));
		string_index(pprof, "");
	}
	return export->state;
}

/* Go matches by name, and every program has a package main. */
static void note_go(struct export *export, const struct source *source)
{
	struct pprof *pprof = export->state;
	const struct export_binary *binary = source->binary;

	if (source->go && !pprof->has_file) {
		pprof->go_path = xstrdup(binary->path);
		vec_each(function, go_table_functions(source->go))
			pprof->go_has_start_lines |= function->start_line != 0;
	} else if (source->go && pprof->go_path && !streq(pprof->go_path, binary->path)) {
		export_note(export, "%s is in Go too, so for `go build -pgo`, select one program with --binary",
			    binary->path);
		free(TAKE(pprof->go_path));
	}
	pprof->has_file |= binary->kind == BINARY_FILE && !streq(binary->path, "[vdso]");
}

static int add_pprof(struct export *export, const struct export_binary *binary, struct error *err)
{
	struct pprof *pprof = pprof_of(export);
	CLEANUP(spots_clear) struct spots spots = spots_of(export, binary, pprof->kind);

	if (!spots.count)
		return 0;

	CLEANUP(debug_info_freep) struct debug_info *info = binary->file ? debug_info_open(binary->file) : NULL;
	CLEANUP(inline_stacks_freep) struct inline_stacks *stacks = info ? inline_stacks_new(info) : NULL;
	struct source source = { .binary = binary,
				 .stacks = stacks,
				 .last_vaddr = vec_last(&spots)->vaddr,
				 .go = binary->file ? go_table_of(binary->file) : NULL,
				 .in_stacks = export->stacks.counts.count };
	uint64_t location = 0;

	vec_each(spot, &spots) {
		struct bytes sample = { 0 };

		if (spot == spots.items || spot[-1].vaddr != spot->vaddr)
			location = put_location(pprof, &source, spot->vaddr);
		if (!spot->count) {
			pprof->node_locations[spot->node] = location;
			continue;
		}
		put_number(&sample, SAMPLE_LOCATION, location);
		put_sample(pprof, &sample, spot->count);
	}
	source_frames_clear(&source.frames);
	free(source.label);
	note_go(export, &source);
	/* A host has too many libraries to speak of each. The first binary is the one that was asked about. */
	if (pprof->binaries++ || binary->kind != BINARY_FILE)
		return 0;
	if (!stacks && !source.go)
		export_warn(export,
			    "no DWARF was found for %s, so pprof will show neither its lines nor what was inlined; "
			    "install its debug file",
			    binary->path);
	else if (stacks && inline_stacks_problem(stacks))
		export_warn(export, "%s", inline_stacks_problem(stacks));
	return 0;
}

static void put_value_type(struct pprof *pprof, unsigned field, const char *type, const char *unit)
{
	struct bytes value = { 0 };

	put_number(&value, VALUE_TYPE, string_index(pprof, type));
	put_number(&value, VALUE_UNIT, string_index(pprof, unit));
	put_message(&pprof->profile, field, &value);
}

static void put_basis(struct pprof *pprof, const struct basis *basis)
{
	const char *event = basis->event;
	const bool is_time =
		pprof->kind == COUNT_IP && (starts_with(event, "cpu-clock") || starts_with(event, "task-clock"));
	const char *counted = pprof->kind == COUNT_IP ? event : "weight";
	const char *type = is_time ? "cpu" : counted, *unit = is_time ? "nanoseconds" : "count";
	const int64_t since_ns = basis->period.since_ns, until_ns = basis->period.until_ns;

	put_value_type(pprof, PROFILE_SAMPLE_TYPE, pprof->kind == COUNT_IP ? "samples" : "ranges", "count");
	put_value_type(pprof, PROFILE_SAMPLE_TYPE, type, unit);
	put_value_type(pprof, PROFILE_PERIOD_TYPE, type, unit);
	put_number(&pprof->profile, PROFILE_PERIOD, nearest_count(pprof->weight / (double)pprof->total));
	if (basis->period.is_dated && since_ns > 0 && until_ns >= since_ns) {
		put_number(&pprof->profile, PROFILE_TIME, (uint64_t)since_ns);
		put_number(&pprof->profile, PROFILE_DURATION, (uint64_t)(until_ns - since_ns));
	}
}

/* Go learns only from calls, and takes a profile without any in silence. */
static void offer_to_go(struct export *export, const struct pprof *pprof, const char *file)
{
	if (pprof->with_callers <= pprof->total / 2)
		export_warn(export, "`go build -pgo` would gain nothing from this profile, as it needs call stacks; "
				    "select a time that has them, without --no-stacks");
	else if (!pprof->go_has_start_lines)
		export_warn(export, "`go build -pgo` needs the samples of a build by Go 1.20 or later, and %s is older",
			    pprof->go_path);
	else
		export_command(export, "go build -pgo=%s $SOURCES", file);
}

static int write_profile(struct export *export, struct pprof *pprof, struct error *err)
{
	vec_each(count, &export->stacks.counts)
		put_stack(pprof, &export->stacks, count);
	if (!pprof->total)
		return error_set(err, -ENODATA, "the selection has no samples for pprof to show; sample for longer");
	put_basis(pprof, export->basis);
	export_note(export, "%s %s at %s addresses, %s call stacks", format_count(pprof->total).text,
		    pprof->kind == COUNT_IP ? "samples" : "ranges", format_count(pprof->locations).text,
		    export->stacks.counts.count ? "with" : "without");
	/* pprof takes a word that names no file for a host, and one that starts with a dash for a flag. */
	CLEANUP(freep)
	char *file = xasprintf("%s%s", export->output[*export->output == '\''] == '/' ? "" : "./", export->output);

	export_command(export, "go tool pprof -top %s", file);
	if (pprof->go_path)
		offer_to_go(export, pprof, file);
	gzip_append(pprof->profile.items, pprof->profile.count, GZIP_SMALL, &export->data);
	return 0;
}

static int finish_pprof(struct export *export, bool failed, struct error *err)
{
	struct pprof *pprof = pprof_of(export);
	const int r = failed ? 0 : write_profile(export, pprof, err);

	free(pprof->node_locations);
	free(pprof->go_path);
	bytes_clear(&pprof->profile);
	interned_clear(&pprof->strings);
	interned_clear(&pprof->functions);
	free(TAKE(export->state));
	return r;
}

const struct export_format export_format_pprof = {
	.name = "pprof", .many_binaries = true, .takes_stacks = true, .add = add_pprof, .finish = finish_pprof
};
