#include "daemon/config.h"

#include <inttypes.h>
#include <strings.h>

#include "common/base/debug_search.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/text/typed_list.h"
#include "common/base/wire/wire.h"
#include "daemon/ini_file.h"

enum type {
	TEXT,
	CHOICE,
	NUMBER,
	SIZE,
	DURATION,
	SHARE, /* in millionths */
	PIDS,
	WORDS
};

struct setting {
	const char *section, *key, *flag;
	enum type type;
	size_t offset;
	const char *fallback;
	uint64_t min, max;
	const char *const *choices; /* the name of each value up to `max` */
	bool fixed;		    /* a reload does not change it; nor any in [server] or [watch] */
};

static const char *const branch_policies[] = { [BRANCHES_OFF] = "off", [BRANCHES_AUTO] = "auto", [BRANCHES_ON] = "on" };
static const char *const stack_policies[] = { [STACKS_OFF] = "off", [STACKS_AUTO] = "auto", [STACKS_ALL] = "all" };
static const char *const no_or_yes[] = { "no", "yes" };

#define AT(field) offsetof(struct config, field)

static const struct setting settings[] = {
	{ "sampling", "enabled", "sampling", CHOICE, AT(sampling.enabled), "yes", 0, 1, no_or_yes, .fixed = true },
	{ "sampling", "event", "event", TEXT, AT(sampling.event), .fixed = true },
	{ "sampling", "frequency", "frequency", NUMBER, AT(sampling.frequency_hz), "99", 1, 100000 },
	{ "sampling", "cpu_budget", "cpu-budget", SHARE, AT(sampling.cpu_budget_ppm), "1%" },
	{ "sampling", "branches", "branches", CHOICE, AT(sampling.branches), "auto", 0, BRANCHES_ON, branch_policies,
	  .fixed = true },
	{ "sampling", "stacks", "stacks", CHOICE, AT(sampling.stacks), "auto", 0, STACKS_ALL, stack_policies,
	  .fixed = true },
	{ "sampling", "pid", "pid", PIDS, AT(sampling.pids), .fixed = true },
	{ "sampling", "cgroup", "cgroup", WORDS, AT(sampling.cgroups), .fixed = true },
	{ "sampling", "ring_size", NULL, SIZE, AT(sampling.ring_bytes), "0", 0, GIB, .fixed = true },
	{ "filter", "include_units", NULL, WORDS, AT(filter.include.units) },
	{ "filter", "include_cgroups", NULL, WORDS, AT(filter.include.cgroups) },
	{ "filter", "include_binaries", NULL, WORDS, AT(filter.include.binaries) },
	{ "filter", "exclude_units", NULL, WORDS, AT(filter.exclude.units) },
	{ "filter", "exclude_cgroups", NULL, WORDS, AT(filter.exclude.cgroups) },
	{ "filter", "exclude_binaries", NULL, WORDS, AT(filter.exclude.binaries) },
	{ "storage", "database", "db", TEXT, AT(database), "/var/lib/profd/profd.db", .fixed = true },
	{ "storage", "flush_interval", "flush-interval", DURATION, AT(flush_interval_ns), "10s", 50 * NS_PER_MS,
	  3600 * NS_PER_SECOND },
	{ "storage", "retention", NULL, DURATION, AT(retention_ns), "30d", NS_PER_DAY, 3650 * NS_PER_DAY },
	{ "storage", "max_size", NULL, SIZE, AT(max_bytes), "1G", 16 * MIB, COUNT_MAX },
	{ "storage", "cache_size", NULL, SIZE, AT(cache_bytes), "256M", 0, COUNT_MAX, .fixed = true },
	{ "storage", "host_id", "host-id", TEXT, AT(host_id), .fixed = true },
	{ "storage", "host_name", "host-name", TEXT, AT(host_name), .fixed = true },
	{ "analysis", "interval", "analysis-interval", DURATION, AT(analysis_interval_ns), "5m", 100 * NS_PER_MS,
	  30 * NS_PER_DAY },
	{ "watch", "paths", NULL, WORDS, AT(watch.paths) },
	{ "watch", "line_paths", NULL, WORDS, AT(watch.line_paths) },
	{ "watch", "units", NULL, WORDS, AT(watch.units) },
	{ "watch", "cgroups", NULL, WORDS, AT(watch.cgroups) },
	{ "watch", "containers", NULL, WORDS, AT(watch.containers) },
	{ "watch", "images", NULL, WORDS, AT(watch.images) },
	{ "watch", "memory", NULL, SIZE, AT(watch.memory_bytes), "512M", 1, COUNT_MAX },
	{ "watch", "exec_rate", NULL, NUMBER, AT(watch.exec_rate), "20000", 1, 1000000000 },
	{ "watch", "trap_rate", NULL, NUMBER, AT(watch.trap_rate), "20000", 1, 1000000000 },
	{ "watch", "start_cost", NULL, DURATION, AT(watch.start_cost_ns), "2ms", NS_PER_MS, NS_PER_DAY },
	{ "watch", "hold", NULL, DURATION, AT(watch.hold_ns), "5s", NS_PER_MS, 60 * NS_PER_SECOND },
	{ "watch", "retry", NULL, DURATION, AT(watch.retry_ns), "1m", 100 * NS_PER_MS, NS_PER_DAY },
	{ "watch", "start_up", NULL, DURATION, AT(watch.start_up_ns), "1m", 100 * NS_PER_MS, NS_PER_DAY },
	{ "watch", "rearm_interval", NULL, DURATION, AT(watch.rearm_interval_ns), "1d", NS_PER_SECOND,
	  3650 * NS_PER_DAY },
	{ "watch", "slice_time", NULL, DURATION, AT(watch.slice_time_ns), "8d", NS_PER_SECOND, 3650 * NS_PER_DAY },
	{ "watch", "unprotected", NULL, CHOICE, AT(watch.unprotected), "no", 0, 1, no_or_yes },
	{ "symbols", "debug_directories", NULL, WORDS, AT(debug_directories), DEFAULT_DEBUG_DIRECTORY },
	{ "server", "socket", "socket", TEXT, AT(socket), DEFAULT_SOCKET },
	{ "server", "group", NULL, TEXT, AT(group), "profd" },
	{ "server", "worker_timeout", NULL, DURATION, AT(worker_timeout_ns), "2m", 100 * NS_PER_MS, NS_PER_DAY },
	{ "server", "worker_memory", NULL, SIZE, AT(worker_memory_bytes), "4G", 16 * MIB, COUNT_MAX },
};

