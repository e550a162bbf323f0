#include "collector/pipeline/perf_record.h"

#include <sys/mman.h>

#include "common/base/cursor.h"

#define MMAP_BUILD_ID_BYTES 20
#define LIST_FIELDS (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_STACK_USER)
/* PERF_SAMPLE_BRANCH_COUNTERS, from Linux 6.8 on. */
#define BRANCH_COUNTERS (1 << 19)

/* The bytes that the one-word fields in `mask` take up. */
static size_t field_bytes(const struct perf_event_attr *attr, uint64_t mask)
{
	size_t bytes = 0;

	for (uint64_t present = attr->sample_type & mask; present; present &= present - 1)
		bytes += sizeof(uint64_t);
	return bytes;
}

size_t perf_record_time_offset(const struct perf_event_attr *attr, const struct perf_event_header *header)
{
	size_t offset;

	if (!(attr->sample_type & PERF_SAMPLE_TIME))
		return 0;
	if (header->type == PERF_RECORD_SAMPLE)
		offset = sizeof(*header) + field_bytes(attr, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);
	else if (attr->sample_id_all)
		offset = header->size - field_bytes(attr, PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
								  PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
	else
		return 0;
	return offset >= sizeof(*header) && offset <= header->size - sizeof(uint64_t) ? offset : 0;
}

static void decode_task(struct cursor *c, struct perf_record *record)
{
	record->pid = (int32_t)cursor_u32(c);
	record->tid = (int32_t)cursor_u32(c);
}

static size_t counter_time_bytes(uint64_t format)
{
	return sizeof(uint64_t) *
	       (!!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) + !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING));
}

static size_t counter_bytes(uint64_t format)
{
	return sizeof(uint64_t) * (1 + !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST));
}

/* A group has its times before all its counters, and a lone counter between its value and its id. */
static void decode_counters(uint64_t format, struct cursor *c, struct sample_record *sample)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(c) : 1;

	sample->counters = cursor_take(c, 1, counter_time_bytes(format));
	if (cursor_take(c, count, counter_bytes(format)) && format & PERF_FORMAT_ID)
		sample->counter_count = count;
}

struct counter_value record_counter(const struct perf_event_attr *attr, const struct sample_record *sample,
				    size_t index)
{
	uint64_t format = attr->read_format;
	const uint8_t *start = sample->counters,
		      *at = start + counter_time_bytes(format) + index * counter_bytes(format);
	struct counter_value counter;

	memcpy(&counter.value, format & PERF_FORMAT_GROUP ? at : start, sizeof(counter.value));
	memcpy(&counter.id, at + sizeof(counter.value), sizeof(counter.id));
	return counter;
}

static size_t register_bytes(const struct sample_stack *stack)
{
	return (size_t)__builtin_popcountll(stack->register_mask) * sizeof(uint64_t);
}

size_t sample_stack_bytes(const struct sample_stack *stack)
{
	return stack->chain_count * sizeof(uint64_t) + register_bytes(stack) + stack->copy_size;
}

static void *move_part(const void **part, size_t size, void *room)
{
	const void *from = *part;

	*part = room;
	return size ? (char *)memmove(room, from, size) + size : room;
}

void sample_stack_move(struct sample_stack *stack, void *room)
{
	room = move_part(&stack->chain, stack->chain_count * sizeof(uint64_t), room);
	room = move_part(&stack->registers, register_bytes(stack), room);
	move_part(&stack->copy, stack->copy_size, room);
}

