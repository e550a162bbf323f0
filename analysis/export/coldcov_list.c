/* The -fprofile-list file that spares what is known to have run from Clang's cold-function coverage. */
#include "analysis/export/export.h"
#include "common/base/map.h"
#include "common/base/text/quantity.h"

/*
 * Without the first, Clang instruments nothing. Without the next two, code that runs inlined is reported as uncovered.
 * The last, with %c in the file's name, keeps the file up to date through a crash or _exit().
 */
#define NEEDED_FLAGS                                                                                                   \
	"-fprofile-sample-accurate -mllvm -disable-preinline -mllvm -disable-sample-loader-inlining "                  \
	"-mllvm -runtime-counter-relocation"

/* If code has several names, or a constructor has variants, we cannot tell which of them ran. */
static bool surely_ran(const struct coverage *coverage, const struct verdict *verdict)
{
	const struct survey *survey = coverage->survey;
	const char *name = survey_string(survey, verdict->function->source_name);

	for (uint32_t part = verdict->function->leader; part != SURVEY_NONE; part = coverage->next_part[part])
		if (!streq(survey_string(survey, survey->functions.items[part].source_name), name))
			return false;
	return verdict->state == COVERAGE_EXECUTED && !verdict->function->alias_count;
}

static void put_rule(struct export *export, const char *name)
{
	export_printf(export, "function:");
	for (; *name; name++) {
		/* The file has no way to spell these. */
		if ((uint8_t)*name <= ' ' || *name == '=' || *name == 0x7f)
			export_printf(export, "?");
		else
			export_printf(export, "%s%c", strchr("\\*?[]{},", *name) ? "\\" : "", *name);
	}
	export_printf(export, "=skip\n");
}

static void put_recipe(struct export *export)
{
	export_note(export, "below, PROFILE is this binary's export as llvm-sample, SOURCES are all of the program's, "
			    "and TIME is how long the new PROGRAM has run, such as 7d; use clang++ for C++");
	export_note(export, "cold-function coverage is not in Clang 19 or older; these flags are those of Clang 22");
	export_command(export,
		       "clang -O2 -g -Wl,--build-id -fprofile-generate-cold-function-coverage=\"$PWD/coldcov/%%c\" "
		       "-fprofile-sample-use=\"$PROFILE\" -fprofile-list=%s %s $SOURCES -o \"$PROGRAM\"",
		       export->output, NEEDED_FLAGS);
	export_command(export,
		       "profctl import --binary \"$PROGRAM\" --followed-recipe --ran-for \"$TIME\" coldcov/*.profraw");
}

static int add_binary(struct export *export, const struct export_binary *binary, struct error *err)
{
	const struct coverage *coverage = binary->coverage;
	CLEANUP(map_clear) struct map barred = { 0 };
	uint64_t rules = 0;

	/* A rule cannot name a file, so it would also switch off a static of the same name that has not run. */
	vec_each(verdict, &coverage->verdicts)
		if (!surely_ran(coverage, verdict))
			map_put(&barred, hash_text(survey_string(coverage->survey, verdict->function->source_name)),
				export);

	export_printf(export, "[sample-coldcov]\n");
	vec_each(verdict, &coverage->verdicts) {
		const char *name = survey_string(coverage->survey, verdict->function->source_name);

		if (*name && !map_put(&barred, hash_text(name), export)) {
			put_rule(export, name);
			rules++;
		}
	}
	export_printf(export, "default:allow\n");
	if (!rules)
		return error_set(err, -ENODATA,
				 "no named function of %s is known to have run; sample it for longer, or supply its "
				 "symbols with --binary or --symfs",
				 binary->path);

	vec_push(&export->details, { "skipped_functions", rules });
	export_note(export, "%s of %s functions are known to have run and will not be instrumented",
		    format_count(rules).text, format_count(coverage->verdicts.count).text);
	put_recipe(export);
	return 0;
}

const struct export_format export_format_coldcov_list = { .name = "coldcov-list",
							  .needs_coverage = true,
							  .add = add_binary };
