/*
 * The daemon's own request for the functions of a file that can be probed, and with "lines" for its blocks. The
 * request brings three descriptors: the file, one for the encoded survey and one for the planned probes.
 */
#include "common/model/probe_plan.h"

#include <inttypes.h>

#include "analysis/binary/blocks/read.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/own_code.h"
#include "analysis/binary/survey/stages.h"
#include "common/base/compare.h"
#include "store/catalog.h"
#include "worker/coverage/evidence.h"
#include "worker/files.h"

/* The build need not be stored yet, and may be stored under its owner's id. */
static int64_t find_binary(struct query *query)
{
	const char *identity = json_get_text(query->params, "identity");
	CLEANUP(freep) char *owned = xasprintf("%s:%" PRIu64, identity, json_get_count(query->params, "owner_uid"));

	return store_find_binary(query->store, owned) ?: store_find_binary(query->store, identity);
}

/* What this host's evidence shows to have run, by position in the survey and in its block table. */
struct runs {
	struct mark *functions, *blocks;
};

static void runs_clear(struct runs *runs)
{
	free(runs->functions);
	free(runs->blocks);
}

static void note_run(const struct survey *survey, const struct mark *mark, struct runs *runs)
{
	const uint32_t position = survey_find(survey, mark->vaddr);

	if (position != SURVEY_NONE)
		mark_merge(&runs->functions[position], mark);
	for (uint32_t at = block_table_find(&survey->blocks, mark->vaddr); at != BLOCK_NONE && !runs->blocks[at].kinds;
	     at = survey->blocks.blocks.items[at].dominator)
		runs->blocks[at] = *mark;
}

/* A function that ran only on another host, or in an instrumented run, still gets its probe here. */
static int find_runs(struct query *query, const struct layout *layout, const struct survey *survey, struct runs *runs,
		     struct planned_file *planned, struct error *err)
{
	CLEANUP(evidence_list_clear) struct evidence_list list = { 0 };
	const int64_t binary_id = find_binary(query);

	if (binary_id && evidence_gather(query->store, binary_id, json_get_text(query->params, "host_id"), layout,
					 &survey->blocks, &list, err) < 0)
		return err->code;
	runs->functions = xcalloc(survey->functions.count + 1, sizeof(*runs->functions));
	runs->blocks = xcalloc(survey->blocks.blocks.count + 1, sizeof(*runs->blocks));
	vec_each(mark, &list.ran)
		if (mark->kinds & MARK_RAN & ~MARK_INSTRUMENTATION)
			note_run(survey, mark, runs);
	vec_each(record, &list)
		vec_each(period, &record->periods) {
			planned->latest_ns = MAX(planned->latest_ns, period->end_ns);
			if (record->source == EVIDENCE_PROBES)
				planned->watched_ns += MIN(period->loaded_ns, INT64_MAX / 2 - planned->watched_ns);
		}
	return 0;
}

static void map_code(const struct elf_file *file, struct planned_file *planned)
{
	bool has_base = false, has_interpreter = false;

	vec_each(segment, &file->segments)
		if (planned->code.count < MAX_CODE_SEGMENTS)
			planned->code.segments[planned->code.count++] =
				(struct code_segment){ segment->file_offset, segment->vaddr, segment->size };
	vec_each(header, &file->program_headers) {
		if (header->p_type == PT_LOAD && !has_base)
			planned->code.base_vaddr = header->p_vaddr - header->p_offset;
		if (header->p_type == PT_LOAD)
			planned->code.end_vaddr = header->p_vaddr + header->p_memsz;
		has_base |= header->p_type == PT_LOAD;
		has_interpreter |= header->p_type == PT_INTERP;
	}
	planned->is_library = file->header.e_type == ET_DYN && !has_interpreter;
}

static struct probe_place place_of(const struct surveyed_function *function)
{
	return (struct probe_place){ function->file_offset + function->probe_distance,
				     function->vaddr + function->probe_distance, function->vaddr };
}

