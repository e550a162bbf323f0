/*
 * A recording being read: the machine that its records are played into, and what its file says about itself.
 * The readers in this folder fill it. They open nothing, and treat every byte as foreign. Worker only.
 */
#pragma once

#include "collector/import/trait_sums.h"
#include "collector/pipeline/machine.h"
#include "common/base/error.h"
#include "common/model/recorded_mapping.h"

#define KERNEL_PATH "[kernel.kallsyms]"
/* Far above what a real recording has. */
#define RECORDING_MAX_EVENTS 4096

/* The file that the user says the recording is of. */
struct named_binary {
	const char *path, *build_id; /* the id is hex, or "" */
	const struct code_segment *segments;
	size_t segment_count;
};

struct recording_source {
	int fd;				   /* a regular file; read it with pread */
	const struct named_binary *binary; /* or NULL */
	/* Of a directory: a new descriptor for data.N, or -ENOENT after the last. NULL for a single file. */
	int (*open_part)(void *context, unsigned number);
	/* Takes the counts out of a closed window. It is called when one has grown large, and at the end. */
	int (*take_window)(void *context, struct window *window, struct error *err);
	/* As in struct machine. Either may be NULL. */
	const struct unwind_table *(*table_for)(void *context, struct image *image);
	bool (*place_branches)(void *context, struct task *task, const struct perf_record *record,
			       const struct call_stack *stack);
	/* An image of a file has had its first count. May be NULL. */
	void (*image_ran)(void *context, struct image *image);
	void *context;
	uint64_t max_count; /* a larger count is refused; 0 takes any */
};

struct recording {
	struct recording_source source;
	struct machine machine;

	/* Set by the reader, where the file tells. */
	const char *format;	    /* "perf.data", "perf script" or "bolt" */
	char *host_name;	    /* owned */
	uint64_t frequency_hz;	    /* 0 if unknown, or not the same for all events */
	int64_t wall_offset_ns;	    /* added to a record's time, gives wall time; 0 if unknown */
	uint64_t first_ns, last_ns; /* of the samples; recording_apply() keeps them */
	struct strings warnings;
	bool link_addresses;	  /* recording_map_named_binary() was used */
	struct trait_sums traits; /* the reader adds each sample, as the file shows it */
	bool left_out_stacks;	  /* the file says that they hold open calls, or only some kinds of branch */
	bool unlabelled_stacks;	  /* it does not say what they hold */
	bool stacks_like_calls;	  /* and they have the shape of open calls */

	const char *kernel_symbol; /* "_text" or "_stext", or NULL if the kernel's place is unknown */
	uint64_t kernel_address;   /* of that symbol */

	struct map files;     /* private */
	struct map jit_dumps; /* their images, by PID */
	struct image *named_image;
};

void recording_init(struct recording *recording, const struct recording_source *source);
void recording_clear(struct recording *recording);

/* Recognises the format by its content and reads all of it. A failure names the byte or line, and the cause. */
int recording_read(struct recording *recording, struct error *err);

/* The build-id of an image's file or of the kernel, in hex as it was recorded, or "". Borrowed. */
const char *recording_build_id(const struct recording *recording, const struct image *image);

/* The largest mapping of an image's file in which something was counted. */
struct recorded_mapping recording_mapping(const struct recording *recording, const struct image *image);

/* The raw path of the jitdump that the process mapped last, or NULL. Borrowed. */
const char *recording_jit_dump(const struct recording *recording, int32_t pid);

/* For the readers. */

/* The index of the event with this name, added if it is new, or -E2BIG. */
int recording_event(struct recording *recording, const char *name, struct error *err);
/* Before or after the file's mappings. The kernel's path is KERNEL_PATH. */
void recording_set_build_id(struct recording *recording, const char *path, const uint8_t *id, size_t size);
/* Learns the KASLR offset from the kernel's own mapping, to take it off the addresses that follow. */
void recording_place_kernel(struct recording *recording, const struct mmap_record *mmap);
/* Records must come in time order. These two fail only if a full window cannot be handed on. */
int recording_apply(struct recording *recording, const struct perf_record *record, struct error *err);
/* As machine_add_count(). It refuses an absurd count, which may be above COUNT_MAX; the caller names the record. */
int recording_add_count(struct recording *recording, const struct perf_record *record, enum count_kind kind,
			const struct count *count, struct error *err);
/* Hands the window on and opens another. */
int recording_flush(struct recording *recording, struct error *err);
/* For text without mappings: gives the process the named binary at its link-time addresses. Needs source.binary. */
void recording_map_named_binary(struct recording *recording, int32_t pid);

void recording_warn_of_cut_line(struct recording *recording, uint64_t number);
#define recording_warn(recording, ...) vec_push(&(recording)->warnings, xasprintf(__VA_ARGS__))
