/*
 * Reads the client's recordings into a staging database, which the daemon then takes in whole. The request's one
 * descriptor is for that database; the recordings come from the client as they are asked for.
 */
#include <elf.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/binary/elf/internal.h"
#include "collector/import/llvm/profile.h"
#include "store/merge/import_forms.h"
#include "worker/import/binaries.h"
#include "worker/import/contexts.h"
#include "worker/import/coverage.h"
#include "worker/import/tables.h"

/* The staging database is made while the first recording is read. */
struct new_staging {
	struct side_job job;
	struct store *store;
	struct error failure;
};

struct import {
	struct import_job job;
	struct new_staging new_staging;
	struct named_binary named_binary;
	VEC(struct code_segment) segments;
	struct coverage_import coverage;
};

/* One recording of the import. */
struct input {
	struct import *import;
	uint64_t number;
	int64_t origin_id;
	struct import_binaries binaries;
	struct import_tables tables;
	struct import_contexts contexts;
	uint64_t sums[2]; /* a fingerprint of its counts, whatever their order and the file's encoding */
	const struct recording *recording;
	char *uuid;
	uint64_t ranges, idle;
	bool has_counts;
};

static void import_clear(struct import *import)
{
	side_job_cancel(&import->new_staging.job);
	store_free(import->new_staging.store);
	elf_file_free(import->job.named);
	vec_clear(&import->segments);
	coverage_import_clear(&import->coverage);
}

static void input_clear(struct input *input)
{
	import_binaries_clear(&input->binaries);
	import_contexts_clear(&input->contexts);
	import_tables_clear(&input->tables);
	free(input->uuid);
}

static void make_staging(void *context)
{
	struct new_staging *staging = context;

	store_new_staging(&staging->store, &staging->failure);
}

static int need_staging(struct import *import, struct error *err)
{
	if (import->job.staging)
		return 0;
	side_job_finish(&import->new_staging.job);
	if (!import->new_staging.store)
		return (*err = import->new_staging.failure).code;
	import->job.staging = import->new_staging.store;
	store_begin(import->job.staging, STORE_WRITE);
	return 0;
}

static int need_origin(struct input *input, struct error *err)
{
	if (need_staging(input->import, err) < 0)
		return err->code;
	input->origin_id = input->origin_id ?: store_begin_import(input->import->job.staging);
	return 0;
}

static void fingerprint(struct input *input, uint64_t context, uint64_t from, uint64_t to, uint64_t count)
{
	for (size_t i = 0; i < ARRAY_SIZE(input->sums); i++)
		input->sums[i] += (hash_word(hash_word(hash_word(context + i) + from) + to) | 1) * count;
}

struct series_print {
	struct input *input;
	uint64_t context;
};

static void fingerprint_count(void *context, const struct count *count)
{
	const struct series_print *print = context;

	fingerprint(print->input, print->context, count->from, count->to, count->count);
	if (count->mispredicts)
		fingerprint(print->input, ~print->context, count->from, count->to, count->mispredicts);
}

static void fingerprint_series(struct input *input, const struct window *window, struct series *series)
{
	uint64_t context =
		hash_word(hash_text(window->events.items[series->event].name) + (uint32_t)series->process->pid);

	if (!input->recording->link_addresses)
		context += hash_text(series->image->path);
	for (enum count_kind kind = 0; kind < COUNT_FALSE_RANGE; kind++)
		series_each_count(series, kind, fingerprint_count,
				  &(struct series_print){ input, context + (kind << 8) });
}

