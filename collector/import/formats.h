/* Each format has a test of a file's first bytes, and a reader. docs/reference/import.md says what they read. */
#pragma once

#include "collector/import/recording.h"

/* perf.data in file, pipe and directory layout. */
bool perf_data_recognises(const uint8_t *head, size_t size);
int perf_data_read(struct recording *recording, struct error *err);
/* BOLT's pre-aggregated text: counts at the link-time addresses of the named binary. */
bool bolt_text_recognises(const uint8_t *head, size_t size);
int bolt_text_read(struct recording *recording, struct error *err);
bool perf_script_recognises(const uint8_t *head, size_t size);
int perf_script_read(struct recording *recording, struct error *err);
