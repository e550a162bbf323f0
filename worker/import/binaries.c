#include "worker/import/binaries.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/binary/elf/internal.h"
#include "analysis/binary/zip.h"
#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/evidence/surveys.h"
#include "store/merge/imports.h"
#include "worker/import/kernel.h"
#include "worker/symbols/symbols.h"

#define MAX_MISSING_LISTED 3
/* So many files are searched for before their turn, to be read on other threads. */
#define FILES_AHEAD 16

/* A file of the recording, which is an archive if it has members. */
struct archive {
	struct image *image;
	struct members members;
	struct image **images; /* for each member; NULL until it has counts */
};

struct stand_in {
	struct image *image;
	int64_t id;
	uint64_t counts;
	bool main_program;
	const char *build_id;
	struct recorded_mapping mapping;
	const struct archive *archive; /* that it is a member of, or NULL */
};

DEFINE_VEC(stand_ins, struct stand_in)

void import_binaries_clear(struct import_binaries *binaries)
{
	map_each(slot, &binaries->stand_ins) {
		image_unref(((struct stand_in *)slot->value)->image);
		free(slot->value);
	}
	map_clear(&binaries->stand_ins);
	map_each(slot, &binaries->archives) {
		CLEANUP(freep) struct archive *archive = slot->value;

		members_clear(&archive->members);
		free(archive->images);
	}
	map_clear(&binaries->archives);
	searches_clear(&binaries->searches);
	name_table_clear(&binaries->jit.table);
}

static struct stand_in *get_stand_in(struct import_binaries *binaries, struct image *image)
{
	struct stand_in *stand_in = map_get(&binaries->stand_ins, (uintptr_t)image);

	if (!stand_in) {
		CLEANUP(freep) char *identity = xasprintf("stand-in:%zu", binaries->stand_ins.count);
		struct binary_record record = { BINARY_FILE, identity, "", NULL, image->path };

		stand_in = xcalloc(1, sizeof(*stand_in));
		*stand_in = (struct stand_in){ image_ref(image), store_add_binary(binaries->job->staging, &record) };
		map_put(&binaries->stand_ins, (uintptr_t)image, stand_in);
	}
	return stand_in;
}

/* A recording has no build-ids for an archive, so one that was written since is used only on the user's word. */
static struct offer ask_archive(const struct import_binaries *binaries, const struct image *image)
{
	struct offer offer = files_ask(&binaries->job->query->client,
				       json_pack("{ss so}", "want", "archive", "path", json_text(image->path)));
	struct stat status;

	if (offer.fds.count != 2 || fstat(offer.fds.items[0], &status) < 0 ||
	    (!json_get_bool(offer.reply, "chosen") &&
	     status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec > binaries->jit.modified_ns))
		offer_clear(&offer);
	return offer;
}

void import_binaries_split(struct import_binaries *binaries, struct window *window, struct series *series)
{
	struct archive *archive = map_get(&binaries->archives, (uintptr_t)series->image);
	size_t next = window->series.count;

	if (series->image->kind != IMAGE_FILE || binaries->jit.recording->link_addresses)
		return;
	if (!archive) {
		CLEANUP(offer_clear) struct offer offer = ask_archive(binaries, series->image);

		archive = xcalloc(1, sizeof(*archive));
		archive->image = series->image;
		if (offer.fds.count)
			archive->members = zip_list_libraries(offer.fds.items[0]);
		archive->images = xcalloc(archive->members.count + 1, sizeof(struct image *));
		map_put(&binaries->archives, (uintptr_t)series->image, archive);
	}
	if (archive->members.count)
		window_split_members(window, series, &archive->members);
	/* All the series of a member share one image, and so one stand-in. */
	for (; next < window->series.count; next++) {
		struct series *part = window->series.items[next];
		CLEANUP(image_unrefp) struct image *own = part->image;

		archive->images[own->member] = archive->images[own->member] ?: own;
		part->image = image_ref(archive->images[own->member]);
		get_stand_in(binaries, part->image)->archive = archive;
	}
}

static struct binding bind_anonymous(struct import_binaries *binaries, struct series *series)
{
	const struct binary_record record = { BINARY_ANONYMOUS, "stand-in:anonymous", "", NULL, "[anon]" };

