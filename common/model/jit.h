/*
 * Naming JIT code. Its addresses mean nothing beyond one moment of one process, so its samples are stored by name
 * instead: a JIT binary is a table of the names that were sampled, each a function of one byte, at its slot.
 */
#pragma once

#include "common/base/vec.h"

/* Slot 0 has no name. Names get the slots below this, and as many above it are for samples whose names come late. */
#define JIT_NAME_SLOTS 32768

enum jit_format {
	JIT_PERF_MAP,
	JIT_DUMP,
};

struct jit_sample {
	uint64_t address; /* naming replaces it with the slot */
	uint64_t time_ns, period;
};

DEFINE_VEC(jit_samples, struct jit_sample)

/* A perf map has no times, so its growth is watched: it reached `size` between these two. */
struct jit_growth {
	uint64_t size, after_ns, by_ns;
};

DEFINE_VEC(jit_growths, struct jit_growth)

/* What to do for one process. Between the daemon and its worker, the growths and then the samples follow it. */
struct jit_round {
	uint64_t format;   /* enum jit_format */
	uint64_t until_ns; /* later code is left for the next round */
	uint64_t now_ns;   /* a jitdump with later times has another clock */
	uint64_t ended;	   /* the file is complete */
	uint64_t table;	   /* tells the JIT binary from earlier ones */
	uint64_t growths, samples;
	uint64_t waiting; /* the answer: how many slots still wait for their names */
};

/* Whether that is the name of a jitdump file, and of which process. */
static inline bool jit_dump_pid(const char *path, int32_t *ret)
{
	const char *name = strrchr(path, '/');
	char *end;

	if (!name || !starts_with(name, "/jit-"))
		return false;
	*ret = (int32_t)strtol(name + strlen("/jit-"), &end, 10);
	return *ret > 0 && streq(end, ".dump");
}
