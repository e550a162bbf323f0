#include "client/deadcode/baseline.h"

#include "client/deadcode/user_file.h"
#include "common/base/text/text.h"

#define MAX_FILE_BYTES GIB
#define REMEDY "make one with `profctl deadcode --format json`"

/* Adds what later reports need of the dead functions in `list`. False if it is not a list of functions. */
static bool take_functions(const json_t *list, json_t *kept)
{
	json_t *function;
	size_t i;

	json_array_foreach(list, i, function) {
		json_t *copy;

		if (!*json_get_text(function, "source_name"))
			return false;
		if (json_get_bool(function, "weak"))
			continue;
		copy = json_object();
		json_put(copy, "name", json_text(json_get_text(function, "name")));
		json_put(copy, "source_name", json_text(json_get_text(function, "source_name")));
		json_put(copy, "size", json_count(json_get_count(function, "size")));
		if (*json_get_text(function, "file")) {
			json_put(copy, "file", json_text(json_get_text(function, "file")));
			json_put(copy, "line", json_count(json_get_count(function, "line")));
		}
		json_array_append_new(kept, copy);
	}
	return json_is_array(list);
}

int baseline_read(const char *path, json_t **ret, struct error *err)
{
	CLEANUP(freep) char *text = NULL;
	json_error_t problem;

	if (user_file_read(path, MAX_FILE_BYTES, &text, err) < 0)
		return err->code;

	json_auto_t *report = json_loads(text, 0, &problem), *baseline = json_array();
	json_t *binaries = json_object_get(report, "binaries"), *binary;
	size_t i;

	if (!report)
		return error_set(err, -EINVAL, "%s:%d: not a JSON report (%s); " REMEDY, path, problem.line,
				 problem.text);
	if (!streq(json_get_text(report, "report"), "deadcode") || !json_is_array(binaries))
		return error_set(err, -EINVAL, "%s is not a dead-code report; " REMEDY, path);
	json_array_foreach(binaries, i, binary) {
		const json_t *undecided = json_object_get(json_object_get(binary, "changes"), "undecided");
		json_t *dead = json_array();

		json_array_append_new(
			baseline, json_pack("{soso}", "path", json_text(json_get_text(binary, "path")), "dead", dead));
		if (!*json_get_text(binary, "path") || !take_functions(json_object_get(binary, "functions"), dead) ||
		    (undecided && !take_functions(undecided, dead)))
			return error_set(err, -EINVAL, "%s: binary %zu lacks its path or its functions' names; " REMEDY,
					 path, i + 1);
	}
	*ret = TAKE(baseline);
	return 0;
}

/* What has become of a source function. If it has several copies, the highest counts. */
enum fate {
	FATE_GONE,
	FATE_UNDECIDED,
	FATE_REVIVED,
	FATE_IGNORED,
	FATE_DEAD,
};

struct build {
	json_t *fates;	/* by key */
	json_t *files;	/* by base name: the set of whole paths */
	json_t *placed; /* the baseline's paths, as this build has them */
};

/* Inert names hold no newline. */
static char *key_of(const json_t *function, const char *file)
{
	return xasprintf("%s\n%s", json_get_text(function, "source_name"), file);
}

static void raise_fate(struct build *build, const json_t *function, const char *file, enum fate fate)
{
	CLEANUP(freep) char *key = key_of(function, file);

	if (fate > json_get_count(build->fates, key))
		json_put(build->fates, key, json_count(fate));
}

static void build_add(struct build *build, const json_t *function, enum fate fate)
{
	const char *file = json_get_text(function, "file"), *base = text_basename(file);

	raise_fate(build, function, file, fate);
	raise_fate(build, function, "\n", fate);
	if (!json_object_get(build->files, base))
		json_put(build->files, base, json_object());
	json_put(json_object_get(build->files, base), file, json_true());
}

static size_t common_ending(const char *a, const char *b)
{
	size_t left = strlen(a), right = strlen(b), length = 0;

	while (length < left && length < right && a[left - length - 1] == b[right - length - 1])
		length++;
	return length;
}

/* A rebuild may happen in another directory, so a path stands for the one that ends most like it. */
static const char *place_file(struct build *build, const char *file)
{
	json_t *namesakes = json_object_get(build->files, text_basename(file));
	const char *best = file;
	size_t best_length = 0;

	if (json_object_get(namesakes, file))
		return file;
	if (json_object_get(build->placed, file))
		return json_get_text(build->placed, file);
	for (void *at = json_object_iter(namesakes); at; at = json_object_iter_next(namesakes, at)) {
		size_t length = common_ending(json_object_iter_key(at), file);

		if (length >= best_length)
			best = length > best_length ? json_object_iter_key(at) : file;
		best_length = MAX(best_length, length);
	}
	json_put(build->placed, file, json_text(best));
	return best;
}

