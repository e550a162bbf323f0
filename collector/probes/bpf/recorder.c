#include "collector/probes/bpf/recorder.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "collector/probes/breakpoint.h"

/*
 * The array is made of words: the counts, the number of the trap to wake at, the traps of each shard, the time of each
 * probe's first hit, and a log of the cookies of those hits. A cookie holds the index of the shard's traps above that
 * of the probe's time.
 *
 * Linux 5.10 has no cookies, and its only atomic instruction is an addition without a result. So the programs for trace
 * events keep no log, and its words hold each probe's cookie. A table leads to those words from the file offsets.
 */
#define WAKEUP_WORD RECORDED_COUNTS
#define TRAPS_WORD(shard) (WAKEUP_WORD + 1 + (shard))

static size_t time_word(const struct recorder *recorder, size_t position)
{
	return TRAPS_WORD(recorder->shards) + position;
}

static size_t log_word(const struct recorder *recorder, size_t number)
{
	return time_word(recorder, recorder->probes) + number;
}

/* The verifier follows a loop through all its rounds, which limits a batch. */
#define MAX_BATCH_SIZE 1024
/* A finisher's cookie holds its address above the number of the batch. */
#define BATCH_BITS 16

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
#define ALU_WITH(op, to, from) INSN(BPF_ALU64 | (op) | BPF_X, to, from, 0, 0)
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

/* Adds one to the word whose index is in a register, which then holds the word's old value. */
#define COUNT(array_fd, index) FIND_WORD(array_fd, index), SET(index, 1), ATOMIC(BPF_ADD | BPF_FETCH, R0, index)
/* The same for Linux 5.10, where threads that race may get a later value. */
#define COUNT_LOOSELY(array_fd, index)                                                                                 \
	FIND_WORD(array_fd, index), SET(index, 1), ATOMIC(BPF_ADD, R0, index), LOAD(BPF_DW, index, R0, 0),             \
		ALU(BPF_SUB, index, 1)

/* Places on the stack. */
enum {
	EVENT = -24,
	EVENT_PID = EVENT + (int)offsetof(struct probe_event, pid),
	EVENT_KIND = EVENT + (int)offsetof(struct probe_event, kind),
	EVENT_TIME = EVENT + (int)offsetof(struct probe_event, time_ns),
	IDS = -32,
	IDS_TGID = IDS + (int)offsetof(struct bpf_pidns_info, tgid),
	CODE = -40,
};

/* Of the program counter in the registers that a probe's program is given. It is the probe's address. */
#ifdef __aarch64__
#define PC_OFFSET (32 * 8)
#else
#define PC_OFFSET (16 * 8)
#endif

DEFINE_VEC(program, struct bpf_insn)

static void append(struct program *program, const struct bpf_insn *code, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(*code); i++)
		vec_push(program, code[i]);
}

#define EMIT(program, ...)                                                                                             \
	append(program, (struct bpf_insn[]){ __VA_ARGS__ }, sizeof((struct bpf_insn[]){ __VA_ARGS__ }))

/* Leaves in R0 what the table has for the probe that was hit. An entry and a finisher may be at one offset. */
static void emit_lookup(struct program *program, const struct recorder *recorder, bool is_finisher)
{
	EMIT(program, CALL(get_current_task));
	for (size_t i = 0; i < ARRAY_SIZE(recorder->layout->members); i++)
		EMIT(program, COPY(R3, R0), ALU(BPF_ADD, R3, recorder->layout->members[i]), SET_LOCAL(R1, CODE),
		     SET(R2, 8), CALL(probe_read_kernel), LOAD(BPF_DW, R0, FRAME, CODE));

	const struct bpf_insn stray[] = { SET(R6, RECORDED_STRAYS), COUNT_LOOSELY(recorder->array_fd, R6), RETURN };
	EMIT(program, ALU(BPF_LSH, R0, 1), ALU(BPF_OR, R0, is_finisher), STORE(BPF_DW, FRAME, CODE, R0),
	     SET_MAP(R1, recorder->cookies_fd), SET_LOCAL(R2, CODE), CALL(map_lookup_elem),
	     SKIP_IF(BPF_JNE, R0, 0, ARRAY_SIZE(stray)));
	append(program, stray, sizeof(stray));
	EMIT(program, LOAD(BPF_DW, R0, R0, 0));
}

