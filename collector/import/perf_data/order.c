#include "collector/import/perf_data/order.h"

#include <sys/stat.h>

#include "collector/import/perf_data/queue.h"
#include "common/base/io.h"

#define STRETCH_BYTES (128 * KIB)
/* How far the scout may run ahead, when no round tells it to stop. */
#define MAX_STRETCHES 32768
#define MAX_SCOUTED_BYTES (16 * MIB)
/* Each header says where the next one is, but samples are mostly of one size. */
#define SCOUT_AHEAD_RECORDS 16
/* A walk reads the registers and the start of a stack's copy, and its size comes after it. */
#define LARGE_SAMPLE_BYTES 4096
#define STACK_PREFETCH_BYTES 1536
#define MAX_QUEUED_BYTES (64 * MIB)
#define MAX_COUNTERS (1 << 20)
/* LOST_SAMPLES with this flag were filtered out on purpose. */
#define MISC_LOST_BY_FILTER (1 << 15)

struct stretch {
	turn_t floor; /* the earliest sample in this stretch or a later one of its part */
	uint64_t latest_ns, end_place;
};

/* One file. A place is the part's number in the top 16 bits, and a record's number below. */
struct part {
	struct perf_stream scout, player;
	uint64_t scout_place, player_place, latest_ns;
	bool scouted;
	VEC(struct stretch) stretches;
	size_t played; /* of the stretches */
};

struct playback {
	struct perf_file *file;
	VEC(struct part) parts;
	struct fd_list part_fds;
	bool skipped_trace;
	struct record_queue queue; /* between calls, its first record is never a sample */
	size_t stretches;	   /* not yet played */
	uint64_t horizon_ns;	   /* every record up to this time has been scouted */
	uint64_t round_ns;	   /* the latest time at the end of the last round */
	uint64_t forced_ns;	   /* up to here, records were played for lack of room */
	bool misordered, cut;
	uint64_t ring_lost, total_lost;
	VEC(uint64_t) chain; /* of the sample being played, if its branch stack has the calls */
	struct map counters; /* the last value of each counter that samples read */
};

static void playback_clear(struct playback *playback)
{
	vec_each(part, &playback->parts) {
		perf_stream_clear(&part->scout);
		perf_stream_clear(&part->player);
		vec_clear(&part->stretches);
	}
	vec_clear(&playback->parts);
	fd_list_close(&playback->part_fds);
	record_queue_clear(&playback->queue);
	vec_clear(&playback->chain);
	map_each(slot, &playback->counters)
		free(slot->value);
	map_clear(&playback->counters);
}

static void add_part(struct playback *playback, int fd, uint64_t start, uint64_t end)
{
	/* A directory may have thousands of parts. */
	struct perf_stream stream = { fd, start, end, .maps = !playback->file->recording->source.open_part };
	uint64_t place = (uint64_t)playback->parts.count << 48;

	vec_push(&playback->parts, { stream, stream, place, place });
}

/* The header does not say how many there are, so only a gap can be noticed. */
static bool has_later_part(const struct recording_source *source, unsigned missing)
{
	for (unsigned number = missing + 1; number <= missing + 16; number++) {
		CLEANUP(closep) int fd = source->open_part(source->context, number);

		if (fd >= 0)
			return true;
	}
	return false;
}

static int open_parts(struct playback *playback, struct error *err)
{
	const struct recording_source *source = &playback->file->recording->source;

	add_part(playback, source->fd, playback->file->data_start, playback->file->data_end);
	for (unsigned number = 0; source->open_part; number++) {
		int fd = source->open_part(source->context, number);
		struct stat status;

		if (fd == -ENOENT && has_later_part(source, number))
			return error_set(err, fd, "data.%u is missing; import the directory as perf wrote it", number);
		if (fd == -ENOENT)
			break;
		if (fd < 0)
			return error_set(err, fd, "cannot open data.%u: %m", number);
		vec_push(&playback->part_fds, fd);
		if (number >= PERF_DATA_MAX_PARTS)
			return error_set(err, -E2BIG, "it has over %d files; record with fewer threads",
					 PERF_DATA_MAX_PARTS);
		if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
			return error_set(err, -EINVAL, "data.%u is not a regular file", number);
		add_part(playback, fd, 0, (uint64_t)status.st_size);
	}
	if (playback->file->has_parts && playback->parts.count == 1)
		return error_set(
			err, -ENOENT,
			"its samples are in the files data.0 and on; import the directory that holds them all");
	return 0;
}

