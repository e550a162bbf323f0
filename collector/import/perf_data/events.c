#include "collector/import/perf_data/events.h"

#define MAX_NAME_BYTES 120

static const char *const hardware_names[] = {
	"cycles",	 "instructions", "cache-references",	    "cache-misses",	      "branches",
	"branch-misses", "bus-cycles",	 "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles",
};

static const char *const software_names[] = {
	"cpu-clock",	"task-clock",	"page-faults",	    "context-switches", "cpu-migrations",
	"minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy",
};

void file_events_clear(struct file_events *events)
{
	vec_each(event, &events->all) {
		free((*event)->recorded_name);
		free(*event);
	}
	vec_clear(&events->all);
	map_clear(&events->by_id);
}

static size_t field_bytes(uint64_t fields)
{
	return (size_t)__builtin_popcountll(fields) * sizeof(uint64_t);
}

static size_t id_from_start(uint64_t fields)
{
	uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;

	if (fields & PERF_SAMPLE_IDENTIFIER)
		return sizeof(struct perf_event_header);
	return fields & PERF_SAMPLE_ID ? sizeof(struct perf_event_header) + field_bytes(fields & before) : 0;
}

static size_t id_from_end(uint64_t fields)
{
	if (fields & PERF_SAMPLE_IDENTIFIER)
		return sizeof(uint64_t);
	return fields & PERF_SAMPLE_ID
		       ? field_bytes(fields & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU))
		       : 0;
}

int file_events_add(struct file_events *events, struct cursor attr, struct cursor ids, uint64_t offset,
		    struct error *err)
{
	if (events->all.count >= RECORDING_MAX_EVENTS)
		return error_set(err, -E2BIG, "it has over %d events; record fewer", RECORDING_MAX_EVENTS);
	if (events->by_id.count + ids.left / sizeof(uint64_t) > PERF_DATA_MAX_IDS)
		return error_set(err, -E2BIG, "it has over %d event ids; record fewer events or threads",
				 PERF_DATA_MAX_IDS);
	if (attr.left < PERF_ATTR_SIZE_VER0)
		return malformed_at(err, offset, "an event is described in only %zu bytes", attr.left);

	struct file_event *event = xcalloc(1, sizeof(*event));
	vec_push(&events->all, event);
	memcpy(&event->attr, attr.pos, MIN(attr.left, sizeof(event->attr)));
	event->index = -1;
	event->time_offset = perf_record_time_offset(
		&event->attr, &(struct perf_event_header){ PERF_RECORD_SAMPLE, .size = UINT16_MAX });
	while (ids.left >= sizeof(uint64_t))
		map_put(&events->by_id, cursor_u64(&ids), event);

	struct file_event *first = events->all.items[0];
	if (event == first) {
		events->id_from_start = id_from_start(event->attr.sample_type);
		events->id_from_end = event->attr.sample_id_all ? id_from_end(event->attr.sample_type) : 0;
	}
	if (events->id_from_start != id_from_start(event->attr.sample_type))
		return malformed_at(err, offset, "the events disagree on where a sample has its id");
	/* The mappings that perf makes up have no id, so they go to the first event, whichever asked for build-ids. */
	first->attr.build_id |= event->attr.build_id;
	return 0;
}

struct file_event *file_events_find_by_id(const struct file_events *events, const struct raw_record *record,
					  struct error *err)
{
	bool sample = record->header.type == PERF_RECORD_SAMPLE;
	size_t size = record->header.size, at = sample ? events->id_from_start : size - events->id_from_end;
	uint64_t id = 0;

	if (!events->all.count) {
		(void)malformed_at(err, record->offset, "a record comes before any event is described");
		return NULL;
	}
	if (at && at <= size - sizeof(id))
		memcpy(&id, record->bytes + at, sizeof(id));

	struct file_event *event = id ? map_get(&events->by_id, id) : NULL;
	if (event || !id || !sample)
		return event ? event : events->all.items[0];
	(void)malformed_at(err, record->offset, "a sample has the id %" PRIu64 ", which no event has", id);
	return NULL;
}

void file_event_set_name(struct file_event *event, const char *name)
{
	if (!event || !*name)
		return;
	free(event->recorded_name);
	event->recorded_name = xstrndup(name, MAX_NAME_BYTES);
}