static int load_event_entry_program(const struct recorder *recorder)
{
	CLEANUP(program_clear) struct program program = { 0 };

	emit_lookup(&program, recorder, false);
	/* clang-format off */
	EMIT(&program,
		FIND_WORD(recorder->array_fd, R0), LOAD(BPF_DW, R6, R0, 0),		/* R6: the cookie */

		FIND_WORD(recorder->array_fd, R6), COPY(R7, R0), LOAD(BPF_DW, R1, R7, 0),
		SKIP_IF(BPF_JNE, R1, 0, 2), CALL(ktime_get_ns), STORE(BPF_DW, R7, 0, R0),

		ALU(BPF_RSH, R6, 32), COUNT_LOOSELY(recorder->array_fd, R6),
		SET(R8, RECORDED_TRAPS), COUNT_LOOSELY(recorder->array_fd, R8),
		SET(R9, WAKEUP_WORD), FIND_WORD(recorder->array_fd, R9), LOAD(BPF_DW, R1, R0, 0),
		ALU_WITH(BPF_SUB, R8, R1), RETURN_UNLESS(BPF_JSGE, R8, 0), POST(recorder->wakeup.fd, -4, 4),
		RETURN);
	/* clang-format on */
	return bpf_uprobe_program_load(program.items, program.count, false, 0);
}

static int load_entry_program(const struct recorder *recorder)
{
	enum {
		POST_LENGTH = 7
	};
	/* clang-format off */
	const struct bpf_insn code[] = {
		CALL(get_attach_cookie), COPY(R6, R0),

		/* Of threads that race, one stores its time. */
		FIND_WORD(recorder->array_fd, R6), COPY(R7, R0),
		CALL(ktime_get_ns), COPY(R1, R0),
		SET(R0, 0), ATOMIC(BPF_CMPXCHG, R7, R1), COPY(R7, R0),		/* R7: zero for the first hit */

		COPY(R8, R6), ALU(BPF_RSH, R8, 32), COUNT(recorder->array_fd, R8),
		SET(R8, RECORDED_TRAPS), COUNT(recorder->array_fd, R8),
		SET(R9, WAKEUP_WORD), FIND_WORD(recorder->array_fd, R9), LOAD(BPF_DW, R1, R0, 0),
		ALU_WITH(BPF_XOR, R8, R1), SKIP_IF(BPF_JNE, R8, 0, POST_LENGTH), POST(recorder->wakeup.fd, -4, 4),

		RETURN_UNLESS(BPF_JEQ, R7, 0),
		SET(R8, RECORDED_HITS), COUNT(recorder->array_fd, R8),
		ALU(BPF_ADD, R8, log_word(recorder, 0)), FIND_WORD(recorder->array_fd, R8), STORE(BPF_DW, R0, 0, R6),
		RETURN,
	};
	/* clang-format on */

	return bpf_uprobe_program_load(code, ARRAY_SIZE(code), true, 0);
}

/* How a program learns the PID that a process has for us. */
struct pid_namespace {
	uint64_t device, inode;
	bool initial;
};

static struct pid_namespace own_pid_namespace(void)
{
	struct stat own = { 0 };
	/* A kernel without PID namespaces has no such file. */
	const bool initial = stat("/proc/self/ns/pid", &own) < 0 || own.st_ino == INITIAL_PID_NAMESPACE_INODE;

	return (struct pid_namespace){ (uint64_t)major(own.st_dev) << 20 | minor(own.st_dev), own.st_ino, initial };
}

/* The first call gives zero for a process in any other namespace, even one below ours. */
#define POST_EVENT(queue_fd, namespace, kind_register)                                                                 \
	SET_WIDE(R1, 0, (namespace).device), SET_WIDE(R2, 0, (namespace).inode), SET_LOCAL(R3, IDS),                   \
		SET(R4, sizeof(struct bpf_pidns_info)), CALL(get_ns_current_pid_tgid),                                 \
		LOAD(BPF_W, R0, FRAME, IDS_TGID), SET(R1, (namespace).initial), SKIP_IF(BPF_JEQ, R1, 0, 2),            \
		CALL(get_current_pid_tgid), ALU(BPF_RSH, R0, 32), STORE(BPF_W, FRAME, EVENT_PID, R0),                  \
		STORE(BPF_W, FRAME, EVENT_KIND, kind_register), CALL(ktime_get_ns),                                    \
		STORE(BPF_DW, FRAME, EVENT_TIME, R0), POST(queue_fd, EVENT, sizeof(struct probe_event))

