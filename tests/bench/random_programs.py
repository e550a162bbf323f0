"""Seeded C and C++ programs that tempt an optimiser to fold, copy, move and merge lines, and that know which lines ran.

Each line is written once with marks. The plain text drops them. The traced text has the same line numbers, and turns
`@` into a volatile store and `«` `»` into the braces that this needs. The program's argument seeds its inputs, and it
calls each function once, since one path leaves the most code dead.
"""
import random
import re

# Functions call different variants, so that the doubt about one merged call does not spread over the whole program.
VARIANTS = range(64)
CALLEES = "note|warn|pair|may_throw|get|check|stop"
HEADER = """struct state { unsigned a, b, c, list[16]; };
extern volatile unsigned sink;
extern unsigned total, flag;
unsigned weigh(unsigned) __attribute__((pure));
#define LOG(call) do { if (flag > 1) call; } while (0)
""" + " ".join(f"void note{v}(unsigned), warn{v}(unsigned), pair{v}(unsigned, unsigned), may_throw{v}(unsigned), "
               f"stop{v}(void) __attribute__((noreturn)); unsigned get{v}(void), check{v}(unsigned);" for v in VARIANTS)
CXX_HEADER = """struct Guard {
    unsigned held;
    ~Guard()
    {
        «@;»if (held)
            «{@;»note0(held);«}»
    }
};
struct Lock { Lock(); ~Lock(); };"""
# It is compiled apart, so that the optimiser knows nothing of it.
RUNTIME = HEADER + """
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
extern unsigned (*functions[])(struct state *, unsigned, unsigned);
volatile unsigned sink;
volatile char ran[1 << 20];
unsigned total, flag;
static jmp_buf stopped;
static unsigned get(void) { return rand() % 5 % 4; }
unsigned weigh(unsigned value) { return value % 3; }
#ifdef __cplusplus
struct Lock { Lock(); ~Lock(); };
Lock::Lock() {}
Lock::~Lock() {}
#define THROW(value) throw value
#define CALL(call) try { call; } catch (...) {}
#else
#define THROW(value) longjmp(stopped, 1)
#define CALL(call) if (!setjmp(stopped)) call
#endif
#define VARIANT(v) unsigned get##v(void) { return get(); } unsigned check##v(unsigned a) { return (get() + a) % 2; } \\
    void note##v(unsigned a) { sink = a; } void warn##v(unsigned a) { sink = a; } void stop##v(void) { THROW(1.0); } \\
    void pair##v(unsigned a, unsigned b) { sink = a + b; } void may_throw##v(unsigned a) { if (!get()) THROW(a); }
int main(int count, char **words)
{
    for (int i = 0; functions[i]; i++) {
        srand(atoi(words[1]) * 100000 + i);
        struct state state = { get(), get(), get() };
        const unsigned a = get(), b = get();
        sink = get(), total = get(), flag = get();
        CALL(functions[i](&state, a, b));
    }
    for (int line = 0; line < 1 << 20; line++)
        if (ran[line])
            printf("%d\\n", line);
}
""" + "".join(f"VARIANT({v})\n" for v in VARIANTS)