/* One layer of settings. A list that it names replaces that of the layer below. */
struct layer {
	struct config *config;
	bool seen[ARRAY_SIZE(settings)];
};

static void *field_of(const struct config *config, const struct setting *setting)
{
	return (char *)config + setting->offset;
}

static void setting_clear(const struct setting *setting, void *field)
{
	if (setting->type == TEXT)
		free(TAKE(*(char **)field));
	else if (setting->type == PIDS)
		id_list_clear(field);
	else if (setting->type == WORDS)
		strings_clear(field);
}

/* Only a shell or another tool would give these a meaning, and as a name they would match nothing. */
static int check_plain(const char *text, struct error *err)
{
	if (*text == '~' || *text == '$' || strstr(text, "/$"))
		return error_set(err, -EUSAGE, "'%s' needs a shell to expand it; write it out", text);
	return 0;
}

static int add_words(const struct setting *setting, void *field, const char *text, struct error *err)
{
	CLEANUP(strings_clear) struct strings words = { 0 };
	uint64_t pid;

	/* Reports give these names to code that has no file, so they are no lists. */
	if (streq(text, "[kernel]") || streq(text, "[vdso]") || streq(text, "[anon]"))
		vec_push(&words, xstrdup(text));
	else if (typed_list_split(text, &words, err) < 0)
		return err->code;
	vec_each(word, &words) {
		if (setting->type == PIDS ? parse_number(*word, 1, INT32_MAX, &pid, err) < 0
					  : check_plain(*word, err) < 0)
			return err->code;
		if (**word == '!' || **word == '^' || ends_with(*word, "$"))
			return error_set(err, -EUSAGE,
					 "'%s' is not a glob, which has *, ? and [a-z] but no negation or anchors",
					 *word);
		if (setting->type == PIDS)
			vec_push((struct id_list *)field, (int32_t)pid);
		else
			vec_push((struct strings *)field, TAKE(*word));
	}
	return 0;
}

