#include "common/model/window/series.h"

#include "common/base/map_number.h"

void series_clear_counts(struct series *series)
{
	offset_log_clear(&series->ips);
	offset_log_clear(&series->stack_ends);
	hop_table_clear(&series->hops);
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		count_table_clear(&series->tables[kind]);
}

void series_free(struct series *series)
{
	series_clear_counts(series);
	jit_samples_clear(&series->jit);
	map_clear(&series->jit_frames);
	process_unref(series->process);
	image_unref(series->image);
	image_unref(series->executable);
	free(series);
}

static uint64_t widen(uint32_t end)
{
	return end == HOP_FOREIGN ? ADDRESS_FOREIGN : end;
}

__attribute__((always_inline)) static inline void each_logged(struct offset_log *log, double period,
							      void (*visit)(void *context, const struct count *count),
							      void *context)
{
	offset_log_settle(log);
	vec_each(sum, &log->sums)
		visit(context,
		      &(struct count){ (uint64_t)log->high << 32 | sum->low, 0, sum->count, 0, sum->count * period });
}

__attribute__((always_inline)) static inline void each_hop(struct hop_table *hops, enum count_kind kind, double period,
							   void (*visit)(void *context, const struct count *count),
							   void *context)
{
	hop_table_pack(hops);
	for (size_t i = 0; i < hops->used; i++) {
		const struct hop hop = hops->slots[i];
		const uint64_t from = widen(hop.ends >> 32), to = widen((uint32_t)hop.ends);

		if (kind == COUNT_BRANCH)
			visit(context,
			      &(struct count){ from, to, hop.count, hop.rest & HOP_MISPREDICTED ? hop.count : 0,
					       hop.count * period });
		else if (!(hop.rest & HOP_NO_RANGE))
			visit(context, &(struct count){ to, to + (hop.rest & ~HOP_MISPREDICTED), hop.count, 0,
							hop.count * period });
	}
}

/* Inlined, so that `visit` can be too. */
__attribute__((always_inline)) static inline void each_count(struct series *series, enum count_kind kind,
							     void (*visit)(void *context, const struct count *count),
							     void *context)
{
	if (series_logs(kind))
		each_logged(series_log(series, kind), (double)series->period, visit, context);
	else if (kind != COUNT_FALSE_RANGE)
		each_hop(&series->hops, kind, (double)series->period, visit, context);
	vec_each(entry, &series->tables[kind].entries)
		visit(context, entry);
}

void series_each_count(struct series *series, enum count_kind kind,
		       void (*visit)(void *context, const struct count *count), void *context)
{
	each_count(series, kind, visit, context);
}

static inline void append_count(void *context, const struct count *count)
{
	struct counts *counts = context;
	struct count *last = counts->count ? vec_last(counts) : NULL;

	if (last && last->from == count->from && last->to == count->to)
		count_merge(last, count);
	else
		vec_push(counts, *count);
}

bool series_each_in_order(struct series *series, enum count_kind kind,
			  void (*visit)(void *context, const struct count *count), void *context)
{
	if (series->tables[kind].entries.count)
		return false;
	if (kind == COUNT_RANGE || kind == COUNT_BRANCH)
		hop_table_sort(&series->hops, kind == COUNT_RANGE);
	series_each_count(series, kind, visit, context);
	return true;
}

struct counts series_counts(struct series *series, enum count_kind kind)
{
	struct counts counts = { 0 };

	if (kind == COUNT_RANGE || kind == COUNT_BRANCH) {
		hop_table_sort(&series->hops, kind == COUNT_RANGE);
		vec_reserve(&counts, series->hops.used + series->tables[kind].entries.count);
	} else if (series_logs(kind)) {
		offset_log_settle(series_log(series, kind));
		vec_reserve(&counts, series_log(series, kind)->sums.count + series->tables[kind].entries.count);
	}
	each_count(series, kind, append_count, &counts);
	counts_normalize(&counts);
	return counts;
}

void series_count_by_slot(struct series *series)
{
	struct count rest = { .count = series->totals[COUNT_IP], .weight = (double)series->periods[COUNT_IP] };

	series_clear_counts(series);
	vec_each(sample, &series->jit) {
		if (!sample->period)
			continue;
		count_table_add(&series->tables[COUNT_IP],
				&(struct count){ sample->address, .count = 1, .weight = (double)sample->period });
		rest.count--;
		rest.weight -= (double)sample->period;
	}
	if (rest.count)
		count_table_add(&series->tables[COUNT_IP], &rest);
	image_unref(series->image);
	series->image = image_new(IMAGE_ANONYMOUS, "[jit]");
	series->by_slot = true;
}

uint64_t series_frame_slot(const struct series *series, uint64_t offset)
{
	const uint64_t last = map_get_number(&series->jit_frames, offset);
	const struct jit_sample *seen = series->jit.items;

	return last && seen[last - 1].address == seen[last].address ? seen[last].address : 0;
}
