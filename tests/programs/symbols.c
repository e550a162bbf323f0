/* Symbols of every awkward kind. It includes nothing, so that it builds for any target. */
int puts(const char *text);
int atoi(const char *text);

static __attribute__((noinline)) int local_work(int n)
{
	return puts(n > 3 ? "many" : "few") + n;
}

int __internal_work(const char *text)
{
	return local_work(atoi(text)) + 1;
}

int work(const char *text) __attribute__((weak, alias("__internal_work")));
int weak_main(int argc, char **argv) __attribute__((weak, alias("main")));

int main(int argc, char **argv)
{
	return work(argv[0]) + local_work(argc);
}

__asm__(".pushsection handwritten, \"ax\", %progbits\n"
	".balign 16\n"
	".type sizeless, %function\n"
	"sizeless: .fill 16\n"
	".type outer, %function\n"
	"outer: .fill 8\n"
	"loop_label: .fill 8\n"
	".type second_entry, %function\n"
	"second_entry: .fill 16\n"
	".size second_entry, 8\n"
	".size outer, 32\n"
	".fill 16\n"
	"last_label: .fill 32\n"
	"end_label:\n"
	".popsection");
