/* Writes the one perf.data of a traced process. The caller locks. Any failure ends the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define STACK_DEPTH 32
/* The kernel's default. */
#define CHAIN_DEPTH 127

struct branch {
	uint64_t from, to, flags;
};

/* An executable segment, rounded to pages as the kernel would report it. */
struct mapping {
	uint64_t start, size, file_offset;
	uint64_t bias; /* runtime minus link-time address */
	uint64_t inode;
	uint32_t major, minor;
	uint8_t build_id[20], build_id_size;
	char path[4096];
	struct mapping *next;
};

_Noreturn void die(const char *what);

void writer_open(const char *path, const char *comm, bool with_stacks, bool with_chains, uint64_t period);
void writer_add_mapping(const struct mapping *mapping, uint64_t time_ns);
/* `stack` is newest first, and `returns` outermost first. Each is read only if the recording has such. */
void writer_add_sample(int tid, uint64_t time_ns, uint64_t ip, const struct branch *stack, size_t depth,
		       const uint64_t *returns, size_t calls);
void writer_close(const struct mapping *mappings, const char *architecture);
