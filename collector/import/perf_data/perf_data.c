#include "collector/import/formats.h"

#include "collector/import/perf_data/order.h"

bool perf_data_recognises(const uint8_t *head, size_t size)
{
	/* All but the first are recognised only to be refused for the right reason. */
	static const char *const magics[] = { "PERFILE2", "2ELIFREP", "PERFFILE", "ELIFFREP" };

	for (size_t i = 0; i < ARRAY_SIZE(magics); i++)
		if (size >= strlen(magics[i]) && memcmp(head, magics[i], strlen(magics[i])) == 0)
			return true;
	return false;
}

static uint64_t frequency_hz(const struct perf_event_attr *attr)
{
	bool clock = attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;

	if (attr->freq)
		return attr->sample_freq;
	return clock ? (uint64_t)NS_PER_SECOND / attr->sample_period : 0;
}

/* Of the events that were counted. A group's members have no period, and go at their leader's rate. */
static uint64_t common_frequency_hz(const struct file_events *events)
{
	uint64_t common = 0;

	vec_each(event, &events->all) {
		if ((*event)->index < 0 || !(*event)->attr.sample_period)
			continue;

		uint64_t own = frequency_hz(&(*event)->attr);
		if (!own || (common && own != common))
			return 0;
		common = own;
	}
	return common;
}

int perf_data_read(struct recording *recording, struct error *err)
{
	struct perf_file file = { recording };
	int r = perf_file_read_header(&file, err);

	recording->format = "perf.data";
	if (r == 0) {
		r = perf_file_play(&file, err);
		if (file_views_failed(recording->source.fd, file.data_end))
			r = error_set(err, -EIO, "it shrank while it was read, or its disk failed; import it again");
	}
	recording->frequency_hz = common_frequency_hz(&file.events);
	file_events_clear(&file.events);
	return r;
}