/* Where one of the two builds has no DWARF, the name alone must do: that is the file "\n", or none. */
static enum fate find_fate(struct build *build, const json_t *earlier, json_t *known)
{
	const char *file = json_get_text(earlier, "file");
	const char *const tries[] = { *file ? place_file(build, file) : "\n", "" };

	for (size_t i = 0; i < ARRAY_SIZE(tries); i++) {
		CLEANUP(freep) char *key = key_of(earlier, tries[i]);

		if (json_object_get(build->fates, key)) {
			json_put(known, key, json_true());
			return (enum fate)json_get_count(build->fates, key);
		}
	}
	return FATE_GONE;
}

static uint64_t mark_new(json_t *functions, const json_t *known)
{
	uint64_t count = 0;
	json_t *function;
	size_t i;

	json_array_foreach(functions, i, function) {
		CLEANUP(freep) char *key = key_of(function, json_get_text(function, "file"));
		CLEANUP(freep) char *anywhere = key_of(function, "\n");

		if (json_get_bool(function, "weak") || json_object_get(known, key) || json_object_get(known, anywhere))
			continue;
		json_put(function, "new", json_true());
		count++;
	}
	return count;
}

static void compare_binary(const json_t *earlier, json_t *binary)
{
	static const char *const lists[] = {
		[FATE_GONE] = "gone", [FATE_UNDECIDED] = "undecided", [FATE_REVIVED] = "revived"
	};
	json_auto_t *fates = json_object(), *files = json_object(), *placed = json_object(), *known = json_object();
	json_t *functions = json_object_get(binary, "functions"), *others = json_object_get(binary, "others");
	json_t *changes = json_pack("{s[]s[]s[]}", "revived", "gone", "undecided"), *function;
	struct build build = { fates, files, placed };
	size_t i;

	json_array_foreach(functions, i, function)
		build_add(&build, function, json_get_bool(function, "weak") ? FATE_UNDECIDED : FATE_DEAD);
	json_array_foreach(others, i, function) {
		bool ran = streq(json_get_text(function, "state"), "executed") ||
			   streq(json_get_text(function, "elsewhere"), "ran");

		build_add(&build, function,
			  json_get_bool(function, "ignored") ? FATE_IGNORED : (ran ? FATE_REVIVED : FATE_UNDECIDED));
	}
	json_array_foreach(earlier, i, function) {
		enum fate fate = find_fate(&build, function, known);

		/* A function without a name is lost with its build, and once symbols are supplied. */
		if (fate == FATE_GONE && strstr(json_get_text(function, "source_name"), "+0x"))
			continue;
		if (fate < ARRAY_SIZE(lists))
			json_array_append(json_object_get(changes, lists[fate]), function);
	}
	json_put(changes, "new", json_count(mark_new(functions, known)));
	json_put(binary, "changes", changes);
}

/* By path first. Then by file name, since each release may have a directory of its own. */
static void pair_binaries(json_t *unpaired, json_t *binaries, bool whole_path)
{
	json_t *binary, *earlier;
	size_t i, j;

	json_array_foreach(binaries, i, binary) {
		const char *path = json_get_text(binary, "path");

		json_array_foreach(unpaired, j, earlier) {
			const char *other = json_get_text(earlier, "path");

			if (json_object_get(binary, "changes"))
				break;
			if (whole_path ? streq(path, other) : streq(text_basename(path), text_basename(other))) {
				compare_binary(json_object_get(earlier, "dead"), binary);
				json_array_remove(unpaired, j);
			}
		}
	}
}

void baseline_compare(const json_t *baseline, json_t *report)
{
	json_t *binaries = json_object_get(report, "binaries"), *missing = json_array(), *binary;
	json_auto_t *unpaired = json_copy((json_t *)baseline);
	size_t i;

	pair_binaries(unpaired, binaries, true);
	pair_binaries(unpaired, binaries, false);
	json_array_foreach(binaries, i, binary)
		if (!json_object_get(binary, "changes"))
			compare_binary(NULL, binary);
	json_array_foreach(unpaired, i, binary)
		if (json_array_size(json_object_get(binary, "dead")))
			json_array_append(missing, json_object_get(binary, "path"));
	json_put(report, "missing", missing);
}
