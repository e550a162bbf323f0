/* Decodes the kernel's perf records. Every byte is treated as foreign. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/base.h"
#include "common/model/window/image.h"

enum record_type {
	RECORD_IGNORED,
	RECORD_SAMPLE,
	RECORD_MMAP, /* executable mappings only */
	RECORD_COMM,
	RECORD_FORK,
	RECORD_EXIT,
	RECORD_LOST,
	RECORD_THROTTLE,
	RECORD_GAP, /* not the kernel's: records may be missing from here on */
};

/* What a sample has of its call stack. The bytes may be unaligned, and those of the copy may hold secrets. */
struct sample_stack {
	const void *chain; /* addresses, innermost first, with a PERF_CONTEXT_* before the kernel's and the user's */
	const void *registers, *copy; /* the user's, and the stack from its pointer up */
	uint64_t register_mask;	      /* those that it has; none in a thread of the kernel */
	uint16_t chain_count, copy_size;
	bool has_copy; /* the event asks for one, and for the registers */
	bool is_64_bit;
};

struct sample_record {
	uint64_t ip, period;
	const void *branches; /* struct perf_branch_entry, newest first; may be unaligned */
	size_t branch_count;
	const void *counters; /* those that the sample read, if they have ids; see record_counter() */
	size_t counter_count;
	struct sample_stack stack;
};

static inline bool sample_has_stack(const struct sample_record *sample)
{
	return sample->stack.chain_count || sample->stack.has_copy;
}

/* Copies what the stack points to into `room`, which has sample_stack_bytes(), and points it there. */
void sample_stack_move(struct sample_stack *stack, void *room);
size_t sample_stack_bytes(const struct sample_stack *stack);

struct counter_value {
	uint64_t value, id;
};

struct mmap_record {
	uint64_t start, size, file_offset;
	struct file_id file;
	const uint8_t *build_id; /* in place of `file`, in some recordings */
	size_t build_id_size;	 /* 0 without one */
	const char *path;
};

/* Its pointers lead into the bytes it was decoded from. */
struct perf_record {
	enum record_type type;
	uint16_t misc;
	unsigned event; /* an index into the window's events, set by the source */
	int32_t pid, tid;
	uint64_t time_ns; /* 0 if the format has none */
	union {
		struct sample_record sample;
		struct mmap_record mmap;
		const char *comm;
		struct {
			int32_t parent_pid, parent_tid; /* FORK and EXIT */
		};
		uint64_t lost;
	};
};

/* Where the timestamp lies in a record with this header, or 0 if it has none. */
size_t perf_record_time_offset(const struct perf_event_attr *attr, const struct perf_event_header *header);

/* `bytes` is a whole record, header included. False if it is malformed. */
bool perf_record_decode(const struct perf_event_attr *attr, const void *bytes, size_t size, struct perf_record *ret);

/* `index` is below the sample's counter_count. */
struct counter_value record_counter(const struct perf_event_attr *attr, const struct sample_record *sample,
				    size_t index);

/* What a mapping's name says about it: a file, the vDSO or anonymous memory. */
enum image_kind image_kind_of(const struct mmap_record *mmap);
