/*
 * The daemon's own request for the functions of a file that can be probed. The request brings three descriptors: the
 * file, one for the encoded survey and one for the planned probes.
 */
#include "daemon/query/plan_probes.h"

#include "analysis/binary/elf_internal.h"
#include "analysis/binary/survey.h"
#include "daemon/query/evidence.h"
#include "daemon/query/files.h"
#include "daemon/store/evidence.h"

/* A function that ran only on another host, or in an instrumented run, still gets its probe here. */
static int find_run(struct query *query, const struct layout *layout, const struct survey *survey, struct mark *runs,
		    struct error *err)
{
	CLEANUP(evidence_list_clear) struct evidence_list list = { 0 };

	if (evidence_gather(query->store, (int64_t)json_get_count(query->params, "binary_id"),
			    json_get_text(query->params, "host_id"), layout, &list, err) < 0)
		return err->code;
	vec_each(mark, &list.ran) {
		uint32_t position =
			mark->kinds != MARK_INSTRUMENTATION ? survey_find(survey, mark->vaddr) : SURVEY_NONE;

		if (position != SURVEY_NONE)
			mark_merge(&runs[position], mark);
	}
	return 0;
}

static int compare_offsets(const void *left, const void *right)
{
	const struct planned_probe *a = left, *b = right;

	return COMPARE(a->file_offset, b->file_offset);
}

static int hand_over(struct query *query, const struct survey *survey, const struct mark *runs, json_t *result,
		     struct error *err)
{
	CLEANUP(planned_probes_clear) struct planned_probes probes = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	uint64_t unwatchable = 0;

	for (size_t i = 0; i < survey->functions.count; i++) {
		const struct surveyed_function *function = &survey->functions.items[i];

		if (function->obstacle == OBSTACLE_NONE)
			vec_push(&probes, { function->file_offset, function->vaddr, runs[i].kinds, runs[i].first_ns });
		else
			unwatchable += function->obstacle != OBSTACLE_COLD_PART;
	}
	vec_sort(&probes, compare_offsets);
	survey_encode(survey, &encoded);
	json_put(result, "unwatchable", json_count(unwatchable));
	if (survey->starter != SURVEY_NONE)
		json_put(result, "starter_offset", json_count(survey->functions.items[survey->starter].file_offset));

	int r = write_all(query->files.items[1], encoded.items, encoded.count);
	if (r == 0)
		r = write_all(query->files.items[2], probes.items, probes.count * sizeof(*probes.items));
	return r < 0 ? error_set(err, r, "cannot hand over the functions to probe: %m") : 0;
}

/* BOLT's note has its command line. The kernel knows no probe in the copy, so hitting one there kills the program. */
static bool copies_its_code(const struct elf_file *file)
{
	CLEANUP(bytes_clear) struct bytes note = { 0 };
	struct elf_section section;

	return elf_find_section(file->elf, ".note.bolt_info", &section) &&
	       elf_file_read(file, section.header.sh_offset, MIN(section.header.sh_size, MIB), &note) &&
	       memmem(note.items, note.count, "-hugify", strlen("-hugify"));
}

static int run_plan_probes(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(survey_clear) struct survey survey = { 0 };
	enum name_source names;

	if (query->files.count != 3 || !query->store)
		return error_set(err, -EUSAGE, "plan_probes takes three descriptors and a database");
	if (elf_file_open(TAKE_FD(query->files.items[0]), &file, err) < 0)
		return err->code;
	if (copies_its_code(file))
		return error_set(err, -ENOTSUP,
				 "BOLT's -hugify makes it copy its code to huge pages, where a probe would kill it; "
				 "watch a build without that option");
	files_attach_debug(query->channel, file, "");
	if (elf_file_read_layout(file, &layout, &names, err) < 0 || survey_read(file, layout, &survey, err) < 0)
		return err->code;

	CLEANUP(freep) struct mark *runs = xcalloc(survey.functions.count, sizeof(*runs));
	if (find_run(query, layout, &survey, runs, err) < 0)
		return err->code;
	return hand_over(query, &survey, runs, result, err);
}

const struct method method_plan_probes = { .name = "plan_probes",
					   .params = "binary_id host_id",
					   .run = run_plan_probes };