static struct label format_quantity(const struct setting *setting, uint64_t value)
{
	struct label label;

	if (setting->type == SHARE && !value)
		snprintf(label.text, sizeof(label.text), "off");
	else if (setting->type == SHARE)
		snprintf(label.text, sizeof(label.text), "%g%%", (double)value / 1e4);
	else if (setting->type == DURATION && value % NS_PER_SECOND)
		snprintf(label.text, sizeof(label.text), "%" PRIu64 "ms", value / NS_PER_MS);
	else if (setting->type == DURATION && value && value % NS_PER_DAY == 0)
		snprintf(label.text, sizeof(label.text), "%" PRIu64 "d", value / NS_PER_DAY);
	else if (setting->type == DURATION)
		snprintf(label.text, sizeof(label.text), "%" PRIu64 "s", value / NS_PER_SECOND);
	else if (setting->type == SIZE && value && value % MIB == 0)
		snprintf(label.text, sizeof(label.text), "%" PRIu64 "M", value / MIB);
	else
		snprintf(label.text, sizeof(label.text), "%" PRIu64, value);
	return label;
}

static int set_quantity(const struct setting *setting, uint64_t *field, const char *text, struct error *err)
{
	uint64_t value = 0;
	int r = setting->type == NUMBER ? parse_count(text, setting->min, setting->max, &value, err)
		: setting->type == SIZE ? parse_size(text, &value, err)
					: parse_duration(text, (int64_t *)&value, err);

	if (r < 0)
		return r;
	if (value < setting->min || value > setting->max)
		return error_set(err, -EUSAGE, "'%s' is out of range: it must be at %s %s", text,
				 value < setting->min ? "least" : "most",
				 format_quantity(setting, value < setting->min ? setting->min : setting->max).text);
	*field = value;
	return 0;
}

/* The one word for a switch's position, else the text itself. */
static const char *switch_word(const char *text, const char *on, const char *off)
{
	static const char *const pairs[][2] = { { "on", "off" }, { "yes", "no" }, { "true", "false" }, { "1", "0" } };

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		if (strcasecmp(text, pairs[i][0]) == 0)
			return on;
		if (strcasecmp(text, pairs[i][1]) == 0)
			return off;
	}
	return text;
}

static int set_share(uint64_t *field, const char *text, struct error *err)
{
	uint64_t ppm;

	if (parse_percent(switch_word(text, text, "0%"), &ppm, err) < 0)
		return err->code;
	if (ppm > 1000000 || (ppm && ppm < 10))
		return error_set(err, -EUSAGE, "'%s' is out of range: it must be from 0.001%% to 100%%, or off", text);
	*field = ppm;
	return 0;
}

static int set_choice(const struct setting *setting, unsigned *field, const char *text, struct error *err)
{
	for (unsigned i = 0; i <= setting->max; i++) {
		if (strcasecmp(switch_word(text, "on", "off"), switch_word(setting->choices[i], "on", "off")) == 0) {
			*field = i;
			return 0;
		}
	}

	CLEANUP(freep) char *names = text_choices(setting->choices, setting->max + 1);
	return error_set(err, -EUSAGE, "'%s' is not a choice: use %s", text, names);
}

static bool is_list(const struct setting *setting)
{
	return setting->type == PIDS || setting->type == WORDS;
}

static int apply(struct layer *layer, const struct setting *setting, const char *text, bool from_flag,
		 struct error *err)
{
	void *field = field_of(layer->config, setting);
	bool list = is_list(setting), *seen = &layer->seen[setting - settings];

	if (*seen && !list && !from_flag)
		return error_set(err, -EUSAGE, "it is set twice; keep one");
	if (!*seen || !list)
		setting_clear(setting, field);
	*seen = true;
	/* A flag holds one path, spaces and all. */
	if (from_flag && setting->type == WORDS) {
		vec_push((struct strings *)field, xstrdup(text));
		return 0;
	}
	if (list)
		return add_words(setting, field, text, err);
	if (setting->type == CHOICE)
		return set_choice(setting, field, text, err);
	if (setting->type == SHARE)
		return set_share(field, text, err);
	if (setting->type != TEXT)
		return set_quantity(setting, field, text, err);
	if (!*text && setting->fallback)
		return error_set(err, -EUSAGE, "the value is missing; leave the line out for %s", setting->fallback);
	*(char **)field = *text ? xstrdup(text) : NULL;
	return 0;
}

