#include "analysis/export/consumer.h"

#include "analysis/binary/elf_internal.h"

enum count_kind consumer_best_kind(const struct profile *profile)
{
	return profile->kinds[COUNT_RANGE].count ? COUNT_RANGE : COUNT_IP;
}

int consumer_need_functions(const struct export_binary *binary, enum count_kind kind, const char *consumer,
			    struct error *err)
{
	vec_each(count, &binary->profile->kinds[kind]) {
		const struct function *function = layout_find_function(binary->layout, count->from);

		if (function && function->name && !strstr(layout_string(binary->layout, function->name), "@plt"))
			return 0;
	}
	return error_set(err, -ENODATA,
			 "no sample of %s lies in a function with a name, so %s could use none; "
			 "sample for longer or, if it is stripped, give an unstripped copy with --binary",
			 binary->path, consumer);
}

bool consumer_has_section(const struct export_binary *binary, const char *name)
{
	struct elf_section section;

	return elf_find_section(binary->file->elf, name, &section);
}

bool consumer_is_bolted(const struct export_binary *binary)
{
	return consumer_has_section(binary, ".note.bolt_info");
}
