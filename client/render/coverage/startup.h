/* The part of a dead-code report on what ran only at start-up. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void startup_print(FILE *out, const json_t *binary);
