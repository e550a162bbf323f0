#include "analysis/coverage/deadcode/source_use.h"

#include "analysis/binary/symbol_name.h"
#include "analysis/coverage/deadcode/regions.h"
#include "analysis/coverage/source_path.h"
#include "common/base/compare.h"
#include "common/base/text/text.h"

/* Unrelated programs often have one or two like names beside main(), such as usage(). */
#define NAMES_OF_ONE_MAIN_FILE 3

struct link {
	uint64_t key;
	void *item;
};

/* Items by a key that several may have. It is sorted at the first look-up after an addition. */
struct links {
	VEC_FIELDS(struct link);
	size_t sorted;
};

struct definition {
	const struct verdict *verdict;
	struct source_file *file;
	struct source_use *use; /* NULL unless it is a subject's, and wanted */
	uint64_t name_key;
	uint32_t bare_key; /* the same for all instances of a template */
	bool is_main;
};

/* The functions that one binary has from one file. Those of unknown origin share the path "". */
struct source_file {
	const char *path;
	const struct survey *survey;
	const struct map *builds;
	const struct coverage *coverage; /* these two of a subject */
	struct source_use *uses;
	VEC(struct definition) definitions;
	const struct definition *main;
	size_t globals;
	bool wanted;
	struct links names, lines; /* definitions; empty until it is compared with another file */

	/* What the program with this serial number has of it. */
	size_t serial, named, named_globals;
	bool is_shared;
};

struct use_index {
	int64_t min_watched_ns;
	VEC(const struct map *) subjects; /* their builds */
	VEC(struct source_file *) files;
	struct links stems;	 /* files, by their names without the ending */
	struct links names;	 /* definitions */
	struct links inlined;	 /* definitions, by inlining key; empty until a program needs it */
	struct links regions;	 /* the subjects', by the address of their function's verdict */
	struct strings programs; /* the paths; their number is the serial of the one in hand */
	const struct other_program *in_hand;
};

DEFINE_COMPARE(compare_links, struct link, key)

/* The last link with the key, or NULL. */
static const struct link *links_find(struct links *links, uint64_t wanted)
{
	if (links->sorted != links->count)
		vec_sort(links, compare_links);
	links->sorted = links->count;

	size_t end = vec_upper_bound(links, key, wanted);

	return end && links->items[end - 1].key == wanted ? &links->items[end - 1] : NULL;
}

#define links_each(each, links, wanted) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                               \
	for (const struct link *each = links_find(links, wanted); (each);                                              \
	     (each) = (each) > (links)->items && (each)[-1].key == (each)->key ? (each)-1 : NULL)

static uint64_t stem_key(const char *path)
{
	const char *name = text_basename(path);

	return hash_bytes(name, strcspn(name, "."));
}

static uint64_t symbol_key(const char *symbol)
{
	if (!strpbrk(symbol, ".@") && !starts_with(symbol, "_ZT"))
		return symbol_name_key(symbol);

	CLEANUP(symbol_name_clear) struct symbol_name name = symbol_name_parse(symbol);

	return symbol_name_key(name.source);
}

static void file_free(struct source_file *file)
{
	vec_clear(&file->definitions);
	vec_clear(&file->names);
	vec_clear(&file->lines);
	free(file);
}

static struct source_file *file_at(struct map *files, const char *path)
{
	uint64_t key = hash_text(path);
	struct source_file *file = map_get(files, key);

	if (!file) {
		file = xcalloc(1, sizeof(*file));
		file->path = path;
		map_put(files, key, file);
	}
	return file;
}

static void file_add(struct source_file *file, const struct survey *survey, const struct verdict *verdict,
		     struct source_use *use)
{
	const char *name = survey_string(survey, verdict->function->source_name);

	vec_push(&file->definitions, { verdict, file, use, symbol_name_key(name), .is_main = streq(name, "main") });
	file->wanted |= use != NULL;
	file->survey = survey;
}

/* Call it once the file has all its definitions. */
static void file_finish(struct source_file *file)
{
	vec_each(definition, &file->definitions) {
		if (definition->is_main && *file->path)
			file->main = definition;
		else if (!(definition->verdict->function->flags & SURVEYED_LOCAL))
			file->globals++;
	}
}