static int blame_part(const struct playback *playback, const struct part *part, struct error *err)
{
	return part == playback->parts.items ? err->code
					     : error_prefix(err, "data.%td", part - playback->parts.items - 1);
}

static int too_short(const struct raw_record *raw, struct error *err)
{
	return malformed_at(err, raw->offset, "a record of type %u and %u bytes is too short for its fields",
			    raw->header.type, raw->header.size);
}

/* 0 puts a record in file order, as is right where only samples have a time. perf also writes all ones for none. */
static uint64_t ordering_time(const struct file_event *event, uint64_t time_ns)
{
	return event->attr.sample_id_all && time_ns != UINT64_MAX ? time_ns : 0;
}

/* An event joins the recording with its first count, so that idle and dummy ones are never listed. */
static inline int set_event(struct playback *playback, struct file_event *event, struct perf_record *record,
			    struct error *err)
{
	if (event->index < 0) {
		CLEANUP(freep) char *name = file_event_name(event);

		event->index = recording_event(playback->file->recording, name, err);
	}
	record->event = (unsigned)event->index;
	return MIN(event->index, 0);
}

/* A ring's losses carry the id of whichever event wrote next, which may be a dummy. */
static int tally(struct playback *playback, struct file_event *event, struct perf_record *record, struct error *err)
{
	vec_each(other, &playback->file->events.all)
		if (!file_event_takes_samples(event))
			event = *other;
	return set_event(playback, event, record, err) < 0 ? err->code
							   : recording_apply(playback->file->recording, record, err);
}

static int scout_loss(struct playback *playback, struct file_event *event, const struct raw_record *raw,
		      struct perf_record *record, struct error *err)
{
	if (raw->header.type == PERF_RECORD_LOST) {
		playback->ring_lost = count_add(playback->ring_lost, record->lost);
	} else if (raw->header.misc & MISC_LOST_BY_FILTER) {
		return 0;
	} else if (event->attr.read_format & PERF_FORMAT_LOST && (!record->time_ns || record->time_ns == UINT64_MAX)) {
		/* As it ends, perf writes each event's total, which repeats what the rings have reported. */
		playback->total_lost = count_add(playback->total_lost, record->lost);
		return 0;
	}
	return tally(playback, event, record, err);
}

static void note_time(struct playback *playback, struct part *part, uint64_t time_ns)
{
	part->latest_ns = MAX(part->latest_ns, time_ns);
	if (time_ns < playback->forced_ns && time_ns)
		playback->misordered = true;
}

static int scout_other(struct playback *playback, struct part *part, const struct raw_record *raw, struct error *err)
{
	struct perf_record record;

	/* A round has read every ring once, so nothing later is older than the round before it. */
	if (raw->header.type == TOOL_RECORD_FINISHED_ROUND && playback->parts.count == 1) {
		playback->horizon_ns = MAX(playback->horizon_ns, playback->round_ns);
		playback->round_ns = part->latest_ns;
	}
	if (raw->header.type == TOOL_RECORD_AUXTRACE && !playback->skipped_trace) {
		playback->skipped_trace = true;
		recording_warn(playback->file->recording,
			       "its hardware trace is skipped; `perf inject --itrace=i1000l` turns one into samples");
	}
	if (raw->header.type >= TOOL_RECORD_ATTR)
		return perf_file_describe(playback->file, raw, err);

	struct file_event *event = file_events_find(&playback->file->events, raw, err);
	if (!event)
		return err->code;
	if (!perf_record_decode(&event->attr, raw->bytes, raw->header.size, &record))
		return too_short(raw, err);
	if (record.type == RECORD_LOST)
		return scout_loss(playback, event, raw, &record, err);
	if (record.type == RECORD_THROTTLE)
		return tally(playback, event, &record, err);
	if (record.type != RECORD_IGNORED) {
		record.time_ns = ordering_time(event, record.time_ns);
		note_time(playback, part, record.time_ns);
		record_queue_push(&playback->queue, turn_of(record.time_ns, part->scout_place), &record);
	}
	return 0;
}

