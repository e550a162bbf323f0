/* How the heat of a binary's hottest functions changes over time. */
#pragma once

#include "worker/heat/report.h"
#include "worker/select/selection.h"

/* A new object, as docs/reference/report.md describes `history`. Reads the binary's counts about three times. */
json_t *page_history(const struct selection *selection, const struct stored_binary *binary,
		     const struct heatmap_subject *subject);