/* This demangles, so it is only for files that are compared. */
static void file_index(struct source_file *file)
{
	if (file->names.count)
		return;
	vec_each(definition, &file->definitions) {
		const struct surveyed_function *function = definition->verdict->function;

		definition->bare_key = survey_inlining_keys(file->survey, function).keys[2];
		vec_push(&file->names, { definition->name_key, definition });
		if (function->line)
			vec_push(&file->lines, { function->line, definition });
	}
}

static size_t count_beside_main(const struct source_file *file)
{
	return file->definitions.count - (file->main != NULL);
}

struct use_index *use_index_new(int64_t min_watched_ns)
{
	struct use_index *index = xcalloc(1, sizeof(*index));

	index->min_watched_ns = min_watched_ns;
	return index;
}

void use_index_finish(struct use_index *index)
{
	vec_each(file, &index->files)
		file_free(*file);
	vec_clear(&index->files);
	vec_clear(&index->subjects);
	vec_clear(&index->stems);
	vec_clear(&index->names);
	vec_clear(&index->inlined);
	vec_clear(&index->regions);
}

void use_index_free(struct use_index *index)
{
	if (!index)
		return;
	use_index_finish(index);
	strings_clear(&index->programs);
	free(index);
}

static void index_definition(struct use_index *index, const struct survey *survey, struct definition *definition)
{
	const struct surveyed_function *function = definition->verdict->function;

	if (definition->is_main || (!definition->use && !function->file))
		return;
	vec_push(&index->names, { definition->name_key, definition });
	if (!definition->use)
		return;
	/* What the linker folded into it is offered for deletion with it. */
	for (uint32_t i = 0; i < function->alias_count; i++) {
		uint64_t key = symbol_key(survey_string(survey, survey->aliases.items[function->first_alias + i]));

		if (key != definition->name_key)
			vec_push(&index->names, { key, definition });
	}
}

void use_index_add_subject(struct use_index *index, const struct use_subject *subject)
{
	const struct coverage *coverage = subject->coverage;
	const struct survey *survey = coverage->survey;
	CLEANUP(map_clear) struct map files = { 0 };
	size_t files_before = index->files.count;

	for (size_t i = 0; i < coverage->verdicts.count; i++) {
		const struct verdict *verdict = &coverage->verdicts.items[i];

		if (verdict->function->source_name)
			file_add(file_at(&files, survey_string(survey, verdict->function->file)), survey, verdict,
				 subject->wanted[i] ? &subject->uses[i] : NULL);
	}
	vec_each(region, &coverage->lines.regions)
		vec_push(&index->regions, { (uintptr_t)region_verdict(coverage, region), region });
	map_each(slot, &files) {
		struct source_file *file = slot->value;

		if (!file->wanted) {
			file_free(file);
			continue;
		}
		file->builds = subject->builds;
		file->coverage = coverage;
		file->uses = subject->uses;
		file_finish(file);
		vec_push(&index->files, file);
		if (*file->path)
			vec_push(&index->stems, { stem_key(file->path), file });
		vec_each(definition, &file->definitions)
			index_definition(index, survey, definition);
	}
	if (index->files.count > files_before)
		vec_push(&index->subjects, subject->builds);
}

static struct links *inlined_of(struct use_index *index)
{
	if (index->inlined.count)
		return &index->inlined;
	vec_each(file, &index->files) {
		vec_each(definition, &(*file)->definitions) {
			if (definition->is_main || !definition->use)
				continue;

			struct inlining_keys keys =
				survey_inlining_keys((*file)->survey, definition->verdict->function);

			/* The last two repeat the first two unless the name is mangled. */
			for (size_t i = 0; i < ARRAY_SIZE(keys.keys); i++)
				if (i < 2 || keys.keys[i] != keys.keys[i - 2])
					vec_push(&index->inlined, { keys.keys[i], definition });
		}
	}
	return &index->inlined;
}

