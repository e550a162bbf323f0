#include "analysis/binary/blocks/source.h"

void block_table_add_source(struct survey *survey, struct elf_file *file, struct debug_info *info)
{
	(void)survey;
	(void)file;
	(void)info;
}
