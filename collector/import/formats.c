/* Tells the formats apart by their first bytes. */
#include "collector/import/formats.h"

#define HEAD_BYTES 4096

static const struct {
	bool (*recognises)(const uint8_t *head, size_t size);
	int (*read)(struct recording *recording, struct error *err);
} formats[] = {
	{ perf_data_recognises, perf_data_read },
	{ bolt_text_recognises, bolt_text_read },
	{ perf_script_recognises, perf_script_read },
};

static const struct {
	const char *magic, *command;
} packers[] = {
	{ "\x1f\x8b", "zcat" }, { "\xfd\x37zXZ", "xzcat" }, { "\x28\xb5\x2f\xfd", "zstdcat" }, { "BZh9", "bzcat" }
};

int recording_read(struct recording *recording, struct error *err)
{
	uint8_t head[HEAD_BYTES];
	ssize_t size = pread(recording->source.fd, head, sizeof(head), 0);

	if (size < 0)
		return error_set(err, -errno, "cannot read it: %m");
	if (!size)
		return error_set(err, -ENODATA, "it is empty; record again");
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (formats[i].recognises(head, (size_t)size))
			return formats[i].read(recording, err) < 0 ? err->code : recording_flush(recording, err);
	for (size_t i = 0; i < ARRAY_SIZE(packers); i++)
		if ((size_t)size > strlen(packers[i].magic) &&
		    !memcmp(head, packers[i].magic, strlen(packers[i].magic)))
			return error_set(err, -EMEDIUMTYPE, "it is compressed; try `%s FILE | profctl import -`",
					 packers[i].command);
	return error_set(
		err, -EMEDIUMTYPE,
		"it is not perf.data, `perf script` text or BOLT's pre-aggregated text; profctl(1) describes them");
}
