//! However a run ends before it publishes, the user's files are as they were, and the old output runs.

use crate::support::{Run, have};
use crate::{BRIEFLY, CALLS, IS_PLAIN, Project, waiting_if};

/// The build deletes all that it is about to make. Each command of a run calls `./step`, which does `$ACTION` at its call
/// number `$STEP`.
const BUILD: &str = "rm -f app libwork.so* *.o; ./step && gcc -O2 -fPIC -c work.c main.c && gcc -shared work.o -o libwork.so.1 && \
                     ln -s libwork.so.1 libwork.so && gcc main.o -L. -lwork -Wl,-rpath,\\$ORIGIN -o app";
const STEP: &str =
    "#!/bin/sh\necho >>steps.scratch\n[ \"$(wc -l <steps.scratch)\" != \"$STEP\" ] || eval \"$ACTION\"\n";

struct Earlier {
    project: Project,
    files: String,
    answer: String,
    /// How many commands a whole run has.
    steps: usize,
}

impl Earlier {
    /// A project that has been optimized, and whose objects have been cleaned away since.
    fn run() -> Self {
        let project = Project::new();
        project.write("step", STEP);
        project.must("chmod +x step");
        Self::optimize(&project, "").succeeds();
        let steps = project.must("rm *.o; wc -l <steps.scratch").trim().parse().unwrap();
        Self { files: project.users_files(), answer: project.must("./fast 9"), steps, project }
    }

    /// `$PROFGEN_PID` is the run's process. The shell around it turns a death by a signal into an exit code.
    fn optimize(project: &Project, before: &str) -> Run {
        project.shell(&format!(
            "rm -f steps.scratch; ({before}\nexport PROFGEN_PID=$BASHPID; exec profgen optimize --build '{BUILD}' --binary app \
             -o fast {BRIEFLY} --builds 3 --accept --check ./step -- sh -c './step && ./app {CALLS}'); exit $?"
        ))
    }

    fn stop_at(&self, step: usize, action: &str) -> Run {
        Self::optimize(&self.project, &format!("export STEP={step} ACTION='{action}'"))
    }

    /// The plain build may have left its objects, as it would have without us.
    #[track_caller]
    fn assert_untouched(&self, run: &Run) {
        assert_eq!(self.project.must("grep -ls debug_line *.o || true"), "", "these objects have our flags");
        self.project.must("rm -f *.o");
        assert_eq!(self.project.users_files(), self.files, "{}", run.stderr);
        assert_eq!(self.project.must("./fast 9"), self.answer);
    }

    fn at_every_step(action: &str, code: i32, then: impl Fn(&Project)) {
        if !have(&["gcc"]) {
            return;
        }
        let earlier = Self::run();
        // Three builds, two runs of the tests, and eight of the workload: two plain, one recorded, one checked, four timed.
        assert_eq!(earlier.steps, 13);
        for step in 1..=earlier.steps {
            let run = earlier.stop_at(step, action);
            assert_eq!(run.code, Some(code), "at step {step}: {}", run.stderr);
            then(&earlier.project);
            earlier.assert_untouched(&run);
        }
    }
}

#[test]
fn a_failure_at_every_step() {
    Earlier::at_every_step("exit 1", 1, |_| {});
}

#[test]
fn ctrl_c_at_every_step() {
    Earlier::at_every_step("kill -INT $PROFGEN_PID; sleep 60", 130, |_| {});
}

#[test]
fn sigterm_at_every_step() {
    Earlier::at_every_step("kill -TERM $PROFGEN_PID; sleep 60", 143, |_| {});
}

#[test]
fn sigkill_at_every_step_is_undone_by_the_next_run() {
    Earlier::at_every_step("kill -KILL $PROFGEN_PID; sleep 60; touch survivor", 137, |project| {
        project.optimize("false", "app", "-- ./app").fails_with(&["Put back the files of a run that was killed"]);
    });
}