static void decode_branch_stack(const struct perf_event_attr *attr, struct cursor *c, struct sample_record *sample)
{
	uint64_t count = cursor_u64(c);
	/* Without a stack the kernel writes no hardware index either. */
	if (count && attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
		cursor_u64(c);
	sample->branches = cursor_take(c, count, sizeof(struct perf_branch_entry));
	sample->branch_count = sample->branches ? count : 0;
	if (attr->branch_sample_type & BRANCH_COUNTERS)
		cursor_take(c, count, sizeof(uint64_t));
}

static void decode_user_stack(const struct perf_event_attr *attr, struct cursor *c, struct sample_stack *stack)
{
	const uint64_t abi = cursor_u64(c);

	stack->register_mask = abi ? attr->sample_regs_user : 0;
	stack->registers = cursor_take(c, 1, register_bytes(stack));
	stack->is_64_bit = abi == PERF_SAMPLE_REGS_ABI_64;
	stack->has_copy = true;

	const uint64_t room = cursor_u64(c);
	stack->copy = cursor_take(c, room, 1);

	const uint64_t filled = room ? cursor_u64(c) : 0;
	stack->copy_size = (uint16_t)MIN(filled, room);
}

__attribute__((noinline)) static bool decode_lists(const struct perf_event_attr *attr, struct cursor c,
						   struct sample_record *sample)
{
	if (attr->sample_type & PERF_SAMPLE_READ)
		decode_counters(attr->read_format, &c, sample);
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN) {
		const uint64_t count = cursor_u64(&c);

		sample->stack.chain = cursor_take(&c, count, sizeof(uint64_t));
		sample->stack.chain_count = (uint16_t)count;
	}
	if (attr->sample_type & PERF_SAMPLE_RAW)
		cursor_take(&c, cursor_u32(&c), 1);
	if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
		decode_branch_stack(attr, &c, sample);
	if (attr->sample_type & PERF_SAMPLE_REGS_USER && attr->sample_type & PERF_SAMPLE_STACK_USER)
		decode_user_stack(attr, &c, &sample->stack);
	return !c.bad;
}

static uint64_t word_at(const uint8_t *words, size_t index)
{
	uint64_t word;

	memcpy(&word, words + index * sizeof(word), sizeof(word));
	return word;
}

/* Up to the period each field is one word, so one check of the size does for them all. */
static inline bool decode_sample(const struct perf_event_attr *attr, struct cursor c, struct perf_record *record)
{
	const uint64_t fields = attr->sample_type;
	const size_t ip_at = !!(fields & PERF_SAMPLE_IDENTIFIER), task_at = ip_at + !!(fields & PERF_SAMPLE_IP);
	const size_t time_at = task_at + !!(fields & PERF_SAMPLE_TID);
	const size_t period_at = time_at + !!(fields & PERF_SAMPLE_TIME) + !!(fields & PERF_SAMPLE_ADDR) +
				 !!(fields & PERF_SAMPLE_ID) + !!(fields & PERF_SAMPLE_STREAM_ID) +
				 !!(fields & PERF_SAMPLE_CPU);
	const uint8_t *words = cursor_take(&c, period_at + !!(fields & PERF_SAMPLE_PERIOD), sizeof(uint64_t));

	if (c.bad)
		return false;
	record->type = RECORD_SAMPLE;
	/* In two parts, or GCC clears it with `rep stos`, which takes as long as all the rest. */
	memset(&record->sample, 0, offsetof(struct sample_record, stack));
	record->sample.stack = (struct sample_stack){ 0 };
	record->sample.period = attr->freq ? 1 : attr->sample_period;
	if (fields & PERF_SAMPLE_IP)
		record->sample.ip = word_at(words, ip_at);
	if (fields & PERF_SAMPLE_TID) {
		record->pid = (int32_t)(uint32_t)word_at(words, task_at);
		record->tid = (int32_t)(word_at(words, task_at) >> 32);
	}
	if (fields & PERF_SAMPLE_TIME)
		record->time_ns = word_at(words, time_at);
	if (fields & PERF_SAMPLE_PERIOD)
		record->sample.period = word_at(words, period_at);
	return !(fields & LIST_FIELDS) || decode_lists(attr, c, &record->sample);
}

static void decode_build_id(struct cursor *c, struct mmap_record *mmap)
{
	size_t size = cursor_u32(c) & UINT8_MAX;

	mmap->build_id = cursor_take(c, 1, MMAP_BUILD_ID_BYTES);
	mmap->build_id_size = size <= MMAP_BUILD_ID_BYTES ? size : 0;
}

