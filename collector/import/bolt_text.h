/* Reads BOLT's pre-aggregated text: counts at the link-time addresses of the named binary. */
#pragma once

#include "collector/import/recording.h"

bool bolt_text_recognises(const uint8_t *head, size_t size);
int bolt_text_read(struct recording *recording, struct error *err);
