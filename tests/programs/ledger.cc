// Templates, virtual calls, exceptions and inlining. Each argument names a job; the other jobs never run.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

struct Overdrawn : std::runtime_error {
	explicit Overdrawn(long amount) : std::runtime_error("overdrawn by " + std::to_string(amount))
	{
	}
};

// These keep their symbols, while their callers take them in, the first two without a trace.
long unit()
{
	return 1;
}

long same(long value)
{
	return value;
}

long with_interest(long value, long years)
{
	while (years-- > 0)
		value += value / 20;
	return value;
}

template <typename T> struct Account {
	virtual ~Account() = default;
	virtual void withdraw(T amount)
	{
		if (amount > balance)
			throw Overdrawn(static_cast<long>(amount - balance));
		balance -= amount;
	}
	virtual std::string describe() const
	{
		return "balance " + std::to_string(balance);
	}
	T balance = 100;
};

template <typename T> struct Savings : Account<T> {
	void withdraw(T amount) override
	{
		history.push_back(amount);
		Account<T>::withdraw(amount + static_cast<T>(unit()));
	}
	std::string describe() const override
	{
		return Account<T>::describe() + " after " + std::to_string(history.size());
	}
	std::deque<T> history;
};

template <typename T> long drain(long size)
{
	std::vector<std::shared_ptr<Account<T>>> accounts{ std::make_shared<Account<T>>(),
							   std::make_shared<Savings<T>>() };

	for (auto &account : accounts) {
		try {
			for (long i = 0; i < size; i++)
				account->withdraw(static_cast<T>(same(i)));
		} catch (const Overdrawn &problem) {
			std::printf("%s, %s\n", problem.what(), account->describe().c_str());
		}
	}
	return with_interest(size, size % 7);
}

template <typename T> long rank(long size)
{
	std::vector<T> values;

	for (long i = 0; i < size; i++)
		values.push_back(static_cast<T>(i * 7919 % 101));
	std::stable_sort(values.begin(), values.end(), [](T a, T b) { return a > b; });

	std::set<T> distinct(values.begin(), values.end());
	std::list<T> order(distinct.rbegin(), distinct.rend());

	order.sort();
	return static_cast<long>(std::accumulate(order.begin(), order.end(), values.front()));
}

template <typename T> long tally(long size)
{
	std::unordered_map<std::string, T> sums;

	for (long i = 0; i < size; i++)
		sums[std::to_string(i % 37)] += static_cast<T>(i);
	try {
		return static_cast<long>(sums.at("absent"));
	} catch (const std::out_of_range &) {
		return static_cast<long>(sums.at("3"));
	}
}

static std::map<std::string, std::function<long(long)>> jobs;

template <typename T> bool offer(const std::string &type)
{
	jobs["drain-" + type] = drain<T>;
	jobs["rank-" + type] = [](long size) { return rank<T>(size); };
	jobs["tally-" + type] = [type](long size) { return tally<T>(size + static_cast<long>(type.size())); };
	return true;
}

static bool offered =
	offer<int>("int") && offer<unsigned>("unsigned") && offer<long>("long") && offer<double>("double");

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		std::printf("%s: %ld\n", argv[i], jobs.at(argv[i])(500 + i));
	return !offered;
}
