#include "worker/import/kernel.h"

#include <inttypes.h>

#include "analysis/binary/elf/kallsyms.h"
#include "store/catalog.h"
#include "store/merge/imports.h"
#include "worker/files.h"

#define CLOCK_SLACK_NS (30 * NS_PER_SECOND)

/* Whether that is when this host booted. perf's own clock drifts from the one that NTP steers. */
static bool is_our_boot(uint64_t boot_ns)
{
	const int64_t uptime_ns = clock_monotonic_ns();
	const uint64_t slack_ns = (uint64_t)(CLOCK_SLACK_NS + uptime_ns / 2000);

	return boot_ns - (uint64_t)(clock_wall_ns() - uptime_ns) + slack_ns < 2 * slack_ns;
}

bool import_may_be_this_boot(const struct query *query, const struct recording *recording, int64_t modified_ns)
{
	const int64_t uptime_ns = clock_monotonic_ns();

	return recording->kernel_symbol && streq(recording->host_name ?: "", query->host_name ?: "") &&
	       modified_ns > clock_wall_ns() - uptime_ns &&
	       recording->last_ns < (uint64_t)(uptime_ns + uptime_ns / 2000 + NS_PER_SECOND) &&
	       (!recording->wall_offset_ns || is_our_boot((uint64_t)recording->wall_offset_ns));
}

int64_t import_stage_kernel(struct query *query, struct store *staging, const struct recording *recording,
			    const struct image *image, int64_t modified_ns)
{
	const char *recorded_id = recording_build_id(recording, image);
	const uint64_t slide = recording->machine.kernel_slide;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	struct kallsyms_landmark landmark = { recording->kernel_symbol };
	struct error ignored;

	if (!import_may_be_this_boot(query, recording, modified_ns))
		return 0;

	/* A copy of the recording has a later time. Its build-id and its kernel's place then have to do. */
	const bool timely =
		is_our_boot((uint64_t)recording->wall_offset_ns ?: (uint64_t)modified_ns - recording->last_ns);
	CLEANUP(offer_clear) struct offer offer = files_ask(&query->client, json_pack("{ss}", "want", "kernel"));
	const char *build_id = json_get_text(offer.reply, "build_id");

	if (!offer.fds.count || (*recorded_id ? !build_id_matches(recorded_id, build_id) : !timely || !slide) ||
	    kallsyms_read_with_landmark(offer.fds.items[0], slide, &landmark, &layout, &ignored) < 0 ||
	    landmark.address != recording->kernel_address)
		return 0;
	/* Another boot may have put the same kernel in the same place, but not its modules. */
	if (!timely) {
		layout->functions.count = vec_upper_bound(&layout->functions, vaddr, landmark.text_end - slide);
		vec_drop_first(&layout->functions,
			       vec_upper_bound(&layout->functions, vaddr, landmark.address - slide - 1));
	}
	layout_encode(layout, &encoded);

	CLEANUP(freep) char *hash = xasprintf("%016" PRIx64, hash_bytes(encoded.items, encoded.count));
	CLEANUP(freep) char *identity = binary_identity(recorded_id, hash);
	const int64_t id = store_add_binary(
		staging, &(struct binary_record){ BINARY_KERNEL, identity, recorded_id, hash, image->path });
	store_offer_layout(staging, id, NAMES_SYMTAB, (int64_t)json_get_count(query->daemon, "uid"), &encoded);
	return id;
}
