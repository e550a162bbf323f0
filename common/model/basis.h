/* What a report rests on. */
#pragma once

#include "common/model/profile.h"
#include "common/model/tally.h"

/* Some windows taken together. */
struct sampled_period {
	int64_t since_ns, until_ns; /* cut to whole seconds, as replies give them */
	bool is_dated;		    /* false without windows, and for recordings that have no times */
	double seconds;		    /* that the windows cover */
	uint64_t frequency_hz;	    /* 0 if it is unknown or varies */
	double paced_seconds;	    /* the IP samples divided by their frequencies; 0 if one of those is unknown */
	uint64_t tallies[TALLIES];
};

struct basis {
	char *event;
	bool has_branches;
	uint64_t samples, samples_in[BINARY_KINDS]; /* IP samples */
	struct sampled_period period;
	double cpu_seconds; /* of the IP samples; 0 if the event does not tell */
	bool cpu_is_estimated;
};
