/* BOLT's pre-aggregated profile. It holds no names: perf2bolt lays the addresses over its own control-flow graph. */
#include <inttypes.h>

#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/density/density.h"
#include "analysis/export/consumer.h"
#include "analysis/heat/function_heat.h"
#include "common/base/text/short_name.h"
#include "common/base/text/text.h"

#define MOVE_FUNCTIONS "-reorder-functions=cdsort -split-functions -split-all-cold"
/* Of the heat. */
#define NOTABLE_SHARE 0.05

/* How a range was entered. BOLT credits the edge out of a call's block only if it was from outside the function. */
enum origin {
	ORIGIN_INSIDE,
	ORIGIN_OUTSIDE,
	ORIGINS,
};

/* BOLT 22 also has `r` for a range after a return, which BOLT 19 refuses. */
static const char origin_records[ORIGINS] = { 'F', 'f' };

static enum origin origin_of(const struct layout *layout, const struct count *branch)
{
	const struct function *function = layout_find_function(layout, branch->to);

	return branch->from != ADDRESS_FOREIGN && function && branch->from - function->vaddr < function->size
		       ? ORIGIN_INSIDE
		       : ORIGIN_OUTSIDE;
}

/* Taken branches, with the target as `from` and the origin as `to`. */
static struct counts count_arrivals(const struct layout *layout, const struct counts *branches)
{
	struct counts arrivals = { 0 };

	vec_each(branch, branches)
		if (branch->to != ADDRESS_FOREIGN)
			vec_push(&arrivals,
				 { .from = branch->to, .to = origin_of(layout, branch), .count = branch->count });
	counts_normalize(&arrivals);
	return arrivals;
}

/* The store does not keep which branch led to which range, so a range is shared out as its start was arrived at. */
static void write_range(struct export *export, const struct count *range, const struct counts *arrivals)
{
	uint64_t arrived[ORIGINS] = { 0 }, left = range->count;
	unsigned __int128 total = 0;

	for (size_t i = vec_upper_bound(arrivals, from, range->from); i-- && arrivals->items[i].from == range->from;) {
		arrived[arrivals->items[i].to] = arrivals->items[i].count;
		total += arrivals->items[i].count;
	}
	for (enum origin origin = 0; origin < ORIGINS && left; origin++) {
		uint64_t share =
			total ? (uint64_t)(((unsigned __int128)left * arrived[origin] + total / 2) / total) : left;

		if (share)
			export_printf(export, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", origin_records[origin],
				      range->from, range->to, share);
		left -= share;
		total -= arrived[origin];
	}
}

static uint64_t zero_if_foreign(uint64_t address)
{
	return address == ADDRESS_FOREIGN ? 0 : address;
}

static void write_branch_records(struct export *export, const struct export_binary *binary)
{
	const struct profile *flow = binary->estimate ?: binary->profile;
	const struct counts *branches = &flow->kinds[COUNT_BRANCH], *ranges = &flow->kinds[COUNT_RANGE];
	CLEANUP(counts_clear) struct counts arrivals = count_arrivals(binary->layout, branches);

	vec_each(branch, branches)
		export_printf(export, "B %" PRIx64 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n",
			      zero_if_foreign(branch->from), zero_if_foreign(branch->to), branch->count,
			      branch->mispredicts);
	vec_each(range, ranges)
		write_range(export, range, &arrivals);
	export_note(export, "%zu branches and %zu ranges, from %s", branches->count, ranges->count,
		    binary->estimate ? export_estimate_source(binary) : "branch records");
}

static void write_samples(struct export *export, const struct counts *samples)
{
	vec_each(sample, samples)
		export_printf(export, "S %" PRIx64 " %" PRIu64 "\n", sample->from, sample->count);
	export_note(
		export,
		"%" PRIu64
		" IP samples at %zu addresses; with --estimate, BOLT gets branches and calls instead, and gains more",
		counts_total(samples), samples->count);
}

/* Only GCC names the cold part of a function so. */
static bool has_cold_parts(const struct layout *layout)
{
	vec_each(function, &layout->functions) {
		const char *suffix = strrchr(layout_string(layout, function->name), '.');

		if (suffix && streq(suffix, ".cold"))
			return true;
	}
	return false;
}

/* BOLT says so only with -v=1. Its -strict would take the function, but refuses some of Clang's own output. */
static void warn_of_skipped(struct export *export, const struct export_binary *binary, enum count_kind kind)
{
	const struct counts *counts = &binary->profile->kinds[kind];
	CLEANUP(function_heats_clear)
	struct function_heats heats = function_heat_hottest(binary->layout, counts, (size_t)(1 / NOTABLE_SHARE));
	CLEANUP(program_clear) struct program program = { 0 };
	const double total = counts_weight(counts);
	struct error ignored;

	if (program_init(&program, binary->file, binary->layout, &ignored) < 0)
		return;
	vec_each(heat, &heats) {
		CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

		if (!heat->function || heat->weight < NOTABLE_SHARE * total ||
		    flow_graph_build(&program, heat->function, &graph, &ignored) < 0 ||
		    !density_bolt_skips(&program, &graph))
			continue;

		CLEANUP(freep) char *label = layout_function_label(binary->layout, heat->function);
		CLEANUP(freep) char *shortened = name_shortened(label, 0);
		CLEANUP(freep) char *name = text_inert(shortened);

		export_warn(
			export,
			"BOLT cannot follow a jump table of %s, which has %.0f%% of the heat, and will leave it as it "
			"is; it follows those of a program built with -fno-pie -no-pie",
			name, 100 * heat->weight / total);
	}
}

