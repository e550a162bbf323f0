/*
 * The counts of one process in one image under one event. Single samples and hops go where they are counted fastest,
 * and the tables take the rest, so one address may be in two places until the series is read.
 */
#pragma once

#include "common/model/jit.h"
#include "common/model/profile.h"
#include "common/model/window/hop_table.h"
#include "common/model/window/offset_log.h"
#include "common/model/window/process.h"

struct series {
	uint64_t totals[COUNT_KINDS];
	uint64_t periods[COUNT_KINDS]; /* the sampling period, summed over every count */
	uint64_t period;	       /* of each count in the logs and hops. The tables keep weights, for any other */
	struct offset_log ips, stack_ends;
	struct hop_table hops;
	struct count_table tables[COUNT_KINDS];
	struct jit_samples jit; /* if the image may be JIT code: its samples once more, as far as there was room */
	/* A frame is in `jit` twice, without a period: when it was first and last seen. By offset, where the second is.
	 */
	struct map jit_frames;
	bool by_slot;

	struct process *process; /* references, both */
	struct image *image;
	unsigned event;
	uint32_t stack_slot; /* 1 + its position among the series that have frames, or 0 */
	struct place place;

	/* The process as it was when the window closed. */
	char comm[COMM_SIZE];
	struct image *executable;

	struct series *same_hash;
};

void series_free(struct series *series);
/* The totals stay. */
void series_clear_counts(struct series *series);

/* Only the kinds that have one end do. */
static inline bool series_logs(enum count_kind kind)
{
	return kind == COUNT_IP || kind == COUNT_STACK_END;
}

static inline struct offset_log *series_log(struct series *series, enum count_kind kind)
{
	return kind == COUNT_IP ? &series->ips : &series->stack_ends;
}

static inline void series_add_totals(struct series *series, enum count_kind kind, uint64_t count, uint64_t period)
{
	series->totals[kind] = count_add(series->totals[kind], count);
	series->periods[kind] = count_add(series->periods[kind], period);
}

/* In no order, and a pair may come several times. */
void series_each_count(struct series *series, enum count_kind kind,
		       void (*visit)(void *context, const struct count *count), void *context);
/* The same by (from, to), if all have the series' period. False, with none visited, if that is not known. */
bool series_each_in_order(struct series *series, enum count_kind kind,
			  void (*visit)(void *context, const struct count *count), void *context);
/* Normalized. */
struct counts series_counts(struct series *series, enum count_kind kind);
/* Once the addresses in `jit` have become slots: makes those its only counts. Other samples go to slot 0. */
void series_count_by_slot(struct series *series);
/* After that, the slot of a frame. It is 0 if the code at its address changed its name while the frame was seen. */
uint64_t series_frame_slot(const struct series *series, uint64_t offset);