/// The project is copied onto a small disk of its own, which the step fills. What the build has deleted leaves no room.
#[test]
fn a_full_disk_at_every_step() {
    if !have(&["gcc", "unshare"]) {
        return;
    }
    let earlier = Earlier::run();
    let script = format!(
        "mkdir ../disk && mount -t tmpfs -o size=8m none ../disk && cp -a . ../disk && cd ../disk || exit\n\
         files() {{ rm -f *.o; find . -name work -prune -o ! -type d ! -name log ! -name '*.scratch' -print0 | sort -z | xargs -0 cksum; }}\n\
         before=$(files)\n\
         for step in $(seq {}); do\n\
           rm -f *.scratch\n\
           STEP=$step ACTION='cat /dev/zero >filling.scratch 2>/dev/null; true' profgen optimize --build '{BUILD}' --binary app -o fast \
             {BRIEFLY} --builds 3 --accept --check ./step -- sh -c './step && ./app {CALLS}'\n\
           echo \"$? $([ \"$(files)\" = \"$before\" ] && echo same) $(./fast 9)\"\n\
         done\n",
        earlier.steps
    );
    earlier.project.write("test.scratch", &script);
    let run = earlier.project.shell("unshare --map-root-user --mount sh -c \"$(cat test.scratch)\"").succeeds();
    assert_eq!(run.text(), format!("1 same {}", earlier.answer).repeat(earlier.steps), "{}", run.stderr);
}

/// strace stops the run at each renaming in turn, which is how every file of the user's is replaced.
#[test]
fn every_moment_of_publishing() {
    if !have(&["gcc", "strace"]) {
        return;
    }
    let earlier = Earlier::run();
    let project = &earlier.project;
    // A run that was stopped while it was timed has staged another build, of changed source.
    project.must("sed -i 's/% 1000/% 999/' work.c");
    earlier.stop_at(earlier.steps, "kill -TERM $PROFGEN_PID; sleep 60");
    project.must("sed -i 's/% 999/% 1000/' work.c");
    let publish = |fault: &str, renaming: usize| {
        let calls = "?rename,?renameat,renameat2";
        project.shell(&format!(
            "strace -o /dev/null -e trace={calls} -e inject={calls}:{fault}:when={renaming} \
             profgen optimize --build '{BUILD}' --binary app -o fast --resume --accept; exit $?"
        ))
    };
    let mut renamings = 0;
    for fault in ["signal=KILL", "signal=TERM", "error=ENOSPC"].into_iter().cycle() {
        let run = publish(fault, renamings + 1);
        if run.code == Some(0) {
            break;
        }
        renamings += 1;
        if fault == "signal=KILL" {
            project.optimize("false", "app", "--resume").fails_with(&["has left no best build"]);
        }
        earlier.assert_untouched(&run);
    }
    assert!(renamings > 30, "only {renamings} renamings were tried");
    assert_ne!(project.must("./fast 9"), earlier.answer);
}

#[test]
fn a_verdict_against_leaves_all_as_it_was_and_what_was_learned_in_work() {
    if !have(&["gcc"]) {
        return;
    }
    let earlier = Earlier::run();
    let workload = waiting_if(&format!("! {IS_PLAIN}"));
    let run = earlier.project.optimize(BUILD, "app", &format!("--record-for 0.01 --runs 3 --builds 3 {workload}"));
    assert_eq!(run.code, Some(2), "{}", run.stderr);
    earlier.assert_untouched(&run);
    earlier
        .project
        .must("cd fast.profgen; grep -q libwork log && ls work/latest/*-samples-by-lines/{kept/gcc.afdo,finished/app}");
}

#[test]
fn a_second_run_on_the_folder_is_refused() {
    let project = Project::new();
    let second = "profgen optimize --build true --binary other -o fast -- ./other";
    project.optimize(second, "app", "-- ./app").fails_with(&["another run is using the folder"]);
}
