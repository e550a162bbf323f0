// A program that matches, iterates, formats and unwinds.
use std::collections::BTreeMap;
use std::hint::black_box;

#[inline(never)]
fn evaluate(text: &str) -> i64 {
    let mut stack: Vec<i64> = Vec::new();
    for word in text.split_whitespace() {
        let value = match word.as_bytes()[0] {
            b'+' => stack.pop().unwrap() + stack.pop().unwrap(),
            b'*' => stack.pop().unwrap() * stack.pop().unwrap(),
            b'-' => -stack.pop().unwrap(),
            b'/' => stack.pop().unwrap() / stack.pop().unwrap(),
            b',' => stack.drain(..).sum(),
            b'.' => stack.len() as i64,
            _ => word.parse().expect("a number"),
        };
        stack.push(value);
    }
    stack[0]
}

fn main() {
    std::panic::set_hook(Box::new(|_| println!("panicked")));
    let mut results = BTreeMap::new();
    for text in ["1 2 + 7 *", "4 5 6 ,", "1 +", "x"] {
        results.insert(text, std::panic::catch_unwind(|| evaluate(black_box(text))).ok());
    }
    println!("{:?} {:.3}", results, black_box(2.0f64).sqrt());
}