bool use_index_is_other(const struct use_index *index, int64_t binary_id)
{
	vec_each(builds, &index->subjects)
		if (!map_get(*builds, (uint64_t)binary_id))
			return true;
	return false;
}

bool use_index_has_symbol(struct use_index *index, const char *symbol)
{
	return *symbol && links_find(&index->names, symbol_key(symbol));
}

static bool is_namesake(const struct source_file *file, const char *path)
{
	return streq(text_basename(file->path), text_basename(path));
}

bool use_index_has_file(struct use_index *index, const char *path)
{
	links_each(link, &index->stems, stem_key(path))
		if (is_namesake(link->item, path))
			return true;
	return false;
}

bool use_index_meets(struct use_index *index, const struct survey *survey)
{
	vec_each(function, &survey->functions)
		if (use_index_has_symbol(index, survey_string(survey, function->source_name)) ||
		    (function->file && use_index_has_file(index, survey_string(survey, function->file))))
			return true;
	vec_each(alias, &survey->aliases)
		if (use_index_has_symbol(index, survey_string(survey, *alias)))
			return true;
	vec_each(key, &survey->only_inlined)
		if (links_find(inlined_of(index), *key))
			return true;
	return false;
}

/* Readies a subject's file for the program in hand. False if that is one of the subject's own builds. */
static bool visit(const struct use_index *index, struct source_file *file)
{
	if (file->serial != index->programs.count) {
		file->serial = index->programs.count;
		file->named = file->named_globals = 0;
		file->is_shared = false;
	}
	return !map_get(file->builds, (uint64_t)index->in_hand->id);
}

static enum use_kind use_of(const struct use_index *index, const struct verdict *theirs)
{
	const struct surveyed_function *function = theirs->function;

	if (theirs->state == COVERAGE_EXECUTED)
		return USE_RAN;
	if (theirs->state == COVERAGE_INLINED || theirs->may_run_inlined || theirs->inlining_unknown ||
	    !index->in_hand->coverage->survey->has_dwarf)
		return USE_POSSIBLE;
	if (theirs->state == COVERAGE_UNWATCHABLE)
		return index->in_hand->is_watched || function->host_count || function->flags & SURVEYED_MAY_BE_INLINED
			       ? USE_POSSIBLE
			       : USE_NONE;
	return index->in_hand->is_watched && !verdict_is_idle(theirs, index->min_watched_ns) ? USE_UNJUDGED : USE_NONE;
}

/* `theirs` is NULL if the program in hand has no verdict on the function. */
static void raise_use(struct use_index *index, const struct definition *ours, enum use_kind kind,
		      const struct verdict *theirs)
{
	const struct source_use raised = { kind, *vec_last(&index->programs), theirs ? theirs->watched_ns : 0, true };
	const struct coverage *coverage = ours->file->coverage;
	struct source_use *use = ours->use;

	if (!use || !kind)
		return;
	links_each(link, &index->regions, (uintptr_t)ours->verdict) {
		const struct dead_region *region = link->item;

		if (!theirs ||
		    !region_is_idle_in(coverage, region, index->in_hand->coverage, theirs, index->min_watched_ns))
			ours->file->uses[coverage->verdicts.count + (region - coverage->lines.regions.items)] = raised;
	}
	if (kind > use->kind || (kind == use->kind && kind == USE_UNJUDGED && raised.watched_ns < use->watched_ns))
		*use = raised;
}

static void take_verdict(struct use_index *index, const struct definition *ours, const struct verdict *theirs)
{
	raise_use(index, ours, use_of(index, theirs), theirs);
}

/* How two files of one name compare. */
struct likeness {
	size_t shared, aligned; /* functions beside main() that both have, and those of them on the same line */
	bool same_main;		/* in line and size */
	bool clashes;		/* they have different functions on some line */
};

static struct likeness compare_files(struct source_file *ours, struct source_file *theirs)
{
	struct likeness likeness = { 0 };

