#include "analysis/binary/survey/stages.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/internal.h"
#include "common/base/compare.h"

/* The most that is taken for start-up code of unknown length. */
#define START_UP_BYTES 32

static void surveying_clear(struct surveying *s)
{
	survey_clear(&s->survey);
	disassembler_free(s->disassembler);
	free(s->notes);
	vec_clear(&s->names);
	function_pairs_clear(&s->hosts);
	mentions_clear(&s->mentions);
	mentions_clear(&s->pointers);
	vec_clear(&s->start_up);
}

static bool is_stub(const struct layout *layout, const struct function *function)
{
	const char *version = strrchr(layout_string(layout, function->name), '@');

	return layout_is_stub(layout, function) || (version && streq(version, "@plt"));
}

/* False if no code segment holds it. Without segments, addresses are used as they are. */
static bool find_file_offset(const struct layout *layout, uint64_t vaddr, uint64_t *ret)
{
	const struct segment *segment = layout_find_segment(layout, vaddr);

	*ret = segment ? segment->file_offset + (vaddr - segment->vaddr) : vaddr;
	return segment || !layout->segments.count;
}

/* In a stripped library, start-up code has neither a symbol nor an unwind entry, so the layout lacks it. */
static void add_start_up_code(struct surveying *s, uint64_t vaddr)
{
	struct survey *survey = &s->survey;
	const struct section *section = layout_find_section(s->layout, vaddr);
	const size_t at = vec_upper_bound(&survey->functions, vaddr, vaddr);
	uint64_t file_offset;

	if (!vaddr || !section || layout_find_function(s->layout, vaddr) || survey_find(survey, vaddr) != SURVEY_NONE ||
	    !find_file_offset(s->layout, vaddr, &file_offset))
		return;

	const uint64_t next = at < survey->functions.count ? survey->functions.items[at].vaddr : UINT64_MAX;
	const uint64_t size = MIN(MIN(next, section->vaddr + section->size) - vaddr, START_UP_BYTES);

	vec_reserve(&survey->functions, 1);

	struct surveyed_function *slot = &survey->functions.items[at];

	memmove(slot + 1, slot, (survey->functions.count++ - at) * sizeof(*slot));
	*slot = (struct surveyed_function){ .vaddr = vaddr, .file_offset = file_offset, .size = (uint32_t)size };
}

static void list_functions(struct surveying *s)
{
	struct survey *survey = &s->survey;

	survey->starter = SURVEY_NONE;
	vec_push(&survey->strings, 0);
	vec_each(function, &s->layout->functions) {
		const char *text = layout_string(s->layout, function->name);
		uint64_t file_offset;

		if (is_stub(s->layout, function) || !find_file_offset(s->layout, function->vaddr, &file_offset))
			continue;

		const uint32_t name = string_table_add(&survey->strings, text, strlen(text));

		vec_push(&survey->functions, { .vaddr = function->vaddr,
					       .file_offset = file_offset,
					       .size = function->size,
					       .name = name,
					       .source_name = name });
	}
	vec_each(vaddr, &s->start_up)
		add_start_up_code(s, *vaddr);
	s->notes = xcalloc(survey->functions.count + 1, sizeof(*s->notes));
	for (uint32_t i = 0; i < survey->functions.count; i++)
		s->notes[i] = (struct function_notes){ .parent = i, .jumper = SURVEY_NONE };
}

static void note_unwind_entry(const struct unwind_entry *entry, void *context)
{
	struct surveying *s = context;
	const uint32_t position = survey_find_start(&s->survey, entry->vaddr);

	if (position != SURVEY_NONE && !entry->signal_frame)
		s->notes[position].has_unwind_entry = true;
}

/* What the kernel or the loader jumps to is an instruction, with or without an unwind entry. */
static void note_start_up(struct surveying *s, uint64_t vaddr)
{
	const uint32_t position = vaddr ? survey_find_start(&s->survey, vaddr) : SURVEY_NONE;

	if (position == SURVEY_NONE)
		return;
	s->notes[position].has_unwind_entry = true;
	s->survey.functions.items[position].flags |= SURVEYED_ADDRESS_TAKEN;
}

static enum obstacle find_obstacle(const struct surveying *s, uint32_t position)
{
	const struct function_notes *notes = &s->notes[position];

	/* LLVM also gives the name to functions that it outlines, and those are called. */
	if (notes->is_cold && !notes->really_called)
		return OBSTACLE_COLD_PART;
	if (!notes->has_unwind_entry)
		return OBSTACLE_NO_UNWIND_ENTRY;
	if (!s->survey.functions.items[position].name && !surveying_is_entered(s, position))
		return OBSTACLE_UNPROVEN_START;
	if (!notes->has_probe_point)
		return OBSTACLE_INSTRUCTION;
	return notes->side_entered ? OBSTACLE_SIDE_ENTRY : OBSTACLE_NONE;
}

static void judge_functions(struct surveying *s)
{
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		struct surveyed_function *function = &s->survey.functions.items[i];

		function->obstacle = (uint8_t)find_obstacle(s, i);
		function->takes_probe =
			s->notes[i].has_unwind_entry && s->notes[i].has_probe_point && !s->notes[i].is_overlapped;
		if (s->notes[i].fallen_into)
			function->flags |= SURVEYED_CALLED;
	}
}

static uint32_t find_starter(const struct surveying *s, const struct survey *survey)
{
	vec_each(vaddr, &s->start_up) {
		const uint32_t position = *vaddr ? survey_find_start(survey, *vaddr) : SURVEY_NONE;

		if (position != SURVEY_NONE && !survey->functions.items[position].obstacle)
			return position;
	}
	return SURVEY_NONE;
}