class Writer:
    """Writes one function at a time, each in a style of its own."""

    def __init__(self, seed: int, cxx: bool) -> None:
        self.random, self.cxx = random.Random(seed), cxx
        self.lines = ["«extern volatile char ran[];»", *HEADER.splitlines(), *(CXX_HEADER.splitlines() if cxx else ())]

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def vary(self, text: str) -> str:
        return re.sub(rf"\b({CALLEES})\(", rf"\g<1>{self.variant}(", text)

    def put(self, depth: int, text: str) -> None:
        self.lines.append(self.indent * depth + self.vary(text))

    def again(self, earlier: list[str], new: str) -> str:
        """Repeated conditions get threaded, and repeated statements merged."""
        earlier.append(self.pick(*earlier) if earlier and self.chance(0.3) else new)
        return earlier[-1]

    def value(self) -> str:
        return self.pick("a", "b", "x", "y", "x", "s->a", "s->b", "flag", "0", "1", "2", str(self.random.randrange(99)))

    def call(self) -> str:
        if self.helpers and self.chance(0.6):
            return f"{self.pick(*self.helpers)}(s, {self.value()}, {self.value()})"
        return self.pick("get()", f"check({self.value()})", f"check({self.value()})", f"weigh({self.value()})")

    def test(self) -> str:
        subject = self.call() if self.chance(0.2) else self.pick("a", "b", "x", "y", "x", "s->a", "s->b", "flag")
        return self.again(self.tests, self.pick(subject, f"!{subject}", f"{subject} == {self.pick(1, 2)}",
                                                f"{subject} != 1", f"{subject} > 1", f"{subject} & 1"))

    def condition(self, depth: int) -> str:
        if self.chance(0.75):
            return f"«@, »{self.test()}"
        gap = self.pick(" ", f"\n{self.indent * depth}    ")
        return f"«@, »{self.test()} {self.pick('&&', '||')}{gap}«(@, »{self.test()}«)»"

    def simple(self) -> str:
        local, value, other = self.pick("x", "y"), self.value(), self.value()
        return self.again(self.statements, self.pick(
            f"note({value});", f"note({value});", f"warn({value});", f"pair({value}, {other});", f"sink = {value};",
            f"{local} = {self.call()};", f"{self.call()};", f"{local} = {value};", f"{local} = {self.pick(0, 1)};",
            f"{local} += {value} * {other};", f"s->{self.pick(*'abc')} = {value};", f"total += {value};",
            f"flag = {value};", f"{local} = {self.test()} ? {self.pick(value, self.call())} : {other};",
            self.pick(f"LOG(warn({value}));", f"pair({value},\n{self.indent * 5}{self.call()});",
                      f"__builtin_memset(s->list, 0, {self.pick('4', '(a & 3)', '(x & 3)')});"),
            f"may_throw({value});" if self.cxx else "s->c++;"))

    def leave(self, exits: tuple) -> str:
        return self.pick(f"return {self.value()};", "return 0;", f"return {self.call()};", *exits, *exits,
                         *(f"goto {label};" for label in self.labels),
                         self.pick("stop();", "throw x;" if self.cxx else "return 1;"))

    def run_of(self, depth: int, exits: tuple, count: int, may_leave: bool = True) -> None:
        for _ in range(count):
            self.statement(depth, exits)
        if may_leave and self.chance(0.3 if count else 1):
            self.put(depth, f"«@;»{self.leave(exits)}")

    def body(self, depth: int, head: str, exits: tuple, must_brace: bool = False) -> None:
        if not must_brace and self.chance(self.bare):
            only = self.leave(exits) if self.chance(0.4) else self.simple()
            gap = " " if self.is_dense else "\n" + self.indent * (depth + 1)
            self.put(depth, f"{head}{gap}«{{@;»{only}«}}»")
            return
        self.put(depth, head + (f"\n{self.indent * depth}{{" if self.is_allman else " {"))
        self.run_of(depth + 1, exits, self.pick(0, 1, 1, 1, 2, 2, 3))
        self.put(depth, "«@;»}")

    def branch(self, depth: int, exits: tuple) -> None:
        self.body(depth, f"if ({self.condition(depth)})", exits)
        while self.chance(0.35):
            is_last = self.chance(0.6)
            head = "else" if is_last else f"else if ({self.condition(depth)})"
            if self.lines[-1].endswith("«@;»}") and not self.is_allman:
                self.lines.pop()
                head = "} " + head
            self.body(depth, head, exits)
            if is_last:
                break

    def switch(self, depth: int, exits: tuple) -> None:
        self.put(depth, f"switch («@, »{self.pick('a', 'b', 'x', 's->a', self.call())}) {{")
        depth += (inset := self.pick(0, 1))
        labels = [f"case {number}:" for number in self.random.sample(range(6), self.pick(2, 3, 5))]
        for label in labels + ["default:"] * self.pick(0, 1):
            if self.is_dense and self.chance(0.5):
                self.put(depth, f"{label} «@;»{self.simple()} break;")
                continue
            self.put(depth, label)
            self.run_of(depth + 1, exits, self.pick(0, 1, 1, 2), False)
            if self.chance(0.8) or label in (labels[-1], "default:"):
                self.put(depth + 1, "«@;»" + self.pick("break;", "break;", self.leave(exits)))
        self.put(depth - inset, "}")

    def loop(self, depth: int, exits: tuple) -> None:
        exits, i = ("break;", "continue;"), "ijklmnopqr"[depth]
        bound = self.pick("2", "3", "(a & 3)", "(b & 3) * 5", "(s->a & 3)", "16")
        head = f"«@;»for (unsigned {i} = 0; {i} < {bound}; {i}++)"
        if self.chance(0.2):
            self.put(depth, head)
            self.put(depth + 1, "«{@;»" + self.pick(f"s->list[{i}] += a;", f"x += s->list[{i}];", f"s->list[{i}] = 0;",
                                                    f"s->list[{i}] = {i} * b;") + "«}»")
        elif self.chance(0.6):
            self.tests += [f"{i} == 1", f"!{i}"]
            self.body(depth, head, exits)
            self.tests = [test for test in self.tests if not re.search(rf"\b{i}\b", test)]
            self.statements = [text for text in self.statements if not re.search(rf"\b{i}\b", text)]
        elif self.chance(0.6):
            self.body(depth, f"while («@, »{self.test()} && get())", exits)
        else:
            self.body(depth, "do", exits, True)
            self.lines[-1] += self.vary(f" while («@, »{self.test()} && get());")

    def scope(self, depth: int, exits: tuple) -> None:
        if self.chance(0.5):
            self.body(depth, "try", exits, True)
            self.body(depth, self.pick("catch (unsigned)", "catch (...)"), exits, True)
            return
        self.put(depth, "{")
        self.put(depth + 1, "«@;»" + self.pick("Lock lock;", f"Guard guard = {{ {self.value()} }};"))
        self.run_of(depth + 1, exits, self.pick(1, 2))
        self.put(depth, "«@;»}")

    def statement(self, depth: int, exits: tuple) -> None:
        self.budget -= 1
        if self.chance(0.1):
            self.put(0, "")
        if self.budget > 0 and depth < 6 and self.chance(0.55 - 0.07 * depth):
            self.pick(*[self.branch] * 7, self.switch, self.loop, self.loop, *[self.scope] * 2 * self.cxx)(depth, exits)
        else:
            self.put(depth, f"«@;»{self.simple()}")

    def function(self, name: str, prefix: str, size: int) -> None:
        self.tests, self.statements, self.budget = [], [], 4 * size
        self.labels = ["out", "fail"][:self.pick(0, 0, 1, 2)]
        self.put(0, f"{prefix}unsigned {name}(struct state *s, unsigned a, unsigned b)\n{{")
        self.put(1, f"«@;»unsigned x = {self.pick('0', 'a', 'get()')}, y = {self.pick('0', '1', 's->c')};\n")
        self.run_of(1, (), size, False)
        while self.labels:
            if self.chance(0.5):
                self.put(1, f"«@;»return {self.value()};")
            self.put(0, f"{self.labels.pop()}:")
            self.run_of(1, (), 1, False)
        self.put(1, f"«@;»return {self.pick('x', 'x + y', '0', self.call())};\n}}\n")

    def family(self, name: str) -> None:
        self.indent, self.bare = self.pick("\t", "    ", "    ", "  "), self.pick(0, 0.5, 0.5)
        self.variant = self.pick(*VARIANTS)
        self.is_dense, self.is_allman, self.helpers = self.chance(0.25), self.chance(0.2), []
        for number in range(self.pick(0, 0, 1, 2)):
            self.function(f"{name}_{number}", self.pick("static ", "static inline ", ""), self.pick(1, 1, 2, 3))
            self.helpers.append(f"{name}_{number}")
        self.function(name, "", self.pick(2, 3, 4, 6))


def random_program(seed: int, functions: int, cxx: bool = False) -> tuple[str, str]:
    """The plain text and the traced one. Linked with RUNTIME, the traced one prints the lines that ran."""
    writer, names = Writer(seed, cxx), [f"f{number}" for number in range(functions)]
    for name in names:
        writer.family(name)
    text = "\n".join([*writer.lines, "unsigned (*functions[])(struct state *, unsigned, unsigned) = {",
                      f"{', '.join(names)}, 0 }};\n"])
    return re.sub("«.*?»", "", text), re.sub("[«»]", "", text).replace("@", "ran[__LINE__] = 1")
