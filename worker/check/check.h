/* The checks of one binary, for the methods that must not build on a bad profile. */
#pragma once

#include "analysis/check/counts.h"
#include "worker/select/selection.h"

/*
 * Appends the findings, among them what could not be checked; findings_first_error() tells whether to go on.
 * `ret_summary`, unless NULL, gets json_count_summary()'s object. Disassembles every function that has counts.
 */
int check_binary(const struct selection *selection, const struct loaded *loaded, uint64_t max_count,
		 struct findings *findings, json_t **ret_summary, struct error *err);

/* Counts are decimal strings, since they may pass what JSON readers hold. */
json_t *json_count_summary(struct count_summary summary);
/* Puts `findings`, the gravest first, `allowed`, and in `severities` how many there are of each. */
void findings_report(const struct findings *findings, uint32_t allowed, bool in_files, json_t *result);
