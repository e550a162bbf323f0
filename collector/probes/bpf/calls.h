/* The few uses of bpf(2) that probes need. Descriptors are close-on-exec; failures are -errno. Any thread. */
#pragma once

#include <linux/bpf.h>

#include "common/base/base.h"

int bpf_array_create(uint32_t value_bytes, uint32_t count);
/* Keys and values have 64 bits. A key keeps its first value. */
int bpf_table_create(uint32_t count);
int bpf_table_add(int table_fd, uint64_t key, uint64_t value);
/* For bpf_uprobe_link(), or else for a trace event. `flags` may be BPF_F_SLEEPABLE. */
int bpf_uprobe_program_load(const struct bpf_insn *code, size_t count, bool for_link, uint32_t flags);
/* Probes last until the link is closed. One offset that the kernel refuses fails them all. */
int bpf_uprobe_link(int program_fd, const char *path, const uint64_t *offsets, const uint64_t *cookies, size_t count);
int bpf_tracepoint_program_load(const struct bpf_insn *code, size_t count);
int bpf_tracepoint_link(int program_fd, const char *name);

/* Records from a BPF program to one reader. `fd` is readable while one is waiting or being written. */
struct bpf_queue {
	int fd;
	uint64_t *consumed;
	const uint64_t *produced;
};

#define BPF_QUEUE_CLOSED ((struct bpf_queue){ .fd = -1 })

/* Close it even if this fails. */
int bpf_queue_open(struct bpf_queue *queue);
void bpf_queue_close(struct bpf_queue *queue);
/* Copies up to `size` bytes of the oldest finished record. */
bool bpf_queue_pop(struct bpf_queue *queue, void *ret, size_t size);
