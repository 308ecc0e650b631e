//! Functions are named as the compiler will look them up.

use crate::support::{PROFILING_FLAGS, Scratch, have};
use crate::{TOOLS, assert_ratio};

const GENERATOR: &str = "#include <coroutine>
volatile unsigned sum;
struct Job {
  struct promise_type {
    Job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};
__attribute__((noinline)) Job count(unsigned n) {
  while (n--) {
    if (n % 4 == 0)
      sum = sum + n;
    co_await std::suspend_always{};
  }
}
int main() {
  for (Job job = count(200000); !job.handle.done();) job.handle.resume();
}";

#[test]
fn clang_applies_the_counts_of_a_coroutines_body() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("app.cc", GENERATOR);
    for marks in ["-fdebug-info-for-profiling", "-fpseudo-probe-for-profiling"] {
        let compile = format!("clang++-22 -std=c++20 -O2 {PROFILING_FLAGS} {marks} app.cc");
        scratch.must(&format!("{compile} -o app"));
        for stacks in [0, 1] {
            scratch.trace("app", &format!("period=211,stacks={stacks}"), "./app");
            scratch.profgen("convert app.data -o app.prof").succeeds();
            let remarks = scratch
                .must(&format!("{compile} -c -fprofile-sample-use=app.prof -Rpass-analysis=sample-profile 2>&1"));
            let applied = remarks.lines().filter(|line| line.starts_with("app.cc:16:"));
            let applied =
                applied.filter_map(|line| line.split("Applied ").nth(1)?.split(' ').next()?.parse::<u64>().ok());
            assert!(applied.max() > Some(3000), "{marks}, stacks={stacks}:\n{remarks}");
        }
    }
    scratch.must(&format!("clang++-22 -std=c++20 -O2 {PROFILING_FLAGS} -fdebug-info-for-profiling app.cc -o app"));
    scratch.trace("app", "period=211", "./app");
    scratch.profgen("--binary app --perfdata app.data -o out").says(&["will not look for", "`profgen convert`"]);
}

const INTERNAL: &str = "volatile long sum;
namespace {
struct Fast { __attribute__((noinline)) void run() { sum = sum + 1; } };
struct Slow { __attribute__((noinline)) void run() { sum = sum * 3; } };
}
static inline void both(long n) { sum = sum ^ n; }
__attribute__((noinline)) static void scaled(long n, long by) { sum = sum + n * by; }
extern \"C\" __attribute__((noinline)) void plain() { sum = sum - 1; }
void (*volatile pointer)(long) = both;
int main() {
  for (long i = 0; i < 60000; i++) {
    Fast().run();
    if (i % 3 == 0) Slow().run();
    both(i);
    pointer(i);
    scaled(i, 7);
    plain();
  }
}";

#[test]
fn gccs_functions_with_internal_linkage_get_their_symbols_names() {
    if !have(&["g++", "qemu-x86_64"]) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("app.cc", INTERNAL);
    for flags in ["", "-flto", "-gsplit-dwarf", "-gdwarf-4"] {
        scratch.must(&format!("g++ -O2 -g {flags} app.cc -o app"));
        scratch.trace("app", "period=211", "./app");
        scratch.profgen("convert app.data --format gcc -o app.afdo").succeeds();
        let for_gcc = crate::TextProfile(scratch.must("profgen merge app.afdo --format text -o -"));
        for profile in [for_gcc, scratch.converted("app.data")] {
            let fast = profile.head("_ZN12_GLOBAL__N_14Fast3runEv");
            assert_ratio(profile.head("_ZN12_GLOBAL__N_14Slow3runEv"), fast, 1.0 / 3.0, &profile);
            for function in ["_ZL4bothl", "_ZL6scaledll", "plain"] {
                assert_ratio(profile.calls("main", function), fast, 1.0, &profile);
            }
            assert!(profile.0.contains(": _ZL4bothl:"), "{flags}: the inlined copy has another name:\n{}", profile.0);
        }
    }
}