/* A key that follows the value, with its '=', or NULL. */
static const char *second_key(const char *value)
{
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++) {
		for (const char *at = value; (at = strstr(at, setting->key)); at++) {
			const char *after = at + strlen(setting->key);

			if ((at == value || strchr(" \t,;", at[-1])) && after[strspn(after, " \t")] == '=')
				return setting->key;
		}
	}
	return NULL;
}

/* In "a ; b", "a ; b ; c" or "a ; b, c", no part after a semicolon has a second word, as a remark would. */
static bool could_be_items(const char *comment)
{
	CLEANUP(freep) char *copy = xstrndup(comment, strcspn(comment, "#"));
	bool any = false;

	for (char *rest = copy; rest;) {
		CLEANUP(freep) char *part = text_trimmed(strsep(&rest, ";,"));

		if (strpbrk(part, " \t"))
			return false;
		any |= *part != '\0';
	}
	return any;
}

/* These have a documented meaning, which the one who typed them may not have had in mind. */
static void warn_if_doubtful(const struct setting *setting, const char *value)
{
	uint64_t bytes;

	if (setting->type == SIZE && parse_number(value, MAX(setting->min, 1), 4 * KIB - 1, &bytes, NULL) == 0)
		log_line("warning: %s = %s is in bytes; write %sK or %sM if you meant that", setting->key, value, value,
			 value);
	if (ends_with(setting->key, "_binaries") && *value && strchr("\"'", *value) && value[1] != '/' &&
	    strchr(value + 1, *value) == value + strlen(value) - 1 && strchr(value, ' ') && !strpbrk(value, ",;|"))
		log_line("warning: %s = %s is a list of several names; write [%s] for one name with a space",
			 setting->key, value, value);
}

static int apply_value(struct layer *layer, const struct setting *setting, const struct ini_setting *line,
		       struct error *err)
{
	const char *value = line->value;
	size_t length = strlen(value);

	if (second_key(value))
		return error_set(err, -EUSAGE, "'%s' needs a line of its own", second_key(value));
	if (is_list(setting) && *value && could_be_items(line->after_semicolon))
		return error_set(err, -EUSAGE,
				 "';%s' could be a comment or more of the list; write '#' or a comma for the ';'",
				 line->after_semicolon);
	warn_if_doubtful(setting, value);
	if (is_list(setting))
		return apply(layer, setting, value, false, err);

	/* The habit of ending a line with one of these comes from other languages. */
	length -= length && strchr(";,", value[length - 1]);

	bool quoted =
		length >= 2 && strchr("\"'", *value) && memchr(value + 1, *value, length - 1) == value + length - 1;
	CLEANUP(freep) char *bare = quoted ? xstrndup(value + 1, length - 2) : xstrndup(value, length);

	if (!quoted && strpbrk(bare, "\"'"))
		return error_set(err, -EUSAGE, "quotes may stand only around a whole value");
	return check_plain(bare, err) < 0 ? err->code : apply(layer, setting, bare, false, err);
}

static int apply_line(void *context, const struct ini_setting *line, struct error *err)
{
	const char *section = line->section, *key = line->key;
	struct suggestion suggestion = { .typed = key };
	const struct setting *meant = NULL;
	bool known_section = false;

	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++) {
		if (streq(setting->section, section) && streq(setting->key, key))
			return apply_value(context, setting, line, err) < 0 ? error_prefix(err, "%s", key) : 0;

		const char *best = suggestion.best;
		known_section |= streq(setting->section, section);
		suggestion_offer(&suggestion, setting->key);
		if (setting->flag)
			suggestion_offer(&suggestion, setting->flag);
		if (suggestion.best != best)
			meant = setting;
	}
	if (meant)
		return error_set(err, -EUSAGE, "%s '%s' in [%s]; did you mean '%s' in [%s]?",
				 known_section ? "unknown key" : "no known section holds", key, section, meant->key,
				 meant->section);
	if (!known_section)
		return error_set(err, -EUSAGE, "unknown section [%s]; `man profd.conf` lists the sections", section);
	return error_set(err, -EUSAGE, "unknown key '%s' in [%s]; `man profd.conf` lists the keys", key, section);
}

