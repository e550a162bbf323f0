// Work for a compiler: much of the standard library, instantiated and optimized.
#include <algorithm>
#include <iostream>
#include <map>
#include <regex>
#include <sstream>
#include <unordered_map>

int main(int argc, char **argv)
{
	std::unordered_map<std::string, std::map<int, std::vector<double>>> seen;
	std::regex pattern(argv[argc - 1]);
	std::vector<std::string> words;

	for (std::string word; std::cin >> word;)
		words.push_back(std::regex_replace(word, pattern, "$1"));
	std::stable_sort(words.begin(), words.end());
	for (const std::string &word : words)
		seen[word][argc++ % 7].push_back(word.size());
	std::cout << seen.size() << '\n';
}
