/* The names of containers: as any text in a cgroup's path, in the name of a log file, and in a label. */
#include "common/base/text/text.h"
#include "daemon/containers/node_files.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(freep) char *text = xstrndup((const char *)data, size);
	struct container container = { 0 };

	/* An id becomes part of a path. */
	container_take_cgroup(&container, text);
	REQUIRE(!*container.id || (strlen(container.id) == 64 && text_is_hex(container.id)));

	container_take_log_name(&container, text);
	container_offer(container.labels[CONTAINER_IMAGE], text);
	for (size_t i = 0; i < CONTAINER_LABELS; i++) {
		CLEANUP(freep) char *inert = text_inert(container.labels[i]);

		REQUIRE(streq(inert, container.labels[i]));
	}
	REQUIRE(container_is_chosen(&container, &(struct container_choice){ .labels[CONTAINER_IMAGE] = "*" }) ==
		(*text != '\0'));
	return 0;
}