struct finisher_search {
	const struct elf_file *file;
	const struct survey *survey;
	struct disassembler *disassembler;
	struct planned_file *planned;
};

static void add_finisher(struct finisher_search *search, uint64_t vaddr, uint64_t size)
{
	CLEANUP(bytes_clear) struct bytes code = { 0 };
	struct planned_file *planned = search->planned;
	uint64_t offset, left;
	uint8_t distance;

	if (planned->finisher_count < MAX_FINISHERS && elf_file_locate(search->file, vaddr, &offset, &left) &&
	    elf_file_read(search->file, offset, MIN(MIN(size, left), PROBE_REACH_BYTES), &code) &&
	    probe_point_find(search->disassembler, &search->survey->changes, cursor_over(code.items, code.count), vaddr,
			     PROBE_FIRST, &distance))
		planned->finishers[planned->finisher_count++] =
			(struct probe_place){ offset + distance, vaddr + distance, vaddr };
}

/* These end a process without running the code in .fini. */
static bool exits_at_once(const char *name)
{
	return streq(name, "_exit") || streq(name, "_Exit") || streq(name, "runtime.exit") ||
	       streq(name, "runtime.exit.abi0");
}

static void offer_stub(const struct plt_stub *stub, void *search)
{
	static const char *const execs[] = { "execl",  "execle", "execlp",  "execv",
					     "execve", "execvp", "execvpe", "fexecve" };
	bool ends = stub->target && exits_at_once(stub->target);

	for (size_t i = 0; stub->target && i < ARRAY_SIZE(execs); i++)
		ends |= streq(stub->target, execs[i]);
	if (ends)
		add_finisher(search, stub->vaddr, PROBE_REACH_BYTES);
}

/* The last of the file's code to run in a process that exits or execs. */
static int find_finishers(const struct elf_file *file, const struct survey *survey, struct planned_file *planned,
			  struct error *err)
{
	struct finisher_search search = { file, survey, .planned = planned };
	struct elf_section section;

	if (disassembler_new(file->header.e_machine, &search.disassembler, err) < 0)
		return err->code;
	if (elf_find_section(file->elf, ".fini", &section) && elf_section_is_code(&section))
		add_finisher(&search, section.header.sh_addr, section.header.sh_size);
	vec_each(function, &survey->functions)
		if (!function->obstacle && exits_at_once(survey_string(survey, function->name)))
			add_finisher(&search, function->vaddr, function->size);
	elf_file_walk_plt(file, offer_stub, &search);
	disassembler_free(search.disassembler);
	return 0;
}

/*
 * Symbols that come later may show that a function starts here after all, or that what jumps into it is its own cold
 * part. Its probe has to be there already, but proves nothing for as long as the obstacle stands.
 */
static bool awaits_symbols(const struct survey *survey, const struct surveyed_function *function)
{
	return function->takes_probe && (!survey->has_symbols || !function->name) &&
	       (function->obstacle == OBSTACLE_UNPROVEN_START || function->obstacle == OBSTACLE_SIDE_ENTRY);
}

static bool gets_entry_probe(const struct survey *survey, const struct surveyed_function *function)
{
	return function->obstacle == OBSTACLE_NONE || awaits_symbols(survey, function);
}

static void plan_blocks(const struct survey *survey, const struct mark *runs, struct planned_probes *probes)
{
	for (size_t i = 0; i < survey->blocks.blocks.count; i++) {
		const struct surveyed_block *block = &survey->blocks.blocks.items[i];
		const struct surveyed_function *function = &survey->functions.items[block->function];
		const struct surveyed_function *owner = function->obstacle == OBSTACLE_COLD_PART
								? &survey->functions.items[function->leader]
								: function;
		const uint64_t vaddr = block->vaddr + block->probe_distance;
		/* The entry probe stands for the first block, and may lie in the second. */
		const bool is_taken = gets_entry_probe(survey, function) &&
				      (block->vaddr == function->vaddr || vaddr == place_of(function).vaddr);

		if (block->flags & BLOCK_PROBEABLE && !is_taken)
			vec_push(probes, { { function->file_offset + (vaddr - function->vaddr), vaddr, block->vaddr },
					   owner->vaddr,
					   block->size,
					   runs[i].kinds & MARK_RAN,
					   runs[i].first_ns,
					   .is_block = true,
					   .leader_vaddr = survey->functions.items[function->leader].vaddr });
	}
}

