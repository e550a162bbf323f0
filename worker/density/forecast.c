#include "worker/density/forecast.h"

#include <math.h>

#include "collector/live/sampler/burst.h"
#include "common/base/text/quantity.h"

/* A boost is suggested to end the wait in about this time, at a rate whose cost stays small. */
#define BOOST_AIM_SECONDS 600
#define BOOST_MIN_GAIN 4
#define BOOST_MAX_HZ 4999
#define BOOST_MAX_SECONDS 3600
#define BOOST_MARGIN 1.25

/* What "recent" means: the first of these in which the sampling rate did not change. */
static const int64_t recent_spans_s[] = { 900, 300, 60, 10 };

struct recent {
	double counts, seconds;
	uint64_t frequency_hz; /* 0 if mixed or unknown */
	bool throughout;       /* its ranges are not from bursts */
};

/* How the daemon's counts of one kind follow its sampling rate. All zero for those that grow in step with it. */
struct pace {
	double burst_share; /* of the time */
	uint64_t limit_hz;
	bool by_pid, throughout;
};

static struct pace read_pace(const json_t *collector, enum count_kind kind)
{
	const json_t *records = json_object_get(collector, "branch_records");

	if (kind == COUNT_IP || !json_is_object(records))
		return (struct pace){ 0 };
	return (struct pace){
		.burst_share = json_get_real(records, "burst_seconds") / json_get_real(records, "interval_seconds"),
		.limit_hz = json_get_count(records, "kernel_limit_hz"),
		.by_pid = json_array_size(json_object_get(collector, "pids")),
		.throughout = json_get_bool(records, "throughout"),
	};
}

/* The samples or stacks in a second of CPU time. */
static double yield_hz(const struct pace *pace, uint64_t frequency_hz, bool throughout)
{
	if (!pace->burst_share)
		return (double)frequency_hz;
	if (throughout)
		return (double)throughout_frequency(frequency_hz, pace->limit_hz, pace->by_pid);
	return (double)burst_frequency(frequency_hz, pace->limit_hz) * pace->burst_share;
}

static struct recent read_recent(struct store *store, struct store_filter filter, enum count_kind kind,
				 int64_t since_ns)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries found = { 0 };

	filter.since_ns = MAX(filter.since_ns, since_ns);
	store_read_binaries(store, &filter, &found);

	const struct sampled_period period = store_read_period(store, &filter);
	return (struct recent){ .counts = found.count ? (double)found.items[0].totals[kind] : 0,
				.seconds = period.seconds,
				.frequency_hz = period.frequency_hz,
				.throughout = !store_read_range_cover(store, &filter).in_bursts };
}

static void suggest_boost(json_t *forecast, double seconds, const struct pace *pace, uint64_t frequency_hz)
{
	const double present_hz = yield_hz(pace, frequency_hz, pace->throughout);
	const double wanted_hz = MIN(present_hz * MAX(seconds / BOOST_AIM_SECONDS, BOOST_MIN_GAIN), BOOST_MAX_HZ);
	/* Above the rate at which bursts level off, the smallest boost that the daemon accepts may gain enough. */
	const uint64_t boosted_hz = MAX((uint64_t)wanted_hz, frequency_hz + 1);
	const double gain = yield_hz(pace, boosted_hz, true) / present_hz;

	if (seconds < 60 || gain < 2)
		return;

	double needed = ceil(seconds / gain * BOOST_MARGIN / 60) * 60;

	json_put(forecast, "boost",
		 json_pack("{sI sI sb}", "frequency_hz", (json_int_t)boosted_hz, "seconds",
			   (json_int_t)MIN(needed, BOOST_MAX_SECONDS), "enough", needed <= BOOST_MAX_SECONDS));
}

struct growth {
	double seconds_to_double; /* at the present rate */
	double boosted_seconds, boost_gain;
};

/* What a running boost leaves undone goes at the configured rate. */
static double seconds_to_grow(const struct growth *growth, double factor)
{
	const double seconds = (factor - 1) * growth->seconds_to_double,
		     boosted = MIN(seconds, growth->boosted_seconds);

	return boosted + (seconds - boosted) * growth->boost_gain;
}

json_t *density_forecast(const struct selection *selection, const struct stored_binary *binary, enum count_kind kind,
			 const struct sample_need *need)
{
	const json_t *collector = json_object_get(selection->query->daemon, "collector");
	bool live = collector && !selection->filter.until_ns;
	struct store_filter filter = selection->filter;
	struct recent recent = { 0 };

	filter.binary_id = binary->id;
	if (live)
		filter.future_ns = clock_wall_ns() + CLOCK_SKEW_NS;

	const struct sampled_period whole = store_read_period(selection->store, &filter);
	int64_t end_ns = live ? clock_wall_ns() : whole.until_ns;

	for (size_t i = 0; i < ARRAY_SIZE(recent_spans_s); i++) {
		int64_t since_ns = MAX(end_ns, recent_spans_s[i] * NS_PER_SECOND) - recent_spans_s[i] * NS_PER_SECOND;
		struct recent shorter = read_recent(selection->store, filter, kind, since_ns);

		if (!shorter.counts)
			break;
		recent = shorter;
		if (!live)
			break;
		/* Idle time has no windows, but will pass all the same. The stored time is cut to the second. */
		since_ns = MAX(since_ns, whole.since_ns + NS_PER_SECOND);
		recent.seconds = MAX(recent.seconds, (double)(end_ns - since_ns) / NS_PER_SECOND);
		if (recent.frequency_hz)
			break;
	}
	if (!recent.counts)
		return json_pack("{ss}", "reason", "no recent samples");
	if (recent.seconds <= 0)
		return json_pack("{ss}", "reason", "the samples do not say how long they took");

	const uint64_t frequency_hz = live ? json_get_count(collector, "frequency_hz") : 0;
	const struct pace pace = read_pace(collector, kind);
	int64_t boost_end_ns = 0;

	if (live)
		parse_time(json_get_text(collector, "boost_until"), 0, &boost_end_ns, NULL);

	const double present_hz = yield_hz(&pace, frequency_hz, pace.throughout || boost_end_ns);
	double rate = recent.counts / recent.seconds;

	if (frequency_hz && recent.frequency_hz)
		rate *= present_hz / yield_hz(&pace, recent.frequency_hz, recent.throughout);

	const uint64_t configured_hz = MAX(json_get_count(collector, "configured_frequency_hz"), 1);
	const struct growth growth = {
		.seconds_to_double = (double)binary->totals[kind] / rate,
		.boosted_seconds = (double)MAX(boost_end_ns - end_ns, 0) / NS_PER_SECOND,
		.boost_gain = boost_end_ns ? present_hz / yield_hz(&pace, configured_hz, false) : 1,
	};
	const double seconds = seconds_to_grow(&growth, need->factor);
	json_t *forecast = json_pack(
		"{sf sf so sf sf sb}", "seconds", seconds, "seconds_low", seconds_to_grow(&growth, need->low),
		"seconds_high", isfinite(need->high) ? json_real(seconds_to_grow(&growth, need->high)) : json_null(),
		"counts_per_second", rate, "recent_seconds", recent.seconds, "live", live);

	if (frequency_hz && !boost_end_ns)
		suggest_boost(forecast, seconds, &pace, frequency_hz);
	return forecast;
}
