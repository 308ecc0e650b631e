//! C programs with a random call graph: inlining, loops, recursion, tail calls, indirect calls and callbacks.

use fastrand::Rng;

/// Every function takes a budget, which calls that could close a cycle use up, so the program ends.
pub fn draw(rng: &mut Rng) -> String {
    let count = rng.usize(4..14);
    let linkages: Vec<_> = (0..count)
        .map(|_| ["static inline", "static", "", "NOINLINE", "NOINLINE", "static NOINLINE"][rng.usize(..6)])
        .collect();
    let mut source =
        "#include <stdlib.h>\n#define NOINLINE __attribute__((noinline))\nint mix(int);\nvolatile unsigned sink;\n"
            .to_owned();
    for (index, linkage) in linkages.iter().enumerate() {
        source += &format!("{linkage} unsigned f{index}(unsigned x, int budget);\n");
    }
    source += &format!(
        "unsigned (*volatile table[])(unsigned, int) = {{f{}, f{}}};\n",
        rng.usize(..count),
        rng.usize(..count)
    );
    source +=
        &format!("static int order(const void *a, const void *b) {{ return f{}(*(int *)a, 0) % 3 - 1; }}\n", count - 1);
    for (index, linkage) in linkages.iter().enumerate() {
        source += &format!("{linkage} unsigned f{index}(unsigned x, int budget) {{\n");
        (0..rng.usize(1..5)).for_each(|_| source += &format!("  {}\n", statement(rng, index, count)));
        source += &match rng.bool() && index + 1 < count {
            true => format!("  return f{}(x + 1, budget);\n}}\n", rng.usize(index + 1..count)),
            false => "  return x;\n}\n".to_owned(),
        };
    }
    source
        + "int main(void) {\n  for (unsigned i = 0; i < 300; i++) sink += f0(i * 2654435761u >> 7, 3) + f1(i, 2);\n}\n"
}

fn statement(rng: &mut Rng, index: usize, count: usize) -> String {
    let modulus = rng.u32(2..9);
    let any = rng.usize(..count);
    let later = if index + 1 < count {
        format!("f{}(x >> 1, budget)", rng.usize(index + 1..count))
    } else {
        "mix(x & 255)".to_owned()
    };
    match rng.u8(..9) {
        0 => format!("for (unsigned i = 0; i < x % {modulus} * 3; i++) sink += i ^ x;"),
        1 => format!("if (x % {modulus} == 0) x += {later}; else x = x * 3 + sink % 2;"),
        2 => format!("x += {later} * 3;"),
        3 => format!("if (budget > 0) x = x * 5 + f{any}(x + {modulus}, budget - 1) % 77;"),
        4 => format!("if (budget > 0) x = x * 7 + f{index}(x / {modulus}, budget - 1) % 55;"),
        5 => "if (budget > 0) x ^= table[x & 1](x >> 2, budget - 1);".to_owned(),
        6 => "if (budget > 1) { int v[3] = {x, 2, x >> 3}; qsort(v, 3, sizeof *v, order); x += v[1]; }".to_owned(),
        7 => format!("if (x % {modulus} == 1) return {later};"),
        _ => format!(
            "switch (x % 7) {{ case 0: x += 9; break; case 1: sink++; case 2: x *= 3; break; case 4: x = {later}; case 5: sink--; }}"
        ),
    }
}
