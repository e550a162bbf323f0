/*
 * Gives stored binaries the names and the surveys that other files allow, and has the daemon keep those files.
 * With "identity" it is the daemon's own request, for one binary. The request brings a descriptor for the staging
 * database. With "build_id", the files are a server's, and serve only that build. It stops after a few seconds, and
 * "next" then says from which binary to go on.
 */
#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/binary/elf/internal.h"
#include "store/catalog.h"
#include "store/evidence/surveys.h"
#include "store/merge/imports.h"
#include "store/symbols.h"
#include "worker/coverage/evidence.h"
#include "worker/symbols/sources.h"
#include "worker/symbols/symbols.h"

#define TURN_NS (5 * NS_PER_SECOND)

struct adding {
	struct query *query;
	struct store *staging;
	struct sources inputs;
	bool has_common_input;
	uint64_t user_uid;
	json_t *binaries, *refused;
	uint64_t kept, not_kept; /* files of builds that the database does not have */
};

/* The work on one binary. */
struct upgrade {
	const struct named_binary *binary;
	struct stored_binaries stored; /* the same one */
	struct sources daemons;
	struct source_list sources; /* that may describe it, the best first */
	struct elf_file *file;	    /* NULL if its code is not at hand */
	const struct source *code, *debug;
	struct layout *layout;
	enum name_source names;
	char *identity;
	bool has_dwarf;
};

static void adding_clear(struct adding *adding)
{
	store_free(adding->staging);
	sources_clear(&adding->inputs);
}

static void upgrade_clear(struct upgrade *upgrade)
{
	stored_binaries_clear(&upgrade->stored);
	sources_clear(&upgrade->daemons);
	source_list_clear(&upgrade->sources);
	elf_file_free(upgrade->file);
	layout_free(upgrade->layout);
	free(upgrade->identity);
}

/* A file that is merely of no use is not worth a word if it was found in a directory. */
static void refuse(struct adding *adding, uint64_t input, bool is_faulty, json_t *message)
{
	if (input)
		json_array_append_new(adding->refused, json_pack("{sI sb so}", "input", (json_int_t)input - 1, "faulty",
								 is_faulty, "message", message));
	else
		json_decref(message);
}

static void refuse_source(struct adding *adding, const struct source *source, const char *reason)
{
	refuse(adding, source->input, true, json_textf("%s: %s", source->name, reason));
}

/* Whether a file of this user's may describe the binary, or with NULL any binary. */
static bool may_describe(const struct adding *adding, int64_t uid, const struct named_binary *binary)
{
	return !uid || (uint64_t)uid == adding->user_uid ||
	       (uint64_t)uid == json_get_count(adding->query->daemon, "uid") ||
	       (binary && binary->owner_uid.known && uid == binary->owner_uid.value);
}

static void refuse_owner(struct adding *adding, const struct source *source)
{
	refuse(adding, source->input, true,
	       json_textf("%s: it belongs to the user %" PRId64 ", who could have forged it; if you trust it, give a "
			  "copy of your own",
			  source->name, source->owner_uid));
}

static bool keep_source(struct adding *adding, const struct source *source, const char *name, bool is_spare)
{
	CLEANUP(closep) int fd = source_open(adding->query, source);

	return fd >= 0 &&
	       files_keep(adding->query, fd, name, source->file.has_code ? CACHE_BINARY : CACHE_DEBUG, is_spare);
}

static int compare_worth(const void *left, const void *right)
{
	const struct source *a = *(struct source *const *)left, *b = *(struct source *const *)right;

	return COMPARE(b->file.has_dwarf, a->file.has_dwarf) ?: COMPARE(b->file.has_symtab, a->file.has_symtab)
		?: COMPARE(b->size, a->size) ?: COMPARE(b->input, a->input);
}

/* A debug file without a build-id may be that of any binary without one: its checksum decides. */
static void find_sources(const struct sources *sources, const struct named_binary *binary, struct source_list *found)
{
	if (*binary->key)
		sources_find(sources, binary->key, !identity_is_provisional(binary->identity), found);
	if (*binary->key && !*binary->build_id)
		sources_find(sources, "", true, found);
}

