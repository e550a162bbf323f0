/* `profctl doctor` as text. */
#pragma once

#include "client/render/terminal.h"

/* Prints result.checks: a paragraph for each, with its remedy below it. */
void doctor_print(const struct terminal *terminal, const json_t *result);