static int take_window(void *context, struct window *window, struct error *err)
{
	struct input *input = context;
	/* See identify(). */
	const bool needs_fingerprint =
		!input->recording->traits.samples || store_has_fingerprints(input->import->job.query->store);

	if (need_origin(input, err) < 0)
		return err->code;
	for (size_t i = 0, recorded = window->series.count; i < recorded; i++) {
		if (needs_fingerprint)
			fingerprint_series(input, window, window->series.items[i]);
		import_binaries_split(&input->binaries, window, window->series.items[i]);
	}

	CLEANUP(freep) struct binding *bindings = xcalloc(window->series.count, sizeof(*bindings));
	for (size_t i = 0; i < window->series.count; i++) {
		bindings[i] = import_binaries_bind(&input->binaries, window->series.items[i]);
		input->ranges = count_add(input->ranges, window->series.items[i]->totals[COUNT_RANGE]);
		input->has_counts = true;
	}
	vec_each(event, &window->events) {
		input->idle += event->tallies[TALLY_IDLE];
		for (enum tally tally = TALLY_REVERSED_RANGES; tally <= TALLY_SPLIT_RANGES; tally++)
			input->binaries.census.impossible_ranges += (double)event->tallies[tally];
	}
	input->binaries.census.kept_ranges = (double)input->ranges;
	store_write_window(input->import->job.staging, &(struct window_source){ input->origin_id, "" }, window,
			   bindings);
	return store_check(input->import->job.staging, err);
}

static const struct unwind_table *table_for(void *context, struct image *image)
{
	return import_tables_get(&((struct input *)context)->tables, image);
}

static void image_ran(void *context, struct image *image)
{
	import_binaries_expect(&((struct input *)context)->binaries, image);
}

static bool place_branches(void *context, struct task *task, const struct perf_record *record,
			   const struct call_stack *stack)
{
	struct input *input = context;

	return import_contexts_add(&input->contexts, &input->tables, task, record, stack);
}

static int open_part(void *context, unsigned number)
{
	const struct input *input = context;
	CLEANUP(offer_clear)
	struct offer offer =
		files_ask(&input->import->job.query->client, json_pack("{ss sI si}", "want", "input", "number",
								       (json_int_t)input->number, "part", (int)number));

	if (offer.fds.count)
		return TAKE_FD(offer.fds.items[0]);
	return json_object_get(offer.reply, "error") ? -EACCES : -ENOENT;
}

static void take_uuid(struct input *input, char *uuid)
{
	free(input->uuid);
	input->uuid = uuid;
}

/*
 * Sets the input's UUID: that of the recording where the database has it already, so that its binaries can gain names.
 * `repeated` means that an earlier file of this import holds it, in a form as good.
 */
static int identify(struct input *input, enum known_form *ret_known, bool *ret_repeated, struct error *err)
{
	const struct recording *recording = input->recording;
	struct store *store = input->import->job.query->store;
	CLEANUP(freep) char *hash = NULL, *staged = NULL;
	char *stored = NULL;

	/* Addresses without mappings are ambiguous, so the hash of their binary is part of the UUID. */
	if (recording->link_addresses && elf_file_code_hash(input->import->job.named, &hash, err) < 0)
		return err->code;
	fingerprint(input, hash_text(hash ? hash : ""), recording->first_ns, recording->last_ns, 1);
	take_uuid(input, xasprintf("%016" PRIx64 "%016" PRIx64, input->sums[0], input->sums[1]));

	/* The hash of the counts stays the UUID of input that was already summed, and of an import of format 1. */
	if (recording->traits.samples && !store_has_origin(store, input->uuid)) {
		struct traits traits = trait_sums_finish(&recording->traits, hash);

		traits.hashes[TRAIT_STACKS] = (uint32_t)MIN(recording->machine.walked_frames, UINT32_MAX);
		take_uuid(input,
			  store_find_format_1_import(store, traits.samples, recording->last_ns - recording->first_ns)
				  ?: traits_format(&traits));
	}

	const enum known_form in_store = store_find_form(store, input->uuid, &stored);
	if (stored)
		take_uuid(input, stored);

	const enum known_form in_staging = store_find_form(input->import->job.staging, input->uuid, &staged);
	*ret_known = MAX(in_store, in_staging);
	*ret_repeated = in_staging == FORM_KNOWN;
	return 0;
}

