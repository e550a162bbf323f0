/* The stored form of a block table, which is a part of that of its survey. */
#pragma once

#include "analysis/binary/survey/survey.h"

void block_table_encode(const struct block_table *table, struct bytes *out);
/* Fills in the table of a survey that has all else. False unless every position, offset and extent in it holds. */
bool block_table_decode(struct cursor c, struct survey *survey);
