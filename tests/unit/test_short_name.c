#include "tests/unit/test.h"

#include "analysis/binary/demangle.h"
#include "client/render/function_names.h"
#include "common/base/text/short_name.h"

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
#define VECTOR(type) "std::vector<" type ", std::allocator<" type "> >"

static void test_arguments_go_and_operators_stay(void **state)
{
	static const char *const cases[][2] = {
		{ "f(" STRING " const&)", "f(std::string const&)" },
		{ "void g<" STRING " >()", "void g<std::string>()" },
		{ VECTOR("int") "::operator[](unsigned long)", "std::vector<...>::operator[](unsigned long)" },
		{ "S& operator<< <" VECTOR("int") " >(S&, int)", "S& operator<< <...>(S&, int)" },
		{ "bool operator><" VECTOR("int") " >(A, B)", "bool operator><...>(A, B)" },
		{ "A::operator<(" VECTOR("int") ") const", "A::operator<(std::vector<...>) const" },
		{ "P<" VECTOR("int") " >::operator->()", "P<...>::operator->()" },
		{ "A::operator<=>(" VECTOR("int") ")", "A::operator<=>(std::vector<...>)" },
		{ "void h<&A::operator>>, &A::operator<<, 1>()", "void h<...>()" },
		{ "E<(sizeof (T))<(8), ((1)>(2))>::f()", "E<...>::f()" },
		{ "<alloc::vec::Vec<core::option::Option<u8>> as core::ops::Drop>::drop",
		  "<alloc::vec::Vec<...> as core::ops::Drop>::drop" },
		{ "core::ptr::drop_in_place::<fn(u8, u16) -> u32>", "core::ptr::drop_in_place::<...>" },
		{ "core::str::<impl core::fmt::Debug for str>::fmt",
		  "core::str::<impl core::fmt::Debug for str>::fmt" },
		{ "main.(*List[go.shape.struct { X []int }]).Push", "main.(*List[...]).Push" },
		{ "step(Vdbe*) [clone .__uniq.164042848846216306379874379087374372200]", "step(Vdbe*)" },
		{ "step() [clone .__uniq.1640] [clone .cold]", "step() [clone .cold]" },
		{ "unbalanced<aaaaaaaaaaaaaaaaaaaaaaaa", "unbalanced<aaaaaaaaaaaaaaaaaaaaaaaa" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *shortened = name_shortened(cases[i][0], 0);

		assert_string_equal(shortened, cases[i][1]);
	}
}

static void test_a_label_keeps_the_end_of_the_name(void **state)
{
	static const char *const cases[][2] = {
		{ "v8::internal::Runtime::GetProperty(v8::Isolate*, int)", "...me::GetProperty" },
		{ "unsigned long a::f<int>(char const*) const", "a::f<int>" },
		{ "(anonymous namespace)::Parser::operator()(int)", "...ser::operator()" },
		{ "Arena::operator new(unsigned long)", "...a::operator new" },
		{ "void v8::Json::Parse<...>(Handle<...>) [clone .isra.0]", "v8::Json::Parse" },
		{ "shop::total(long, long)", "shop::total(...)" },
		{ "go/printer.(*printer).print", "...*printer).print" },
		{ "sqlite3VdbeExecuteProgram.part.0", "sqlite3VdbeExec..." },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *label = function_name_fit(cases[i][0], 18);

		assert_string_equal(label, cases[i][1]);
	}
}

static bool is_found(const char *name, const char *shown)
{
	CLEANUP(strings_clear) struct strings forms = name_forms(name);

	vec_each(form, &forms)
		if (name_form_fits(*form, shown))
			return true;
	return false;
}

static void test_any_names_stay_apart_and_are_found_again(void **state)
{
	static const char *const pieces[] = { "<", "<",	       ">",  ">", "(",		 ")",	"::",
					      " ", "operator", "->", "a", "longer_word", STRING };
	uint64_t seed = 1;

	for (int round = 0; round < 100; round++) {
		CLEANUP(strings_clear) struct strings names = { 0 };
		CLEANUP(strings_clear) struct strings shown = { 0 };
		json_auto_t *list = json_array();

		for (int i = 0; i < 12; i++) {
			char name[1024] = "n::f<", *end = name + strlen(name);

			for (uint64_t left = test_random(&seed) % 8; left; left--)
				end = stpcpy(end, pieces[test_random(&seed) % ARRAY_SIZE(pieces)]);
			stpcpy(end, ">(int)");
			vec_push(&names, xstrdup(name));
			json_array_append_new(list, json_pack("{ss}", "name", name));
		}
		function_names_shorten(list);
		json_each(item, list)
			vec_push(&shown, xstrdup(json_get_text(item, "name")));
		function_names_fit(&shown, 0, 1, 12 + (size_t)round % 40);
		for (size_t i = 0; i < names.count; i++) {
			assert_true(is_found(names.items[i], shown.items[i]));
			for (size_t j = 0; j < i; j++)
				assert_int_equal(streq(shown.items[i], shown.items[j]),
						 streq(names.items[i], names.items[j]));
		}
	}
}

static void test_statics_of_one_name_keep_their_tags(void **state)
{
	static const char *const names[] = { "f() [clone .__uniq.1]", "f() [clone .__uniq.2]",
					     "g() [clone .__uniq.1]" };
	json_auto_t *list = json_pack("[{ss}{ss}{ss}]", "name", names[0], "name", names[1], "name", names[2]);

	function_names_shorten(list);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_string_equal(json_get_text(json_array_get(list, i), "name"), i < 2 ? names[i] : "g()");
}

static void test_d_names_are_demangled_within_bounds(void **state)
{
	static const char *const cases[][2] = {
		{ "_D4shop4cart5totalFlZv", "shop.cart.total(long)" },
		{ "_D4shop3addFAiQcZv.part.0@plt", "shop.add(int[], int[]) [clone .part.0]@plt" },
		{ "_Dmain", "D main" },
		{ "_DYNAMIC", "_DYNAMIC" },
	};
	char doubling[512] = "_D1fFHiiHQeQg", *end = doubling + strlen(doubling);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *plain = demangle(cases[i][0]);

		assert_string_equal(plain, cases[i][1]);
	}
	/* Each parameter is an associative array from the type before it to that type. */
	for (int i = 0; i < 60; i++)
		end = stpcpy(end, "HQgQi");
	stpcpy(end, "Zv");

	CLEANUP(freep) char *kept = demangle(doubling);

	assert_string_equal(kept, doubling);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_arguments_go_and_operators_stay),
		cmocka_unit_test(test_a_label_keeps_the_end_of_the_name),
		cmocka_unit_test(test_any_names_stay_apart_and_are_found_again),
		cmocka_unit_test(test_statics_of_one_name_keep_their_tags),
		cmocka_unit_test(test_d_names_are_demangled_within_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