/* Takes the best file with the binary's code, and drops the sources that must not describe it. */
static void choose_code(struct adding *adding, struct upgrade *upgrade)
{
	size_t kept = 0;

	vec_sort(&upgrade->sources, compare_worth);
	vec_each(each, &upgrade->sources) {
		CLEANUP(elf_file_freep) struct elf_file *file = NULL;
		const struct source *source = *each;
		struct error err;

		if (!may_describe(adding, source->owner_uid, upgrade->binary)) {
			refuse_owner(adding, source);
		} else if (source->file.has_code &&
			   elf_file_open(source_open(adding->query, source), &file, &err) < 0) {
			refuse_source(adding, source, err.message);
		} else if (file && !files_is_build(file, upgrade->stored.items)) {
			refuse_source(adding, source,
				      "it has the build-id of a file that ran, but other code; give that build");
		} else {
			upgrade->sources.items[kept++] = *each;
			if (file && !upgrade->file) {
				upgrade->file = TAKE(file);
				upgrade->code = source;
			}
		}
	}
	upgrade->sources.count = kept;
}

/* Opened anew, so that no other debug file comes before those that were given. */
static void open_where_it_ran(struct adding *adding, struct upgrade *upgrade)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	struct error ignored;
	struct stat status;

	if (files_open_local(adding->query, upgrade->stored.items, &file, &ignored) == 0 &&
	    fstat(file->fd, &status) == 0 && may_describe(adding, status.st_uid, upgrade->binary))
		elf_file_open(dup(file->fd), &upgrade->file, &ignored);
}

static int read_with_code(struct adding *adding, struct upgrade *upgrade, struct error *err)
{
	struct query *query = adding->query;
	struct wire *provider = adding->inputs.count ? &query->client : query->channel;
	const char *common_id = upgrade->sources.items[0]->file.common_id;
	CLEANUP(source_list_clear) struct source_list commons = { 0 };

	vec_each(source, &upgrade->sources)
		if (*source != upgrade->code && elf_file_wants_debug(upgrade->file) &&
		    elf_file_offer_debug(upgrade->file, source_open(query, *source)))
			upgrade->debug = *source;
	files_attach_kept(query, upgrade->stored.items, upgrade->file);
	if (common_id) {
		sources_find(&adding->inputs, common_id, true, &commons);
		sources_find(&adding->inputs, "", true, &commons); /* DWARF 5's form has no build-id */
	}
	vec_each(source, &commons)
		if ((*source)->file.is_common && may_describe(adding, (*source)->owner_uid, upgrade->binary))
			(*source)->is_matched |= elf_file_offer_common(upgrade->file, source_open(query, *source));
	/* The rest of the DWARF may lie beside the debug file, or beside the binary. */
	if (upgrade->debug && upgrade->debug->input)
		files_attach_split(provider, upgrade->file, upgrade->debug->name);
	files_attach_split(provider, upgrade->file,
			   upgrade->code && upgrade->code->input ? upgrade->code->name : upgrade->binary->path);
	return elf_file_read_layout(upgrade->file, &upgrade->layout, &upgrade->names, err);
}

static int read_without_code(struct adding *adding, struct upgrade *upgrade, const struct layout *stored,
			     struct error *err)
{
	const struct recorded_mapping mapping = recorded_mapping_of(upgrade->binary->identity);

	if (!*upgrade->binary->build_id)
		return error_set(err, -ENODATA, "without a build-id, only the binary shows whose it is; give that too");
	upgrade->debug = upgrade->sources.items[0];
	upgrade->names = NAMES_SYMTAB;

	CLEANUP(closep) int fd = source_open(adding->query, upgrade->debug);
	int r = symbol_file_read_layout(fd, stored, &mapping, &upgrade->layout, err);
	return r == -ENODATA ? 0 : r; /* it is kept until the binary comes */
}

