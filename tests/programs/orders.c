/* A comment at the end of a line says whether it runs when the program gets no arguments. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Enough code to fill some cells of a heatmap. */
#define PADDING __asm__(".rept 512; nop; .endr")

__attribute__((noipa)) static void audit(int total)
{
	printf("auditing %d\n", total); /* unused */
	PADDING;
	puts("audited"); /* unused */
}

__attribute__((noipa)) static int price(int count, int coupon)
{
	int total = 7 * count; /* runs */

	if (coupon) {			       /* runs */
		printf("coupon %d\n", coupon); /* skipped */
		PADDING;
		total -= coupon;		/* skipped */
		printf("now only %d\n", total); /* skipped */
	}
	if (count < 0) {			   /* runs */
		fputs("negative count\n", stderr); /* error */
		abort();			   /* error */
	}
	return total; /* runs */
}

int main(int argc, char **argv)
{
	int total = price(3, argc - 1); /* runs */

	while (clock() < CLOCKS_PER_SEC / 10)		 /* runs */
		for (volatile int i = 0; i < 99999; i++) /* runs */
			;
	if (argc > 5)	      /* runs */
		audit(total); /* skipped */
	return !argv;	      /* runs */
}
