/*
 * Tells what a process is to one watched file: whether it has the file loaded, and if so, whether the probes have been
 * in it since it began. It goes by what is in the process's memory, since overlay mounts give one real inode many
 * names, and one name to several. One thread only.
 */
#pragma once

#include "collector/live/sampler/target.h"
#include "collector/probes/proof/audit.h"
#include "collector/probes/proof/loads.h"
#include "common/model/seen_starts.h"

enum holder_kind {
	HOLDER_NONE,
	HOLDER_SEEN,	     /* it, or the process that it was forked from, loaded the file while the probes were set */
	HOLDER_START_UNSEEN, /* it has the file, but its start was not seen */
	HOLDER_COPY,   /* it runs the same code from a file without probes, or a file that was at the path before */
	HOLDER_READER, /* only while the file is not armed: probes would harm it */
	HOLDER_KINDS,
};

/* What all watched files share. */
struct holder_context {
	const struct target *scope; /* copies are looked for only in these processes; NULL for none */
	struct map watched_inodes;  /* a set, by inode_key() */
	struct seen_starts starts;
	int64_t start_up_ns; /* how long a start-up lasts */
};

struct holders {
	struct holder_context *context;
	struct load_subject subject;
	struct probe_set *set;	 /* NULL while the file is not armed */
	struct probe_set *round; /* a second set that audits look for, or NULL */
	bool arming;		 /* whoever has the file by now got it before the probes */
	bool has_blocks;	 /* the probes are of basic blocks too */
	uint64_t slice;		 /* or 0; a start with another slice is seen, but counts as one that lacked blocks */
	uint64_t boot;
	uint64_t share;		  /* a start that was seen with one share of the probes is unseen with any other */
	struct map unseen_starts; /* a set of marks, as in struct seen_starts */
	struct map devices;	  /* a set: those through which the real inode has been seen */
	struct map compared, compared_before; /* whether other files have the same code, in this round and the last */
};

/* `fd` is borrowed for the call; `context` and `code` must outlast the holders. */
void holders_init(struct holders *holders, struct holder_context *context, int fd, struct file_id file,
		  const struct code_map *code);
void holders_clear(struct holders *holders);

/* profd or one of its workers, whose use of a library proves nothing. */
bool holder_is_ours(int32_t pid);

/* Link-time addresses. */
struct moved_code {
	int32_t pid;
	uint64_t start, end;
};

struct holder {
	enum holder_kind kind;
	struct moved_code moved;
	bool is_new;	    /* its start was not known before */
	bool lacked_blocks; /* it was seen from its start, but only by the probes of functions */
	char *copy_path;
};

static inline void holder_clear(struct holder *holder)
{
	free(TAKE(holder->copy_path));
}

/* `started` says that it has just hit the starter. */
struct holder holders_judge(struct holders *holders, int32_t pid, bool started);
/* Call it after every process was judged. It forgets those that have ended. */
void holders_end_round(struct holders *holders, bool any_unseen_start);
/* Looks for each armed probe in the process, and tells the set of those that are missing. False if it has no load. */
bool holders_audit(struct holders *holders, int32_t pid);
/* Appends link-time addresses in the file's code that the process's stacks point to. */
void holders_scan_stacks(const struct holders *holders, int32_t pid, struct code_addresses *found);