static size_t count_names(const struct layout *layout)
{
	size_t count = 0;

	for (size_t i = 0; layout && i < layout->functions.count; i++)
		count += !!layout->functions.items[i].name;
	return count;
}

/* The names stay those of the binary's owner, whose later files would otherwise count as another binary. */
static int stage(struct adding *adding, struct upgrade *upgrade, const struct layout *stored, struct error *err)
{
	const struct named_binary *binary = upgrade->binary;
	const struct source *best = upgrade->debug ?: upgrade->code;
	const bool is_roots = best && best->input && !best->owner_uid;
	const int64_t owner_uid = binary->owner_uid.known ? binary->owner_uid.value : best ? best->owner_uid : 0;
	const char *build_id = upgrade->file ? elf_file_build_id(upgrade->file) : binary->build_id;
	CLEANUP(bytes_clear) struct bytes layout = { 0 }, encoded = { 0 };
	CLEANUP(survey_clear) struct survey survey = { 0 };
	CLEANUP(freep) char *hash = NULL;

	if (upgrade->file && elf_file_code_hash(upgrade->file, &hash, err) < 0)
		return err->code;
	layout_encode(upgrade->layout, &layout);
	if (identity_is_provisional(binary->identity)) {
		CLEANUP(freep) char *plain = binary_identity(build_id, hash);

		free(upgrade->identity);
		upgrade->identity = store_identity_for(adding->query->store, plain, upgrade->names, owner_uid, &layout);
	}

	const int64_t id = store_add_binary(adding->staging, &(struct binary_record){ BINARY_FILE, upgrade->identity,
										      build_id, hash, binary->path });
	CLEANUP(bytes_clear) struct bytes old = { 0 };
	const bool is_better = count_names(upgrade->layout) >= count_names(stored) || (is_roots && owner_uid);

	if (!is_better)
		layout_encode(stored, &old);
	store_offer_layout(adding->staging, id, is_better ? (int)upgrade->names : (int)binary->names.value, owner_uid,
			   is_better ? &layout : &old);
	if (!upgrade->file)
		return 0;
	/* Names do not depend on a survey, which only some architectures have. */
	if (symbols_survey(upgrade->file, upgrade->layout,
			   store_survey_has_blocks(adding->query->store, upgrade->identity), &survey, err) < 0)
		return err->code == -ENOTSUP ? 0 : err->code;
	upgrade->has_dwarf = survey.has_dwarf;
	survey_encode(&survey, &encoded);
	if (survey.has_dwarf || binary->survey_owner_uid.known)
		store_offer_survey(adding->staging, id,
				   is_roots && survey.has_dwarf	    ? 0
				   : binary->survey_owner_uid.known ? binary->survey_owner_uid.value
								    : owner_uid,
				   &encoded);
	return 0;
}

/* Its id, or NULL if none is missing. If the binary is missing, a common file that was given waits under its own id. */
static const char *find_missing_common(struct adding *adding, const struct upgrade *upgrade)
{
	const char *id = upgrade->sources.items[0]->file.common_id;
	CLEANUP(source_list_clear) struct source_list found = { 0 };

	if (!id || upgrade->file)
		return id && !upgrade->file->common ? id : NULL;
	sources_find(&adding->inputs, id, true, &found);
	vec_each(source, &found)
		if (may_describe(adding, (*source)->owner_uid, NULL))
			keep_source(adding, *source, id, false);

	CLEANUP(offer_clear) struct offer kept = files_ask_kept(adding->query, id);
	return kept.fds.count ? NULL : id;
}

static void keep_files(struct adding *adding, const struct upgrade *upgrade)
{
	const char *name = identity_is_provisional(upgrade->identity) ? upgrade->binary->key : upgrade->identity;
	bool is_kept = !upgrade->file || files_keep(adding->query, upgrade->file->fd, name, CACHE_BINARY, false);

	if (upgrade->file && upgrade->file->common)
		is_kept &= files_keep(adding->query, upgrade->file->common_fd, name, CACHE_COMMON, false);
	if (upgrade->debug && (upgrade->file || upgrade->debug->input))
		is_kept &= keep_source(adding, upgrade->debug, name, false);
	if (!is_kept)
		query_warn(
			adding->query,
			"%s has its names, but there is no room for a copy of its files, so annotate and export will "
			"need --binary or --symfs; free some disk, or raise cache_size in profd.conf",
			upgrade->binary->path);
}

