#include "collector/import/recording.h"

#include <inttypes.h>

#include "collector/pipeline/kernel_text.h"
#include "common/base/text/text.h"

#define WINDOW_BYTES (24 * MIB)
/* Real files are mapped in a few ways. */
#define MAX_FILE_MAPPINGS 16

/* A path of the recording, with the build-id that its mappings carried, if any. */
struct file {
	struct image *image;
	char *mapped_id, *listed_id;	       /* from a mapping, and from the recording's table; "" if none */
	VEC(struct recorded_mapping) mappings; /* as they were made, before others covered a part */
	struct recorded_mapping counted;
	bool ran;
	struct file *same_hash;
};

static struct file *get_file(struct recording *recording, const char *path, const char *mapped_id)
{
	CLEANUP(image_unrefp) struct image *image = image_new(IMAGE_FILE, path);
	struct file *file = map_get(&recording->files, hash_text(image->path));

	while (file && (!streq(file->image->path, image->path) || !streq(file->mapped_id, mapped_id)))
		file = file->same_hash;
	if (file)
		return file;
	file = xcalloc(1, sizeof(*file));
	*file = (struct file){ TAKE(image), xstrdup(mapped_id), xstrdup("") };
	file->same_hash = map_put(&recording->files, hash_text(file->image->path), file);
	return file;
}

static struct file *file_of(const struct recording *recording, const struct image *image)
{
	struct file *file = map_get(&recording->files, hash_text(image->path));

	while (file && file->image != image)
		file = file->same_hash;
	return file;
}

static void note_mapping(struct file *file, const struct mmap_record *mmap)
{
	vec_each(known, &file->mappings)
		if (known->file_offset == mmap->file_offset && known->size == mmap->size)
			return;
	if (file->mappings.count < MAX_FILE_MAPPINGS)
		vec_push(&file->mappings, recorded_mapping_make(mmap->start, mmap->size, mmap->file_offset));
}

/* A process may have its data executable too, so only a mapping that ran tells where the file has its code. */
static void on_series_began(void *context, struct task *task, const struct series *series)
{
	const struct recording_source *source = &((struct recording *)context)->source;
	const struct mapping *mapping = addr_space_find(&task->space, series->place.address);
	struct file *file = mapping ? file_of(context, series->image) : NULL;

	if (!file)
		return;

	const uint64_t offset = series->place.address - mapping->start + mapping->file_offset;
	vec_each(known, &file->mappings)
		if (offset - known->file_offset < known->size && known->size > file->counted.size)
			file->counted = *known;
	if (!file->ran && source->image_ran)
		source->image_ran(source->context, file->image);
	file->ran = true;
}

struct recorded_mapping recording_mapping(const struct recording *recording, const struct image *image)
{
	const struct file *file = file_of(recording, image);

	return file ? file->counted : (struct recorded_mapping){ 0 };
}

static struct image *image_for(void *context, const struct perf_record *record, bool main_program)
{
	struct recording *recording = context;

	if (recording->named_image)
		return image_ref(recording->named_image);

	CLEANUP(freep) char *id = text_hex(record->mmap.build_id, record->mmap.build_id_size);
	struct file *file = get_file(recording, record->mmap.path, id);

	note_mapping(file, &record->mmap);
	if (jit_dump_pid(file->image->path, &(int32_t){ 0 }))
		map_put(&recording->jit_dumps, (uint32_t)record->pid, file->image);
	return image_ref(file->image);
}

const char *recording_jit_dump(const struct recording *recording, int32_t pid)
{
	const struct image *image = map_get(&recording->jit_dumps, (uint32_t)pid);

	return image ? image->path : NULL;
}

static const struct unwind_table *table_for(void *context, struct image *image)
{
	const struct recording_source *source = &((struct recording *)context)->source;

	return source->table_for ? source->table_for(source->context, image) : NULL;
}

static bool place_branches(void *context, struct task *task, const struct perf_record *record,
			   const struct call_stack *stack)
{
	const struct recording_source *source = &((struct recording *)context)->source;

	return source->place_branches(source->context, task, record, stack);
}

