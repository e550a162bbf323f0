/*
 * A plugin for qemu-user that plays the part of a PMU with branch records, and also counts what truly ran.
 * ../trace.py builds it, gives it its arguments, and says what they mean. One lock covers all guest threads.
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mappings.h"

/* The part of QEMU's interface that we use. Debian ships no header for it. */
struct qemu_info {
	const char *target_name;
};
struct qemu_block;
struct qemu_instruction;
size_t qemu_plugin_tb_n_insns(const struct qemu_block *);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *, size_t);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *);
void *qemu_plugin_insn_haddr(const struct qemu_instruction *);
size_t qemu_plugin_insn_size(const struct qemu_instruction *);
uint64_t qemu_plugin_start_code(void);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct qemu_block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
const int qemu_plugin_version = 1;

#define FLAG_MISPREDICTED 1
#define FLAG_PREDICTED 2
#define X86_MAX_INSTRUCTION 15
#define MAX_OPEN_CALLS 4096

enum mode {
	MODE_SAMPLED,
	MODE_RANGES,
	MODE_BRANCHES,
	MODE_IP
};

enum ending {
	ENDS_PLAINLY,	/* a branch was taken if the next block is elsewhere */
	ENDS_JUMPING,	/* a branch was taken, even if to the next address */
	ENDS_CALLING,	/* likewise */
	ENDS_RETURNING, /* likewise */
	ENDS_REPEATING, /* a string instruction, which QEMU enters again for each element */
};

/* One way through a block's last instruction: straight on from `entered_at`, then a branch to `to`. */
struct path {
	uint64_t entered_at, to, count, mispredicts;
	struct path *next;
};

struct block {
	uint64_t end, count;
	uint64_t predicted; /* where it led the last time */
	enum ending ending;
	/* QEMU moves an x86 instruction that crosses a page to a block of its own, yet still lists it in this one. */
	bool may_be_cut;
	uint64_t cut_count;
	struct path *paths;
	struct block *next;
	size_t length;
	uint64_t addresses[];
};

struct thread {
	int tid;
	struct block *previous;
	struct branch recent[STACK_DEPTH]; /* a ring */
	uint64_t branches, recorded;	   /* how many were taken, in all and by the last sample */
	uint64_t until_sample;
	uint64_t returns[MAX_OPEN_CALLS]; /* where the open calls go on, outermost first */
	size_t calls;
	struct thread *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum mode mode;
static uint64_t period, random_state, now_ns = 1000000000;
static const char *architecture, *truth_path;
static bool is_x86, stopped;
static struct mapping *mappings;
static struct block *blocks;
static struct thread *threads;
static _Thread_local struct thread *self;

static void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		die("calloc");
	return memory;
}

static uint64_t next_interval(bool first)
{
	if (mode == MODE_RANGES || mode == MODE_BRANCHES)
		return first ? STACK_DEPTH : period;
	/* Half a period either way, so that no loop beats in time with the samples. */
	random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return period - period / 2 + (random_state >> 24) % (period / 2 * 2 + 1);
}

static void write_stack(struct thread *thread, size_t depth)
{
	struct branch stack[STACK_DEPTH];

	if (depth > thread->branches)
		depth = thread->branches;
	for (size_t i = 0; i < depth; i++)
		stack[i] = thread->recent[(thread->branches - 1 - i) % STACK_DEPTH];
	writer_add_sample(thread->tid, now_ns, stack[0].to, stack, depth, thread->returns, thread->calls);
	thread->recorded = thread->branches;
}

/* A return may go past calls that an exception or longjmp has left. */
static void follow_calls(const struct block *source, uint64_t to)
{
	if (source->ending == ENDS_CALLING && self->calls < MAX_OPEN_CALLS)
		self->returns[self->calls++] = source->end;
	for (size_t i = self->calls; source->ending == ENDS_RETURNING && i--;) {
		if (self->returns[i] == to) {
			self->calls = i;
			break;
		}
	}
}

