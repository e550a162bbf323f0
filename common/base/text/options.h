/* Long options from tables that also make the --help text. Options and operands may mix, until "--". */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

/* A table ends with a NULL name. */
struct option_spec {
	const char *name;     /* without the dashes */
	const char *argument; /* its name in the help, ending in "..." if repeats add up; NULL for a flag */
	const char *help;
};

struct option_value {
	const char *name;
	const char *value; /* "" for a flag */
	bool overridden;   /* by another value, of an option that takes one: the program must say so */
};

/* Borrows the strings of argv. */
struct options {
	VEC(struct option_value) given; /* in order, repeats included */
	VEC(char *) operands;		/* followed by a NULL that is not counted */
};

/*
 * Parses argv[0..argc) against a NULL-terminated list of tables; -h means --help. With `stop_at_operand`, the first
 * operand ends the options, as in a command to run. Fails with -EUSAGE.
 */
int options_parse(struct options *options, const struct option_spec *const *tables, int argc, char **argv,
		  bool stop_at_operand, struct error *err);
void options_clear(struct options *options);

/* The last value given, or NULL. */
const char *options_get(const struct options *options, const char *name);
/* The words of all its values, which are lists, with commas between them; NULL if it is absent. Free it. */
int options_get_list(const struct options *options, const char *name, char **ret, struct error *err);
/* As parse_count() reads it. Leaves *value alone if the option is absent. */
int options_get_number(const struct options *options, const char *name, uint64_t min, uint64_t max, uint64_t *value,
		       struct error *err);
/* The position of the value among `count` names. Leaves *position alone if the option is absent. */
int options_get_choice(const struct options *options, const char *name, const char *const *names, size_t count,
		       unsigned *position, struct error *err);

void options_print_help(FILE *out, const struct option_spec *table);
