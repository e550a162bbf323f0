/* A healthy program that spends nearly all its time in one block. */
static volatile unsigned long sink;

int main(void)
{
	for (unsigned long i = 0; i < 1000000; i++)
		sink += i;
	return 0;
}