static void take_branch(struct block *source, uint64_t to)
{
	uint64_t entered_at = self->recent[(self->branches - 1) % STACK_DEPTH].to;
	bool mispredicted = source->predicted != to;
	struct path *path = source->paths;

	while (path && (path->to != to || path->entered_at != entered_at))
		path = path->next;
	if (!path) {
		path = allocate(sizeof(*path));
		*path = (struct path){ .entered_at = entered_at, .to = to, .next = source->paths };
		source->paths = path;
	}
	path->count++;
	path->mispredicts += mispredicted;
	follow_calls(source, to);

	self->recent[self->branches++ % STACK_DEPTH] =
		(struct branch){ source->addresses[source->length - 1], to,
				 mispredicted ? FLAG_MISPREDICTED : FLAG_PREDICTED };
	if (mode != MODE_IP && --self->until_sample == 0) {
		write_stack(self, STACK_DEPTH);
		self->until_sample = next_interval(false);
	}
}

static void retire(const struct block *block, size_t length)
{
	if (mode == MODE_IP) {
		for (; self->until_sample <= length; self->until_sample += next_interval(false))
			writer_add_sample(self->tid, now_ns + self->until_sample,
					  block->addresses[self->until_sample - 1], NULL, 0, self->returns,
					  self->calls);
		self->until_sample -= length;
	}
	now_ns += length;
}

static void enter(struct block *block)
{
	if (!self) {
		self = allocate(sizeof(*self));
		*self = (struct thread){ .tid = gettid(), .until_sample = next_interval(true), .next = threads };
		threads = self;
	}

	struct block *previous = self->previous;
	uint64_t start = block->addresses[0];

	if (previous) {
		bool again = start == previous->addresses[previous->length - 1], cut = again && previous->may_be_cut;

		if (again && !cut && previous->ending == ENDS_REPEATING)
			return;
		retire(previous, previous->length - cut);
		previous->cut_count += cut;
		if (!cut && (start != previous->end ||
			     (previous->ending != ENDS_PLAINLY && previous->ending != ENDS_REPEATING)))
			take_branch(previous, start);
		previous->predicted = start;
	}
	block->count++;
	self->previous = block;
}

static void on_execute(unsigned cpu, void *block)
{
	if (stopped)
		return;
	pthread_mutex_lock(&lock);
	if (!stopped)
		enter(block);
	pthread_mutex_unlock(&lock);
}

static enum ending x86_ending(const uint8_t *code, size_t size)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3 };

	for (; size && (memchr(prefixes, *code, sizeof(prefixes)) || *code >> 4 == 4); size--)
		code++;
	if (!size)
		return ENDS_PLAINLY;
	if (*code >= 0xa4 && *code <= 0xaf && *code != 0xa8 && *code != 0xa9)
		return ENDS_REPEATING;
	if (*code == 0xe8 || (*code == 0xff && size > 1 && (code[1] >> 3 & 6) == 2))
		return ENDS_CALLING;
	if (*code == 0xc2 || *code == 0xc3)
		return ENDS_RETURNING;
	if (*code == 0xff) /* jmp through a register or memory */
		return size > 1 && (code[1] >> 3 & 6) == 4 ? ENDS_JUMPING : ENDS_PLAINLY;
	return *code == 0xe9 || *code == 0xeb ? ENDS_JUMPING : ENDS_PLAINLY;
}

static enum ending aarch64_ending(const uint8_t *code)
{
	if ((code[3] & 0xfc) == 0x94 || (code[3] == 0xd6 && code[2] == 0x3f))
		return ENDS_CALLING;
	if (code[3] == 0xd6 && code[2] == 0x5f)
		return ENDS_RETURNING;
	/* b and br */
	return (code[3] & 0x7c) == 0x14 || (code[3] & 0xfe) == 0xd6 ? ENDS_JUMPING : ENDS_PLAINLY;
}

static void announce_mapping(uint64_t address, uint64_t guest_base)
{
	struct mapping *mapping;

	for (mapping = mappings; mapping; mapping = mapping->next)
		if (address - mapping->start < mapping->size)
			return;
	mapping = mapping_find(address, address + guest_base);
	mapping->next = mappings;
	mappings = mapping;
	writer_add_mapping(mapping, now_ns);
}

