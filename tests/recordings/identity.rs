//! A mapping is a file, not a path: several files at one path, one file at several, and files that are gone.

use std::os::unix::fs::MetadataExt;

use super::recording::{Layout, Recording};
use super::support::{Run, assert_same};
use super::trace::{Inode, Mapping};
use super::{Case, statistics};

const INPUTS: [&str; 2] = ["--perfdata made.data", "--perfscript made.txt"];
const STRANGER: Inode = Inode { major: 250, minor: 9, number: 1234, generation: 0 };
const OTHER_ID: [u8; 20] = [0xab; 20];

impl Case {
    fn inode(&self) -> Inode {
        let status = self.scratch.path(self.binary).metadata().unwrap();
        Inode {
            major: libc::major(status.dev()),
            minor: libc::minor(status.dev()),
            number: status.ino(),
            generation: 0,
        }
    }

    fn own_path(&self) -> String {
        self.scratch.path(self.binary).to_str().unwrap().to_owned()
    }

    fn file(&self, path: &str, inode: Inode) -> Mapping {
        Mapping { inode, ..self.code.named(path) }
    }

    /// One file has all the samples. Another, which is mapped before it, has 10 more.
    fn beside(&self, ours: &Mapping, other: &Mapping) -> Recording {
        let mut recording = Recording::default();
        recording.map(8, other);
        recording.samples(8, &self.samples[500..510], 0);
        recording.map(7, ours);
        recording.samples(7, &self.samples, 0);
        recording
    }

    fn write(&self, recording: &Recording) {
        self.scratch.write("made.data", recording.perf_data(Layout::default()));
        self.scratch.write("made.txt", recording.script());
    }

    /// Checks that the profile is the oracle's.
    #[track_caller]
    fn convert(&self, arguments: &str) -> Run {
        let run = self.scratch.profgen(&format!("--binary {} {arguments} --format text -o -", self.binary)).succeeds();
        assert_same(&run.text(), &self.expected, arguments);
        run
    }
}

#[track_caller]
fn assert_no_doubt(run: &Run) {
    assert!(!run.stderr.contains("--buildid-mmap"), "{}", run.stderr);
}

#[test]
fn of_two_files_at_one_path_the_inode_picks_the_binary() {
    let case = Case::flat();
    let sibling = Inode { number: case.inode().number + 1, ..case.inode() };
    for (path, other) in
        [("/srv/walk.dwarf".to_owned(), sibling), (case.own_path(), sibling), (case.own_path(), STRANGER)]
    {
        case.write(&case.beside(&case.file(&path, case.inode()), &case.file(&path, other)));
        for input in INPUTS {
            case.convert(input).says(&["another file ran as", &format!("--recorded-as {path}")]);
            let samples = &statistics(&case.scratch, &format!("--binary walk.dwarf {input}"))["samples"];
            assert_eq!(samples["unused"]["other_build"], 10);
        }
    }
    for input in INPUTS {
        case.scratch
            .profgen(&format!("{input} --format text --output-dir found"))
            .succeeds()
            .says(&["another file ran as"]);
        assert_same(&case.scratch.read_text("found/walk.dwarf.prof"), &case.expected, input);
    }
}

#[test]
fn files_that_nothing_tells_from_the_binary_are_added_up_only_by_the_bare_form() {
    let case = Case::flat();
    let (first, second) = case.halves();
    let reborn = |generation| Inode { generation, ..STRANGER };
    for (one, other, are_two) in [
        (STRANGER, Inode { number: 99, ..STRANGER }, true),
        (STRANGER, Inode { minor: 1, ..STRANGER }, true),
        (reborn(5), reborn(6), true),
        // perf knows no generations for the processes that were running already.
        (reborn(0), reborn(6), false),
    ] {
        let mut recording = Recording::default();
        for (process, inode, samples) in [(7, one, first), (8, other, second)] {
            recording.map(process, &case.file("/srv/walk.dwarf", inode));
            recording.samples(process, samples, 0);
        }
        case.write(&recording);
        for input in INPUTS {
            assert_eq!(
                case.convert(input).stderr.contains("different files are added up"),
                are_two,
                "{one:?} {other:?}"
            );
        }
        let convert = |more: &str| case.scratch.profgen(&format!("convert made.data --binary walk.dwarf -o p {more}"));
        if are_two {
            convert("").fails_with(&["different files", "--pid", "--recorded-as /srv/walk.dwarf"]);
            convert("--pid 7").succeeds();
            convert("--recorded-as /srv/walk.dwarf").succeeds();
        } else {
            convert("").succeeds();
        }
    }
}

#[test]
fn the_table_has_the_build_id_of_the_last_file_at_a_path() {
    let case = Case::flat();
    let path = "/srv/walk.dwarf";
    let [older, newer] = [1, 2].map(|number| case.file(path, Inode { number, ..STRANGER }));
    let listed = |ids: &[&[u8]], recording| Recording {
        build_ids: ids.iter().map(|id| (path.to_owned(), id.to_vec())).collect(),
        ..recording
    };
    case.write(&listed(&[&case.build_id()], case.beside(&newer, &older)));
    case.convert("--perfdata made.data").says(&["its samples are left out"]);
    case.convert("--perfdata <(cat made.data)");

    // The build that ran first may be the binary, since the id is that of its successor.
    let mut recording = case.recording(&older);
    recording.map(8, &newer);
    recording.samples(8, &case.samples[500..510], 0);
    case.write(&listed(&[&OTHER_ID], recording.clone()));
    case.convert("--perfdata made.data").says(&["has been replaced"]);

    case.write(&listed(&[&OTHER_ID, &[0xcd; 20]], recording));
    case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").fails_with(&["its build id is"]);

    // Two containers had a file each, and the table does not say which is which.
    case.write(&listed(&[&case.build_id(), &OTHER_ID], case.beside(&newer, &older)));
    case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").succeeds().says(&["are added up"]);
}

