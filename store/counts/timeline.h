/*
 * Keeps the windows of each origin in order of time when the clock steps back. Coverage evidence relies on that order:
 * it remembers only the end of the last window that it has taken in.
 */
#pragma once

#include "common/model/window/window.h"
#include "store/store.h"

/*
 * The origin to store the window under: `own_id`, or a spare origin of the same host while the clock is behind that
 * one's last window. After a step of under a second the window is moved instead. Inside a write transaction.
 */
int64_t store_place_window(struct store *store, int64_t own_id, struct window *window);
