/* Asks the rest of the database what it does with the source that a dead-code report would list. */
#pragma once

#include "analysis/coverage/deadcode/source_use.h"
#include "worker/coverage/covered.h"

/*
 * Adds to the index every watched or sampled binary that ran within the filter's period and on its host. It reads each
 * one's names, and the evidence only of those that have something in common with a subject.
 */
int other_programs_ask(struct query *query, const struct store_filter *filter, struct use_index *index,
		       struct error *err);