/* Unless the recording knows the time of day, it ended when its file was last written. */
static struct import_record describe(const struct recording *recording, const char *uuid, const char *name,
				     int64_t modified_ns)
{
	uint64_t told_ns = recording->last_ns + (uint64_t)recording->wall_offset_ns;
	bool told = recording->wall_offset_ns && recording->last_ns && told_ns < INT64_MAX / 2;
	int64_t end_ns = MAX(told ? (int64_t)told_ns : modified_ns, 2);

	return (struct import_record){
		.uuid = uuid,
		.host_name = recording->host_name ? recording->host_name : "unknown",
		.label = name,
		.start_ns = end_ns - (int64_t)MIN(recording->last_ns - recording->first_ns, (uint64_t)end_ns - 1),
		.end_ns = end_ns,
		.frequency_hz = MIN(recording->frequency_hz, COUNT_MAX),
	};
}

static void leave_out_partial_stacks(const struct input *input, const char *name, json_t *report)
{
	const struct recording *recording = input->recording;
	const bool found = recording->unlabelled_stacks &&
			   branch_census_is_partial(&input->binaries.census, recording->stacks_like_calls);

	if (found) {
		store_drop_branch_counts(input->import->job.staging, input->origin_id);
		json_put(report, "branch_entries", json_count(0));
		json_put(report, "ranges", json_count(0));
	}
	if (found || recording->left_out_stacks)
		query_warn(input->import->job.query,
			   "%s: its branch stacks hold open calls or only some kinds of branch, so only its samples "
			   "count; `perf record -b` records every taken branch",
			   name);
}

static int read_recording(struct import *import, uint64_t number, int fd, const json_t *offer, json_t *report,
			  struct error *err)
{
	struct query *query = import->job.query;
	const char *name = json_get_text(offer, "name");
	CLEANUP(recording_clear) struct recording recording;
	CLEANUP(input_clear)
	struct input input = { import, number, .binaries = { &import->job }, .recording = &recording };
	struct stat status;
	enum known_form known = FORM_NEW;
	bool repeated = false;

	recording_init(&recording, &(struct recording_source){
					   .fd = fd,
					   .binary = import->job.named ? &import->named_binary : NULL,
					   .open_part = json_get_bool(offer, "directory") ? open_part : NULL,
					   .take_window = take_window,
					   .table_for = table_for,
					   .image_ran = image_ran,
					   .place_branches = place_branches,
					   .context = &input,
					   .max_count = import->job.max_count,
				   });
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(err, -EUSAGE, "its descriptor must be of a regular file");

	const int64_t modified_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
	input.binaries.jit = (struct jit_import){ query, &recording, number, modified_ns };
	input.tables = (struct import_tables){ query, &recording, import->job.named, modified_ns };
	if (recording_read(&recording, err) < 0 || need_origin(&input, err) < 0 ||
	    identify(&input, &known, &repeated, err) < 0)
		return err->code;
	vec_each(warning, &recording.warnings)
		query_warn(query, "%s: %s", name, *warning);
	if (!input.has_counts)
		query_warn(query, "%s holds no samples; record something that uses CPU time, or for longer", name);

	struct import_record record = describe(&recording, input.uuid, name, modified_ns);
	json_put(report, "format", json_text(recording.format));
	json_put(report, "samples", json_count(recording.machine.samples));
	json_put(report, "idle", json_count(input.idle));
	json_put(report, "branch_entries", json_count(recording.machine.branch_entries));
	json_put(report, "ranges", json_count(input.ranges));
	json_put(report, "already_imported", json_boolean(known != FORM_NEW));
	json_put(report, "replaces", json_boolean(known == FORM_BETTER));
	if (repeated || !input.has_counts) {
		store_cancel_import(import->job.staging);
		return 0;
	}
	store_seal_import(import->job.staging, input.origin_id, &record);
	input.binaries.undated = !status.st_nlink || !streq(recording.format, "perf.data");
	if (import_binaries_identify(&input.binaries, &recording, input.uuid, modified_ns, err) < 0)
		return err->code;
	leave_out_partial_stacks(&input, name, report);
	return 0;
}

/* A binary brings no counts, only names for the recordings that were imported without it. */
static int read_binary(struct import *import, int fd, const char *path, json_t *report, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;

	if (elf_file_open(fd, &file, err) < 0 || need_staging(import, err) < 0)
		return err->code;
	files_attach_debug(&import->job.query->client, file, path);
	json_put(report, "format", json_text("elf"));
	return import_stage_file(&import->job, file, path, err) < 0 ? err->code : 0;
}

