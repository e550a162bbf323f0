#include "client/render/stacks/flame.h"

#include "client/render/function_names.h"
#include "client/render/heat/svg_text.h"
#include "client/render/labels.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

#define WIDTH 1200
#define MARGIN 10
#define HEADER 56
#define ROW 17
#define CHARACTER 7.3
#define MIN_WIDTH 0.1
#define TOOLTIP_COLUMNS 1000

/* Each box is an <svg> of its own, which clips its label. A click stretches one to the full width. */
static const char script[] =
	"<script>const boxes = [...document.querySelectorAll('svg svg')].map(e =>\n"
	"  ({e, x: +e.getAttribute('x'), y: +e.getAttribute('y'), w: +e.getAttribute('width')}));\n"
	"document.documentElement.onclick = event => {\n"
	"  const to = boxes.find(b => b.e.contains(event.target)) || {x: 10, w: 1180};\n"
	"  for (const b of boxes) {\n"
	"    const left = Math.max(b.x, to.x), width = Math.min(b.x + b.w, to.x + to.w) - left;\n"
	"    b.e.setAttribute('x', 10 + (left - to.x) * 1180 / to.w);\n"
	"    b.e.setAttribute('width', width > 0.002 ? width * 1180 / to.w : 0);\n"
	"  }\n"
	"};</script>\n";

struct box {
	double x, width, next_x; /* in shares; the last is where its next child goes */
	unsigned depth;
};

uint32_t flame_paint_by_kind(const json_t *node, const json_t *frame, char **tooltip)
{
	const char *kind = json_get_text(frame, "kind");
	const uint32_t shade = (uint32_t)(hash_text(json_get_text(frame, "name")) % 48) << 8;

	(void)tooltip;
	if (streq(kind, "unmapped"))
		return 0xc8c8c8;
	if (streq(kind, "file"))
		return (json_get_bool(node, "inlined") ? 0xfbc496 : 0xf59650) + shade;
	return (streq(kind, "kernel") ? 0x8caef0 : 0x8cb878) + shade;
}

static void print_box(FILE *out, const json_t *node, const json_t *frame, flame_paint *paint, double x, double width,
		      unsigned y)
{
	const char *name = json_get_text(frame, "name"), *binary = text_basename(json_get_text(frame, "binary"));
	CLEANUP(freep) char *whole = function_name_fit(name, TOOLTIP_COLUMNS / 2);
	CLEANUP(freep)
	char *label = function_name_fit(name, width < 6 * CHARACTER ? 80 : (size_t)(width / CHARACTER) - 1);
	CLEANUP(freep)
	char *tooltip = xasprintf("%s%s%s%s: %.2f%%, %s samples", whole,
				  json_get_bool(node, "inlined") ? " (inlined)" : "", *binary ? " in " : "", binary,
				  json_get_real(node, "share"), count_label(node, "samples").text);

	if (json_is_number(json_object_get(node, "cores")))
		text_append(&tooltip, ", %s cores", cores_label(node, "cores").text);

	const uint32_t colour = paint(node, frame, &tooltip);

	fprintf(out, "<svg x=\"%.3f\" y=\"%u\" width=\"%.3f\" height=\"%d\"><title>", x, y, width, ROW - 1);
	svg_put_text(out, tooltip, TOOLTIP_COLUMNS);
	fprintf(out, "</title><rect width=\"100%%\" height=\"100%%\" fill=\"#%06x\"/><text x=\"4\" y=\"12\">", colour);
	svg_put_text(out, label, TOOLTIP_COLUMNS);
	fputs("</text></svg>\n", out);
}

void flame_print(FILE *out, const char *title, const char *subtitle, const json_t *tree, flame_paint *paint)
{
	const json_t *nodes = json_object_get(tree, "nodes"), *frames = json_object_get(tree, "frames");
	CLEANUP(freep) struct box *boxes = xcalloc(json_array_size(nodes) + 1, sizeof(*boxes));
	struct box ground = { 0 };
	unsigned rows = 0;

	json_each_at(i, node, nodes) {
		const json_t *above = json_object_get(node, "parent");
		struct box *parent = json_is_integer(above) ? &boxes[MIN(json_get_count(node, "parent"), i)] : &ground;

		boxes[i] =
			(struct box){ parent->next_x, json_get_real(node, "share"), parent->next_x, parent->depth + 1 };
		parent->next_x += boxes[i].width;
	}

	const double scale = ground.next_x > 0 ? (WIDTH - 2 * MARGIN) / ground.next_x : 0;

	for (size_t i = 0; i < json_array_size(nodes); i++)
		if (boxes[i].width * scale >= MIN_WIDTH)
			rows = MAX(rows, boxes[i].depth);
	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" font-family=\"monospace\" "
		"font-size=\"12\">\n<style>svg svg { cursor: pointer } svg rect { stroke: white; stroke-width: .5 }"
		"</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
		"<text x=\"%d\" y=\"22\" font-size=\"16\">",
		WIDTH, HEADER + rows * ROW + MARGIN, MARGIN);
	svg_put_text(out, title, 120);
	fprintf(out, "</text>\n<text x=\"%d\" y=\"42\">", MARGIN);
	svg_put_text(out, subtitle, 160);
	fputs("</text>\n", out);
	json_each_at(i, node, nodes)
		if (boxes[i].width * scale >= MIN_WIDTH)
			print_box(out, node, json_array_get(frames, json_get_count(node, "frame")), paint,
				  MARGIN + boxes[i].x * scale, boxes[i].width * scale,
				  HEADER + (rows - boxes[i].depth) * ROW);
	fprintf(out, "%s</svg>\n", script);
}
