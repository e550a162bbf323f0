#include "client/command.h"

#include "client/page/page.h"

static const struct option_spec options[] = {
	{ "output", "FILE", "write the page to this file" },
	{ "min-watched", "TIME", "how long dead code must have been watched (default 7d)" },
	{ "ignore", "FILE...", "leave out the dead code that fits its globs" },
	{ "source-root", "DIR", "keep to the dead code of this checkout, and show its dead lines" },
	{ "only", "PATH...", "keep to the dead code in this source file or directory" },
	{ NULL },
};

const struct command command_report = {
	.name = "report",
	.summary = "write one HTML page with heat, stacks, density, findings and dead code",
	.selects = true,
	.options = options,
	.run = page_write_report,
};
