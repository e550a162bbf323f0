#include "collector/live/pmu/event_name.h"

#include <ctype.h>
#include <dlfcn.h>
/* First, or libpfm4 supplies a clashing copy of it. */
#include <linux/perf_event.h>

#include <perfmon/pfmlib_perf_event.h>

#include "common/base/text/text.h"

#define EXAMPLES "cycles, instructions, branch-misses, cache-misses, cpu-clock and page-faults"

/* clang-format off */
#define PFM_FUNCTIONS(X) \
	X(initialize) X(get_os_event_encoding) X(get_pmu_info) X(get_event_next) X(get_event_info) X(strerror)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(pfm_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
	PFM_FUNCTIONS(DECLARE)
} pfm;

/* Relocating its tables takes a millisecond and megabytes, which only those who name an event should pay. */
static int load_pfm(struct error *err)
{
	void *library = dlopen("libpfm.so.4", RTLD_NOW);

	if (!library)
		return error_set(err, -ELIBACC, "cannot load libpfm4 (%s); install it, or leave out --event",
				 dlerror());
#define LOAD(name)                                                                                                     \
	pfm.name = dlsym(library, "pfm_" #name);                                                                       \
	if (!pfm.name)                                                                                                 \
		return error_set(err, -ELIBBAD,                                                                        \
				 "libpfm4 lacks pfm_" #name "; install a newer one, or leave out --event");
	PFM_FUNCTIONS(LOAD)
	return 0;
}

/* Returns the event's index in libpfm4, or its negative error. `levels` applies if the name has no :u or :k. */
static int encode(const char *name, int levels, struct perf_event_attr *attr)
{
	pfm_perf_encode_arg_t argument = { .attr = attr, .size = sizeof(argument) };

	*attr = (struct perf_event_attr){ 0 };

	int r = pfm.get_os_event_encoding(name, levels, PFM_OS_PERF_EVENT_EXT, &argument);
	return r == PFM_SUCCESS ? argument.idx : r;
}

/* perf writes "cycles:upp" where libpfm4 wants "cycles:u:precise=2". */
static char *expand_modifiers(const char *name)
{
	const char *letters = strrchr(name, ':');
	int precise = 0;

	if (!letters || !letters[1] || letters[1 + strspn(letters + 1, "ukp")])
		return xstrdup(name);
	for (const char *at = letters; *at; at++)
		precise += *at == 'p';

	CLEANUP(freep) char *level = precise ? xasprintf(":precise=%d", precise) : xstrdup("");
	return xasprintf("%.*s%s%s%s", (int)(letters - name), name, strchr(letters, 'u') ? ":u" : "",
			 strchr(letters, 'k') ? ":k" : "", level);
}

static char *lower_case(const char *text, size_t length)
{
	char *copy = xstrndup(text, length);

	for (char *at = copy; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return copy;
}

/* The closest event of this machine, or NULL. libpfm4 ignores case. */
static char *closest_event(const char *name)
{
	CLEANUP(freep) char *typed = lower_case(name, strcspn(name, ":"));
	struct suggestion suggestion = { .typed = typed };
	char *best = NULL;

	for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; pmu++) {
		pfm_pmu_info_t table = { .size = sizeof(table) };

		if (pfm.get_pmu_info(pmu, &table) != PFM_SUCCESS || !table.is_present)
			continue;
		for (int index = table.first_event; index != -1; index = pfm.get_event_next(index)) {
			pfm_event_info_t event = { .size = sizeof(event) };

			if (pfm.get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
				continue;

			CLEANUP(freep) char *word = lower_case(event.name, strlen(event.name));
			suggestion_offer(&suggestion, word);
			if (suggestion.best == word) {
				free(best);
				best = TAKE(word);
			}
		}
	}
	return best;
}

static int refuse_name(const char *name, int pfm_error, struct error *err)
{
	if (pfm_error != PFM_ERR_NOTFOUND)
		return error_set(err, -EUSAGE,
				 "cannot use the event \"%s\": %s; write EVENT[:UNIT_MASK][:MODIFIER], with modifiers "
				 "such as :u (user space), :k (kernel) and :p to :ppp (precise)",
				 name, pfm.strerror(pfm_error));

	CLEANUP(freep) char *closest = closest_event(name);
	if (closest)
		return error_set(err, -EUSAGE, "unknown event \"%s\"; did you mean %s?", name, closest);
	return error_set(err, -EUSAGE,
			 "unknown event \"%s\"; common ones are " EXAMPLES
			 ", and libpfm4's names for this CPU and raw codes such as r00c0 work too",
			 name);
}

static bool is_model_specific(int index)
{
	pfm_event_info_t event = { .size = sizeof(event) };

	return pfm.get_event_info(index, PFM_OS_NONE, &event) == PFM_SUCCESS && event.pmu != PFM_PMU_PERF_EVENT &&
	       event.pmu != PFM_PMU_PERF_EVENT_RAW;
}

int event_name_resolve(const char *name, struct event_spec *ret, struct error *err)
{
	struct perf_event_attr attr, user_by_default;

	if (strlen(name) >= sizeof(ret->name))
		return error_set(err, -EUSAGE, "an event name has at most %zu bytes", sizeof(ret->name) - 1);
	/* libpfm4 would take the first of a list and ignore the rest. */
	if (strchr(name, ','))
		return error_set(err, -EUSAGE, "\"%s\" is a list of events; name one", name);
	if (load_pfm(err) < 0)
		return err->code;

	int r = pfm.initialize();
	if (r != PFM_SUCCESS)
		return error_set(err, -ENOTSUP, "cannot look up events: libpfm4 says \"%s\"; leave out --event",
				 pfm.strerror(r));

	CLEANUP(freep) char *expanded = expand_modifiers(name);
	int index = encode(expanded, PFM_PLM0 | PFM_PLM3, &attr);
	if (index < 0)
		return refuse_name(name, index, err);
	if (attr.sample_period || attr.pinned || attr.exclusive)
		return error_set(err, -EUSAGE,
				 "cannot use the event \"%s\": period, freq, pinned and excl are not supported; "
				 "set the rate with --frequency",
				 name);

	*ret = (struct event_spec){
		.type = attr.type,
		.config = attr.config,
		.config1 = attr.config1,
		.config2 = attr.config2,
		.precise_ip = attr.precise_ip,
		.exclude_user = attr.exclude_user,
		.exclude_kernel = attr.exclude_kernel,
		.needs_kernel = encode(expanded, PFM_PLM3, &user_by_default) >= 0 && !user_by_default.exclude_kernel,
		.model_specific = is_model_specific(index),
	};
	snprintf(ret->name, sizeof(ret->name), "%s", name);
	return 0;
}