static void on_translate(uint64_t id, struct qemu_block *translated)
{
	if (stopped)
		return;

	size_t length = qemu_plugin_tb_n_insns(translated);
	struct block *block = allocate(sizeof(*block) + length * sizeof(uint64_t));
	const struct qemu_instruction *last = qemu_plugin_tb_get_insn(translated, length - 1);
	const uint8_t *code = qemu_plugin_insn_haddr(last);

	block->length = length;
	for (size_t i = 0; i < length; i++)
		block->addresses[i] = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(translated, i));
	block->end = qemu_plugin_insn_vaddr(last) + qemu_plugin_insn_size(last);
	block->ending = is_x86 ? x86_ending(code, qemu_plugin_insn_size(last)) : aarch64_ending(code);
	block->may_be_cut = is_x86 && length > 1 && -qemu_plugin_insn_vaddr(last) % 4096 < X86_MAX_INSTRUCTION;

	pthread_mutex_lock(&lock);
	if (!stopped) {
		uint64_t guest_base = (uintptr_t)code - qemu_plugin_insn_vaddr(last);

		/* The loader runs first, but the kernel reports the program first, and readers rely on it. */
		if (!mappings)
			announce_mapping(qemu_plugin_start_code(), guest_base);
		announce_mapping(block->addresses[0], guest_base);
	}
	block->next = blocks;
	blocks = block;
	pthread_mutex_unlock(&lock);
	qemu_plugin_register_vcpu_tb_exec_cb(translated, on_execute, 0, block);
}

static void write_truth(void)
{
	FILE *file = fopen(truth_path, "we");

	if (!file)
		die(truth_path);
	for (const struct mapping *m = mappings; m; m = m->next)
		fprintf(file, "mapping %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n", m->start, m->size,
			m->file_offset, m->bias, m->path);
	for (const struct block *block = blocks; block; block = block->next) {
		for (size_t i = 0; i < block->length; i++)
			fprintf(file, "instruction %" PRIu64 " %" PRIu64 "\n", block->addresses[i],
				block->count - (i == block->length - 1 ? block->cut_count : 0));
		for (const struct path *p = block->paths; p; p = p->next)
			fprintf(file, "path %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
				p->entered_at, block->addresses[block->length - 1], p->to, p->count, p->mispredicts);
	}
	if (fclose(file))
		die(truth_path);
}

static void on_guest_exit(uint64_t id, void *unused)
{
	if (stopped)
		return;
	pthread_mutex_lock(&lock);
	stopped = true;
	for (struct thread *thread = threads; thread; thread = thread->next)
		if ((mode == MODE_RANGES || mode == MODE_BRANCHES) && thread->branches > thread->recorded)
			write_stack(thread, thread->branches - thread->recorded + (mode == MODE_RANGES));
	writer_close(mappings, architecture);
	write_truth();
	pthread_mutex_unlock(&lock);
}

static void stop_in_child(void)
{
	stopped = true;
}

static const char *argument(int argc, char **argv, const char *prefix)
{
	for (int i = 0; i < argc; i++)
		if (strncmp(argv[i], prefix, strlen(prefix)) == 0)
			return strdup(argv[i] + strlen(prefix));
	die(prefix);
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv)
{
	architecture = strdup(info->target_name);
	is_x86 = strcmp(architecture, "x86_64") == 0;
	mode = atoi(argument(argc, argv, "mode="));
	period = strtoull(argument(argc, argv, "period="), NULL, 10);
	if (mode == MODE_RANGES || mode == MODE_BRANCHES)
		period = STACK_DEPTH - (mode == MODE_RANGES);
	random_state = strtoull(argument(argc, argv, "seed="), NULL, 10);
	truth_path = argument(argc, argv, "truth=");
	writer_open(argument(argc, argv, "output="), argument(argc, argv, "comm="), mode != MODE_IP,
		    atoi(argument(argc, argv, "chains=")), period);

	pthread_atfork(NULL, NULL, stop_in_child);
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
	qemu_plugin_register_atexit_cb(id, on_guest_exit, NULL);
	return 0;
}
