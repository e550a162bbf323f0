/* What several formats need to know about a binary and its counts before they hand them to another tool. */
#pragma once

#include "analysis/export/export.h"

/* -ENODATA unless a count of this kind lies in a function that has a name: `consumer` matches by name. */
int consumer_need_functions(const struct export_binary *binary, enum count_kind kind, const char *consumer,
			    struct error *err);

/* In the file itself, which is all that most consumers open, and not in its debug file. */
bool consumer_has_section(const struct export_binary *binary, const char *name);
/* Whether this is BOLT's output, whose code is no longer where the compiler and the linker put it. */
bool consumer_is_bolted(const struct export_binary *binary);

/* What the symbols tell of how it was compiled. */
struct build_signs {
	bool cxx, unique_names;
};

struct build_signs consumer_build_signs(const struct export_binary *binary);
/* Whether Clang compiled any of it. False without the file. */
bool consumer_is_from_clang(const struct export_binary *binary);