DEFINE_COMPARE(compare_offsets, struct planned_probe, place.file_offset)

static int hand_over(struct query *query, const struct survey *survey, const struct runs *runs,
		     struct planned_file *planned, struct error *err)
{
	CLEANUP(planned_probes_clear) struct planned_probes probes = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	for (size_t i = 0; i < survey->functions.count; i++) {
		const struct surveyed_function *function = &survey->functions.items[i];
		/* Code that can be entered elsewhere may have run without its first block. */
		const uint32_t first =
			function->obstacle ? block_table_find(&survey->blocks, function->vaddr) : BLOCK_NONE;
		const struct mark *run = first == BLOCK_NONE ? &runs->functions[i] : &runs->blocks[first];

		if (gets_entry_probe(survey, function))
			vec_push(&probes, { place_of(function), function->vaddr, function->size, run->kinds & MARK_RAN,
					    run->first_ns, run->kinds & (MARK_LATER | MARK_START_UP) ? run->last_ns : 0,
					    .leader_vaddr = survey->functions.items[function->leader].vaddr });
		else
			planned->unwatchable += function->obstacle != OBSTACLE_COLD_PART;
	}
	plan_blocks(survey, runs->blocks, &probes);
	vec_sort(&probes, compare_offsets);
	survey_encode(survey, &encoded);
	if (survey->starter != SURVEY_NONE)
		planned->starter_offset = place_of(&survey->functions.items[survey->starter]).file_offset;

	int r = write_all(query->files.items[1], encoded.items, encoded.count);
	if (r == 0)
		r = write_all(query->files.items[2], planned, sizeof(*planned));
	if (r == 0)
		r = write_all(query->files.items[2], probes.items, probes.count * sizeof(*probes.items));
	return r < 0 ? error_set(err, r, "cannot hand over the functions to probe: %m") : 0;
}

static void drop_finishers(const struct own_ranges *ranges, struct planned_file *planned)
{
	size_t kept = 0;

	for (size_t i = 0; i < planned->finisher_count; i++)
		if (!own_ranges_hold(ranges, planned->finishers[i].vaddr))
			planned->finishers[kept++] = planned->finishers[i];
	planned->finisher_count = kept;
}

int run_plan_probes(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(survey_clear) struct survey survey = { 0 };
	CLEANUP(own_ranges_clear) struct own_ranges own_code = { 0 };
	enum name_source names;

	if (query->files.count != 3 || !query->store)
		return error_set(err, -EUSAGE, "plan_probes takes three descriptors and a database");
	if (elf_file_open(TAKE_FD(query->files.items[0]), &file, err) < 0)
		return err->code;
	files_attach_debug(query->channel, file, "");
	files_attach_split(query->channel, file, "");
	if (elf_file_read_layout(file, &layout, &names, err) < 0 || survey_read(file, layout, &survey, err) < 0 ||
	    own_code_exclude(file, &survey, &own_code, err) < 0)
		return err->code;
	if (json_get_bool(query->params, "lines") && block_table_read(file, layout, &own_code, &survey, err) < 0)
		return err->code;

	CLEANUP(runs_clear) struct runs runs = { 0 };
	struct planned_file planned = { 0 };
	if (find_runs(query, layout, &survey, &runs, &planned, err) < 0 ||
	    find_finishers(file, &survey, &planned, err) < 0)
		return err->code;
	map_code(file, &planned);
	drop_finishers(&own_code, &planned);
	return hand_over(query, &survey, &runs, &planned, err);
}