/*
 * BOLT 19 reads no S records. BOLT 22 does, but from samples of its own output it makes an .fdata whose two header
 * lines are in an order that it cannot read. Both can name the target of a branch, so each sample is passed as a branch
 * from nowhere, and the result is turned back into samples. perf2bolt is llvm-bolt --aggregate-only with a warning
 * about density, which would find such a profile empty.
 */
static void advise_on_samples(struct export *export, const char *file)
{
	export_command(
		export,
		"sed 's/^S \\(.*\\)/B 0 \\1 0/' < %s | llvm-bolt %s --aggregate-only --pa -p /dev/stdin -o %s.fdata",
		export->output, file, export->output);
	export_command(export, "sed -i -e '1i no_lbr' -e 's/^0 .unknown. 0 \\(.*\\) 0 /\\1 /' -- %s.fdata",
		       export->output);
}

/* The caller frees it. */
static char *name_original(struct export *export, const struct export_binary *binary)
{
	if (binary->original) {
		export_note(export,
			    "the binary is BOLT's own output, so the profile is translated back and applied to %s",
			    binary->original->found_at);
		return export_shell_path(binary->original->found_at);
	}
	export_warn(export,
		    "the binary is BOLT's own output, and its addresses are translated back: set ORIGINAL to the "
		    "path of the binary that BOLT was given");
	return xstrdup("\"$ORIGINAL\"");
}

static void advise(struct export *export, const struct export_binary *binary, enum count_kind kind)
{
	const bool bolted = consumer_is_bolted(binary), stripped = !consumer_has_section(binary, ".symtab");
	/* BOLT leaves the old .text behind only if it had the relocations to move functions out of it. */
	const bool relocations = consumer_has_section(binary, bolted ? ".bolt.org.text" : ".rela.text");
	CLEANUP(freep) char *sampled = consumer_name_file(export, binary, "BOLT");
	CLEANUP(freep) char *input = bolted ? name_original(export, binary) : xstrdup(sampled);
	CLEANUP(freep) char *name = export_shell_path(text_basename(binary->path));

	if (!relocations && stripped && !bolted)
		export_note(
			export,
			"if that file was linked with -Wl,--emit-relocs, llvm-bolt gains more with " MOVE_FUNCTIONS);
	else if (!relocations)
		export_warn(export, "the binary has no relocations, so BOLT cannot move functions and gains less: link "
				    "it with -Wl,--emit-relocs and sample that");
	if (!bolted && has_cold_parts(binary->layout))
		export_warn(export, "the compiler has split functions into hot and cold parts, which BOLT may leave as "
				    "they are: build with GCC's -fno-reorder-blocks-and-partition");

	if (relocations && !bolted)
		warn_of_skipped(export, binary, kind);

	if (kind == COUNT_IP && !binary->estimate)
		advise_on_samples(export, sampled);
	else
		export_command(export, "perf2bolt %s --pa -p %s -o %s.fdata", sampled, export->output, export->output);
	/* Given compressed DWARF, llvm-bolt fails or never ends. */
	consumer_unpack_dwarf(export, bolted ? binary->original : stripped ? NULL : binary->local, &input);
	export_command(export,
		       "llvm-bolt %s -o ./%s.bolted -data %s.fdata -reorder-blocks=ext-tsp%s --update-debug-sections "
		       "--enable-bat",
		       input, name, export->output, relocations ? " " MOVE_FUNCTIONS : "");
}

static int add_bolt(struct export *export, const struct export_binary *binary, struct error *err)
{
	const enum count_kind kind = profile_best_kind(binary->profile);

	if (consumer_is_bolted(binary) && !consumer_has_section(binary, ".note.bolt_bat"))
		return error_set(err, -ENODATA,
				 "%s is BOLT's output and has no table that leads back to the original's addresses; "
				 "sample the original, or run llvm-bolt with --enable-bat",
				 binary->path);
	/* A stripped binary's addresses are as good as any to BOLT, which will be given the names. */
	if ((consumer_has_section(binary, ".symtab") || !binary->profile->kinds[kind].count) &&
	    consumer_need_functions(binary, kind, "BOLT", err) < 0)
		return err->code;
	if (kind == COUNT_RANGE || binary->estimate)
		write_branch_records(export, binary);
	else
		write_samples(export, &binary->profile->kinds[COUNT_IP]);
	if (consumer_has_section(binary, ".gopclntab"))
		export_warn(export, "BOLT does not update the tables of Go's runtime, so its output would not run, and "
				    "no commands are given");
	else
		advise(export, binary, kind);
	return 0;
}

const struct export_format export_format_bolt = {
	.name = "bolt",
	.needs_file = true,
	.names_file = true,
	.counts_only = true,
	.estimates = ESTIMATES_IF_ASKED,
	.density_metric = "bolt",
	.add = add_bolt,
};
