/* Reads the text of `perf script`. docs/reference/import.md says which of its forms. */
#pragma once

#include "collector/import/recording.h"

bool perf_script_recognises(const uint8_t *head, size_t size);
int perf_script_read(struct recording *recording, struct error *err);