void recording_init(struct recording *recording, const struct recording_source *source)
{
	*recording = (struct recording){ .source = *source };
	machine_init(&recording->machine, &(struct task_hooks){ .image_for = image_for, .context = recording });
	recording->machine.series_began = on_series_began;
	recording->machine.table_for = table_for;
	recording->machine.place_branches = source->place_branches ? place_branches : NULL;
	recording->machine.window = window_new(SIZE_MAX);
}

void recording_clear(struct recording *recording)
{
	window_free(TAKE(recording->machine.window));
	machine_clear(&recording->machine);
	map_each(slot, &recording->files) {
		for (struct file *file = slot->value, *next; file; file = next) {
			next = file->same_hash;
			image_unref(file->image);
			free(file->mapped_id);
			free(file->listed_id);
			vec_clear(&file->mappings);
			free(file);
		}
	}
	map_clear(&recording->files);
	map_clear(&recording->jit_dumps);
	free(TAKE(recording->host_name));
	strings_clear(&recording->warnings);
	vec_clear(&recording->traits.events);
}

const char *recording_build_id(const struct recording *recording, const struct image *image)
{
	const char *path = image->kind == IMAGE_KERNEL ? KERNEL_PATH : image->path;

	for (const struct file *file = map_get(&recording->files, hash_text(path)); file; file = file->same_hash)
		if (image->kind == IMAGE_FILE ? file->image == image : streq(file->image->path, path))
			return *file->mapped_id ? file->mapped_id : file->listed_id;
	return "";
}

void recording_set_build_id(struct recording *recording, const char *path, const uint8_t *id, size_t size)
{
	struct file *file = get_file(recording, path, "");
	CLEANUP(freep) char *hex = text_hex(id, size);

	if (!hex[strspn(hex, "0")] || streq(hex, file->listed_id))
		return;
	if (!*file->listed_id) {
		free(file->listed_id);
		file->listed_id = TAKE(hex);
	} else if (recording->warnings.count < 16) {
		recording_warn(recording,
			       "%s was two builds while it was recorded, and all its samples count for %s; "
			       "`perf record --buildid-mmap` tells them apart",
			       path, file->listed_id);
	}
}

int recording_event(struct recording *recording, const char *name, struct error *err)
{
	struct window *window = recording->machine.window;

	vec_each(event, &window->events)
		if (streq(event->name, name))
			return (int)(event - window->events.items);
	if (window->events.count >= RECORDING_MAX_EVENTS)
		return error_set(err, -E2BIG, "it has over %d events; record fewer", RECORDING_MAX_EVENTS);
	trait_sums_add_event(&recording->traits, name);
	return (int)window_add_event(window, name);
}

static int check_count(const struct recording *recording, uint64_t count, struct error *err)
{
	uint64_t limit = recording->source.max_count;

	if (limit && count > limit)
		return error_set(err, -ERANGE,
				 "the count %" PRIu64 " is above %" PRIu64 ", so the data is likely corrupt; record "
				 "again, or take it with --force",
				 count, limit);
	return 0;
}

/* Records that each pass can still add up to too much. */
static int check_sums(const struct recording *recording, struct series *series, enum count_kind kind, struct error *err)
{
	if (check_count(recording, series->totals[kind], err) == 0)
		return 0;

	CLEANUP(counts_clear) struct counts counts = series_counts(series, kind);
	vec_each(entry, &counts)
		if (check_count(recording, entry->count, err) < 0)
			return error_prefix(err, "the sum of the records at offset 0x%" PRIx64 " of %s", entry->from,
					    series->image->path);
	return 0;
}

int recording_flush(struct recording *recording, struct error *err)
{
	CLEANUP(window_freep) struct window *full = recording->machine.window;

	recording->machine.window = window_new(SIZE_MAX);
	vec_each(event, &full->events)
		window_add_event(recording->machine.window, event->name);
	window_close(full);
	vec_each(series, &full->series)
		for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++)
			if (check_sums(recording, *series, kind, err) < 0)
				return err->code;
	return recording->source.take_window(recording->source.context, full, err);
}