/* Marks the user's files that are the binary's sources, or their common files. False if there is none. */
static bool match_inputs(struct adding *adding, const struct upgrade *upgrade)
{
	CLEANUP(source_list_clear) struct source_list found = { 0 };

	vec_each(source, &upgrade->sources) {
		if ((*source)->input)
			vec_push(&found, *source);
		if ((*source)->file.common_id)
			sources_find(&adding->inputs, (*source)->file.common_id, true, &found);
	}
	vec_each(source, &found)
		(*source)->is_matched = true;
	return found.count;
}

static int upgrade_binary(struct adding *adding, struct upgrade *upgrade, struct error *err)
{
	struct query *query = adding->query;
	const struct named_binary *binary = upgrade->binary;
	CLEANUP(layout_freep) struct layout *stored = evidence_load_layout(query->store, binary->id);

	store_read_binary(query->store, binary->id, &upgrade->stored);
	if (!upgrade->stored.count)
		return store_check(query->store, err);
	upgrade->identity = xstrdup(binary->identity);
	choose_code(adding, upgrade);
	if (!upgrade->sources.count || (adding->inputs.count && !match_inputs(adding, upgrade)))
		return 0;
	if (!source_has_symbols(upgrade->sources.items[0]) && stored)
		return error_set(err, -ENODATA, "it has no symbols; give the unstripped file or the debug file");

	if (!upgrade->file)
		open_where_it_ran(adding, upgrade);
	if ((upgrade->file ? read_with_code(adding, upgrade, err) : read_without_code(adding, upgrade, stored, err)) <
	    0)
		return err->code;
	/* Of a recording's binary only the code gives the identity, so until then each report reads the debug file. */
	if (upgrade->layout && (upgrade->file || stored) && stage(adding, upgrade, stored, err) < 0)
		return err->code;
	keep_files(adding, upgrade);

	const char *missing_common = find_missing_common(adding, upgrade);
	json_array_append_new(adding->binaries, json_pack("{so so so sb sb sb so}", "path", json_text(binary->path),
							  "build_id", json_text(binary->build_id), "functions",
							  json_count(count_names(upgrade->layout ?: stored)), "dwarf",
							  upgrade->has_dwarf || binary_has_dwarf(binary),
							  "needs_binary", !upgrade->file && !binary_has_dwarf(binary),
							  "watched", binary->survey_owner_uid.known,
							  "needs_common_file", json_text(missing_common)));
	return 0;
}

static void gather_daemons_files(struct query *query, struct upgrade *upgrade)
{
	sources_add_offer(&upgrade->daemons, files_ask_kept(query, upgrade->binary->identity));
	sources_add_offer(&upgrade->daemons, files_ask_kept(query, upgrade->binary->key));
	sources_add_offer(&upgrade->daemons, files_ask(query->channel, json_pack("{ss}", "want", "installed")));
	find_sources(&upgrade->daemons, upgrade->binary, &upgrade->sources);
}

/* Returns the id of the binary to go on from, or 0. */
static int64_t upgrade_binaries(struct adding *adding, const char *identity, const char *build_id, int64_t from_id)
{
	CLEANUP(named_binaries_clear)
	struct named_binaries binaries = store_read_named_binaries(adding->query->store, false);
	const int64_t deadline_ns = clock_monotonic_ns() + TURN_NS;

	vec_each(binary, &binaries) {
		CLEANUP(upgrade_clear) struct upgrade upgrade = { binary };
		struct error err;

		if ((identity && !streq(identity, binary->identity)) ||
		    (build_id && !streq(build_id, binary->build_id)))
			continue;
		find_sources(&adding->inputs, binary, &upgrade.sources);
		if (identity || upgrade.sources.count || adding->has_common_input)
			gather_daemons_files(adding->query, &upgrade);
		if ((!match_inputs(adding, &upgrade) && !identity) || binary->id < from_id)
			continue;
		if (clock_monotonic_ns() > deadline_ns)
			return binary->id;
		if (upgrade_binary(adding, &upgrade, &err) < 0)
			vec_each(source, &upgrade.sources)
				refuse(adding, (*source)->input, err.code != -ENODATA,
				       json_textf("%s: %s", (*source)->name, err.message));
	}
	return 0;
}

