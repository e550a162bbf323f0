/* Which languages the sampled code of a binary is in, and so which compiler is to be given its profile. */
#pragma once

#include "analysis/export/export.h"

/* Of the functions that have counts. */
struct languages {
	bool go, rust, other;
	/* The rest leaves out Rust's standard library, which comes compiled. */
	bool rust_is_named;    /* DWARF has the linkage name and first line of some, as a sample profile needs */
	bool rust_is_nameless; /* and lacks them for some, as with -Cdebuginfo=line-tables-only */
	bool rust_has_legacy_names;
	double rust_dotted_percent; /* of the counts, in functions whose legacy names LLVM cannot match */
	double rust_v0_lead; /* the percent in v0 names less that in legacy ones; without DWARF, the library's too */
};

/* Linear in the functions with counts, and in the DWARF of those in Rust. Without the file, it goes by the symbols. */
struct languages languages_sampled(const struct export_binary *binary);

/* -ENOTSUP, with the format to use instead, if all is Go, or all is Go or Rust and the format is not `for_rust`. */
int languages_check(const struct languages *languages, bool for_rust, struct error *err);
/* -ENODATA if rustc would match nothing in a sample profile, and nothing else is in it. Warns if it would miss a part.
 */
int languages_check_rust_names(struct export *export, const struct languages *languages, struct error *err);

#define RUST_DEBUG_FLAGS                                                                                               \
	"-Cdebuginfo=1, -Csymbol-mangling-version=v0 and -Zdebuginfo-for-profiling (up to Rust 1.97, "                 \
	"-Zdebug-info-for-profiling)"

/* The commands that give rustc a sample profile. `flags` has further ones, each after a space. */
void languages_use_samples_in_rust(struct export *export, const struct languages *languages, const char *flags);
/* The commands that give Rust's linker a list of symbols. */
void languages_order_symbols_in_rust(struct export *export, const struct languages *languages);
