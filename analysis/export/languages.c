#include "analysis/export/languages.h"

#include <dwarf.h>

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/go/table.h"
#include "analysis/export/consumer.h"

#define HASH_DIGITS 16
#define NOTABLE_PERCENT 1

/* Where the hash begins, or NULL if it is another kind of name. */
static const char *legacy_rust_hash(const char *name)
{
	for (const char *hash = name; starts_with(name, "_ZN") && (hash = strstr(hash, "17h")); hash++)
		if (strspn(hash + 3, "0123456789abcdef") == HASH_DIGITS && hash[3 + HASH_DIGITS] == 'E')
			return hash;
	return NULL;
}

static const char *text_of(Dwarf_Die *cu, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(cu, name, &attribute)) ?: "";
}

static bool is_rust_library(Dwarf_Die *cu)
{
	const char *folder = text_of(cu, DW_AT_comp_dir);

	return starts_with(folder, "/rustc/") || starts_with(folder, "/rust/deps") ||
	       starts_with(folder, "/usr/src/rustc-");
}

/* `percent` is its share of the counts. */
static void note_function(struct languages *found, const char *name, uint64_t vaddr, double percent,
			  struct debug_info *info, struct inline_stacks *stacks)
{
	CLEANUP(source_frames_clear) struct source_frames frames = { 0 };
	const char *hash = legacy_rust_hash(name);
	size_t index;
	const bool has_cu = info && debug_info_find_cu(info, vaddr, &index);
	Dwarf_Die cu = has_cu ? debug_info_cu(info, index) : (Dwarf_Die){ 0 };

	if (!hash && !starts_with(name, "_RN") && !starts_with(name, "_RI") &&
	    !(has_cu && dwarf_srclang(&cu) == DW_LANG_Rust)) {
		/* Every program has a little start-up code without DWARF, such as the main() that rustc writes. */
		found->other |= has_cu || percent >= NOTABLE_PERCENT;
		return;
	}
	found->rust = true;
	if (has_cu && is_rust_library(&cu))
		return;
	found->rust_v0_lead += hash ? -percent : starts_with(name, "_R") ? percent : 0;
	if (!has_cu || !inline_stacks_at(stacks, vaddr, &frames) || !*frames.items[0].name)
		return;
	*(frames.items[0].start_line ? &found->rust_is_named : &found->rust_is_nameless) = true;
	found->rust_has_legacy_names |= hash != NULL;
	/* LLVM takes all from the first dot on for a suffix, and a trait's methods have ".." in place of "::". */
	if (hash && memchr(name, '.', (size_t)(hash - name)))
		found->rust_dotted_percent += percent;
}

struct languages languages_sampled(const struct export_binary *binary)
{
	CLEANUP(function_list_clear)
	struct function_list functions = functions_with_counts(binary->layout, binary->profile);
	CLEANUP(debug_info_freep) struct debug_info *info = binary->file ? debug_info_open(binary->file) : NULL;
	CLEANUP(inline_stacks_freep) struct inline_stacks *stacks = info ? inline_stacks_new(info) : NULL;
	const struct go_table *go = binary->file ? go_table_of(binary->file) : NULL;
	const struct counts *counts = &binary->profile->kinds[profile_best_kind(binary->profile)];
	const double total = (double)MAX(counts_total(counts), 1);
	struct languages found = { 0 };

	vec_each(each, &functions) {
		const struct function *function = *each;
		const struct counts own = counts_in_function(counts, function);
		const struct go_function *in_go =
			go ? sorted_find_holder(go_table_functions(go), function->vaddr) : NULL;

		if (in_go && !in_go->is_foreign)
			found.go = true;
		else if (consumer_knows_function(binary->layout, function))
			note_function(&found, layout_string(binary->layout, function->name), function->vaddr,
				      100 * (double)counts_total(&own) / total, info, stacks);
	}
	found.other |= !found.go && !found.rust;
	return found;
}

int languages_check(const struct languages *languages, bool for_rust, struct error *err)
{
	if (languages->other || (languages->rust && for_rust))
		return 0;
	return error_set(err, -ENOTSUP,
			 "the sampled code is %s, whose compiler cannot use this format; give --format %s",
			 languages->rust ? "Rust" : "Go", languages->rust ? "llvm-sample" : "pprof");
}

int languages_check_rust_names(struct export *export, const struct languages *languages, struct error *err)
{
	static const char remedy[] = "sample a build with " RUST_DEBUG_FLAGS ". For Cargo, set debug = 1 in the "
				     "profile; line-tables-only is not enough";

	if (languages->rust && !languages->rust_is_named && !languages->other)
		return error_set(err, -ENODATA,
				 "DWARF lacks the linkage names of the sampled Rust code, so rustc would match none of "
				 "it; install the debug file, or %s",
				 remedy);
	if (languages->rust && (languages->rust_is_nameless || !languages->rust_is_named))
		export_warn(export,
			    "DWARF lacks the linkage names of sampled Rust code, which rustc will not match; %s",
			    remedy);
	if (languages->rust_dotted_percent >= NOTABLE_PERCENT)
		export_warn(export,
			    "rustc will ignore %.0f%% of the counts, as LLVM cannot match the methods of traits by "
			    "their legacy names; sample a build with -Csymbol-mangling-version=v0",
			    languages->rust_dotted_percent);
	return 0;
}

/* $RUST_FLAGS must end in the option that takes the file. Cargo splits RUSTFLAGS at spaces, which a path may have. */
static void put_builds(struct export *export, const char *environment)
{
	export_command(export,
		       "test ! -e Cargo.toml || %sCARGO_ENCODED_RUSTFLAGS=\"$(echo $RUSTFLAGS $RUST_FLAGS | tr ' ' "
		       "'\\037')=$(realpath -- %s)\" cargo build --release",
		       environment, export->output);
	export_command(export, "test -e Cargo.toml || %srustc -O $RUST_FLAGS=%s $RUST_SOURCES", environment,
		       export->output);
	export_note(export,
		    "Rust's names have hashes, so keep the compiler's version, the crates' versions and features, "
		    "and Cargo's profile as they were; put any rustflags of Cargo's configuration in RUSTFLAGS");
}

/*
 * One option was renamed and the other has moved from -Z to -C, so rustc is asked for its spellings. RUSTC_BOOTSTRAP
 * lets a stable rustc take -Z, but also gives it the mangling of a nightly one, in which it would match no name.
 */
void languages_use_samples_in_rust(struct export *export, const struct languages *languages, const char *flags)
{
	export_command(export,
		       "RUST_FLAGS=\"-Cdebuginfo=2 -Zunstable-options -Csymbol-mangling-version=%s%s $({ rustc -Chelp; "
		       "RUSTC_BOOTSTRAP=1 rustc -Zhelp; } | grep -Eo -e '-[CZ] +(debug-?info-for-profiling|"
		       "profile-sample-use)' | sort -bk2 | xargs)\"",
		       languages->rust_has_legacy_names ? "legacy" : "v0", flags);
	put_builds(export, "RUSTC_BOOTSTRAP=1 ");
}

/* With another mangling lld would find no name, and rustc hides its warnings. */
void languages_order_symbols_in_rust(struct export *export, const struct languages *languages)
{
	export_command(export,
		       "RUST_FLAGS='-Cdebuginfo=2%s -Clink-arg=-fuse-ld=lld -Clink-arg=-Xlinker "
		       "-Clink-arg=--symbol-ordering-file'",
		       languages->rust_v0_lead > 0 ? " -Csymbol-mangling-version=v0" : "");
	put_builds(export, "");
}