void survey_choose_starter(struct elf_file *file, struct survey *survey)
{
	CLEANUP(surveying_clear) struct surveying s = { .file = file };

	surveying_read_start_up(&s);
	survey->starter = find_starter(&s, survey);
}

DEFINE_COMPARE_2(compare_pairs, struct function_pair, from, to)

/* Each family gets one list, without its own members. */
static void list_hosts(struct surveying *s)
{
	struct surveyed_function *functions = s->survey.functions.items;

	vec_each(pair, &s->hosts)
		pair->from = functions[pair->from].leader;
	vec_sort(&s->hosts, compare_pairs);
	vec_each(pair, &s->hosts) {
		if (functions[pair->to].leader == pair->from ||
		    (pair != s->hosts.items && !compare_pairs(pair - 1, pair)))
			continue;
		if (!functions[pair->from].host_count++)
			functions[pair->from].first_host = (uint32_t)s->survey.hosts.count;
		vec_push(&s->survey.hosts, pair->to);
	}
	vec_each(function, &s->survey.functions) {
		function->first_host = functions[function->leader].first_host;
		function->host_count = functions[function->leader].host_count;
	}
}

static void hand_over(struct surveying *s, struct survey *ret)
{
	list_hosts(s);
	*ret = s->survey;
	s->survey = (struct survey){ 0 };
}

static int run_stages(struct elf_file *file, const struct layout *layout, bool with_references, struct survey *ret,
		      struct error *err)
{
	CLEANUP(surveying_clear) struct surveying s = { .file = file, .layout = layout };

	if (file->header.e_ident[EI_CLASS] != ELFCLASS64 || file->header.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(err, -ENOTSUP,
				 "only 64-bit x86-64 and AArch64 binaries can be surveyed for probes; rely on samples");
	if (disassembler_new(file->header.e_machine, &s.disassembler, err) < 0)
		return err->code;
	surveying_read_start_up(&s);
	list_functions(&s);
	surveying_find_go_functions(&s);
	surveying_read_names(&s);
	surveying_read_dwarf(&s);
	surveying_read_go_table(&s);
	surveying_find_leaders(&s);
	surveying_read_pointers(&s);
	elf_file_walk_unwind(file, note_unwind_entry, &s);
	vec_each(vaddr, &s.start_up)
		note_start_up(&s, *vaddr);
	surveying_scan_code(&s);
	surveying_flag_traceless(&s);
	surveying_flag_traceless_go(&s);
	surveying_flag_unknown_inlining(&s);
	surveying_flag_sourceless(&s);
	surveying_flag_evaluated(&s);
	if (with_references)
		surveying_read_references(&s);
	if (elf_file_check_whole(file, err) < 0)
		return err->code;
	judge_functions(&s);
	s.survey.starter = find_starter(&s, &s.survey);
	hand_over(&s, ret);
	return 0;
}

int survey_read(struct elf_file *file, const struct layout *layout, struct survey *ret, struct error *err)
{
	return run_stages(file, layout, true, ret, err);
}

int survey_read_functions(struct elf_file *file, const struct layout *layout, struct survey *ret, struct error *err)
{
	return run_stages(file, layout, false, ret, err);
}

void survey_from_layout(const struct layout *layout, struct survey *ret)
{
	CLEANUP(surveying_clear) struct surveying s = { .layout = layout };

	list_functions(&s);
	surveying_read_names(&s);
	surveying_find_leaders(&s);
	for (size_t i = 0; i < s.survey.functions.count; i++)
		s.survey.functions.items[i].obstacle = s.notes[i].is_cold ? OBSTACLE_COLD_PART : OBSTACLE_NOT_SURVEYED;
	surveying_flag_unknown_inlining(&s);
	surveying_flag_sourceless(&s);
	hand_over(&s, ret);
}

void survey_upgrade(struct survey *survey)
{
	CLEANUP(surveying_clear) struct surveying s = { .survey = *survey };
	bool is_lto = false;

	s.notes = xcalloc(survey->functions.count + 1, sizeof(*s.notes));
	vec_each(function, &survey->functions) {
		const char *name = survey_string(survey, function->name);

		is_lto |= strstr(name, ".lto_priv.") || strstr(name, ".llvm.");
	}
	for (size_t i = 0; i < survey->functions.count; i++) {
		const struct surveyed_function *function = &survey->functions.items[i];
		const char *extension = strrchr(survey_string(survey, function->file), '.') ?: "";

		s.notes[i] = (struct function_notes){
			.is_cold = function->obstacle == OBSTACLE_COLD_PART,
			.is_copy = function->leader != i && function->flags & SURVEYED_CLONE,
			.is_described = function->flags & SURVEYED_HAS_DWARF,
			.is_shared = !starts_with(extension, ".c") && !streq(extension, ".go"),
			.may_be_lto = is_lto || (!(function->flags & SURVEYED_LOCAL) && !streq(extension, ".go")),
		};
	}
	surveying_flag_unknown_inlining(&s);
	surveying_flag_sourceless(&s);
	/* Nothing in it rules out that a call of an override or an overload was evaluated away. */
	vec_each(function, &s.survey.functions)
		if (starts_with(survey_string(survey, function->name), "_Z"))
			function->flags |= SURVEYED_INLINING_UNKNOWN;
	survey_spread_flags(&s.survey, SURVEYED_INLINING_UNKNOWN);
	*survey = s.survey;
	s.survey = (struct survey){ 0 };
}