/* A power of two. */
#define STARTER_SLOTS 1024

/*
 * Checking its probes costs a process about 70 ns for each, which is nothing beside an exec but much for a fork. So
 * forks take turns. The array of turns has the PIDs that hit the starter, by their low bits, and then the time of the
 * last check of each batch.
 */
#define FORK_PAUSE_NS_PER_PROBE 20000

static int load_starter_program(const struct recorder *recorder)
{
	const struct pid_namespace namespace = own_pid_namespace();
	CLEANUP(program_clear) struct program program = { 0 };

	EMIT(&program, LOAD(BPF_DW, R8, R1, PC_OFFSET), SET(R6, RECORDED_STARTS));
	if (recorder->layout)
		EMIT(&program, COUNT_LOOSELY(recorder->array_fd, R6));
	else
		EMIT(&program, COUNT(recorder->array_fd, R6));
	/* clang-format off */
	EMIT(&program,
		ALU(BPF_AND, R6, LATEST_STARTS - 1),
		FIND_WORD(recorder->starts_fd, R6), COPY(R9, R0),
		STORE(BPF_DW, R0, offsetof(struct starter_code, address), R8),
		COPY(R1, R0), ALU(BPF_ADD, R1, offsetof(struct starter_code, bytes)), SET(R2, 8), COPY(R3, R8),
		CALL(probe_read_user),

		CALL(get_current_pid_tgid), ALU(BPF_RSH, R0, 32), COPY(R8, R0), ALU(BPF_AND, R0, STARTER_SLOTS - 1),
		FIND_WORD(recorder->turns_fd, R0), STORE(BPF_DW, R0, 0, R8),

		SET(R6, PROBE_EVENT_START), POST_EVENT(recorder->events.fd, namespace, R6),
		LOAD(BPF_W, R1, FRAME, EVENT_PID), STORE(BPF_DW, R9, offsetof(struct starter_code, pid), R1),
		RETURN);
	/* clang-format on */
	return bpf_uprobe_program_load(program.items, program.count, !recorder->layout, 0);
}

/*
 * It runs for every signal on the host, and says nothing unless that is one of two, for a process with our starter. A
 * signal that kill() or sigqueue() sent, as a watchdog does, says nothing about the probes.
 */
static int load_signal_program(const struct recorder *recorder)
{
	enum {
		LOOP_LENGTH = 21
	};
	const struct pid_namespace namespace = own_pid_namespace();
	/* clang-format off */
	const struct bpf_insn code[] = {
		LOAD(BPF_DW, R7, R1, 0), ALU(BPF_SUB, R7, SIGTRAP), RETURN_UNLESS(BPF_JLE, R7, SIGABRT - SIGTRAP),
		ALU(BPF_ADD, R7, PROBE_EVENT_TRAP),					/* R7: the kind of event */
		LOAD(BPF_DW, R3, R1, 8), ALU(BPF_ADD, R3, offsetof(siginfo_t, si_code)), SET_LOCAL(R1, CODE), SET(R2, 4),
		CALL(probe_read_kernel), LOAD(BPF_W, R1, FRAME, CODE),
		ALU(BPF_ADD, R1, SI_USER - SI_QUEUE), INSN(BPF_ALU | BPF_MOV | BPF_X, R1, R1, 0, 0),
		RETURN_UNLESS(BPF_JGT, R1, SI_USER - SI_QUEUE),
		SET(R6, 0),

		FIND_WORD(recorder->starts_fd, R6), LOAD(BPF_DW, R8, R0, offsetof(struct starter_code, bytes)),
		LOAD(BPF_DW, R3, R0, offsetof(struct starter_code, address)), SET_LOCAL(R1, CODE), SET(R2, 8),
		CALL(probe_read_user), LOAD(BPF_DW, R1, FRAME, CODE),
		ALU_WITH(BPF_XOR, R1, R8), ALU_WITH(BPF_OR, R1, R0), SKIP_IF(BPF_JEQ, R1, 0, 4),
		ALU(BPF_ADD, R6, 1), SKIP_IF(BPF_JLT, R6, LATEST_STARTS, -LOOP_LENGTH),
		RETURN,

		POST_EVENT(recorder->events.fd, namespace, R7),
		RETURN,
	};
	/* clang-format on */

	return bpf_tracepoint_program_load(code, ARRAY_SIZE(code));
}

