/* Checks of how the samples were taken, whatever their addresses. */
#pragma once

#include "analysis/check/findings.h"
#include "common/model/profile.h"

/* One binary's counts in one window of time. */
struct sampled_window {
	int64_t start_ns, end_ns; /* equal if the source gave no times */
	uint64_t frequency_hz;	  /* 0 if it is not known */
	uint64_t samples, branches;
};

DEFINE_VEC(sampled_windows, struct sampled_window)

/* impossible-rate, and not-checked for windows without a length. */
void check_rate(const struct sampled_windows *windows, struct findings *findings);

/* Over whole windows, since the kernel does not say whose samples it lost. */
struct losses {
	uint64_t kept, lost, dropped, throttled;
};

/* lost-samples and throttled. */
void check_losses(const struct losses *losses, struct findings *findings);
/* unattributed-samples. `samples` includes the other two. */
void check_attribution(uint64_t samples, uint64_t anonymous, uint64_t unmapped, struct findings *findings);
/* few-samples. */
void check_amount(uint64_t samples, uint64_t ranges, struct findings *findings);
/* few-samples for one binary's IP samples, by the rule of `density`, unless it has been raised already. */
void check_overlap(const char *binary, const struct profile *profile, struct findings *findings);