static void add_stretch(struct playback *playback, struct part *part, struct stretch stretch)
{
	for (size_t i = part->stretches.count; i > part->played && part->stretches.items[i - 1].floor > stretch.floor;
	     i--)
		part->stretches.items[i - 1].floor = stretch.floor;
	vec_push(&part->stretches, stretch);
	playback->stretches++;
}

static int end_scouting(struct playback *playback, struct part *part, struct error *err)
{
	if (part->scout.cut && part == playback->parts.items && playback->file->data_whole &&
	    part->scout.offset < playback->file->data_end)
		return malformed_at(err, part->scout.offset, "a record runs past the end of the data");
	playback->cut |= part->scout.cut;
	part->scouted = true;
	perf_stream_clear(&part->scout);
	return 0;
}

static int scout_stretch(struct playback *playback, struct part *part, struct error *err)
{
	uint64_t earliest_ns = UINT64_MAX, latest_ns = 0, first_place = part->scout_place;
	struct raw_record raw;
	int r = 1;

	for (size_t bytes = 0; bytes < STRETCH_BYTES && (r = perf_stream_next(&part->scout, &raw, err)) > 0;
	     bytes += raw.header.size, part->scout_place++) {
		if (raw.header.type != PERF_RECORD_SAMPLE) {
			if (scout_other(playback, part, &raw, err) < 0)
				return err->code;
			continue;
		}

		const struct file_event *event = file_events_find(&playback->file->events, &raw, err);
		uint64_t time_ns = 0;
		perf_stream_prefetch(&part->scout, raw.header.size * SCOUT_AHEAD_RECORDS);
		if (!event)
			return err->code;
		if (event->time_offset && event->time_offset + sizeof(time_ns) <= raw.header.size)
			memcpy(&time_ns, raw.bytes + event->time_offset, sizeof(time_ns));
		time_ns = ordering_time(event, time_ns);
		note_time(playback, part, time_ns);
		earliest_ns = MIN(earliest_ns, time_ns);
		latest_ns = MAX(latest_ns, time_ns);
	}
	if (earliest_ns != UINT64_MAX)
		add_stretch(playback, part,
			    (struct stretch){ turn_of(earliest_ns, first_place), latest_ns, part->scout_place });
	return r ? MIN(r, 0) : end_scouting(playback, part, err);
}

/* Applies the changes before `limit`, and the samples that waited only for those. */
static int release(struct playback *playback, turn_t limit, struct error *err)
{
	struct record_queue *queue = &playback->queue;

	for (; queue->count; record_queue_pop(queue)) {
		const struct perf_record *record = queue->items[0].record;

		if (record->type != RECORD_SAMPLE && queue->items[0].turn >= limit) {
			if (queue->bytes <= MAX_QUEUED_BYTES)
				break;
			playback->misordered = true;
		}
		if (recording_apply(playback->file->recording, record, err) < 0)
			return err->code;
	}
	return 0;
}

