/*
 * Which of two stored surveys of one build was made with the better debug information.
 * A stored survey opens with its format in one byte. From format 2 on, four bytes follow with its grade: 0 without
 * DWARF, else 1 + the number of functions whose inlining is known, and on top of that SURVEY_GRADE_BLOCKS if it has
 * blocks. Nothing else is read, so the daemon may ask this of a blob that it does not trust.
 */
#pragma once

#include "common/base/cursor.h"

#define SURVEY_FIRST_RANKED_FORMAT 2
#define SURVEY_GRADE_BLOCKS 0x20000000
#define SURVEY_GRADE_MAX 0x3fffffff

/*
 * Higher is better. Where the grades are equal, or format 1 has none, the longer survey wins, since symbols and DWARF
 * both add to it.
 */
static inline int64_t survey_rank(const void *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	const uint32_t grade = cursor_u8(&c) >= SURVEY_FIRST_RANKED_FORMAT ? cursor_u32(&c) : 0;

	return (int64_t)MIN(grade, SURVEY_GRADE_MAX) << 32 | (int64_t)MIN(c.left, UINT32_MAX);
}
