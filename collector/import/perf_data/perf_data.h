/* Reads perf.data in file, pipe and directory layout. docs/reference/import.md says what is read, and the limits. */
#pragma once

#include "collector/import/recording.h"

bool perf_data_recognises(const uint8_t *head, size_t size);
int perf_data_read(struct recording *recording, struct error *err);
