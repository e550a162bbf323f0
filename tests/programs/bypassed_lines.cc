// Lines that run on a path that the optimiser has led around their code. "dead" marks what must be listed.
// Each function has callees of its own, so that a doubt about one cannot hide the mistake in another.
// clang-format off
template <int> void note(unsigned);
template <int> unsigned get();
unsigned weigh(unsigned) __attribute__((pure));
extern unsigned flag, field;
extern volatile unsigned sink;

#define LOG(call) do { if (flag > 1) call; } while (0)

void after_body(unsigned)
{
  if (field > 1)
    note<0>(1); // dead
  if (1 < field) { // runs
    flag = field;
  }
}

void reused_result(unsigned zero)
{
    if (weigh(zero))
        flag = 0;
    if (weigh(zero)) // runs
        note<1>(1); // dead
    note<1>(2);
}

void hidden_test(unsigned zero)
{
    unsigned x = zero ? get<2>() : 1;
    x += zero ? get<2>() : 1; // runs
    sink = x;
}

void hidden_test_in_loop(unsigned zero)
{
    if (zero) {
        field = flag;
        flag = zero;
    }
    while (zero && get<3>()) { // runs
        field = 1;
    }
}

void like_an_early_exit(unsigned zero)
{
    unsigned y = zero > 1 ? flag : 0;
    y = zero > 1 ? get<4>() : zero; // runs
    note<4>(flag);
}

void known_on_one_way(unsigned zero)
{
    unsigned x = 0;

    if (!flag || field != 1)
        x = flag ? get<5>() : zero; // runs
    note<5>(x);
}

void known_on_a_lost_way(unsigned zero)
{
    if (zero || !flag) {
        if (zero & 1) // runs
            note<6>(1);
    }
    sink = 1;
}

void joined_tests(unsigned zero)
{
    if (!zero)
        LOG(note<7>(zero)); // runs
    note<7>(2);
}

void hoisted_call(unsigned zero)
{
    if (zero == 2) {
        note<8>(88);
        note<8>(88);
    }
    note<8>(88); // runs
    if (zero == 2)
        sink = 1;
}

void merged_call(unsigned zero)
{
    if (zero || !get<9>())
        note<9>(flag); // runs
    if (zero) {
        note<9>(flag);
    }
}

unsigned vanishing(unsigned value)
{
    note<10>(value); // runs
    return 2; // runs
}

void merged_with_caller(unsigned zero)
{
    if (zero)
        note<10>(7);
    else
        vanishing(5);
    sink = 1;
}

unsigned branch_that_calls(unsigned zero)
{
    if (zero > 1)
        note<11>(flag);
    if (zero > 1)
        sink = 0;
    return get<11>(); // runs
}

unsigned wrapped_condition(unsigned zero)
{
  if (flag &&
      zero) note<12>(field); // runs
  sink = 2;
  return 0;
}

unsigned value_without_branch(unsigned zero)
{
    const unsigned one = zero + 1;

    get<21>();
    for (unsigned i = 0; i < 3; i++) {
        if (one & 1 &&
            !flag)
            continue;
        else
            return 1; // runs
    }
    return 0;
}

void wrapped_constant(unsigned zero)
{
    const unsigned never = 0;

    get<14>();
    if (zero ||
        never) flag = field; // runs
    else
        note<14>(1);
}

void hoisted_to_the_start(unsigned zero)
{
    if (zero == 2)
        get<20>();
    get<20>(); // runs
    if (zero == 2)
        get<20>();
    sink = zero;
}

void test_of_a_folded_guard(unsigned zero)
{
    unsigned x = 0;

    if (!x && !x)
    {
        if (flag == 2) note<23>(zero); // runs
    }
    note<22>(1);
}

void unswitched(unsigned zero)
{
    get<24>();
    for (unsigned i = 0; i < ((field + 2) & 3); i++) {
        do {
            continue;
        } while (zero && get<24>()); // runs
        flag = zero; // runs
    }
    note<24>(1);
}

void settled_by_the_guard(unsigned zero)
{
    unsigned x = zero, y = 1;

    if (!(x & 1) || x > 1) {
        while (x > 1 && get<27>()) // runs
            break;
        note<27>(x);
    } else if (y & 1)
        note<27>(x);
    sink = 1;
}

static unsigned specialised(unsigned mode)
{
    if (mode > 1) // runs
        return 1; // runs
    note<25>(0);
    return 0;
}

void calls_with_constants(unsigned zero)
{
    get<25>();
    specialised(2);
    if (zero)
        specialised(0);
    note<26>(1);
}

struct Guard {
    unsigned held;
    ~Guard()
    {
        if (held)
            note<15>(held);
    }
};

void cleaned_up(unsigned zero)
{
    {
        Guard guard = { 0 };
        note<16>(zero);
    } // runs
    try {
        note<17>(3);
    } // runs
    catch (...) {
        note<18>(4);
    }
    note<19>(5);
}

int main(int count, char **)
{
    static void (*volatile const functions[])(unsigned) = {
        after_body, reused_result, hidden_test, hidden_test_in_loop, like_an_early_exit, known_on_one_way,
        known_on_a_lost_way, joined_tests, hoisted_call, merged_call, merged_with_caller,
        cleaned_up, wrapped_constant, hoisted_to_the_start, test_of_a_folded_guard, unswitched,
        calls_with_constants, settled_by_the_guard,
    };
    static unsigned (*volatile const with_results[])(unsigned) = {
        branch_that_calls, wrapped_condition, value_without_branch,
    };

    for (auto function : functions)
        function(count - 1);
    flag = 1;
    for (auto function : with_results)
        function(count - 1);
}
