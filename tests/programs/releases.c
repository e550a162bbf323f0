/* One program in two releases, chosen with -DRELEASE=1 or 2. Each argument names a job to run. */
#include <stdio.h>
#include <string.h>

#define JOB(name, rounds)                                                                                              \
	void name(void)                                                                                                \
	{                                                                                                              \
		for (volatile long i = 0; i < (rounds); i++)                                                           \
			continue;                                                                                      \
		puts(#name);                                                                                           \
		fflush(stdout);                                                                                        \
	}
#define OWN_COPY __attribute__((noipa)) static

/* Without semicolons, the formatter would run these together. */
/* clang-format off */
OWN_COPY JOB(job_a, 40000001)
OWN_COPY JOB(job_b, 40000002)
OWN_COPY JOB(job_c, 40000003)
OWN_COPY JOB(job_d, 40000004)
OWN_COPY JOB(job_idle, 5)
#if RELEASE == 1
OWN_COPY JOB(job_dropped, 6)
__attribute__((always_inline)) static inline JOB(job_once_inlined, 7)
#else
OWN_COPY JOB(job_added, 8)
OWN_COPY JOB(job_added_idle, 9)
OWN_COPY JOB(job_once_inlined, 7)
#endif

#define OFFER(name)                                                                                                    \
	if (strcmp(argv[i], #name) == 0)                                                                               \
	job_##name()

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		OFFER(a);
		OFFER(b);
		OFFER(c);
		OFFER(d);
		OFFER(idle);
		OFFER(once_inlined);
#if RELEASE == 1
		OFFER(dropped);
#else
		OFFER(added);
		OFFER(added_idle);
#endif
	}
	return 0;
}
/* clang-format on */
