/* Runs for about a millisecond. The soak test makes other binaries of it by changing the mark. */
__asm__(".pushsection .text; .ascii \"MARK00000000\"; .popsection");

int main(void)
{
	volatile unsigned long sum = 0;

	for (int i = 0; i < 300000; i++)
		sum += i;
	return 0;
}