	binaries->anonymous_id = binaries->anonymous_id ?: store_add_binary(binaries->job->staging, &record);
	jit_import_name(&binaries->jit, series);
	return (struct binding){ binaries->anonymous_id };
}

struct binding import_binaries_bind(struct import_binaries *binaries, struct series *series)
{
	struct image *image = series->image;
	const struct archive *archive = map_get(&binaries->archives, (uintptr_t)image);

	if (image->kind == IMAGE_UNMAPPED)
		return (struct binding){ store_pseudo_binary(binaries->job->staging, BINARY_UNMAPPED),
					 .addressless = true };
	if (image->kind == IMAGE_ANONYMOUS)
		return bind_anonymous(binaries, series);
	if (archive && archive->members.count)
		return (struct binding){ bind_anonymous(binaries, series).binary_id, .addressless = true };

	struct stand_in *stand_in = get_stand_in(binaries, image);
	stand_in->main_program |= series->executable == image;
	stand_in->counts = count_add(stand_in->counts, series->totals[COUNT_IP]);
	stand_in->counts = count_add(stand_in->counts, series->totals[COUNT_STACK_END]);
	return (struct binding){ stand_in->id };
}

static void stage_survey(const struct import_job *job, const struct file_names *names, int64_t id, int64_t owner_uid,
			 bool with_blocks)
{
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(survey_clear) struct survey survey = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	struct error ignored; /* the names are of use without it */

	if (layout_decode(names->encoded.items, names->encoded.count, &layout, &ignored) < 0 ||
	    symbols_survey(names->file, layout, with_blocks, &survey, &ignored) < 0)
		return;
	survey_encode(&survey, &encoded);
	store_offer_survey(job->staging, id, owner_uid, &encoded);
}

static int64_t stage_names(const struct import_job *job, struct file_names *names, const char *path, struct error *err)
{
	CLEANUP(freep) char *hash = NULL, *plain = NULL, *identity = NULL;
	struct elf_file *file = names->file;
	const char *build_id = elf_file_build_id(file);
	struct store *store = job->query->store, *staging = job->staging;
	struct stat status;

	if (file_names_finish(names, err) < 0 || elf_file_code_hash(file, &hash, err) < 0)
		return err->code;
	if (fstat(file->fd, &status) < 0)
		return error_set(err, -errno, "cannot read it: %m");
	plain = binary_identity(build_id, hash);
	if (store_names_belong_to(staging, plain, status.st_uid))
		return store_find_binary(staging, plain);
	identity = store_identity_for(store_find_binary(store, plain) ? store : staging, plain, names->source,
				      status.st_uid, &names->encoded);

	int64_t id = store_add_binary(staging, &(struct binary_record){ BINARY_FILE, identity, build_id, hash, path });
	store_offer_layout(staging, id, names->source, status.st_uid, &names->encoded);
	if (names->source >= NAMES_SYMTAB && store_survey_lacks_dwarf(store, identity))
		stage_survey(job, names, id, status.st_uid, store_survey_has_blocks(store, identity));
	return id;
}

int64_t import_stage_file(const struct import_job *job, struct elf_file *file, const char *path, struct error *err)
{
	CLEANUP(file_names_clear) struct file_names names = { file };

	elf_file_start_code_hash(file);
	return stage_names(job, &names, path, err);
}

static int compare_counts(const void *left, const void *right)
{
	const struct stand_in *a = left, *b = right;

	return COMPARE(b->counts, a->counts) ?: COMPARE(a->id, b->id);
}

static int check_named(const struct import_job *job, const struct stand_in *stand_in, struct error *err)
{
	struct error cause;

	if (files_check_mapping(job->named, job->named->found_at, &stand_in->mapping, &cause) == 0)
		return 0;
	return error_set(err, cause.code, "%s; supply %s as it ran, or leave out --binary", cause.message,
			 stand_in->image->path);
}

/* Which binary --binary is meant to be: the one with its id, else its namesake, else the busiest program. */
static int choose_named(const struct import_job *job, const struct stand_ins *all, const struct stand_in **ret,
			struct error *err)
{
	const char *build_id = elf_file_build_id(job->named);
	const struct stand_in *namesake = NULL, *program = NULL, *moved = NULL;