#[test]
fn a_binary_that_replaced_the_recorded_one_gets_a_warning_and_convert_refuses_it() {
    let case = Case::flat();
    let predecessor = case.file(&case.own_path(), Inode { number: case.inode().number + 1, ..case.inode() });
    for gone in [predecessor.clone(), case.file("/srv/walk.dwarf (deleted)", STRANGER)] {
        case.write(&case.recording(&gone));
        for input in INPUTS {
            case.convert(input).says(&["has been replaced"]);
        }
    }
    case.write(&case.recording(&predecessor));
    let convert = "convert made.data --binary walk.dwarf -o out";
    case.scratch.profgen(convert).fails_with(&["it has replaced the file that ran as", "--ignore-build-id"]);
    case.scratch.profgen(&format!("{convert} --ignore-build-id")).succeeds();
    // Otherwise the listed id decides, since the recording may be from another machine with such a device.
    let listed =
        |id: &[u8]| Recording { build_ids: vec![(case.own_path(), id.to_vec())], ..case.recording(&predecessor) };
    case.write(&listed(&OTHER_ID));
    case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").fails_with(&["its build id is"]);
    case.write(&listed(&case.build_id()));
    assert_no_doubt(&case.convert("--perfdata made.data"));
    // If it was installed during the recording, perf has listed its id for the other's samples.
    if case.scratch.path("made.data").metadata().unwrap().created().is_ok() {
        case.scratch.must("sleep 0.05 && touch walk.dwarf && touch made.data");
        case.convert("--perfdata made.data").says(&["has been replaced"]);
    }

    for same in [case.inode(), STRANGER, Inode { major: 250, ..case.inode() }] {
        case.write(&case.recording(&case.file(&case.own_path(), same)));
        assert_no_doubt(&case.convert("--perfdata made.data"));
    }
}

#[test]
fn a_binary_that_was_moved_aside_is_known_by_its_inode() {
    let case = Case::flat();
    case.scratch.must("mkdir live && cp walk.c live/walk.dwarf");
    let path = case.scratch.path("live/walk.dwarf").to_str().unwrap().to_owned();
    let recording = case.recording(&case.file(&path, case.inode()));
    case.write(&Recording { build_ids: vec![(path, OTHER_ID.to_vec())], ..recording });
    assert_no_doubt(&case.convert("--perfdata made.data"));

    case.write(&case.recording(&case.file("/srv/renamed", case.inode())));
    case.convert("--perfscript made.txt").says(&["/srv/renamed is taken for it"]);
}

#[test]
fn recorded_as_names_copies_and_overrides_no_build_id() {
    let case = Case::flat();
    let (first, second) = case.halves();
    let mut recording = Recording::default();
    for (process, path, samples) in [(7, "/srv/a@b", first), (8, "/opt/c", second), (9, "/old/walk.dwarf", first)] {
        recording.map(process, &case.code.named(path));
        recording.samples(process, samples, 0);
    }
    case.check_both(&recording, "--recorded-as /srv/a@b --recorded-as c");

    case.write(&case.recording(&Mapping { build_id: OTHER_ID.to_vec(), ..case.code.named("/opt/c") }));
    let arguments = "--perfdata made.data --recorded-as /opt/c";
    case.scratch.profgen(&format!("--binary walk.dwarf {arguments} -o out")).fails_with(&["its build id is"]);
    case.scratch.profgen(&format!("{arguments} --output-dir out")).fails_with(&["exactly one --binary"]);
}

#[test]
fn output_dir_says_why_it_skips_an_object_and_fails_for_the_main_one() {
    let case = Case::flat();
    case.scratch.must("cp walk.dwarf rebuilt");
    let path_of = |name| case.scratch.path(name).to_str().unwrap().to_owned();
    let ours = case.code.named(&case.own_path());
    for (skipped, why) in [
        (Mapping { build_id: OTHER_ID.to_vec(), ..case.code.named(&path_of("rebuilt")) }, "rebuilt"),
        (case.code.named(&path_of("missing")), "not found"),
        (case.code.named(&path_of("walk.c")), "not recognized"),
    ] {
        let gets_none = format!("{} has", skipped.path);
        let is_main = format!("{} is the main object", skipped.path);
        let mut recording = case.recording(&ours);
        recording.map(8, &skipped);
        recording.samples(8, case.halves().1, 0);
        case.write(&recording);
        let remedy = "; give them to --binary, and their debug files";
        case.scratch.profgen("--perfdata made.data --output-dir lesser").succeeds().says(&[&gets_none, why, remedy]);

        case.write(&case.beside(&skipped, &ours));
        for input in INPUTS {
            case.scratch.profgen(&format!("{input} --output-dir main")).fails_with(&[&is_main, why]);
            assert!(!case.scratch.path("main").exists());
        }
        case.scratch.profgen("--perfdata made.data --output-dir allowed --allow-empty").succeeds().says(&[&gets_none]);
        assert!(case.scratch.path("allowed/walk.dwarf.prof").exists());
    }
    case.write(&case.beside(&case.code.named("/usr/lib/libgone.so.6"), &ours));
    case.scratch
        .profgen("--perfdata made.data --output-dir system")
        .succeeds()
        .says(&["libgone.so.6 has", "not found"]);

    // A stream shows the build id only after the file at that path has been taken for the recorded one.
    case.write(&Recording { build_ids: vec![(case.own_path(), OTHER_ID.to_vec())], ..case.recording(&ours) });
    case.scratch.profgen("--perfdata <(cat made.data) --output-dir late").fails_with(&["gets no profile", "rebuilt"]);
}
