/*
 * Looks into a process's memory for the breakpoints that should be there. An attached probe proves nothing: the kernel
 * skips some mappings without a word, and a program can overwrite, reload or discard its code.
 */
#pragma once

#include "collector/probes/probe_set.h"
#include "collector/probes/proof/loads.h"

bool audit_has_breakpoint(int memory_fd, uint64_t address);
DEFINE_VEC(code_addresses, uint64_t)

/* Appends the words on the stacks of a process's threads that lie in [start, end). Some are return addresses. */
void audit_scan_stacks(int32_t pid, uint64_t start, uint64_t end, struct code_addresses *found);

/*
 * Whether a process that loaded this file now would get the set's probes. On overlayfs stat() cannot tell: two mounts
 * can share the real inode, and a change of mode or owner replaces it.
 */
bool audit_file_has_probes(int fd, const struct probe_set *set);