	vec_each(each, all) {
		CLEANUP(freep) char *name = text_inert(text_basename(each->image->path));

		if (build_id_matches(each->build_id, build_id)) {
			*ret = each;
			if (check_named(job, each, err) == 0)
				return 0;
			moved = each;
		}
		if (!namesake && streq(name, text_basename(job->named->found_at)))
			namesake = each;
		if (!program && each->main_program)
			program = each;
	}
	if (moved)
		return err->code;
	*ret = namesake ? namesake : program;
	if (!*ret)
		return error_set(err, -ENOENT, "it has no samples of %s; leave out --binary", job->named->found_at);
	if (*(*ret)->build_id)
		return error_set(err, -ESTALE,
				 "it was recorded from %s with the build-id %s, but %s has %s; supply that build, or "
				 "leave out --binary",
				 (*ret)->image->path, (*ret)->build_id, job->named->found_at,
				 *build_id ? build_id : "none");
	if (check_named(job, *ret, err) < 0)
		return err->code;
	if (!namesake)
		query_warn(job->query, "%s is taken to be %s, for which the recording has no build-id",
			   job->named->found_at, program->image->path);
	return 0;
}

/* Empty if neither the database nor an earlier file of this import has it. */
static struct binary_matches known_binary(const struct import_job *job, const struct stand_in *stand_in)
{
	int64_t uid = (int64_t)json_get_count(job->query->daemon, "uid");
	struct store *stores[] = { job->staging, job->query->store };
	/* A tree that the user names may have better names than we do. */
	size_t count = json_get_bool(job->query->params, "symfs") ? 1 : ARRAY_SIZE(stores);

	for (size_t i = 0; i < count && *stand_in->build_id; i++) {
		if (!stores[i])
			continue;

		struct binary_matches known =
			store_trusted_binary(stores[i], stand_in->build_id, &stand_in->mapping, uid);

		if (known.count)
			return known;
		binary_matches_clear(&known);
	}
	return (struct binary_matches){ 0 };
}

static int64_t stage_found(const struct import_job *job, const struct stand_in *stand_in, struct file_names *names,
			   struct error *err)
{
	int64_t id = stage_names(job, names, stand_in->image->path, err);

	if (id < 0)
		return error_prefix(err, "%s", names->file->found_at);
	/* So that later queries find it there. */
	store_add_path(job->staging, id, names->file->found_at);
	return id;
}

static struct search *search_file(struct import_binaries *binaries, const struct stand_in *stand_in)
{
	return searches_get(&binaries->searches, binaries->job->query, stand_in->image, stand_in->build_id,
			    &stand_in->mapping, binaries->jit.modified_ns);
}

/* NULL if its file is not needed. */
static struct search *search_ahead(struct import_binaries *binaries, const struct stand_in *stand_in)
{
	CLEANUP(binary_matches_clear) struct binary_matches known = known_binary(binaries->job, stand_in);

	return known.count || stand_in->image->kind == IMAGE_KERNEL || stand_in->archive
		       ? NULL
		       : search_file(binaries, stand_in);
}

void import_binaries_expect(struct import_binaries *binaries, struct image *image)
{
	const struct recording *recording = binaries->jit.recording;

	/* Which of them --binary stands for is known only at the end. */
	if (!binaries->job->named && binaries->searches.by_image.count < FILES_AHEAD)
		search_ahead(binaries, &(struct stand_in){ image, .build_id = recording_build_id(recording, image),
							   .mapping = recording_mapping(recording, image) });
}

static int64_t find_binary(struct import_binaries *binaries, const struct stand_in *stand_in, struct error *err)
{
	CLEANUP(binary_matches_clear) struct binary_matches known = known_binary(binaries->job, stand_in);

	if (known.count)
		return store_add_binary(binaries->job->staging,
					&(struct binary_record){ BINARY_FILE, known.items->identity,
								 known.items->build_id, known.items->code_hash,
								 stand_in->image->path });

	struct search *search = search_file(binaries, stand_in);
	if (!search->names.file)
		return (*err = search->failure).code;
	if (!*stand_in->build_id && binaries->undated && !binaries->warned_undated) {
		binaries->warned_undated = true;
		query_warn(
			binaries->job->query,
			"nothing shows that files such as %s are those that were recorded; if one was rebuilt since, "
			"its names are wrong, and --binary or --symfs supplies the right one",
			search->names.file->found_at);
	}
	return stage_found(binaries->job, stand_in, &search->names, err);
}

