// A little C++ that is quick to compile: templates, inlining from headers, destructors and landing pads.
#include <cstdio>
#include <vector>

template <typename T> __attribute__((noinline)) T median(std::vector<T> values)
{
	if (values.empty())
		throw 1;
	while (values.size() > 2) {
		values.erase(values.begin());
		values.pop_back();
	}
	return values.at(0);
}

int main(int argc, char **argv)
{
	std::vector<int> letters;
	std::vector<double> shares;

	for (int i = 1; i < argc; i++) {
		letters.push_back(argv[i][0]);
		shares.insert(shares.begin(), 1.0 / i);
	}
	try {
		printf("%d %f\n", median(letters), median(shares));
	} catch (int status) {
		return status;
	}
}