/* The processor has the user's open calls. The kernel's frames come from the call chain. */
static void chain_open_calls(struct playback *playback, struct perf_record *record)
{
	struct sample_record *sample = &record->sample;
	struct cursor chain = cursor_over(sample->stack.chain, sample->stack.chain_count * sizeof(uint64_t));
	struct cursor calls = cursor_over(sample->branches, sample->branch_count * sizeof(struct perf_branch_entry));
	const bool in_user = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;

	playback->chain.count = 0;
	for (uint64_t address; chain.left && (address = cursor_u64(&chain)) != (uint64_t)PERF_CONTEXT_USER;)
		vec_push(&playback->chain, address);
	vec_push(&playback->chain, (uint64_t)PERF_CONTEXT_USER);
	for (bool newest = true; calls.left; newest = false) {
		const uint64_t from = cursor_u64(&calls), to = cursor_u64(&calls);

		cursor_u64(&calls);
		if (newest)
			vec_push(&playback->chain, in_user ? sample->ip : cursor_u64(&chain) ?: to);
		vec_push(&playback->chain, from + 1);
	}
	sample->stack = (struct sample_stack){ playback->chain.items, .chain_count = (uint16_t)playback->chain.count };
}

/* `sampler` is the event that took the sample, which in a group may be another than the one that it counts for. */
static inline int play_sample(struct playback *playback, const struct file_event *sampler, struct file_event *event,
			      struct perf_record *record, turn_t turn, struct error *err)
{
	struct recording *recording = playback->file->recording;
	struct perf_record stackless;

	if (set_event(playback, event, record, err) < 0)
		return err->code;
	trait_sums_add_sample(&recording->traits, record, SHOWN_ADDRESS, record->sample.ip);
	if (record->sample.branch_count && !branch_type_is_whole(sampler->attr.branch_sample_type)) {
		stackless = *record;
		if (sampler->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
			chain_open_calls(playback, &stackless);
		else
			recording->left_out_stacks = true;
		stackless.sample.branch_count = 0;
		record = &stackless;
	}
	if (turn < record_queue_first_turn(&playback->queue))
		return recording_apply(recording, record, err);
	record_queue_push(&playback->queue, turn, record);
	return playback->queue.bytes > MAX_QUEUED_BYTES ? release(playback, 0, err) : 0;
}

/* As in perf script, a sample that reads counters is one sample of each counter that has moved, weighted by how far. */
static int play_counters(struct playback *playback, const struct file_event *leader, struct perf_record *record,
			 turn_t turn, struct error *err)
{
	/* Each thread has its own value of an inherited counter. */
	uint64_t thread = leader->attr.inherit ? (uint64_t)record->tid << 32 : 0;

	for (size_t i = 0; i < record->sample.counter_count; i++) {
		struct counter_value counter = record_counter(&leader->attr, &record->sample, i);
		struct file_event *event = map_get(&playback->file->events.by_id, counter.id);
		uint64_t *last = map_get(&playback->counters, counter.id ^ thread);

		if (!event)
			continue;
		if (!last && playback->counters.count >= MAX_COUNTERS)
			return error_set(err, -E2BIG, "its samples read over %d counters; record without :S",
					 MAX_COUNTERS);
		if (!last)
			map_put(&playback->counters, counter.id ^ thread, last = xcalloc(1, sizeof(*last)));
		record->sample.period = counter.value - (counter.value < *last ? 0 : *last);
		*last = counter.value;
		if (record->sample.period && play_sample(playback, leader, event, record, turn, err) < 0)
			return err->code;
	}
	return 0;
}

static void prefetch_stack(const struct perf_stream *stream, size_t likely_size)
{
	for (size_t at = 0; at < STACK_PREFETCH_BYTES; at += 64)
		perf_stream_prefetch(stream, at);
	perf_stream_prefetch(stream, likely_size - 64);
}

static int play_stretch(struct playback *playback, struct part *part, struct error *err)
{
	uint64_t end_place = part->stretches.items[part->played++].end_place;

	playback->stretches--;
	if (part->played > part->stretches.count / 2) {
		vec_drop_first(&part->stretches, part->played);
		part->played = 0;
	}
	for (; part->player_place < end_place; part->player_place++) {
		struct raw_record raw;
		struct perf_record record;
		int r = perf_stream_next(&part->player, &raw, err);

		if (r <= 0)
			return r < 0 ? r : error_set(err, -ESTALE, "it changed while it was read; import it again");
		if (raw.header.type != PERF_RECORD_SAMPLE)
			continue;
		if (raw.header.size > LARGE_SAMPLE_BYTES)
			prefetch_stack(&part->player, raw.header.size);

		struct file_event *event = file_events_find(&playback->file->events, &raw, err);
		if (!event)
			return err->code;
		if (!perf_record_decode(&event->attr, raw.bytes, raw.header.size, &record))
			return too_short(&raw, err);

		turn_t turn = turn_of(ordering_time(event, record.time_ns), part->player_place);
		r = record.sample.counter_count ? play_counters(playback, event, &record, turn, err)
						: play_sample(playback, event, event, &record, turn, err);
		if (r < 0)
			return r;
	}
	return 0;
}

/* The part with the earliest sample that is scouted and not played, or NULL. */
static struct part *next_to_play(const struct playback *playback, turn_t *ret_floor)
{
	struct part *next = NULL;

