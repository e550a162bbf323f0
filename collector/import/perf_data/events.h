/* The events of a perf.data file: which one a record belongs to, and what it is called. Lookup is O(1). */
#pragma once

#include "collector/import/perf_data/stream.h"
#include "collector/import/recording.h"

/* An event has an id for each CPU and thread that it was opened on. */
#define PERF_DATA_MAX_IDS (1 << 22)

struct file_event {
	struct perf_event_attr attr;
	char *recorded_name; /* or NULL */
	size_t time_offset;  /* in its samples; 0 if they have none */
	int index;	     /* among the recording's events; -1 until something is counted for it */
};

/* All zeroes is an empty one. */
struct file_events {
	VEC(struct file_event *) all;
	struct map by_id;
	size_t id_from_start, id_from_end; /* in samples and in other records, in bytes; 0 if they have none */
};

void file_events_clear(struct file_events *events);
/* `attr` may be of any version. `ids` holds 64-bit words. `offset` is for messages. */
int file_events_add(struct file_events *events, struct cursor attr, struct cursor ids, uint64_t offset,
		    struct error *err);
/* `event` may be NULL. */
void file_event_set_name(struct file_event *event, const char *name);
/* The name that live sampling gives the same event. The caller frees it. */
char *file_event_name(const struct file_event *event);
/* The same from the name alone, as perf prints it. */
char *event_name_from_text(const char *recorded);
/* False for an event that only carries mappings. */
bool file_event_takes_samples(const struct file_event *event);

/* Whether stacks of this branch_sample_type hold every taken branch, and not open calls or only some kinds. */
bool branch_type_is_whole(uint64_t type);

struct file_event *file_events_find_by_id(const struct file_events *events, const struct raw_record *record,
					  struct error *err);

/* The event of one of the kernel's records. NULL with an error if there is none. */
static inline struct file_event *file_events_find(const struct file_events *events, const struct raw_record *record,
						  struct error *err)
{
	return events->all.count == 1 ? events->all.items[0] : file_events_find_by_id(events, record, err);
}
