#include "analysis/check/sampling.h"

#include "analysis/density/overlap.h"
#include "common/base/text/quantity.h"

/* A window does not record its host's size, so these are bounds for any host. */
#define MAX_CPUS 8192
#define MAX_FREQUENCY_HZ 1000000
#define MAX_BRANCHES_PER_SAMPLE 1024

#define LOST_WARNING_PERCENT 5
#define THROTTLED_WARNING_PERCENT 1
#define UNATTRIBUTED_WARNING_PERCENT 10
/* What the usual stack of 32 branches gives. */
#define RANGES_PER_SAMPLE 31

static bool check_window(const struct sampled_window *window, struct findings *findings)
{
	/* The extra second is for the burst with which the kernel looks for the period that gives a frequency. */
	const double seconds = ((double)window->end_ns - (double)window->start_ns) / NS_PER_SECOND + 1;
	const uint64_t frequency_hz = window->frequency_hz ? window->frequency_hz : MAX_FREQUENCY_HZ;
	const double most = seconds * (double)frequency_hz * MAX_CPUS;
	const bool in_samples = (double)window->samples > most;

	if (!in_samples && (double)window->branches <= most * MAX_BRANCHES_PER_SAMPLE)
		return true;
	finding_set_evidence(findings_add(findings, FINDING_IMPOSSIBLE_RATE, SEVERITY_ERROR,
					  "there are more counts than the time sampled can explain"),
			     "%s %s from %s to %s, more than %d CPUs give at %s Hz",
			     format_count(in_samples ? window->samples : window->branches).text,
			     in_samples ? "samples" : "branches", format_time(window->start_ns).text,
			     format_time(window->end_ns).text, MAX_CPUS, format_count(frequency_hz).text);
	return false;
}

void check_rate(const struct sampled_windows *windows, struct findings *findings)
{
	size_t untimed = 0;
	bool possible = true;

	vec_each(window, windows) {
		if (window->end_ns <= window->start_ns)
			untimed++;
		else if (possible)
			possible = check_window(window, findings);
	}
	if (untimed)
		finding_set_evidence(findings_add(findings, FINDING_NOT_CHECKED, SEVERITY_NOTE,
						  "the counts were not checked against the time sampled"),
				     "%zu of %zu recordings and windows do not say how long they took", untimed,
				     windows->count);
}

static double percent_of(uint64_t part, uint64_t whole)
{
	return 100 * (double)part / (double)MAX(whole, 1);
}

void check_losses(const struct losses *losses, struct findings *findings)
{
	const uint64_t gone = count_add(losses->lost, losses->dropped);
	const double percent = percent_of(gone, count_add(gone, losses->kept));

	if (percent >= LOST_WARNING_PERCENT)
		finding_set_evidence(
			findings_add(findings, FINDING_LOST_SAMPLES, SEVERITY_WARNING,
				     "%.3g%% of the samples were lost, so busy moments count too little", percent),
			"the kernel lost %s, profd dropped %s, and %s arrived", format_count(losses->lost).text,
			format_count(losses->dropped).text, format_count(losses->kept).text);
	if (percent_of(losses->throttled, losses->kept) >= THROTTLED_WARNING_PERCENT)
		finding_set_evidence(findings_add(findings, FINDING_THROTTLED, SEVERITY_WARNING,
						  "the kernel often paused sampling, so busy moments count too little"),
				     "%s pauses against %s samples", format_count(losses->throttled).text,
				     format_count(losses->kept).text);
}

void check_attribution(uint64_t samples, uint64_t anonymous, uint64_t unmapped, struct findings *findings)
{
	const double percent = percent_of(count_add(anonymous, unmapped), samples);

	if (percent >= UNATTRIBUTED_WARNING_PERCENT)
		finding_set_evidence(findings_add(findings, FINDING_UNATTRIBUTED_SAMPLES, SEVERITY_WARNING,
						  "%.3g%% of the samples belong to no binary", percent),
				     "of %s samples, %s are in anonymous or JIT code and %s in no known mapping",
				     format_count(samples).text, format_count(anonymous).text,
				     format_count(unmapped).text);
}

void check_amount(uint64_t samples, uint64_t ranges, struct findings *findings)
{
	if (MAX(samples, ranges / RANGES_PER_SAMPLE) < ENOUGH_SAMPLES)
		finding_set_evidence(findings_add(findings, FINDING_FEW_SAMPLES, SEVERITY_WARNING,
						  "there are too few samples to tell warm code from cold"),
				     "%s samples and %s ranges, where %s samples or %s ranges are the least",
				     format_count(samples).text, format_count(ranges).text,
				     format_count(ENOUGH_SAMPLES).text,
				     format_count((uint64_t)ENOUGH_SAMPLES * RANGES_PER_SAMPLE).text);
}

void check_overlap(const char *binary, const struct profile *profile, struct findings *findings)
{
	vec_each(finding, findings)
		if (finding->id == FINDING_FEW_SAMPLES)
			return;
	if (profile_best_kind(profile) != COUNT_IP)
		return;

	CLEANUP(freep) char *shortage = sample_overlap_shortage(&profile->kinds[COUNT_IP]);

	if (!shortage)
		return;

	struct finding *finding = findings_add(findings, FINDING_FEW_SAMPLES, SEVERITY_WARNING,
					       "the profile is too thin to optimize with");

	finding->binary = xstrdup(binary);
	finding_set_evidence(finding, "%s", shortage);
}