	file_index(ours);
	file_index(theirs);
	vec_each(their, &theirs->definitions) {
		uint32_t line = their->verdict->function->line;
		bool named = links_find(&ours->names, their->name_key), aligned = false;

		links_each(link, &ours->lines, line)
			aligned |= ((const struct definition *)link->item)->bare_key == their->bare_key;
		/* A header's macros may well make other names in each program. */
		likeness.clashes |= !aligned && links_find(&ours->lines, line) && source_is_c_file(ours->path);
		if (their->is_main) {
			likeness.same_main = aligned && ours->main && ours->main->verdict->size == their->verdict->size;
		} else {
			likeness.shared += named || aligned;
			likeness.aligned += aligned;
		}
	}
	return likeness;
}

/* Each program may be built in a directory of its own, and from another version of the file. */
static bool is_same_source(const struct source_file *ours, const struct source_file *theirs, struct likeness likeness)
{
	bool mostly = 2 * likeness.shared > MIN(count_beside_main(ours), count_beside_main(theirs));

	if (ours->path[0] == '/' && streq(ours->path, theirs->path))
		return true;
	if (!ours->main || !theirs->main)
		return mostly || likeness.aligned;
	return (mostly && likeness.shared >= NAMES_OF_ONE_MAIN_FILE) ||
	       (!likeness.clashes && (likeness.same_main || likeness.aligned > 1));
}

static void match_files(struct use_index *index, struct source_file *ours, struct source_file *theirs)
{
	struct likeness likeness = compare_files(ours, theirs);
	bool same = is_same_source(ours, theirs, likeness), in_use = false;

	ours->is_shared |= same;
	if (!same && ours->main && theirs->main)
		return;
	vec_each(their, &theirs->definitions) {
		const struct surveyed_function *function = their->verdict->function;

		in_use |= use_of(index, their->verdict) != USE_NONE;
		if (same || !likeness.clashes || !(function->flags & SURVEYED_LOCAL))
			links_each(link, &ours->names, their->name_key)
				take_verdict(index, link->item, their->verdict);
		/* Another instance of a template, or a name that a macro has changed. */
		links_each(link, &ours->lines, function->line) {
			const struct definition *our = link->item;
			bool has_own = links_find(&ours->names, their->name_key);

			if (our->bare_key == their->bare_key ? same
							     : !has_own && streq(ours->path, theirs->path) && same)
				take_verdict(index, our, their->verdict);
		}
	}
	/* The linker may have left the two programs no function of the file in common. */
	if (in_use && (same || !likeness.clashes))
		vec_each(our, &ours->definitions)
			if (our->use)
				our->use->file_in_use = true;
}

static void match_by_file(struct use_index *index)
{
	const struct coverage *coverage = index->in_hand->coverage;
	CLEANUP(map_clear) struct map files = { 0 };

	vec_each(verdict, &coverage->verdicts) {
		const char *path = survey_string(coverage->survey, verdict->function->file);

		if (*path && use_index_has_file(index, path))
			file_add(file_at(&files, path), coverage->survey, verdict, NULL);
	}
	map_each(slot, &files) {
		struct source_file *theirs = slot->value;

		file_finish(theirs);
		links_each(link, &index->stems, stem_key(theirs->path))
			if (is_namesake(link->item, theirs->path) && visit(index, link->item))
				match_files(index, link->item, theirs);
		file_free(theirs);
	}
}

struct namesake {
	const struct definition *ours;
	const struct verdict *theirs;
};

DEFINE_VEC(namesakes, struct namesake)

/* `placed` says that their file is known. The name then counts only if our file is unknown, or if it is an alias. */
static void find_namesakes(struct use_index *index, const struct verdict *theirs, const char *symbol, bool placed,
			   struct namesakes *found)
{
	uint64_t key = symbol_key(symbol);

	links_each(link, &index->names, key) {
		const struct definition *ours = link->item;

		if ((placed && *ours->file->path && ours->name_key == key) || !visit(index, ours->file))
			continue;
		vec_push(found, { ours, theirs });
		if (!theirs->function->file) {
			ours->file->named++;
			ours->file->named_globals += !(ours->verdict->function->flags & SURVEYED_LOCAL);
		}
	}
}

/* Static functions are often inlined, and stripping takes their names, so most of the others are enough. */
static bool is_mostly_named(const struct source_file *file)
{
	return *file->path && file->named >= (file->main ? 2 : 1) &&
	       (2 * file->named > count_beside_main(file) || 2 * file->named_globals > MAX(file->globals, 1));
}

