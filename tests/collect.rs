//! `profgen collect` beside running programs: which it records, that each file is of the build that ran, and what it
//! outlives.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod support;

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use support::{PROFGEN, Scratch, skip};

/// Each build spends its time in a function of its own name. It ends by itself if a test fails to end it.
const SERVICE: &str = "#include <stdio.h>\n#include <unistd.h>\nvolatile unsigned sum;\n\
    __attribute__((noinline)) void WORK(unsigned i) { if (i % 3) sum += i; }\n\
    int main(void) { alarm(120); puts(\"up\"); fflush(stdout); for (unsigned i = 0;; i++) WORK(i); }";
const QUICKLY: &str = "--duration 0.5 --overhead 30";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Scratch {
    /// Builds `old` with these flags, and `new`. Tests run side by side, so each gives its service another name.
    fn with_builds(flags: &str) -> Self {
        let scratch = Self::new();
        scratch.write("service.c", SERVICE);
        scratch.must(&format!("cc -O2 -g {flags} -DWORK=work_of_old service.c -o old"));
        scratch.must("sed -i 's/i % 3/i % 5/' service.c && cc -O2 -g -DWORK=work_of_new service.c -o new");
        scratch
    }

    fn spawn(&self, line: &str) -> Running {
        let mut command = Command::new("sh");
        Running(command.args(["-c", line]).current_dir(self.path("")).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Returns when the service has said that it is up.
    fn serve(&self, line: &str) -> Running {
        let mut service = self.spawn(line);
        std::io::Read::read_exact(service.0.stdout.as_mut().unwrap(), &mut [0; 3]).unwrap();
        service
    }

    fn collected(&self) -> Vec<String> {
        let names = std::fs::read_dir(self.path("out")).into_iter().flatten().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> =
            names.map(|name| name.into_string().unwrap()).filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    /// Checks that some file is named after `build`, and that it converts to a profile of that build's own function.
    #[track_caller]
    fn assert_has_counters_of(&self, build: &str) {
        let digits = self.digits_of(build);
        let name = self.collected().into_iter().find(|name| name.contains(&format!("_{digits}_")));
        let name = name.unwrap_or_else(|| panic!("no file of {digits} among {:?}", self.collected()));
        let profile = self.our_text(&format!("convert out/{name} --binary {build}"));
        assert!(profile.contains(&format!("work_of_{build}:")), "{profile}");
    }

    fn digits_of(&self, build: &str) -> String {
        self.must(&format!("profgen identify {build}")).split(' ').next().unwrap().to_owned()
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < give_up, "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn each_build_gets_its_file_though_both_are_stripped_and_deleted() {
    for (flags, name) in [("-Wl,--build-id", "both-with-ids-and-a-long-name"), ("-Wl,--build-id=none", "both-without")]
    {
        let scratch = Scratch::with_builds(flags);
        let _old = scratch.serve(&format!("strip old -o {name} && exec ./{name}"));
        let _new = scratch.serve(&format!("rm {name} && strip new -o {name} && exec ./{name}"));
        scratch.must(&format!("rm {name}"));
        let run = scratch
            .profgen(&format!("collect --once --name absent {name} --overhead 30 --duration 1 --output-dir out"));
        run.succeeds().says(&["processes recorded: 2"]);

        assert_eq!(scratch.collected().len(), 2);
        scratch.assert_has_counters_of("old");
        scratch.assert_has_counters_of("new");
        let id = scratch.must("readelf -n new | sed -n 's/.*Build ID: //p'");
        let date = scratch.must("date -u +%Y");
        let start = format!("{name}_{}_{}", id.trim(), date.trim());
        assert!(scratch.collected().iter().any(|file| file.starts_with(&start)), "{start}");
    }
}

#[test]
fn a_containers_program_is_not_taken_for_the_hosts_at_the_same_path() {
    let scratch = Scratch::with_builds("-Wl,--build-id=none");
    if scratch.shell("unshare -rm true").code != Some(0) {
        return skip("namespaces are forbidden");
    }
    scratch.must("mkdir bin image && cp new bin/contained && cp old image/contained");
    let _service = scratch.serve("exec unshare -rmp --kill-child sh -c 'mount --bind image bin && exec bin/contained'");
    scratch.profgen(&format!("collect --once --name contained {QUICKLY} --output-dir out")).succeeds();
    assert_eq!(scratch.collected().len(), 1);
    scratch.assert_has_counters_of("old");
}

#[test]
fn it_goes_on_through_a_deploy_keeps_to_its_cap_and_ends_when_told() {
    let scratch = Scratch::with_builds("");
    let mut collector = scratch.spawn(&format!(
        "exec '{PROFGEN}' collect --name deployed --every 0.6s {QUICKLY} --output-dir out --max-size 1K 2>log"
    ));
    wait_until(|| scratch.path("log").exists() && scratch.read_text("log").contains("no process"));

    let old = scratch.serve("cp old deployed && exec ./deployed");
    wait_until(|| scratch.read_text("log").contains("wrote"));
    drop(old);
    scratch.must("rm -r out deployed");
    let _new = scratch.serve("cp new deployed && exec ./deployed");
    wait_until(|| scratch.read_text("log").contains("old files deleted"));

    scratch.must(&format!("kill {}", collector.0.id()));
    assert!(collector.0.wait().unwrap().success());
    scratch.assert_has_counters_of("new");
    let bytes: usize = scratch.collected().iter().map(|name| scratch.read(&format!("out/{name}")).len()).sum();
    assert!(bytes <= 1024, "{bytes}");
    support::warnings::assert_documented(&scratch.read_text("log"));
}

#[test]
fn a_full_disk_costs_only_the_rounds_while_it_is_full() {
    let scratch = Scratch::with_builds("");
    if scratch.shell("unshare -rm true").code != Some(0) {
        return skip("namespaces are forbidden");
    }
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=64k none disk && cp old cramped || exit; cat /dev/zero >disk/ballast
         ./cramped & service=$!
         profgen collect --name cramped --every 0.5s {QUICKLY} --output-dir disk/out 2>log & collector=$!
         until grep -q 'No space left' log; do sleep 0.05; done; ls -A disk/out >left
         rm disk/ballast; until grep -q wrote log; do sleep 0.05; done
         kill $collector; wait $collector && kill $service && cp -r disk/out out"
    );
    scratch.write("script", script);
    scratch.must("timeout 60 unshare -rm bash script >/dev/null");
    assert_eq!(scratch.read_text("left"), "");
    scratch.assert_has_counters_of("old");
}

#[test]
fn copies_without_a_build_id_are_one_build_though_a_main_thread_has_ended() {
    let scratch = Scratch::with_builds("-Wl,--build-id=none");
    let leaving = "#include <pthread.h>\nint serve(void);\nstatic void *run(void *p) { serve(); return p; }\n\
        int main(void) { pthread_t thread; pthread_create(&thread, 0, run, 0); pthread_exit(0); }";
    scratch.write("leaving.c", leaving);
    scratch.must("cc -O2 -g -c -Dmain=serve -DWORK=work_of_old service.c");
    scratch.must("cc -pthread -Wl,--build-id=none leaving.c service.o -o old && mkdir a b");
    let _services = ["a", "b"].map(|folder| scratch.serve(&format!("cp old {folder}/copied && exec {folder}/copied")));
    let run = scratch.profgen("collect --once --name copied --overhead 30 --duration 1 --output-dir out");
    run.succeeds().says(&["processes recorded: 2; 100.0%"]);
    assert_eq!(scratch.collected().len(), 1);
    scratch.assert_has_counters_of("old");
}

/// The processes beneath one, children first.
fn descendants(process: u32) -> Vec<u32> {
    let list = std::fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap_or_default();
    let children: Vec<u32> = list.split_whitespace().map(|word| word.parse().unwrap()).collect();
    children.iter().copied().chain(children.iter().flat_map(|&child| descendants(child))).collect()
}

#[test]
fn sigterm_ends_a_suspended_round_and_leaves_no_process() {
    let scratch = Scratch::with_builds("");
    let _service = scratch.serve("cp old suspended && exec ./suspended");
    let mut collector = scratch
        .spawn(&format!("exec '{PROFGEN}' collect --once --name suspended --duration 1h --output-dir out 2>log"));
    let is_named = |id: &u32| std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|it| it.starts_with(b"branch-"));
    wait_until(|| descendants(collector.0.id()).iter().any(is_named));
    let [round, tracing_process] = descendants(collector.0.id())[..] else { panic!("two processes are expected") };
    scratch.must(&format!("kill -STOP {round} {tracing_process} && kill {}", collector.0.id()));
    wait_until(|| collector.0.try_wait().unwrap().is_some());
    for process in [round, tracing_process] {
        assert!(!std::path::Path::new(&format!("/proc/{process}")).exists());
    }
}

#[test]
fn mistakes_are_refused_at_the_start() {
    let scratch = Scratch::new();
    for (options, message) in [
        ("--output-dir out", "--name"),
        ("--name a --output-dir out --every 5s", "--duration"),
        ("--name a --output-dir out --every soon", "such as 10s"),
        ("--name a --output-dir out --overhead 0", "--overhead"),
        ("--name a --output-dir walk.c/out", "walk.c/out"),
        ("--cgroup /no/such/group --output-dir out --once", "no process"),
    ] {
        scratch.profgen(&format!("collect {options}")).fails_with(&[message]);
    }
}

#[test]
fn identify_names_the_same_build_for_each_kind_of_file() {
    let scratch = Scratch::with_builds("-Wl,--build-id=0x0123abcd");
    scratch.must("objcopy --only-keep-debug old debug && strip old -o stripped");
    scratch.must(
        "profgen record --overhead 30 -o data -- timeout 0.3 ./old; profgen convert data --format counters -o counters",
    );
    for (file, kind, has_code, has_debug_info) in [
        ("old", "binary", true, true),
        ("stripped", "binary", true, false),
        ("debug", "binary", false, true),
        ("data", "recording", false, false),
        ("counters", "counters", false, false),
    ] {
        let answer: serde_json::Value =
            serde_json::from_str(&scratch.must(&format!("profgen identify --json {file}"))).unwrap();
        assert!(answer["builds"].as_array().unwrap().iter().any(|it| it["build"] == "0123abcd"), "{answer}");
        assert!(
            answer["kind"] == kind && answer["has_code"] == has_code && answer["has_debug_info"] == has_debug_info,
            "{answer}"
        );
    }
    scratch.profgen("identify walk.c").fails_with(&["walk.c"]);
}

#[test]
fn a_process_that_ends_just_before_the_recording_does_not_cost_the_others() {
    let scratch = Scratch::with_builds("");
    let service = scratch.serve("exec ./old");
    let record = format!("record {QUICKLY} -o data --pid {},2000000000", service.0.id());
    scratch.profgen(&record).fails_with(&["no such process"]);
    scratch.profgen(&format!("{record} --keep-going")).succeeds().says(&["the others are recorded"]);
    assert!(scratch.our_text("convert data").contains("work_of_old:"));
}
