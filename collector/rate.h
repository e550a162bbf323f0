/* The sampling rate that should be in force. Any thread may ask for a boost; the collector thread brings it about. */
#pragma once

#include <pthread.h>

#include "common/json.h"

#define BOOST_MAX_NS NS_PER_DAY

struct rate {
	uint64_t configured_hz;

	pthread_mutex_t lock;
	pthread_cond_t settled;
	uint64_t current_hz, boost_hz;
	int64_t boost_end_ns; /* monotonic */
	struct error failure; /* of the last change */
};

void rate_init(struct rate *rate, uint64_t configured_hz);
/* Replaces any boost; a duration of 0 ends it. Wake the collector, then wait. */
void rate_boost(struct rate *rate, uint64_t frequency_hz, int64_t duration_ns);
/* Until the wanted rate is in force, or has been refused. */
int rate_wait(struct rate *rate, struct error *err);
/* Adds `frequency_hz`, `configured_frequency_hz` and `boost_until`. */
void rate_describe(struct rate *rate, json_t *object);

/* Collector thread. */
uint64_t rate_wanted(struct rate *rate, int64_t now_ns);
/* `failure` may be NULL. It ends the boost. */
void rate_settle(struct rate *rate, uint64_t current_hz, const struct error *failure);
