/*
 * Finds the perf maps and jitdumps of processes that run JIT code, in their own namespaces, and keeps them open until a
 * little after the processes have ended. It reads none of them. These calls may block, so the collector thread never
 * makes them.
 */
#pragma once

#include "common/model/jit.h"
#include "common/model/window/process.h"

struct jit_files;

struct jit_files *jit_files_new(size_t max_descriptors);
void jit_files_free(struct jit_files *files);

/* The same for all the stretches of a process. */
uint64_t jit_files_key(const struct process *process);

/* The process has mapped or run code without a file, or has mapped `dump`, which may be NULL. */
void jit_files_meet(struct jit_files *files, struct process *process, const struct place *place,
		    const struct image *dump);
/* Notes how the files have grown. Returns the monotonic time at which to call it again, or 0 if there is no need. */
int64_t jit_files_poll(struct jit_files *files);
/* Forgets the processes that were last met before this monotonic time, unless they live and have a file. */
void jit_files_expire(struct jit_files *files, int64_t before_ns);

struct jit_file {
	int fd;
	enum jit_format format;
	int64_t uid; /* of the process */
	bool ended;
	struct jit_growths growths; /* the last has its present size */
};

/* False if the process has no file that can be trusted. */
bool jit_files_open(struct jit_files *files, uint64_t key, struct jit_file *ret);
bool jit_files_knows(struct jit_files *files, uint64_t key);
void jit_file_clear(struct jit_file *file);
