/*
 * Tells a process that reads a file's bytes from one that runs it. The kernel puts breakpoints into every private
 * mapping of the file, and a debugger takes them for the program's own code, so a reader must meet no probe.
 */
#pragma once

#include <sys/stat.h>

#include "collector/probes/proof/loads.h"

enum opener_kind {
	OPENER_UNDECIDED, /* its thread has not gone to sleep yet: ask again in a moment */
	OPENER_HARMLESS,  /* profd, a tool that maps nothing, or a program that looks into its own file */
	OPENER_START,	  /* an exec, or the dynamic loader */
	OPENER_READER,
};

struct reader {
	int32_t pid; /* 0 if it is outside our PID namespace */
	unsigned open_files;
	int64_t opened_ns; /* monotonic: the last time */
	bool had_load;	   /* it ran the file's code before it read it */
	bool is_unheld;	   /* it is known from a scan, so nothing makes it wait for the probes to go */
};

/* Of a thread that is held in an open of the file. For a reader, it fills in the process and `had_load`. */
enum opener_kind opener_judge(int32_t tid, const struct load_subject *subject, bool is_library, struct reader *ret);
/* Whether it is profd, its worker or profctl. Those map no file that they read. */
bool opener_is_ours(int32_t tid);

bool is_debugger(int32_t pid);
/* The process that traces it and may set breakpoints, or 0. */
int32_t debugger_of(int32_t pid);
/* Whether it has the file open, and may yet map it for reading. */
bool may_map_open_file(int32_t pid, const struct load_subject *subject, const struct stat *file);
/* Whether probes would reach a process with these loads in a way that harms it, though no open of its was heard of. */
bool loads_need_true_bytes(int32_t pid, const struct loads *loads);
/* Whether a probe that is set now could still reach it. */
bool reader_is_active(const struct reader *reader, const struct load_subject *subject);