static void decode_file_id(struct cursor *c, struct file_id *file)
{
	file->major = cursor_u32(c);
	file->minor = cursor_u32(c);
	file->inode = cursor_u64(c);
	file->generation = cursor_u64(c);
}

static void decode_mmap(const struct perf_event_attr *attr, const struct perf_event_header *header, struct cursor *c,
			struct perf_record *record)
{
	struct mmap_record *mmap = &record->mmap;
	bool executable = !(header->misc & PERF_RECORD_MISC_MMAP_DATA);

	*mmap = (struct mmap_record){ 0 };
	decode_task(c, record);
	mmap->start = cursor_u64(c);
	mmap->size = cursor_u64(c);
	mmap->file_offset = cursor_u64(c);
	if (header->type == PERF_RECORD_MMAP2) {
		/* On some kernels the flag leaks in from other profilers' events. */
		if (attr->build_id && header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
			decode_build_id(c, mmap);
		else
			decode_file_id(c, &mmap->file);
		/* perf gives the kernel's own mappings no protection. */
		executable = cursor_u32(c) & PROT_EXEC ||
			     (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
		cursor_u32(c);
	}
	mmap->path = cursor_string(c);
	mmap->size = MIN(mmap->size, UINT64_MAX - mmap->start);
	record->type = executable && mmap->size ? RECORD_MMAP : RECORD_IGNORED;
}

/* Apart, so that samples do not pay for its registers. */
__attribute__((noinline)) static bool decode_other(const struct perf_event_attr *attr, const void *bytes,
						   struct perf_event_header header, struct perf_record *ret)
{
	struct cursor c = cursor_over((const uint8_t *)bytes + sizeof(header), header.size - sizeof(header));
	size_t time_offset = perf_record_time_offset(attr, &header);
	if (time_offset)
		memcpy(&ret->time_ns, (const uint8_t *)bytes + time_offset, sizeof(ret->time_ns));

	switch (header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		decode_mmap(attr, &header, &c, ret);
		break;
	case PERF_RECORD_COMM:
		ret->type = RECORD_COMM;
		decode_task(&c, ret);
		ret->comm = cursor_string(&c);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		ret->type = header.type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
		ret->pid = (int32_t)cursor_u32(&c);
		ret->parent_pid = (int32_t)cursor_u32(&c);
		ret->tid = (int32_t)cursor_u32(&c);
		ret->parent_tid = (int32_t)cursor_u32(&c);
		break;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		ret->type = RECORD_LOST;
		cursor_take(&c, header.type == PERF_RECORD_LOST, sizeof(uint64_t));
		ret->lost = cursor_u64(&c);
		break;
	case PERF_RECORD_THROTTLE:
		ret->type = RECORD_THROTTLE;
		break;
	default:
		break;
	}
	return !c.bad;
}

bool perf_record_decode(const struct perf_event_attr *attr, const void *bytes, size_t size, struct perf_record *ret)
{
	struct perf_event_header header;

	if (size < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	if (header.size != size)
		return false;

	ret->type = RECORD_IGNORED;
	ret->misc = header.misc;
	ret->event = 0;
	ret->pid = ret->tid = -1;
	ret->time_ns = 0;
	if (header.type != PERF_RECORD_SAMPLE)
		return decode_other(attr, bytes, header, ret);
	return decode_sample(attr, cursor_over((const uint8_t *)bytes + sizeof(header), size - sizeof(header)), ret);
}

enum image_kind image_kind_of(const struct mmap_record *mmap)
{
	static const char *const anonymous[] = { "//anon", "/anon_hugepage", "/dev/zero", "/SYSV" };

	/* A 32-bit process has another vDSO than the one we can read. */
	if (streq(mmap->path, "[vdso]") && mmap->start > UINT32_MAX)
		return IMAGE_VDSO;
	for (size_t i = 0; i < ARRAY_SIZE(anonymous); i++)
		if (starts_with(mmap->path, anonymous[i]))
			return IMAGE_ANONYMOUS;
	return mmap->path[0] == '/' ? IMAGE_FILE : IMAGE_ANONYMOUS;
}