static int read_input(struct import *import, uint64_t number, json_t *report, struct error *err)
{
	CLEANUP(offer_clear)
	struct offer offer = files_ask(&import->job.query->client,
				       json_pack("{ss sI}", "want", "input", "number", (json_int_t)number));
	const char *name = json_get_text(offer.reply, "name");
	uint8_t head[4096];
	int r;

	if (!offer.fds.count)
		return error_set(err, -ENOENT, "%s",
				 offer.reply ? json_get_text(offer.reply, "error")
					     : "import gets its files from profctl");
	json_put(report, "name", json_text(name));

	ssize_t size = pread(offer.fds.items[0], head, sizeof(head), 0);
	if (size >= SELFMAG && memcmp(head, ELFMAG, SELFMAG) == 0)
		r = read_binary(import, TAKE_FD(offer.fds.items[0]), json_get_text(offer.reply, "path"), report, err);
	else if (size > 0 && llvm_profile_recognise(head, (size_t)size))
		r = need_staging(import, err)
			    ?: import_coverage(&import->coverage, offer.fds.items[0], name, report, err);
	else
		r = read_recording(import, number, offer.fds.items[0], offer.reply, report, err);
	return r < 0 ? error_prefix(err, "nothing was imported: %s", name) : 0;
}

static int open_named(struct import *import, struct error *err)
{
	struct elf_file *named = import->job.named = files_open_named(import->job.query);

	if (!named)
		return error_set(err, -ENOEXEC,
				 "--binary must name an ELF program or library, not a debug or object file");
	files_attach_debug(&import->job.query->client, named, named->found_at);
	files_attach_split(&import->job.query->client, named, named->found_at);
	elf_file_start_code_hash(named);
	vec_each(segment, &named->segments)
		vec_push(&import->segments, { segment->file_offset, segment->vaddr, segment->size });
	import->named_binary = (struct named_binary){ named->found_at, elf_file_build_id(named), import->segments.items,
						      import->segments.count };
	return 0;
}

static int read_inputs(struct import *import, uint64_t count, json_t *result, struct error *err)
{
	static const char *const totals[] = { "samples", "branch_entries" };
	json_t *reports = json_put_array(result, "files");

	for (uint64_t number = 0; number < count; number++) {
		json_t *report = json_object();

		json_array_append_new(reports, report);
		if (read_input(import, number, report, err) < 0)
			return err->code;
		for (size_t i = 0; i < ARRAY_SIZE(totals); i++)
			json_put(result, totals[i],
				 json_count(count_add(json_get_count(result, totals[i]),
						      json_get_bool(report, "already_imported")
							      ? 0
							      : json_get_count(report, totals[i]))));
	}
	return 0;
}

int run_import(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(import_clear)
	struct import import = { { query, .max_count = COUNT_ABSURD }, .coverage.job = &import.job };
	uint64_t count = 1;
	bool force = false;

	if (query->files.count != 1)
		return error_set(err, -EUSAGE,
				 "import takes one descriptor: the socket on which the client serves files");
	import.new_staging.job = (struct side_job){ make_staging, &import.new_staging };
	side_job_start(&import.new_staging.job);
	if (query_get_number(query, "max_count", 1, COUNT_MAX, &import.job.max_count, err) < 0 ||
	    query_get_number(query, "ran_for_ns", 1, MAX_RAN_FOR_DAYS * NS_PER_DAY, &import.coverage.ran_for_ns, err) <
		    0 ||
	    query_get_bool(query, "force", &force, err) < 0 ||
	    query_get_number(query, "inputs", 1, MAX_INPUTS, &count, err) < 0 ||
	    (json_get_bool(query->params, "named") && open_named(&import, err) < 0))
		return err->code;
	if (force)
		import.job.max_count = 0;

	int r = read_inputs(&import, count, result, err);
	if (!import.job.staging || store_end(import.job.staging, err) < 0 || r < 0)
		return err->code;
	return store_save_staging(import.job.staging, query->files.items[0], err);
}
