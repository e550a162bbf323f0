/* Stores a closed window. */
#pragma once

#include "common/model/window/window.h"
#include "store/store.h"

/* What a series' image turned out to be. */
struct binding {
	int64_t binary_id;
	uint64_t shift;	  /* added to its offsets */
	bool addressless; /* no file after all: only the number of samples is kept */
};

struct window_source {
	int64_t origin_id;
	const char *boot_id;
	int64_t boot_ns; /* the wall time of boot, or 0 if unknown */
	bool live;	 /* timed by a clock that may step */
};

/* There is a binding for each of the window's series, in order. Empties the series' tables. */
void store_write_window(struct store *store, const struct window_source *source, struct window *window,
			const struct binding *bindings);