bool file_event_takes_samples(const struct file_event *event)
{
	return event->attr.type != PERF_TYPE_SOFTWARE || event->attr.config != PERF_COUNT_SW_DUMMY;
}

bool branch_type_is_whole(uint64_t type)
{
	const uint64_t kinds = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |
			       PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_ABORT_TX | PERF_SAMPLE_BRANCH_COND |
			       PERF_SAMPLE_BRANCH_IND_JUMP | PERF_SAMPLE_BRANCH_CALL;

	/* Stacks that `perf inject` makes from a trace name no kind at all. */
	return !(type & (PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_IN_TX)) &&
	       (type & PERF_SAMPLE_BRANCH_ANY || !(type & kinds));
}

static bool is_modifiers(const char *text)
{
	return !text[strspn(text, "ukhpPGHSDIWeb")];
}

/* "cpu_atom/mem-loads,period=9/ppu" and "mem-loads:pp" are both "mem-loads". */
static char *bare_name(const char *recorded)
{
	const char *open = strchr(recorded, '/'), *close = strrchr(recorded, '/'), *colon = strrchr(recorded, ':');

	if (open == close || !is_modifiers(close + 1 + (close[1] == ':')))
		return xstrndup(recorded, colon && colon > recorded && is_modifiers(colon + 1)
						  ? (size_t)(colon - recorded)
						  : MAX_NAME_BYTES);

	bool core = starts_with(recorded, "cpu/") || starts_with(recorded, "cpu_") || starts_with(recorded, "armv");
	size_t length = strcspn(open + 1, ",/:=");
	if (core && length && open[1 + length] != '=')
		return xstrndup(open + 1, length);
	return xstrndup(recorded, (size_t)(close + 1 - recorded));
}

static char *base_name(const struct file_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	/* The upper half of a hardware event says which type of core counts it. */
	if (attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config < ARRAY_SIZE(hardware_names))
		return xstrdup(hardware_names[(uint32_t)attr->config]);
	if (attr->type == PERF_TYPE_SOFTWARE && attr->config < ARRAY_SIZE(software_names))
		return xstrdup(software_names[attr->config]);
	if (event->recorded_name)
		return bare_name(event->recorded_name);
	if (attr->type == PERF_TYPE_RAW)
		return xasprintf("r%04llx", attr->config);
	return xasprintf("type%u-%llx", attr->type, attr->config);
}

char *file_event_name(const struct file_event *event)
{
	CLEANUP(freep) char *base = base_name(event);

	return xasprintf("%s%s", base, event->attr.exclude_kernel ? ":u" : event->attr.exclude_user ? ":k" : "");
}

static bool is_called(const char *text, const char *name)
{
	return starts_with(text, name) && (!text[strlen(name)] || text[strlen(name)] == '/');
}

/* perf prints an event as it was typed: by any of its names, and with terms such as "/period=9/". */
static const char *usual_name(const char *bare)
{
	static const char *const aliases[][2] = {
		{ "cpu-cycles", "cycles" },
		{ "branch-instructions", "branches" },
		{ "idle-cycles-frontend", "stalled-cycles-frontend" },
		{ "idle-cycles-backend", "stalled-cycles-backend" },
		{ "faults", "page-faults" },
		{ "cs", "context-switches" },
		{ "migrations", "cpu-migrations" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (is_called(bare, aliases[i][0]))
			return aliases[i][1];
	for (size_t i = 0; i < ARRAY_SIZE(hardware_names); i++)
		if (is_called(bare, hardware_names[i]))
			return hardware_names[i];
	for (size_t i = 0; i < ARRAY_SIZE(software_names); i++)
		if (is_called(bare, software_names[i]))
			return software_names[i];
	return bare;
}

char *event_name_from_text(const char *recorded)
{
	CLEANUP(freep) char *base = bare_name(recorded);
	const char *modifiers = recorded + strlen(recorded);

	while (modifiers > recorded && !strchr(":/", modifiers[-1]))
		modifiers--;

	bool given = modifiers > recorded && is_modifiers(modifiers);
	bool user = given && strchr(modifiers, 'u'), kernel = given && strchr(modifiers, 'k');
	return xasprintf("%s%s", usual_name(base), user == kernel ? "" : user ? ":u" : ":k");
}
