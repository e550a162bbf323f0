#include "collector/probes/recorder.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/*
 * The array is made of words: the count of starts, then the traps and the hits of each shard, then the time of each
 * probe's first hit. A cookie holds the index of the shard's traps above that of the probe's time.
 */
#define STARTS_WORD 0
#define TRAPS_WORD(shard) (1 + 2 * (shard))

#define INITIAL_PID_NAMESPACE_INODE 0xeffffffc

/* R0 is a result, R1 to R5 are arguments, and R6 to R9 outlive calls. */
enum {
	R0,
	R1,
	R2,
	R3,
	R4,
	R5,
	R6,
	R7,
	R8,
	R9,
	FRAME
};

#define INSN(op, to, from, offset, value)                                                                              \
	((struct bpf_insn){                                                                                            \
		.code = (op), .dst_reg = (to), .src_reg = (from), .off = (offset), .imm = (int32_t)(value) })
#define COPY(to, from) INSN(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define ALU(op, to, value) INSN(BPF_ALU64 | (op) | BPF_K, to, 0, 0, value)
#define SET(to, value) ALU(BPF_MOV, to, value)
#define SET_WIDE(to, kind, value)                                                                                      \
	INSN(BPF_LD | BPF_DW | BPF_IMM, to, kind, 0, value), INSN(0, 0, 0, 0, (uint64_t)(value) >> 32)
#define SET_MAP(to, fd) SET_WIDE(to, BPF_PSEUDO_MAP_FD, fd)
#define SET_LOCAL(to, offset) COPY(to, FRAME), ALU(BPF_ADD, to, offset)
#define LOAD(size, to, base, offset) INSN(BPF_LDX | BPF_MEM | (size), to, base, offset, 0)
#define STORE(size, base, offset, from) INSN(BPF_STX | BPF_MEM | (size), base, from, offset, 0)
#define ATOMIC(op, base, from) INSN(BPF_STX | BPF_ATOMIC | BPF_DW, base, from, 0, op)
#define CALL(helper) INSN(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper)
#define SKIP_IF(test, left, value, instructions) INSN(BPF_JMP | (test) | BPF_K, left, 0, instructions, value)
#define RETURN SET(R0, 0), INSN(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
#define RETURN_UNLESS(test, left, value) SKIP_IF(test, left, value, 2), RETURN

/* Points R0 at the word whose index is the low half of a register. */
#define FIND_WORD(array_fd, index)                                                                                     \
	STORE(BPF_W, FRAME, -4, index), SET_MAP(R1, array_fd), SET_LOCAL(R2, -4), CALL(map_lookup_elem),               \
		RETURN_UNLESS(BPF_JNE, R0, 0)
#define POST(queue_fd, local, bytes)                                                                                   \
	SET_MAP(R1, queue_fd), SET_LOCAL(R2, local), SET(R3, bytes), SET(R4, 0), CALL(ringbuf_output)

static int load_entry_program(const struct recorder *recorder)
{
	/* clang-format off */
	const struct bpf_insn code[] = {
		CALL(get_attach_cookie), COPY(R6, R0),
		FIND_WORD(recorder->array_fd, R6), COPY(R7, R0),		/* R7: the probe's time */
		ALU(BPF_RSH, R6, 32),
		FIND_WORD(recorder->array_fd, R6), COPY(R8, R0),		/* R8: the shard's traps */
		ALU(BPF_ADD, R6, 1),
		FIND_WORD(recorder->array_fd, R6), COPY(R9, R0),		/* R9: the shard's hits */

		SET(R6, 1), ATOMIC(BPF_ADD | BPF_FETCH, R8, R6),
		ALU(BPF_AND, R6, TRAPS_PER_BELL - 1),				/* R6: zero to ring */

		/* Of threads that race, one stores its time and counts the hit. */
		CALL(ktime_get_ns), COPY(R1, R0),
		SET(R0, 0), ATOMIC(BPF_CMPXCHG, R7, R1),
		SKIP_IF(BPF_JNE, R0, 0, 3),
		SET(R1, 1), ATOMIC(BPF_ADD | BPF_FETCH, R9, R1), SET(R6, 0),

		RETURN_UNLESS(BPF_JEQ, R6, 0),
		POST(recorder->bell.fd, -4, 4),
		RETURN,
	};
	/* clang-format on */

	return bpf_uprobe_program_load(code, ARRAY_SIZE(code));
}

