//! Searches text with the crate regex-lite.

use regex_lite::Regex;

#[inline(never)]
fn over_lines(text: &str, measure: &dyn Fn(&str) -> usize) -> usize {
    text.lines().map(measure).sum()
}

fn main() {
    let text: String = (0..400u32).map(|id| format!("user{id}@host{}.org paid {}.50 on 2024-03-17\n", id % 7, id * 31)).collect();
    let address = Regex::new(r"(\w+)@(\w+)\.(?:org|com)\b").unwrap();
    let amount = Regex::new(r"[0-9]+\.[0-9]{2}").unwrap();
    let mut sum = 0;
    for _ in 0..2 {
        // Either way round
        sum += over_lines(&text, &|line| address.captures(line).map_or(0, |parts| parts[1].len() + parts[2].len()));
        sum += over_lines(&text, &|line| amount.find_iter(line).map(|found| found.end() % 13).sum());
    }
    println!("{sum}");
}
