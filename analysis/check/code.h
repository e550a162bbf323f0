/* Checks of a profile against the instructions of its binary. Only functions that have counts are disassembled. */
#pragma once

#include "analysis/binary/code/flow_graph.h"
#include "analysis/check/addresses.h"

/*
 * off-instruction, range-crosses-jump and flow-imbalance, and not-checked for code that cannot be decoded. `addresses`
 * is from profile_addresses(). Appends those functions' blocks to `blocks`: with the times they ran if the profile has
 * ranges, else with their IP samples.
 */
void check_code(struct program *program, const struct profile *profile, const struct counts *addresses,
		struct count_list *blocks, struct findings *findings);
