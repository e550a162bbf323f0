/*
 * A thread that does for the collector what may block: it opens mapped files while their processes still live, and
 * reads owners and cgroups. It holds one descriptor for each version of a file, until the writer has identified it
 * or a flush interval has gone by, so that it pins no deleted file and no mount for long.
 */
#pragma once

#include "common/base/error.h"
#include "common/model/window/process.h"

struct inspector;
struct jit_files;

int inspector_new(struct inspector **ret, struct error *err);
void inspector_free(struct inspector *inspector);

/* Collector thread. These never wait; with the queue full, a request is dropped and counted. */
void inspector_add_image(struct inspector *inspector, struct image *image, const struct place *place,
			 uint64_t file_offset);
/*
 * If the process is gone, or has gone on to another program, it gets the owner and cgroup of `earlier`: a stretch of
 * its own or of an ancestor, or NULL.
 */
void inspector_add_process(struct inspector *inspector, struct process *process, struct process *earlier);
/* See jit_files_meet(). */
void inspector_add_jit(struct inspector *inspector, struct process *process, const struct place *place,
		       struct image *dump);
/* Starts on what was added. */
void inspector_wake(struct inspector *inspector);
uint64_t inspector_dropped(const struct inspector *inspector);
/* What its thread has used so far. */
int64_t inspector_cpu_ns(const struct inspector *inspector);

/* Told of a file that a sampled process has mapped as code. It runs on the inspector's thread, and may block. */
typedef void mapping_observer(void *context, const struct image *image, const struct place *place,
			      uint64_t file_offset);
/* Any thread, once. The context must last until the collector has stopped and inspector_wait() has returned. */
void inspector_observe(struct inspector *inspector, mapping_observer *observer, void *context);

/* The container of a cgroup's processes, or NULL. It runs on the inspector's thread, which frees the result. */
typedef struct container *container_finder(const char *cgroup);
void inspector_name_containers(struct inspector *inspector, container_finder *finder);

/* Writer thread. */
struct jit_files *inspector_jit_files(struct inspector *inspector);
/* Waits until everything added so far is done, or a few seconds if a file system hangs. */
void inspector_wait(struct inspector *inspector);
/* A new descriptor for a located image, or -ENOENT. The version may be a later one with the same contents. */
int inspector_open(struct inspector *inspector, const struct image *image, const struct place *place,
		   struct file_version *ret_version);
/* The version is identified: close it, and do not open it again. */
void inspector_settle(struct inspector *inspector, const struct file_version *version);
/* Forgets the versions last met before this monotonic time. */
void inspector_expire(struct inspector *inspector, int64_t before_ns);