static int64_t stage_member(const struct import_binaries *binaries, const struct stand_in *stand_in, struct error *err)
{
	const struct archive *archive = stand_in->archive;
	CLEANUP(offer_clear) struct offer offer = ask_archive(binaries, archive->image);
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;

	if (!offer.fds.count)
		return error_set(err, -ESTALE, "%s changed while it was read", archive->image->path);
	if (zip_open_member(offer.fds.items[0], &archive->members.items[stand_in->image->member],
			    TAKE_FD(offer.fds.items[1]), &file, err) < 0)
		return error_prefix(err, "%s", stand_in->image->path);
	files_attach_debug(&binaries->job->query->client, file, "");
	return import_stage_file(binaries->job, file, stand_in->image->path, err);
}

static int64_t stage_provisional(struct store *staging, const struct stand_in *stand_in, const char *uuid)
{
	/* Each boot lays a kernel out anew. */
	bool kernel = stand_in->image->kind == IMAGE_KERNEL;
	CLEANUP(freep)
	char *plain = provisional_identity(kernel ? "" : stand_in->build_id, uuid, stand_in->image->path);
	CLEANUP(freep) char *identity = recorded_mapping_append(plain, &stand_in->mapping);

	return store_add_binary(staging, &(struct binary_record){ kernel ? BINARY_KERNEL : BINARY_FILE, identity,
								  stand_in->build_id, NULL, stand_in->image->path });
}

int import_binaries_identify(struct import_binaries *binaries, const struct recording *recording, const char *uuid,
			     int64_t recorded_ns, struct error *err)
{
	CLEANUP(stand_ins_clear) struct stand_ins all = { 0 };
	const struct stand_in *named = NULL;
	const struct import_job *job = binaries->job;
	CLEANUP(file_names_clear) struct file_names named_names = { job->named };
	size_t missing = 0;

	map_each(slot, &binaries->stand_ins) {
		vec_push(&all, *(struct stand_in *)slot->value);
		vec_last(&all)->build_id = recording_build_id(recording, vec_last(&all)->image);
		vec_last(&all)->mapping = recording_mapping(recording, vec_last(&all)->image);
	}
	vec_sort(&all, compare_counts);
	if (job->named && choose_named(job, &all, &named, err) < 0)
		return err->code;

	for (size_t i = 0, ahead = 0; i < all.count; i++) {
		const struct stand_in *each = &all.items[i];
		int64_t id = 0;

		for (; ahead < MIN(i + FILES_AHEAD, all.count); ahead++)
			if (&all.items[ahead] == named || !search_ahead(binaries, &all.items[ahead]))
				searches_drop(&binaries->searches, all.items[ahead].image);
		if (each == named && (id = stage_found(job, each, &named_names, err)) < 0)
			return err->code;
		if (!id && each->image->kind == IMAGE_KERNEL)
			id = import_stage_kernel(job->query, job->staging, recording, each->image, recorded_ns);
		else if (!id && each->archive)
			id = stage_member(binaries, each, err);
		else if (!id)
			id = find_binary(binaries, each, err);

		struct elf_file *file = each == named ? job->named : searches_file(&binaries->searches, each->image);
		if (file && recording->unlabelled_stacks)
			branch_census_add(&binaries->census, job->staging, each->id, file);
		searches_drop(&binaries->searches, each->image);
		if (id < 0 && each->image->kind == IMAGE_FILE && missing++ < MAX_MISSING_LISTED)
			query_warn(job->query, "no names: %s", err->message);
		store_move_binary(job->staging, each->id, id > 0 ? id : stage_provisional(job->staging, each, uuid));
	}
	if (binaries->anonymous_id)
		store_move_binary(job->staging, binaries->anonymous_id, jit_import_stage(&binaries->jit, job->staging));
	if (missing)
		query_warn(job->query,
			   "the counts of %zu %s are kept without names; import again with --binary PATH or --symfs "
			   "DIR to add them",
			   missing, missing == 1 ? "binary" : "binaries");
	return 0;
}