static int load_starter_program(const struct recorder *recorder)
{
	enum {
		START = -24,
		PID = START + (int)offsetof(struct probe_start, pid),
		TIME = START + (int)offsetof(struct probe_start, time_ns),
		IDS = -32,
		IDS_TGID = IDS + (int)offsetof(struct bpf_pidns_info, tgid),
	};
	struct stat own = { 0 };
	/* A kernel without PID namespaces has no such file. */
	const bool initial = stat("/proc/self/ns/pid", &own) < 0 || own.st_ino == INITIAL_PID_NAMESPACE_INODE;
	const uint64_t kernel_device = (uint64_t)major(own.st_dev) << 20 | minor(own.st_dev);

	/* clang-format off */
	const struct bpf_insn code[] = {
		SET(R6, STARTS_WORD), FIND_WORD(recorder->array_fd, R6),
		SET(R1, 1), ATOMIC(BPF_ADD, R0, R1),

		/* This gives zero for a process in any other namespace, even one below ours. */
		SET_WIDE(R1, 0, kernel_device), SET_WIDE(R2, 0, own.st_ino),
		SET_LOCAL(R3, IDS), SET(R4, sizeof(struct bpf_pidns_info)), CALL(get_ns_current_pid_tgid),
		LOAD(BPF_W, R0, FRAME, IDS_TGID),
		SET(R1, initial), SKIP_IF(BPF_JEQ, R1, 0, 2),
		CALL(get_current_pid_tgid), ALU(BPF_RSH, R0, 32),

		SET(R1, 0), STORE(BPF_DW, FRAME, START, R1),
		STORE(BPF_W, FRAME, PID, R0),
		CALL(ktime_get_ns), STORE(BPF_DW, FRAME, TIME, R0),
		POST(recorder->starts.fd, START, sizeof(struct probe_start)),
		RETURN,
	};
	/* clang-format on */

	return bpf_uprobe_program_load(code, ARRAY_SIZE(code));
}

static size_t time_word(const struct recorder *recorder, size_t position)
{
	return TRAPS_WORD(recorder->shards) + position;
}

int recorder_open(struct recorder *recorder, size_t probes, size_t shards)
{
	*recorder = (struct recorder){
		.entry_program = -1,
		.starter_program = -1,
		.bell = BPF_QUEUE_CLOSED,
		.starts = BPF_QUEUE_CLOSED,
		.probes = probes,
		.shards = shards,
	};

	const size_t count = time_word(recorder, probes);
	recorder->array_fd = bpf_array_create(sizeof(uint64_t), (uint32_t)count);
	if (recorder->array_fd < 0)
		return recorder->array_fd;

	const void *words = mmap(NULL, count * sizeof(uint64_t), PROT_READ, MAP_SHARED, recorder->array_fd, 0);
	if (words == MAP_FAILED)
		return -errno;
	recorder->words = words;

	int r = bpf_queue_open(&recorder->bell);
	if (r >= 0)
		r = bpf_queue_open(&recorder->starts);
	if (r >= 0)
		r = recorder->entry_program = load_entry_program(recorder);
	if (r >= 0)
		r = recorder->starter_program = load_starter_program(recorder);
	return MIN(r, 0);
}

void recorder_close(struct recorder *recorder)
{
	if (recorder->words)
		munmap((void *)TAKE(recorder->words), time_word(recorder, recorder->probes) * sizeof(uint64_t));
	bpf_queue_close(&recorder->bell);
	bpf_queue_close(&recorder->starts);
	closep(&recorder->array_fd);
	closep(&recorder->entry_program);
	closep(&recorder->starter_program);
}

uint64_t recorder_cookie(const struct recorder *recorder, size_t shard, size_t position)
{
	return (uint64_t)TRAPS_WORD(shard) << 32 | time_word(recorder, position);
}

static uint64_t read_word(const struct recorder *recorder, size_t index)
{
	return __atomic_load_n(&recorder->words[index], __ATOMIC_ACQUIRE);
}

int64_t recorder_first_hit_ns(const struct recorder *recorder, size_t position)
{
	return (int64_t)read_word(recorder, time_word(recorder, position));
}

uint64_t recorder_hits(const struct recorder *recorder, size_t shard)
{
	return read_word(recorder, TRAPS_WORD(shard) + 1);
}

uint64_t recorder_traps(const struct recorder *recorder, size_t shard)
{
	return read_word(recorder, TRAPS_WORD(shard));
}

uint64_t recorder_starts(const struct recorder *recorder)
{
	return read_word(recorder, STARTS_WORD);
}
