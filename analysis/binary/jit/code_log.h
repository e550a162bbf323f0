/* Reads a perf map or a jitdump from where an earlier reading stopped. Every byte is foreign. Worker only. */
#pragma once

#include "common/model/jit.h"

#define JIT_NAME_BYTES 1024

/* Code at [start, end). Its name stays in the file until it is needed. */
struct jit_code {
	uint64_t start, end;
	uint64_t name_offset; /* never 0 */
};

struct code_event {
	struct jit_code code;
	uint64_t time_ns;
	uint64_t moved_from; /* unless this is 0, the code has the name of what was there */
};

struct code_log {
	int fd;
	const struct jit_round *round;
	const struct jit_growths *growths;
	uint64_t size;
	uint64_t offset;  /* of the next line or record */
	uint64_t *budget; /* the bytes that may still be read */
	bool behind;	  /* it ends within a record, or the budget does */

	bool has_times; /* private */
	struct bytes buffer;
	uint64_t buffer_offset;
};

/* False at the end, and at what is later than the round. */
bool code_log_next(struct code_log *log, struct code_event *ret);
/* "" if it cannot be read. Borrowed until the next call. */
const char *code_log_name(const struct code_log *log, uint64_t name_offset);
/* Of the bytes at both ends of what has been read. It changes when the file is written anew. */
uint64_t code_log_hash(const struct code_log *log);
void code_log_clear(struct code_log *log);
