/* Works for a millisecond and sleeps for about as many as its argument says, until it is killed: a quiet service. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	volatile unsigned sum = 0;

	srand((unsigned)getpid());
	for (int pause_us = 1000 * atoi(argv[argc - 1]);;) {
		usleep((useconds_t)(pause_us / 2 + rand() % pause_us));
		for (clock_t end = clock() + CLOCKS_PER_SEC / 1000; clock() < end;)
			for (int i = 0; i < 1000; i++)
				sum += (unsigned)rand();
	}
}