/* PTRACE_ATTACH sends SIGSTOP in the kernel's name, for which the kernel has 1 in place of the signal's details. */
static int load_attach_program(const struct recorder *recorder)
{
	const struct pid_namespace namespace = own_pid_namespace();
	/* clang-format off */
	const struct bpf_insn code[] = {
		LOAD(BPF_DW, R6, R1, 0), RETURN_UNLESS(BPF_JEQ, R6, SIGSTOP),
		LOAD(BPF_DW, R6, R1, 8), RETURN_UNLESS(BPF_JEQ, R6, 1),
		SET(R6, PROBE_EVENT_ATTACH), POST_EVENT(recorder->events.fd, namespace, R6),
		RETURN,
	};
	/* clang-format on */

	return bpf_tracepoint_program_load(code, ARRAY_SIZE(code));
}

/*
 * A process can end before we could look into it, so it checks its own breakpoints as it ends. If the program may
 * sleep, a page that was swapped out is read back, and code that still cannot be read cannot run. If not, such code
 * counts as having lost its probes.
 */
static int load_finisher_program(const struct recorder *recorder, bool may_sleep)
{
	enum {
		LOOP_LENGTH = 17,
		CODE_SIZE = sizeof(breakpoint_t) == 1 ? BPF_B : BPF_W,
	};
	const struct pid_namespace namespace = own_pid_namespace();
	const int read_helper = may_sleep ? BPF_FUNC_copy_from_user : BPF_FUNC_probe_read_user;
	CLEANUP(program_clear) struct program program = { 0 };

	EMIT(&program, LOAD(BPF_DW, R8, R1, PC_OFFSET));
	if (recorder->layout)
		emit_lookup(&program, recorder, true);
	else
		EMIT(&program, CALL(get_attach_cookie));
	/* clang-format off */
	EMIT(&program,
		COPY(R7, R0),
		COPY(R1, R7), ALU(BPF_RSH, R1, BATCH_BITS), ALU_WITH(BPF_SUB, R8, R1),	/* R8: the load bias */
		ALU(BPF_AND, R7, (1 << BATCH_BITS) - 1),				/* R7: the batch */

		CALL(get_current_pid_tgid), ALU(BPF_RSH, R0, 32), COPY(R6, R0), ALU(BPF_AND, R0, STARTER_SLOTS - 1),
		FIND_WORD(recorder->turns_fd, R0), LOAD(BPF_DW, R1, R0, 0),
		ALU_WITH(BPF_XOR, R6, R1),						/* R6: zero after an exec */
		COPY(R0, R7), ALU(BPF_ADD, R0, STARTER_SLOTS), FIND_WORD(recorder->turns_fd, R0), COPY(R9, R0),
		CALL(ktime_get_ns), SKIP_IF(BPF_JEQ, R6, 0, 7),
		LOAD(BPF_DW, R1, R9, 0), COPY(R2, R0), ALU_WITH(BPF_SUB, R2, R1),
		RETURN_UNLESS(BPF_JGT, R2, MIN(recorder->probes * FORK_PAUSE_NS_PER_PROBE, INT32_MAX)),
		STORE(BPF_DW, R9, 0, R0),

		FIND_WORD(recorder->checks_fd, R7), COPY(R9, R0),			/* R9: the check in hand */
		SET(R6, 0),

		/* No branch in here, or the verifier would walk each way. A read that fails gives zeroes. */
		SET_LOCAL(R1, CODE), SET(R2, sizeof(breakpoint_t)),
		LOAD(BPF_DW, R3, R9, offsetof(struct probe_check, vaddr)), ALU_WITH(BPF_ADD, R3, R8),
		INSN(BPF_JMP | BPF_CALL, 0, 0, 0, read_helper),
		ALU(BPF_ARSH, R0, 63), may_sleep ? ALU(BPF_XOR, R0, -1) : SET(R0, -1),
		LOAD(CODE_SIZE, R1, FRAME, CODE), INSN(BPF_ALU | BPF_XOR | BPF_K, R1, 0, 0, BREAKPOINT),
		ALU_WITH(BPF_AND, R1, R0),
		COPY(R2, R9), ALU(BPF_ADD, R2, offsetof(struct probe_check, missing)), ATOMIC(BPF_ADD, R2, R1),
		ALU(BPF_ADD, R9, sizeof(struct probe_check)), ALU(BPF_ADD, R6, 1),
		SKIP_IF(BPF_JLT, R6, recorder->batch_size, -LOOP_LENGTH),

		SET(R6, RECORDED_CHECKS), COUNT_LOOSELY(recorder->array_fd, R6),
		RETURN_UNLESS(BPF_JEQ, R7, 0),
		SET(R6, PROBE_EVENT_FINISH), POST_EVENT(recorder->events.fd, namespace, R6),
		RETURN);
	/* clang-format on */
	return bpf_uprobe_program_load(program.items, program.count, !recorder->layout,
				       may_sleep ? BPF_F_SLEEPABLE : 0);
}

