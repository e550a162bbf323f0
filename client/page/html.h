/* Wraps the page's data, style and script into one HTML file that may load nothing else. */
#pragma once

#include "common/base/wire/json.h"

/* The data goes in compressed and in base64, so no name in it can be taken for markup. */
int html_write(FILE *out, const json_t *data, struct error *err);
