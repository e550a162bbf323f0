#include "client/page/html.h"

#include <nettle/base64.h>
#include <nettle/sha2.h>

#include "common/base/gzip.h"

/* Made by scripts/embed from the files of this folder. */
extern const char page_body[], page_style[], page_script[];

static void write_base64(FILE *out, const uint8_t *data, size_t size)
{
	enum {
		STEP = 3 * 1024
	};
	char text[BASE64_ENCODE_RAW_LENGTH(STEP)];

	for (size_t done = 0; done < size; done += STEP) {
		size_t length = MIN(size - done, STEP);

		base64_encode_raw(text, length, data + done);
		fwrite(text, 1, BASE64_ENCODE_RAW_LENGTH(length), out);
	}
}

/* A directive of the Content-Security-Policy that allows this very text, and no other. */
static void write_directive(FILE *out, const char *name, const char *text)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	sha256_init(&hash);
	sha256_update(&hash, strlen(text), (const uint8_t *)text);
	sha256_digest(&hash, sizeof(digest), digest);
	fprintf(out, "; %s 'sha256-", name);
	write_base64(out, digest, sizeof(digest));
	fputc('\'', out);
}

int html_write(FILE *out, const json_t *data, struct error *err)
{
	CLEANUP(freep) char *text = json_dumps(data, JSON_STYLE);
	CLEANUP(bytes_clear) struct bytes packed = { 0 };

	if (!text)
		return error_set(err, -ENOMEM, "cannot pack the page's data; narrow it with --binary");
	gzip_append(text, strlen(text), GZIP_SMALL, &packed);
	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; base-uri 'none'; "
	      "form-action 'none'",
	      out);
	write_directive(out, "style-src", page_style);
	write_directive(out, "script-src", page_script);
	/* The script comes before the data, so that it is there to say so if the file is cut short. */
	fprintf(out,
		"\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<title>profd</title>\n<style>%s</style>\n</head>\n<body>\n%s<script type=\"module\">%s</script>\n"
		"<script id=\"data\" type=\"text/plain\">",
		page_style, page_body, page_script);
	write_base64(out, packed.items, packed.count);
	fputs("</script>\n</body>\n</html>\n", out);
	return 0;
}
