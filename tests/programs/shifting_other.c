/* The second file of shifting.c, with a namesake of its static function. */
void other_step(unsigned long rounds);

__attribute__((noipa)) static void step(unsigned long rounds)
{
	for (unsigned long i = 0, x = 0; i < rounds; i++) {
		x = x * x + 7;
		__asm__ volatile("" : "+r"(x));
	}
}

void other_step(unsigned long rounds)
{
	step(rounds);
}
