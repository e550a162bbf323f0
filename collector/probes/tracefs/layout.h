/*
 * Where the kernel keeps the file offset of the probe that a thread has hit. A trace event passes nothing to its BPF
 * program that tells its probes apart, so the program follows these members from the current task.
 */
#pragma once

#include "common/base/base.h"

/* Offsets in bytes, in the order in which they are followed. */
struct uprobe_layout {
	uint32_t members[4];
};

/* From the kernel's description of its own types, in BTF. False if that lacks one. */
bool uprobe_layout_find(const void *btf, size_t size, struct uprobe_layout *ret);
