// Drives LevelDB in memory, whose comparators, iterators, filters, caches and files are all behind virtual calls.
// Usage: key_value KEYS VALUE_BYTES GETS SEEKS SCANS SEED. It prints a hash of all that it read.
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <utility>

#include "helpers/memenv/memenv.h"
#include "leveldb/db.h"
#include "leveldb/env.h"
#include "leveldb/filter_policy.h"

namespace
{

// Compacts between two requests and not on a thread, so that every run does the same work.
class Foreground : public leveldb::EnvWrapper
{
      public:
	using EnvWrapper::EnvWrapper;

	void Schedule(void (*function)(void *), void *argument) override
	{
		pending = [=] { function(argument); };
	}

	void catch_up()
	{
		while (pending)
			std::exchange(pending, nullptr)();
	}

      private:
	std::function<void()> pending;
};

} // namespace

int main(int argc, char **argv)
{
	if (argc != 7)
		return 2;

	const auto number = [&](int position) { return std::strtoul(argv[position], nullptr, 10); };
	const std::unique_ptr<const leveldb::FilterPolicy> filter(leveldb::NewBloomFilterPolicy(10));
	const std::unique_ptr<leveldb::Env> memory(leveldb::NewMemEnv(leveldb::Env::Default()));
	const unsigned long keys = number(1);
	std::minstd_rand random(number(6));
	const auto any_key = [&] { return "user" + std::to_string(random() % (2 * keys)); };
	Foreground env(memory.get());
	leveldb::Options options;
	leveldb::DB *opened;
	unsigned long hash = 0;

	options.env = &env;
	options.create_if_missing = true;
	options.filter_policy = filter.get();
	options.write_buffer_size = 256 << 10;
	if (!leveldb::DB::Open(options, "/db", &opened).ok())
		return 1;

	const std::unique_ptr<leveldb::DB> db(opened);
	std::string value(number(2), 'v');

	for (unsigned long i = 0; i < keys; i++, env.catch_up()) {
		value[0] = static_cast<char>('a' + i % 26);
		if (!(i % 16 ? db->Put({}, any_key(), value) : db->Delete({}, any_key())).ok())
			return 1;
	}
	for (unsigned long left = number(3); left--; env.catch_up())
		hash = hash * 31 + (db->Get({}, any_key(), &value).ok() ? value[0] : 0);

	std::unique_ptr<leveldb::Iterator> at(db->NewIterator({}));

	for (unsigned long left = number(4); left--; env.catch_up()) {
		at->Seek(any_key());
		for (int i = 0; i < 10 && at->Valid(); i++, at->Next())
			hash = hash * 31 + at->value()[0];
	}
	for (unsigned long left = number(5); left--; env.catch_up())
		for (at->SeekToFirst(); at->Valid(); at->Next())
			hash = hash * 31 + at->key().size();
	std::printf("Verification Hash: %lx\n", hash);
	return 0;
}
