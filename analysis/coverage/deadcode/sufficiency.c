#include "analysis/coverage/deadcode/sufficiency.h"

#include "common/base/text/quantity.h"

struct findings {
	size_t states[COVERAGE_STATES];
	bool dead, lost, machine_code;
	int64_t longest_pending_ns;	  /* of those that are not yet watched for long enough, or 0 */
	const struct source_use *awaited; /* of one that is dead here, in a program that cannot tell yet */
};

/* Helpers such as __popcountdi2 are linked in without debug information, however the program is built. */
static bool is_of_toolchain(const struct survey *survey, const struct verdict *verdict)
{
	return survey->has_dwarf && !verdict->function->file &&
	       starts_with(survey_string(survey, verdict->function->name), "__");
}

static struct findings gather_findings(const struct coverage *coverage, const struct source_use *uses,
				       int64_t min_watched_ns)
{
	struct findings found = { 0 };

	vec_each(verdict, &coverage->verdicts) {
		const struct source_use *use = &uses[verdict - coverage->verdicts.items];

		found.states[verdict->state]++;
		found.lost |= verdict->probe_lost && verdict->state == COVERAGE_UNWATCHABLE;
		found.machine_code |= verdict->machine_code_only && verdict_has_source(verdict) &&
				      !is_of_toolchain(coverage->survey, verdict);
		if (verdict->state == COVERAGE_NEVER_ENTERED && !verdict_is_idle(verdict, min_watched_ns))
			found.longest_pending_ns = MAX(found.longest_pending_ns, verdict->watched_ns);
		if (!verdict_is_dead(verdict, min_watched_ns))
			continue;
		found.dead |= !use->kind;
		if (use->kind == USE_UNJUDGED && (!found.awaited || use->watched_ns > found.awaited->watched_ns))
			found.awaited = use;
	}
	return found;
}

static struct sufficiency status_new(enum sufficiency_status status, int64_t remaining_ns, char *message)
{
	return (struct sufficiency){ status, MAX(remaining_ns, 0), message };
}

static struct sufficiency describe_no_time(const struct grounds *grounds, int64_t needed_ns)
{
	CLEANUP(freep)
	char *then = needed_ns ? xasprintf(", then let it run for %s", format_duration(needed_ns).text) : xstrdup("");

	if (!grounds->watched && !grounds->instrumented)
		return status_new(STATUS_NOT_WATCHED, needed_ns,
				  xasprintf("It was not watched, and samples cannot show that code is dead. Run "
					    "`profctl watch` on it and restart it%s.",
					    then));
	if (grounds->restart && (grounds->lost_time || !grounds->awaits_start))
		return status_new(grounds->awaits_start ? STATUS_NO_START : STATUS_BLIND, needed_ns,
				  xasprintf("No watched time counts. %s", grounds->restart));
	if (!grounds->watched)
		return status_new(STATUS_INCOMPLETE, 0,
				  xstrdup("Its profiles show only what ran. Import cold coverage of that time with "
					  "--followed-recipe and --ran-for."));
	return status_new(
		STATUS_NO_START, needed_ns,
		xasprintf("No process has been watched from its start. Start or restart the program%s.", then));
}

static struct sufficiency describe_too_little(const struct grounds *grounds, int64_t watched_ns, int64_t needed_ns)
{
	return status_new(grounds->lost_time ? STATUS_BLIND : STATUS_TOO_SHORT, needed_ns - watched_ns,
			  xasprintf("It has been watched for %s of the %s needed. Let it run for another %s, or "
				    "lower --min-watched.%s%s",
				    format_duration(watched_ns).text, format_duration(needed_ns).text,
				    format_duration(needed_ns - watched_ns).text, grounds->lost_time ? " " : "",
				    grounds->lost_time ? grounds->restart : ""));
}

/* An empty list means "no dead code" only if every function that could be judged was, for long enough. */
struct sufficiency sufficiency_of(const struct coverage *coverage, const struct source_use *uses,
				  int64_t min_watched_ns)
{
	const struct grounds *grounds = &coverage->grounds;
	struct findings found = gather_findings(coverage, uses, min_watched_ns);
	int64_t watched_ns = found.longest_pending_ns ?: grounds->time.calendar_ns;

	if (found.dead)
		return status_new(STATUS_SUFFICIENT, 0, NULL);
	if (!watched_ns || (!grounds->watched && !grounds->instrumented))
		return describe_no_time(grounds, min_watched_ns);
	if (watched_ns < min_watched_ns)
		return describe_too_little(grounds, watched_ns, min_watched_ns);
	if (!found.states[COVERAGE_EXECUTED] && !found.states[COVERAGE_UNSEEN] && !found.lost && found.machine_code &&
	    !grounds->unreadable)
		return status_new(STATUS_NO_DEBUG_INFO, 0,
				  xstrdup("None of its code has run. To list its functions, give `profctl symbols` the "
					  "unstripped file, or the binary and its debug file."));
	if (found.states[COVERAGE_UNSEEN] || !found.states[COVERAGE_EXECUTED] || found.lost ||
	    (!found.machine_code && found.states[COVERAGE_UNWATCHABLE] > MAX(coverage->verdicts.count / 2, 16)))
		return status_new(STATUS_INCOMPLETE, 0,
				  xstrdup("The functions that were not seen to run could not be watched. "
					  "`profctl coverage` gives the reason for each."));
	if (found.awaited)
		return status_new(STATUS_TOO_SHORT, min_watched_ns - found.awaited->watched_ns,
				  xasprintf("What was never entered is also part of %s, which has not been watched for "
					    "long enough. `profctl deadcode --binary` on that says what it needs.",
					    found.awaited->program));
	if (found.machine_code)
		return status_new(
			STATUS_NO_DEBUG_INFO, 0,
			xstrdup(grounds->unreadable
					?: "Some machine code was never entered, but without debug "
					   "information its source may have run inlined. Give `profctl symbols` the "
					   "unstripped file, or the binary and its debug file."));
	return status_new(STATUS_SUFFICIENT, 0, NULL);
}

const char *sufficiency_name(enum sufficiency_status status)
{
	static const char *const names[] = {
		[STATUS_SUFFICIENT] = "sufficient",	  [STATUS_NOT_WATCHED] = "not-watched",
		[STATUS_NO_START] = "no-start",		  [STATUS_BLIND] = "blind",
		[STATUS_TOO_SHORT] = "too-short",	  [STATUS_INCOMPLETE] = "incomplete",
		[STATUS_NO_DEBUG_INFO] = "no-debug-info",
	};

	return names[status];
}
