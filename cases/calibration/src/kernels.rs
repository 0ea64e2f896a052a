//! The kernels. Each takes about a tenth of a microsecond, and leans on another part of the machine.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::hint::black_box;

use crate::Kernel;
use crate::placebos::trace;

/// Every kernel, with its name.
pub const KERNELS: [(&str, Kernel); 10] = [
    ("hash", hash),
    ("table", table),
    ("sort", sort),
    ("search", search),
    ("map", map),
    ("parse", parse),
    ("format", format),
    ("dot", dot),
    ("copy", copy),
    ("allocate", allocate),
];

static SCRAMBLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut at = 0;
    while at < table.len() {
        table[at] = (at as u32).wrapping_mul(0x9e37_79b9).rotate_left(at as u32 % 32);
        at += 1;
    }
    table
};

/// What the kernels read.
pub struct Input {
    bytes: Vec<u8>,
    numbers: Vec<u32>,
    sorted: Vec<u32>,
    floats: Vec<f32>,
    text: String,
    map: HashMap<u32, u32, BuildHasherDefault<DefaultHasher>>,
}

impl Default for Input {
    fn default() -> Input {
        let numbers: Vec<u32> = (1..=1024u32).map(|n| n.wrapping_mul(2_654_435_761).rotate_left(n % 13) >> 8).collect();
        let mut sorted = numbers.clone();
        sorted.sort_unstable();
        Input {
            bytes: numbers.iter().flat_map(|number| number.to_le_bytes()).collect(),
            floats: numbers.iter().map(|number| (number % 100) as f32).collect(),
            text: numbers[..12].iter().map(|number| format!("{number},")).collect(),
            map: numbers.iter().map(|number| (*number, number / 3)).collect(),
            numbers,
            sorted,
        }
    }
}

fn hash(input: &Input) -> u64 {
    trace(0);
    input.bytes[..black_box(80)]
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

fn table(input: &Input) -> u64 {
    trace(1);
    input.bytes[..black_box(48)]
        .iter()
        .fold(!0u32, |sum, byte| SCRAMBLE[usize::from(sum as u8 ^ byte)] ^ sum >> 8)
        .into()
}

fn sort(input: &Input) -> u64 {
    trace(2);
    let mut values = [0; 18];
    values.copy_from_slice(&input.numbers[..18]);
    for end in 1..black_box(values.len()) {
        let mut at = end;
        while at > 0 && values[at - 1] > values[at] {
            values.swap(at - 1, at);
            at -= 1;
        }
    }
    black_box(values)[9].into()
}

fn search(input: &Input) -> u64 {
    trace(3);
    input.numbers[..black_box(8)].iter().map(|wanted| input.sorted.partition_point(|value| value < wanted) as u64).sum()
}

fn map(input: &Input) -> u64 {
    trace(4);
    input.numbers[..black_box(6)].iter().map(|key| u64::from(input.map[key])).sum()
}

fn parse(input: &Input) -> u64 {
    trace(5);
    let (mut sum, mut number) = (0, 0u64);
    for byte in input.text.bytes() {
        if byte.is_ascii_digit() {
            number = number * 10 + u64::from(byte - b'0');
        } else {
            sum += std::mem::take(&mut number);
        }
    }
    sum
}

fn format(input: &Input) -> u64 {
    trace(6);
    let mut text = String::with_capacity(64);
    let _ = write!(text, "{} {:x} {:>9}", input.numbers[0], input.numbers[1], input.numbers[2]);
    black_box(text).len() as u64
}

fn dot(input: &Input) -> u64 {
    trace(7);
    let (left, right) = input.floats.split_at(black_box(512));
    let mut sums = [0.0; 8];
    for (left, right) in left.chunks_exact(8).zip(right.chunks_exact(8)) {
        (0..8).for_each(|lane| sums[lane] += left[lane] * right[lane]);
    }
    sums.iter().sum::<f32>() as u64
}

fn copy(input: &Input) -> u64 {
    trace(8);
    let mut page = [0; 4096];
    let length = black_box(3000);
    page[..length].copy_from_slice(&input.bytes[..length]);
    u64::from(black_box(&page)[1000]) + 1000
}

fn allocate(input: &Input) -> u64 {
    trace(9);
    let boxes: Vec<Vec<u32>> = (1..black_box(6)).map(|length| input.numbers[..length * 4].to_vec()).collect();
    black_box(boxes).len() as u64
}
