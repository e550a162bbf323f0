#include "collector/rate.h"

#include <time.h>

#define PATIENCE_SECONDS 30

void rate_init(struct rate *rate, uint64_t configured_hz)
{
	*rate = (struct rate){ .configured_hz = configured_hz, .current_hz = configured_hz };
	pthread_mutex_init(&rate->lock, NULL);
	pthread_cond_init(&rate->settled, NULL);
}

static uint64_t wanted_at(const struct rate *rate, int64_t now_ns)
{
	return now_ns < rate->boost_end_ns ? rate->boost_hz : rate->configured_hz;
}

void rate_boost(struct rate *rate, uint64_t frequency_hz, int64_t duration_ns)
{
	pthread_mutex_lock(&rate->lock);
	rate->boost_hz = frequency_hz;
	rate->boost_end_ns = duration_ns ? clock_monotonic_ns() + duration_ns : 0;
	rate->failure = (struct error){ 0 };
	pthread_mutex_unlock(&rate->lock);
}

int rate_wait(struct rate *rate, struct error *err)
{
	struct timespec deadline;
	int r = 0;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	pthread_mutex_lock(&rate->lock);
	while (r == 0 && rate->current_hz != wanted_at(rate, clock_monotonic_ns()))
		r = -pthread_cond_clockwait(&rate->settled, &rate->lock, CLOCK_MONOTONIC, &deadline);
	if (rate->failure.code)
		r = (*err = rate->failure).code;
	else if (rate->current_hz != wanted_at(rate, clock_monotonic_ns()))
		r = error_set(err, -ETIMEDOUT, "the rate will change once the daemon has stored the samples it holds");
	else
		r = 0;
	pthread_mutex_unlock(&rate->lock);
	return r;
}

void rate_describe(struct rate *rate, json_t *object)
{
	pthread_mutex_lock(&rate->lock);

	int64_t left_ns = rate->boost_end_ns - clock_monotonic_ns();
	json_put(object, "frequency_hz", json_count(rate->current_hz));
	json_put(object, "configured_frequency_hz", json_count(rate->configured_hz));
	json_put(object, "boost_until", left_ns > 0 ? json_time(clock_wall_ns() + left_ns) : json_null());
	pthread_mutex_unlock(&rate->lock);
}

uint64_t rate_wanted(struct rate *rate, int64_t now_ns)
{
	pthread_mutex_lock(&rate->lock);

	uint64_t wanted = wanted_at(rate, now_ns);
	pthread_mutex_unlock(&rate->lock);
	return wanted;
}

void rate_settle(struct rate *rate, uint64_t current_hz, const struct error *failure)
{
	pthread_mutex_lock(&rate->lock);
	rate->current_hz = current_hz;
	if (failure) {
		rate->failure = *failure;
		rate->boost_end_ns = 0;
	}
	pthread_cond_broadcast(&rate->settled);
	pthread_mutex_unlock(&rate->lock);
}
