/* The containers in which the store hands out rows. */
#pragma once

#include "common/base/vec.h"

DEFINE_VEC(row_ids, int64_t)

/* A column that may be NULL. */
struct nullable {
	bool known;
	int64_t value;
};

/* As DEFINE_VEC, for rows with texts. The list owns them. They are inert, and NULL where the column is. */
#define DEFINE_ROWS(name, type)                                                                                        \
	struct name {                                                                                                  \
		VEC_FIELDS(type);                                                                                      \
		struct strings texts;                                                                                  \
	};                                                                                                             \
	static inline void name##_clear(struct name *rows)                                                             \
	{                                                                                                              \
		strings_clear(&rows->texts);                                                                           \
		vec_clear(rows);                                                                                       \
	}