/* Makes an array and maps it. NULL with errno on failure. */
static void *map_array(size_t value_bytes, size_t count, int protection, int *ret_fd)
{
	*ret_fd = bpf_array_create((uint32_t)value_bytes, (uint32_t)count);
	if (*ret_fd < 0) {
		errno = -*ret_fd;
		return NULL;
	}
	void *values = mmap(NULL, value_bytes * count, protection, MAP_SHARED, *ret_fd, 0);
	return values == MAP_FAILED ? NULL : values;
}

int recorder_open(struct recorder *recorder, const struct probe_places *sites, size_t shards,
		  const struct uprobe_layout *layout)
{
	*recorder = (struct recorder){
		.layout = layout,
		.cookies_fd = -1,
		.array_fd = -1,
		.checks_fd = -1,
		.starts_fd = -1,
		.turns_fd = -1,
		.signal_program = -1,
		.attach_program = -1,
		.entry_program = -1,
		.starter_program = -1,
		.finisher_program = -1,
		.wakeup = BPF_QUEUE_CLOSED,
		.events = BPF_QUEUE_CLOSED,
		.probes = sites->count,
		.shards = shards,
		/* A trace event cannot have two probes at one offset. */
		.batches = layout ? 1 : MAX(howmany(sites->count, MAX_BATCH_SIZE), 1),
	};
	recorder->batch_size = MAX(howmany(sites->count, recorder->batches), 1);
	recorder->words = map_array(sizeof(uint64_t), log_word(recorder, sites->count), PROT_READ | PROT_WRITE,
				    &recorder->array_fd);
	if (recorder->words)
		recorder->starts =
			map_array(sizeof(struct starter_code), LATEST_STARTS, PROT_READ, &recorder->starts_fd);
	if (recorder->starts)
		recorder->checks = map_array(recorder->batch_size * sizeof(struct probe_check), recorder->batches,
					     PROT_READ | PROT_WRITE, &recorder->checks_fd);
	if (!recorder->checks)
		return -errno;
	for (size_t i = 0; i < sites->count; i++)
		recorder->checks[i].vaddr = sites->items[i].vaddr;

	int r = recorder->turns_fd = bpf_array_create(sizeof(uint64_t), STARTER_SLOTS + (uint32_t)recorder->batches);
	if (r >= 0)
		r = bpf_queue_open(&recorder->wakeup);
	if (r >= 0)
		r = bpf_queue_open(&recorder->events);
	if (r >= 0 && layout)
		r = recorder->cookies_fd = bpf_table_create((uint32_t)sites->count + MAX_FINISHERS);
	if (r >= 0)
		r = recorder->entry_program =
			layout ? load_event_entry_program(recorder) : load_entry_program(recorder);
	if (r >= 0)
		r = recorder->starter_program = load_starter_program(recorder);
	if (r >= 0) {
		r = load_finisher_program(recorder, true);
		/* Before Linux 6.0. */
		r = recorder->finisher_program = r == -EINVAL && layout ? load_finisher_program(recorder, false) : r;
	}
	if (r >= 0)
		r = recorder->signal_program = load_signal_program(recorder);
	if (r >= 0)
		r = recorder->attach_program = load_attach_program(recorder);
	return MIN(r, 0);
}

