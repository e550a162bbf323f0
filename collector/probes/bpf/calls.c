#include "collector/probes/bpf/calls.h"

#include <sys/mman.h>
#include <sys/syscall.h>

/* BPF_TRACE_UPROBE_MULTI and its part of union bpf_attr, which headers before Linux 6.6 lack. */
#define ATTACH_UPROBE_MULTI 48
struct uprobe_link_attr {
	uint32_t program_fd, target_fd, attach_type, flags;
	uint64_t path, offsets, counter_offsets, cookies;
	uint32_t count, uprobe_flags;
};

/* A power of two, and a multiple of every page size. */
#define QUEUE_BYTES (64 * KIB)

static int call(enum bpf_cmd command, void *attr, size_t size)
{
	const int r = (int)syscall(SYS_bpf, command, attr, size);

	return r < 0 ? -errno : r;
}

static int map_create(enum bpf_map_type type, uint32_t key_bytes, uint32_t value_bytes, uint32_t count, uint32_t flags)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = type;
	attr.key_size = key_bytes;
	attr.value_size = value_bytes;
	attr.max_entries = count;
	attr.map_flags = flags;
	strcpy(attr.map_name, "profd");
	return call(BPF_MAP_CREATE, &attr, sizeof(attr));
}

int bpf_array_create(uint32_t value_bytes, uint32_t count)
{
	return map_create(BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), value_bytes, count, BPF_F_MMAPABLE);
}

int bpf_table_create(uint32_t count)
{
	return map_create(BPF_MAP_TYPE_HASH, sizeof(uint64_t), sizeof(uint64_t), count, 0);
}

int bpf_table_add(int table_fd, uint64_t key, uint64_t value)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_fd = (uint32_t)table_fd;
	attr.key = (uintptr_t)&key;
	attr.value = (uintptr_t)&value;
	attr.flags = BPF_NOEXIST;

	const int r = call(BPF_MAP_UPDATE_ELEM, &attr, sizeof(attr));
	return r == -EEXIST ? 0 : r;
}

static int program_load(enum bpf_prog_type type, uint32_t attach_type, const struct bpf_insn *code, size_t count,
			uint32_t flags)
{
	union bpf_attr attr;
	int r, tries = 5;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = type;
	attr.expected_attach_type = attach_type;
	attr.prog_flags = flags;
	attr.insns = (uintptr_t)code;
	attr.insn_cnt = (uint32_t)count;
	attr.license = (uintptr_t) "Dual MIT/GPL";
	strcpy(attr.prog_name, "profd");
	do /* The verifier gives up when a signal arrives. */
		r = call(BPF_PROG_LOAD, &attr, sizeof(attr));
	while (r == -EAGAIN && --tries);
	return r;
}

int bpf_uprobe_program_load(const struct bpf_insn *code, size_t count, bool for_link, uint32_t flags)
{
	return program_load(BPF_PROG_TYPE_KPROBE, for_link ? ATTACH_UPROBE_MULTI : 0, code, count, flags);
}

int bpf_tracepoint_program_load(const struct bpf_insn *code, size_t count)
{
	return program_load(BPF_PROG_TYPE_RAW_TRACEPOINT, 0, code, count, 0);
}

int bpf_tracepoint_link(int program_fd, const char *name)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.raw_tracepoint.name = (uintptr_t)name;
	attr.raw_tracepoint.prog_fd = (uint32_t)program_fd;
	return call(BPF_RAW_TRACEPOINT_OPEN, &attr, sizeof(attr));
}

int bpf_uprobe_link(int program_fd, const char *path, const uint64_t *offsets, const uint64_t *cookies, size_t count)
{
	struct uprobe_link_attr attr = {
		.program_fd = (uint32_t)program_fd,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.cookies = (uintptr_t)cookies,
		.count = (uint32_t)count,
	};

	return call(BPF_LINK_CREATE, &attr, sizeof(attr));
}

/* The kernel maps the data twice in a row after the producer's page, so that no record wraps. */
static size_t producer_bytes(void)
{
	return (size_t)getpagesize() + 2 * QUEUE_BYTES;
}

int bpf_queue_open(struct bpf_queue *queue)
{
	*queue = (struct bpf_queue){ .fd = map_create(BPF_MAP_TYPE_RINGBUF, 0, 0, QUEUE_BYTES, 0) };
	if (queue->fd < 0)
		return queue->fd;

	void *pages = mmap(NULL, (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, queue->fd, 0);
	if (pages == MAP_FAILED)
		return -errno;
	queue->consumed = pages;
	pages = mmap(NULL, producer_bytes(), PROT_READ, MAP_SHARED, queue->fd, getpagesize());
	if (pages == MAP_FAILED)
		return -errno;
	queue->produced = pages;
	return 0;
}

void bpf_queue_close(struct bpf_queue *queue)
{
	if (queue->consumed)
		munmap(queue->consumed, (size_t)getpagesize());
	if (queue->produced)
		munmap((void *)queue->produced, producer_bytes());
	closep(&queue->fd);
	*queue = BPF_QUEUE_CLOSED;
}

bool bpf_queue_pop(struct bpf_queue *queue, void *ret, size_t size)
{
	const uint64_t position = *queue->consumed;

	if (position == __atomic_load_n(queue->produced, __ATOMIC_ACQUIRE))
		return false;

	const uint8_t *record = (const uint8_t *)queue->produced + getpagesize() + position % QUEUE_BYTES;
	const uint32_t length = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
	if (length & BPF_RINGBUF_BUSY_BIT)
		return false;
	memcpy(ret, record + BPF_RINGBUF_HDR_SZ, MIN(size, length));
	__atomic_store_n(queue->consumed, position + BPF_RINGBUF_HDR_SZ + roundup(length, 8), __ATOMIC_SEQ_CST);
	return true;
}