	*ret_floor = TURN_NEVER;
	vec_each(part, &playback->parts) {
		if (part->played < part->stretches.count && part->stretches.items[part->played].floor < *ret_floor) {
			*ret_floor = part->stretches.items[part->played].floor;
			next = part;
		}
	}
	return next;
}

static struct part *next_to_scout(const struct playback *playback)
{
	struct part *next = NULL;

	vec_each(part, &playback->parts)
		if (!part->scouted && (!next || part->latest_ns < next->latest_ns))
			next = part;
	return next;
}

/* Plays all that lies before the horizon, and moves the horizon on while the scout is too far ahead. */
static int catch_up(struct playback *playback, struct error *err)
{
	for (;;) {
		turn_t floor;
		struct part *part = next_to_play(playback, &floor);

		if (release(playback, MIN(floor, turn_of(playback->horizon_ns, UINT64_MAX)), err) < 0)
			return err->code;

		uint64_t needed_ns = part ? part->stretches.items[part->played].latest_ns
					  : (uint64_t)(record_queue_first_turn(&playback->queue) >> 64);
		if (needed_ns > playback->horizon_ns) {
			if (playback->stretches <= MAX_STRETCHES && playback->queue.bytes <= MAX_SCOUTED_BYTES)
				return 0;
			playback->horizon_ns = playback->forced_ns = needed_ns;
		} else if (!part) {
			return 0;
		} else if (play_stretch(playback, part, err) < 0) {
			return blame_part(playback, part, err);
		}
	}
}

int perf_file_play(struct perf_file *file, struct error *err)
{
	CLEANUP(playback_clear) struct playback playback = { file };

	if (open_parts(&playback, err) < 0)
		return err->code;
	for (struct part *part; (part = next_to_scout(&playback));) {
		if (scout_stretch(&playback, part, err) < 0)
			return blame_part(&playback, part, err);
		if (catch_up(&playback, err) < 0)
			return err->code;
	}
	playback.horizon_ns = UINT64_MAX;
	if (catch_up(&playback, err) < 0)
		return err->code;

	if (playback.cut || file->unfinished)
		recording_warn(file->recording,
			       "it is cut short, as when perf is killed; its whole records are imported%s",
			       file->unfinished ? ", but build-ids may be missing" : "");
	if (playback.misordered)
		recording_warn(file->recording, "its records are too far out of time order to sort, so some samples "
						"may count for the wrong binary");
	if (playback.total_lost <= playback.ring_lost)
		return 0;
	/* A ring reports a loss only when a later record fits. */
	return tally(&playback, file->events.all.items[0],
		     &(struct perf_record){ RECORD_LOST, .lost = playback.total_lost - playback.ring_lost }, err);
}
