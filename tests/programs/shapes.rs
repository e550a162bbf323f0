//! A hot call that only a profile gets inlined, and a biased branch. With `--cfg mixed` it also runs C.
use std::hint::black_box;

#[cfg(mixed)]
extern "C" {
    fn churn(seed: u64) -> u64;
}

trait Shape {
    fn area(&self, scale: u64) -> u64;
}

struct Square(u64);
struct Strip(u64);

impl Shape for Square {
    fn area(&self, scale: u64) -> u64 {
        (self.0 * self.0).wrapping_mul(scale) % 1009
    }
}

impl Shape for Strip {
    fn area(&self, scale: u64) -> u64 {
        self.0 ^ scale
    }
}

#[inline(never)]
fn collatz<T: Into<u64>>(start: T) -> u64 {
    let mut n: u64 = start.into();
    let mut steps = 0;
    while n > 1 {
        n = if n % 2 == 0 { n / 2 } else { black_box(3 * n + 1) };
        steps += 1;
    }
    steps
}

#[inline(never)]
fn total(shapes: &[Box<dyn Shape>], scale: u64) -> u64 {
    shapes.iter().map(|shape| shape.area(scale)).sum()
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).map_or(2000, |text| text.parse().unwrap());
    let shapes: Vec<Box<dyn Shape>> =
        (0..50).map(|i| if i % 25 == 0 { Box::new(Strip(i)) as Box<dyn Shape> } else { Box::new(Square(i)) }).collect();
    let mut sum = 0u64;
    for round in 1..rounds {
        sum += collatz(round) + total(black_box(&shapes), sum);
        #[cfg(mixed)]
        {
            sum += unsafe { churn(sum) } % 7;
        }
    }
    println!("{sum}");
}
