/* A tree of calls, as replies have it, drawn as a flame graph in SVG. */
#pragma once

#include "common/base/wire/json_list.h"

/* Returns the node's colour as 0xRRGGBB. It may append inert text to the tooltip with text_append(). */
typedef uint32_t flame_paint(const json_t *node, const json_t *frame, char **tooltip);

/* Warm for programs and libraries, paler if inlined, blue for the kernel, green for JIT code and grey for gaps. */
flame_paint flame_paint_by_kind;

/* Widths follow each node's `share`, and parents come before their children. The texts are inert. */
void flame_print(FILE *out, const char *title, const char *subtitle, const json_t *tree, flame_paint *paint);
