/*
 * The definitions in tracefs of the profd that has one database. They outlive a process that is killed, so each is
 * named after its process. The kernel frees the probes of a deleted event even while they are in use, and then crashes:
 * so an event is deleted only after its last descriptor has been closed. Failures are -errno. Any thread.
 */
#pragma once

#include "common/base/error.h"

/* Opens the file of definitions for good. Where tracefs is not mounted, it makes a mount that nobody else sees. */
int trace_group_open(void);
/* The descriptors that a thread with a table of its own must keep; -1 unless the group is open. */
int trace_group_root_fd(void);
int trace_group_definitions_fd(void);

/* Call it before anything is defined or swept. */
void trace_group_name(const char *database);
/*
 * Deletes what ended processes have left in the group, and waits for those that are still ending. `is_locked` says that
 * we hold the database, so that no process in another PID namespace does.
 */
int trace_group_sweep(bool is_locked, struct error *err);

/* Defines an event with a probe at each offset. Returns the kernel's id for it; `ret_number` is ours. */
int trace_group_define(const char *path, const uint64_t *offsets, size_t count, uint64_t *ret_number);
void trace_group_delete(uint64_t number);