static int apply_flags(struct config *config, const struct options *flags, struct error *err)
{
	struct layer layer = { config };

	/* A target on the command line replaces the file's, whichever kind that is. */
	if (options_get(flags, "pid") || options_get(flags, "cgroup")) {
		id_list_clear(&config->sampling.pids);
		strings_clear(&config->sampling.cgroups);
	}
	vec_each(given, &flags->given)
		for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++)
			if (setting->flag && streq(setting->flag, given->name) &&
			    apply(&layer, setting, given->value, true, err) < 0)
				return error_prefix(err, "--%s", given->name);
	return 0;
}

static int check_absolute(const struct strings *paths, const char *key, struct error *err)
{
	vec_each(path, paths)
		if (**path != '/')
			return error_set(err, -EUSAGE, "'%s' in [watch] %s is relative; give the whole path", *path,
					 key);
	return 0;
}

int config_load(struct config *config, const char *path, const struct options *flags, struct error *err)
{
	struct layer defaults = { config }, file = { config };

	*config = (struct config){ path, flags };
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++)
		if (setting->fallback && apply(&defaults, setting, setting->fallback, false, err) < 0)
			return err->code;
	if ((path && ini_file_read(path, apply_line, &file, err) < 0) || apply_flags(config, flags, err) < 0)
		return err->code;
	if (config->sampling.pids.count && config->sampling.cgroups.count)
		return error_set(err, -EUSAGE, "sample either PIDs or cgroups: a process in both would count twice");
	if (filter_check(&config->filter, err) < 0)
		return err->code;
	return check_absolute(&config->watch.paths, "paths", err)
		       ?: check_absolute(&config->watch.line_paths, "line_paths", err);
}

void config_clear(struct config *config)
{
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++)
		setting_clear(setting, field_of(config, setting));
}

static void print_word(FILE *out, const char *word)
{
	CLEANUP(freep) char *inert = text_inert(word);

	fprintf(out, "%s%s", *inert ? " " : "", inert);
}

static void print_value(FILE *out, const struct config *config, const struct setting *setting)
{
	const void *field = field_of(config, setting);

	if (setting->type == TEXT) {
		const char *text = *(char *const *)field ?: "";
		const char *quote = strchr(text, '"') ? "'" : strpbrk(text, "';,") ? "\"" : "";
		CLEANUP(freep) char *quoted = xasprintf("%s%s%s", quote, text, quote);

		print_word(out, quoted);
	} else if (setting->type == CHOICE) {
		print_word(out, setting->choices[*(const unsigned *)field]);
	} else if (setting->type == WORDS) {
		CLEANUP(freep) char *list = typed_list_join(field);

		print_word(out, list);
	} else if (setting->type == PIDS) {
		vec_each(pid, (const struct id_list *)field)
			fprintf(out, " %d", *pid);
	} else {
		print_word(out, format_quantity(setting, *(const uint64_t *)field).text);
	}
}

void config_print(const struct config *config, FILE *out)
{
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++) {
		if (setting == settings || !streq(setting->section, setting[-1].section))
			fprintf(out, "%s[%s]\n", setting == settings ? "" : "\n", setting->section);
		fprintf(out, "%s =", setting->key);
		print_value(out, config, setting);
		fputc('\n', out);
	}
}

static char *value_text(const struct config *config, const struct setting *setting)
{
	char *text;
	size_t size;
	FILE *out = text_stream_open(&text, &size);

	print_value(out, config, setting);
	text_stream_close(out);
	return text;
}

void config_log_deferred(const struct config *old, const struct config *new)
{
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++) {
		CLEANUP(freep) char *before = value_text(old, setting), *after = value_text(new, setting);

		if (!streq(before, after) &&
		    (setting->fixed || streq(setting->section, "server") || streq(setting->section, "watch")))
			log_line("the new '%s' in [%s] takes effect at the next restart", setting->key,
				 setting->section);
	}
}

struct strings config_filter_rules(const struct config *config)
{
	struct strings rules = { 0 };

	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++)
		if (streq(setting->section, "filter"))
			vec_each(glob, (const struct strings *)field_of(config, setting))
				vec_push(&rules, xasprintf("%s = %s", setting->key, *glob));
	return rules;
}
