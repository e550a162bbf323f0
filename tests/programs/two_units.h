/* Shared by two_units.c and two_units_other.c. */
#pragma once

#define APART __attribute__((noinline))

extern volatile int sink;

/* Each unit gets a copy of its own. */
static APART int from_header(int n)
{
	sink += n;
	return sink * 3;
}

int other_unit(int n);
int inlined_by_lto(int n);
int tiny(int n);
int twin_b(int n);
int never_run(int n);
int chosen(int n);
