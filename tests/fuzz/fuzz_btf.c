/* The kernel's description of its types. */
#include "collector/probes/tracefs/layout.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct uprobe_layout layout;

	if (uprobe_layout_find(data, size, &layout))
		REQUIRE(memmem(data, size, "trace_uprobe", sizeof("trace_uprobe")) && layout.members[2] == 0);
	return 0;
}
