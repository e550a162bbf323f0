/* What the text of `perf script` shows of the kind of its branch stacks. All zeroes is an empty one. */
#pragma once

#include "collector/import/perf_script/line.h"

struct script_stacks {
	bool said_whole, said_partial; /* of some event, by --header. One partial event makes all count as partial */
	uint64_t seen, short_ones, with_return; /* among the first stacks */
	uint64_t high, high_with_low_target;	/* samples high in user space, as in a library or a PIE */
};

void script_stacks_read_comment(struct script_stacks *stacks, const char *comment);
void script_stacks_add(struct script_stacks *stacks, const struct sample_record *sample, uint64_t ip);
/* A stack of open calls is as deep as the program was, not as the hardware is, and holds no return. */
bool script_stacks_like_calls(const struct script_stacks *stacks);

/* A sample lies near its newest branch target, unless -F brstackoff has printed that as an offset in its file. */
bool script_stacks_like_offsets(const struct script_stacks *stacks);