void recorder_close(struct recorder *recorder)
{
	if (recorder->words)
		munmap(TAKE(recorder->words), log_word(recorder, recorder->probes) * sizeof(uint64_t));
	if (recorder->starts)
		munmap((void *)TAKE(recorder->starts), sizeof(*recorder->starts) * LATEST_STARTS);
	if (recorder->checks)
		munmap(TAKE(recorder->checks), recorder->batches * recorder->batch_size * sizeof(struct probe_check));
	bpf_queue_close(&recorder->wakeup);
	bpf_queue_close(&recorder->events);
	closep(&recorder->array_fd);
	closep(&recorder->checks_fd);
	closep(&recorder->starts_fd);
	closep(&recorder->turns_fd);
	closep(&recorder->cookies_fd);
	closep(&recorder->signal_program);
	closep(&recorder->attach_program);
	closep(&recorder->entry_program);
	closep(&recorder->starter_program);
	closep(&recorder->finisher_program);
}

uint64_t recorder_finisher_cookie(uint64_t vaddr, size_t batch)
{
	return vaddr << BATCH_BITS | batch;
}

uint64_t recorder_cookie(const struct recorder *recorder, size_t shard, size_t position)
{
	return (uint64_t)TRAPS_WORD(shard) << 32 | time_word(recorder, position);
}

int recorder_give_cookie(struct recorder *recorder, int program, uint64_t offset, uint64_t cookie)
{
	if (program == recorder->finisher_program)
		return bpf_table_add(recorder->cookies_fd, offset << 1 | 1, cookie);

	/* The table never changes a value, since a program might then read the memory of another key. */
	const size_t word = log_word(recorder, (uint32_t)cookie - time_word(recorder, 0));
	__atomic_store_n(&recorder->words[word], cookie, __ATOMIC_SEQ_CST);
	return bpf_table_add(recorder->cookies_fd, offset << 1, word);
}

static uint64_t read_word(const struct recorder *recorder, size_t index)
{
	return __atomic_load_n(&recorder->words[index], __ATOMIC_SEQ_CST);
}

int64_t recorder_first_hit_ns(const struct recorder *recorder, size_t position)
{
	return (int64_t)read_word(recorder, time_word(recorder, position));
}

uint64_t recorder_shard_traps(const struct recorder *recorder, size_t shard)
{
	return read_word(recorder, TRAPS_WORD(shard));
}

uint64_t recorder_count(const struct recorder *recorder, enum recorder_count count)
{
	uint64_t hits = 0;

	if (count != RECORDED_HITS || !recorder->layout)
		return read_word(recorder, count);
	for (size_t i = 0; i < recorder->probes; i++)
		hits += recorder_first_hit_ns(recorder, i) != 0;
	return hits;
}

size_t recorder_logged_hit(const struct recorder *recorder, uint64_t number)
{
	const uint64_t cookie = read_word(recorder, log_word(recorder, number));

	return cookie ? (uint32_t)cookie - time_word(recorder, 0) : SIZE_MAX;
}

bool recorder_wakeup_is_due(const struct recorder *recorder)
{
	return read_word(recorder, RECORDED_TRAPS) > read_word(recorder, WAKEUP_WORD);
}

void recorder_ask_wakeup(struct recorder *recorder, uint64_t traps)
{
	__atomic_store_n(&recorder->words[WAKEUP_WORD], traps - 1, __ATOMIC_SEQ_CST);
}

bool recorder_was_missing(const struct recorder *recorder, size_t position)
{
	return __atomic_load_n(&recorder->checks[position].missing, __ATOMIC_SEQ_CST);
}

void recorder_note_missing(struct recorder *recorder, size_t position)
{
	__atomic_store_n(&recorder->checks[position].missing, 1, __ATOMIC_SEQ_CST);
	__atomic_add_fetch(&recorder->words[RECORDED_CHECKS], 1, __ATOMIC_SEQ_CST);
}