/* A stripped binary is worth keeping only beside its debug file. */
static bool has_symbols_beside(const struct adding *adding, const struct source *source)
{
	CLEANUP(source_list_clear) struct source_list found = { 0 };
	CLEANUP(offer_clear) struct offer kept = files_ask_kept(adding->query, source->key);

	sources_find(&adding->inputs, source->key, true, &found);
	vec_each(other, &found)
		if (source_has_symbols(*other))
			return true;
	return kept.fds.count;
}

static void keep_for_later(struct adding *adding)
{
	vec_each(each, &adding->inputs) {
		const struct source *source = *each;

		if (source->is_matched)
			continue;
		if (!*source->key || !(source_has_symbols(source) || has_symbols_beside(adding, source)))
			refuse(adding, source->input, false,
			       json_textf("%s: %s; give the unstripped program or library", source->name,
					  *source->key ? "it has no symbols"
						       : "nothing says which binary it describes"));
		else if (!may_describe(adding, source->owner_uid, NULL))
			refuse_owner(adding, source);
		else if (keep_source(adding, source, source->key, true))
			adding->kept++;
		else
			adding->not_kept++;
	}
}

/* The places of the files that are neither of the build that a server was asked for, nor its common file. */
static json_t *list_strays(const struct adding *adding, uint64_t count)
{
	struct source *const *source = adding->inputs.items, *const *end = source + adding->inputs.count;
	json_t *strays = json_array();

	for (uint64_t input = 1; input <= count; input++)
		if (source == end || (*source)->input != input || !(*source++)->is_matched)
			json_array_append_new(strays, json_count(input - 1));
	return strays;
}

int run_add_symbols(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(adding_clear) struct adding adding = { query };
	const char *identity = NULL, *build_id = NULL;
	uint64_t count = 0, from_id = 0;

	if (query->files.count != 1)
		return error_set(err, -EUSAGE, "add_symbols takes one descriptor: the socket that serves the files");
	if (query_get_number(query, "inputs", 1, MAX_INPUTS, &count, err) < 0 ||
	    query_get_number(query, "from", 0, INT64_MAX, &from_id, err) < 0 ||
	    query_get_number(query, "user", 0, UINT32_MAX, &adding.user_uid, err) < 0 ||
	    query_get_text(query, "identity", &identity, err) < 0 ||
	    query_get_text(query, "build_id", &build_id, err) < 0)
		return err->code;
	adding.binaries = json_put_array(result, "binaries");
	adding.refused = json_put_array(result, "refused");
	for (uint64_t input = 1; input <= count; input++)
		if (sources_add_input(query, &adding.inputs, input, err) < 0 && !build_id)
			refuse(&adding, input, true, json_text(err->message));
	vec_each(source, &adding.inputs)
		adding.has_common_input |= (*source)->file.is_common;
	if (store_new_staging(&adding.staging, err) < 0)
		return err->code;
	store_begin(adding.staging, STORE_WRITE);

	const int64_t next_id = upgrade_binaries(&adding, identity, build_id, (int64_t)from_id);
	if (build_id && !next_id)
		json_put(result, "strays", list_strays(&adding, count));
	else if (!next_id)
		keep_for_later(&adding);
	json_put(result, "next", json_integer(next_id));
	json_put(result, "kept", json_count(adding.kept));
	json_put(result, "not_kept", json_count(adding.not_kept));
	return store_end(adding.staging, err) < 0 ? err->code
						  : store_save_staging(adding.staging, query->files.items[0], err);
}
