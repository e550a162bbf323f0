/* The llvm-sample format: the file, and what its user must know. */
#include "analysis/export/languages.h"
#include "analysis/export/llvm/sample.h"

/* A little is always lost, to signals and to the C library's start-up code. */
#define NOTABLE_PERCENT 1

static void warn_of_gaps(struct export *export, const struct sample_profile *samples, bool only_rust)
{
	const char *flags = only_rust ? RUST_DEBUG_FLAGS : "-g -fdebug-info-for-profiling";
	const char *records = samples->from_ranges ? "ranges" : "samples";
	const double dropped = 100 * (double)samples->dropped / (double)samples->records;
	const double undescribed = 100 * (double)samples->undescribed / (double)samples->records;

	if (dropped >= NOTABLE_PERCENT)
		export_warn(
			export,
			"%.1f%% of the %s do not fit the binary's instructions and are left out; see `profctl check`",
			dropped, records);
	if (samples->dwarf_problem)
		export_warn(export, "%s", samples->dwarf_problem);
	else if (undescribed >= NOTABLE_PERCENT && samples->by_probes)
		export_warn(export,
			    "%.1f%% of the %s are in functions without pseudo-probes, or in ones that share a name, "
			    "and are left out; build those with " SAMPLE_PROBE_FLAGS " -funique-internal-linkage-names",
			    undescribed, records);
	else if (undescribed >= NOTABLE_PERCENT)
		export_warn(export,
			    "%.1f%% of the %s are in functions that DWARF does not describe and are left out; build "
			    "those with %s",
			    undescribed, records, flags);

	if (samples->lacks_call_probes)
		export_warn(export,
			    "the binary's calls have no pseudo-probes, so the profile has no call targets or callers; "
			    "clang gives them "
			    "some only on x86-64, and with -g");
	else if (samples->has_gcc_code)
		export_warn(export,
			    "GCC built code in this binary, and clang numbers the blocks of a line differently; "
			    "profile a build by clang, or use --format autofdo for GCC");
	else if (samples->lacks_start_lines)
		export_warn(export, "DWARF does not say where functions start, so clang will match almost no line; "
				    "profile a build with -fdebug-info-for-profiling");
	else if (!samples->has_discriminators && !samples->by_probes)
		export_warn(
			export,
			"the sampled code has no discriminators, so the compiler cannot tell the blocks of one line "
			"apart; profile a build with %s",
			flags);
	else if (!only_rust && samples->merged_calls > samples->indirect_calls / 10)
		export_warn(export,
			    "%.0f%% of the indirect calls were merged with others and have no place in the source, so "
			    "clang "
			    "cannot inline their targets; with Clang 21 or later, profile a build with "
			    "-mllvm -pick-merged-source-locations",
			    100 * (double)samples->merged_calls / (double)samples->indirect_calls);
}

/*
 * Without -O clang ignores the profile, and with other names for static functions it finds none of them. Probes turn
 * unique names on. Clang 14 has profi only as an option of LLVM. Text cannot say that it is flow-sensitive.
 */
static void put_clang_command(struct export *export, const struct sample_profile *samples)
{
	const char *names = samples->has_unique_names ? " -funique-internal-linkage-names"
			    : samples->by_probes      ? " -fno-unique-internal-linkage-names"
						      : "";

	export_command(export, "clang -O2 %s -fprofile-sample-use=%s%s%s%s -c $SOURCES",
		       samples->by_probes ? SAMPLE_PROBE_FLAGS : SAMPLE_LINE_FLAGS, export->output,
		       samples->from_ranges ? "" : " -mllvm -sample-profile-use-profi",
		       samples->flow_sensitive ? " -mllvm -enable-fs-discriminator -mllvm -profile-isfs" : "", names);
}

static int add_binary(struct export *export, const struct export_binary *binary, struct error *err)
{
	CLEANUP(program_clear) struct program program = { 0 };
	CLEANUP(sample_profile_clear) struct sample_profile samples = { 0 };
	const struct languages languages = languages_sampled(binary);

	if (languages_check(&languages, true, err) < 0 || languages_check_rust_names(export, &languages, err) < 0)
		return err->code;
	if (program_init(&program, binary->file, binary->layout, err) < 0 ||
	    sample_profile_build(&samples, &program, binary->profile, binary->estimate, binary->contexts, err) < 0)
		return err->code;
	sample_tree_write(&samples.tree, export);
	warn_of_gaps(export, &samples, !languages.other);

	const size_t functions = samples.tree.root.children.count;
	vec_push(&export->details, { "functions", functions });
	vec_push(&export->details, { "source", .text = samples.from_ranges ? "branches" : "ip" });
	vec_push(&export->details, { "keys", .text = samples.by_probes ? "pseudo-probes" : "lines" });
	export_note(export, "%zu %s%s, from %s.", functions, binary->contexts ? "calling context" : "function",
		    functions == 1 ? "" : "s", samples.from_ranges ? "branch records" : export_estimate_source(binary));
	if (binary->contexts) {
		vec_push(&export->details, { "contexts", .text = samples.from_placed ? "branches" : "stacks" });
		if (!samples.from_placed)
			export_note(export,
				    "each function's counts are shared out among its contexts by the call stacks.");
	}
	if (languages.other)
		put_clang_command(export, &samples);
	if (languages.rust_is_named && samples.by_probes)
		export_warn(export,
			    "rustc cannot use a profile by pseudo-probes; to optimize the Rust code too, build the "
			    "rest without -fpseudo-probe-for-profiling");
	else if (languages.rust_is_named)
		languages_use_samples_in_rust(export, &languages,
					      samples.from_ranges ? "" : " -Cllvm-args=-sample-profile-use-profi");
	return 0;
}

const struct export_format export_format_llvm_sample = {
	.name = "llvm-sample",
	.needs_file = true,
	.takes_contexts = true,
	.counts_only = true,
	.estimates = ESTIMATES_ALWAYS,
	.density_metric = "llvm",
	.add = add_binary,
};