/*
 * The mapping's name ends in a symbol, whose address is the offset. The recording may be of another architecture, and
 * only x86-64 has its kernel in the last 2 GiB.
 */
void recording_place_kernel(struct recording *recording, const struct mmap_record *mmap)
{
	const uint64_t address = mmap->file_offset;

	if (!starts_with(mmap->path, KERNEL_PATH))
		return;
	if (mmap->build_id_size)
		recording_set_build_id(recording, KERNEL_PATH, mmap->build_id, mmap->build_id_size);
	if (address >= KERNEL_SPACE) {
		recording->kernel_symbol = streq(mmap->path, KERNEL_PATH "_stext") ? "_stext" : "_text";
		recording->kernel_address = address;
	}
	if (address >= X86_64_KERNEL_TEXT)
		recording->machine.kernel_slide = (address - X86_64_KERNEL_TEXT) & -X86_64_KERNEL_ALIGNMENT;
	else if (address >= KERNEL_SPACE && address < -(2 * GIB))
		recording->machine.kernel_slide =
			address -
			(streq(mmap->path, KERNEL_PATH "_stext") ? AARCH64_KERNEL_STEXT : AARCH64_KERNEL_TEXT);
}

int recording_apply(struct recording *recording, const struct perf_record *record, struct error *err)
{
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;

	if (record->type == RECORD_MMAP && mode == PERF_RECORD_MISC_KERNEL)
		recording_place_kernel(recording, &record->mmap);
	/* The kernel's own text and modules, which are no part of a process. */
	if (record->type == RECORD_MMAP && (mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_GUEST_KERNEL))
		return 0;
	if (record->type == RECORD_MMAP && record->pid != -1)
		trait_sums_add_mapping(&recording->traits, record);
	if (record->type == RECORD_SAMPLE && record->time_ns) {
		recording->first_ns = recording->first_ns ? MIN(recording->first_ns, record->time_ns) : record->time_ns;
		recording->last_ns = MAX(recording->last_ns, record->time_ns);
	}
	machine_apply(&recording->machine, record);
	return recording->machine.window->bytes < WINDOW_BYTES ? 0 : recording_flush(recording, err);
}

int recording_add_count(struct recording *recording, const struct perf_record *record, enum count_kind kind,
			const struct count *count, struct error *err)
{
	struct count bounded = { count->from, count->to, MIN(count->count, COUNT_MAX),
				 MIN(count->mispredicts, COUNT_MAX) };

	if (check_count(recording, MAX(count->count, count->mispredicts), err) < 0)
		return err->code;
	if (count->count > COUNT_MAX && !recording->warnings.count)
		recording_warn(recording, "the count %" PRIu64 " is stored as 2^63 - 1, the largest there is",
			       count->count);
	machine_add_count(&recording->machine, record, kind, &bounded);
	return recording->machine.window->bytes < WINDOW_BYTES ? 0 : recording_flush(recording, err);
}

void recording_map_named_binary(struct recording *recording, int32_t pid)
{
	const struct named_binary *binary = recording->source.binary;

	recording->link_addresses = true;
	recording->named_image = get_file(recording, binary->path, binary->build_id)->image;
	for (size_t i = 0; i < binary->segment_count; i++) {
		const struct code_segment *segment = &binary->segments[i];
		struct perf_record record = {
			.type = RECORD_MMAP,
			.pid = pid,
			.tid = pid,
			.mmap = { segment->vaddr, segment->size, segment->file_offset, .path = "/" },
		};

		machine_apply(&recording->machine, &record);
	}
	recording->named_image = NULL;
	snprintf(task_table_get(&recording->machine.tasks, pid)->process->comm, COMM_SIZE, "%s",
		 text_basename(binary->path));
}

void recording_warn_of_cut_line(struct recording *recording, uint64_t number)
{
	recording_warn(recording, "line %" PRIu64 " was left out, as it has no line end and seems cut short", number);
}
