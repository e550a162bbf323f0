/* Runs the stages of a survey, and draws the conclusions from what they found. */
#pragma once

#include "analysis/binary/survey/survey.h"

/* `layout` is the file's. One pass over the code, and one over the DWARF. */
int survey_read(struct elf_file *file, const struct layout *layout, struct survey *ret, struct error *err);
/* The same without the references, which take a third of the time. No verdict depends on them. */
int survey_read_functions(struct elf_file *file, const struct layout *layout, struct survey *ret, struct error *err);
/* What can be said without the file: names, clones and cold parts. */
void survey_from_layout(const struct layout *layout, struct survey *ret);

/* Chooses the starter anew, after functions have gained obstacles. */
void survey_choose_starter(struct elf_file *file, struct survey *survey);
/* Sets the flags that format 1 lacks, from the little that it holds. Doubt sets them. */
void survey_upgrade(struct survey *survey);