/* Without debug information, any function of the file or of its header may have been inlined there. */
static void doubt_file(struct use_index *index, const struct source_file *shared)
{
	links_each(link, &index->stems, stem_key(shared->path)) {
		const struct source_file *file = link->item;

		if (file == shared || (file->builds == shared->builds && !source_is_c_file(file->path)))
			vec_each(ours, &file->definitions)
				raise_use(index, ours, USE_POSSIBLE, NULL);
	}
}

/* A sampled program that merely has a function called error() or xmalloc() does not thereby use ours. */
static bool name_suffices(const struct use_index *index, const struct namesake *pair)
{
	const struct source_file *file = pair->ours->file;

	return !file->main &&
	       (pair->theirs->state == COVERAGE_EXECUTED || index->in_hand->is_watched ||
		pair->theirs->size == pair->ours->verdict->size || (*file->path && !source_is_c_file(file->path)));
}

static void match_by_name(struct use_index *index)
{
	const struct survey *survey = index->in_hand->coverage->survey;
	CLEANUP(namesakes_clear) struct namesakes found = { 0 };
	CLEANUP(map_clear) struct map doubted = { 0 };

	vec_each(theirs, &index->in_hand->coverage->verdicts) {
		const struct surveyed_function *function = theirs->function;
		const char *name = survey_string(survey, function->source_name);

		find_namesakes(index, theirs, name, function->file, &found);
		for (uint32_t i = 0; i < function->alias_count; i++) {
			const char *alias = survey_string(survey, survey->aliases.items[function->first_alias + i]);

			if (symbol_key(alias) != symbol_name_key(name))
				find_namesakes(index, theirs, alias, false, &found);
		}
	}
	vec_each(pair, &found) {
		struct source_file *file = pair->ours->file;
		bool mostly = is_mostly_named(file);

		if (mostly || file->is_shared || name_suffices(index, pair))
			take_verdict(index, pair->ours, pair->theirs);
		if (mostly && !map_put(&doubted, (uintptr_t)file, file))
			doubt_file(index, file);
	}
}

static bool has_main(const struct survey *survey)
{
	vec_each(function, &survey->functions)
		if (streq(survey_string(survey, function->source_name), "main"))
			return true;
	return false;
}

/* The inlining keys of the functions of the program in hand that exist only inlined and have a verdict. */
static struct links inlined_verdicts(const struct coverage *coverage)
{
	struct links links = { 0 };

	vec_each(verdict, &coverage->verdicts) {
		if (!(verdict->function->flags & SURVEYED_ONLY_INLINED))
			continue;

		const struct inlining_keys keys = survey_inlining_keys(coverage->survey, verdict->function);

		for (size_t i = 0; i < ARRAY_SIZE(keys.keys); i++)
			vec_push(&links, { keys.keys[i], verdict });
	}
	return links;
}

/* Inlining keys hold no directory, so they count for a file with main() only if that is already known to be shared. */
static void match_only_inlined(struct use_index *index)
{
	const struct survey *survey = index->in_hand->coverage->survey;
	struct links judged = inlined_verdicts(index->in_hand->coverage);
	bool own_main = has_main(survey);

	vec_each(key, &survey->only_inlined) {
		struct links *inlined = inlined_of(index);

		links_each(link, inlined, *key) {
			const struct definition *ours = link->item;

			if (!visit(index, ours->file) || (ours->file->main && own_main && !ours->file->is_shared))
				continue;
			if (!links_find(&judged, *key))
				raise_use(index, ours, USE_POSSIBLE, NULL);
			links_each(theirs, &judged, *key)
				take_verdict(index, ours, theirs->item);
		}
	}
	vec_clear(&judged);
}

void use_index_add_program(struct use_index *index, const struct other_program *program)
{
	vec_push(&index->programs, xstrdup(program->path));
	index->in_hand = program;
	match_by_file(index);
	match_by_name(index);
	match_only_inlined(index);
	index->in_hand = NULL;
}
