#include "client/render/heat/svg_text.h"

#include "client/render/terminal.h"
#include "common/base/text/text.h"

char *svg_shorten(const char *text, size_t columns, bool keep_end)
{
	char *cut = NULL;
	size_t size, end = 4 * columns;
	FILE *out = text_stream_open(&cut, &size);

	terminal_print_cut(out, text, columns, keep_end);
	text_stream_close(out);
	if (size > end) {
		while ((cut[end] & 0xc0) == 0x80)
			end--;
		cut[end] = '\0';
	}
	return cut;
}

/* The name is inert, but may still hold U+FFFE and U+FFFF, which XML forbids. */
void svg_put_text(FILE *out, const char *name, size_t columns)
{
	CLEANUP(freep) char *cut = svg_shorten(name, columns, false);

	for (const char *text = cut; *text; text++) {
		if (starts_with(text, "\xef\xbf\xbe") || starts_with(text, "\xef\xbf\xbf")) {
			text += 2;
			fprintf(out, "\\xef\\xbf\\x%02x", (uint8_t)*text);
		} else if (strchr("<>&", *text)) {
			fprintf(out, "&#%d;", *text);
		} else {
			fputc(*text, out);
		}
	}
}
