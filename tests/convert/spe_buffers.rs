//! Made-up SPE recordings of several processes: each record goes to the mappings of its process at its time, and all
//! that is left over goes into the account.

use profgen_perf_format::attribute::{Attribute, flag, sample_type};
use profgen_perf_format::file::{MAGIC, PIPE_HEADER_BYTES};
use profgen_perf_format::record::{aux, kind, misc};

use crate::spe::with_arm_fixture;
use crate::support::Scratch;

const SPE_EVENT_TYPE: u64 = 8;
/// In `walk.arm`: the code's offset in the file and its address, and a call of `stir`.
const CODE_OFFSET: u64 = 0;
const CODE: u64 = 0x10000;
const CALL: u64 = 0x11324;
const STIR: u64 = 0x1134c;

const BRANCH: &[u8] = &[0x4a, 0];
const LOAD: &[u8] = &[0x49, 0];
const RETIRED: &[u8] = &[0x42, 2];
const ABANDONED: &[u8] = &[0x42, 0];

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A record of the call, in a process that has loaded the binary at `bias`.
fn call(bias: u64, time: u64, other_packets: &[&[u8]]) -> Vec<u8> {
    let packet = |header: u8, payload: u64| [&[header], &payload.to_le_bytes()[..]].concat();
    [packet(0xb0, bias + CALL), other_packets.concat(), packet(0xb1, bias + STIR), packet(0x71, time)].concat()
}

fn calls(bias: u64, times: std::ops::Range<u64>) -> Vec<u8> {
    times.flat_map(|time| call(bias, time, &[BRANCH, RETIRED])).collect()
}

/// A recording in perf's pipe mode, in which a tick of the timer is a nanosecond.
struct Recording(Vec<u8>);

/// When and where a record was written.
#[derive(Clone, Copy)]
struct Stamp {
    process: u64,
    time: u64,
    processor: u64,
}

impl Recording {
    fn new(trace_info: &[u64]) -> Self {
        let mut attribute = Attribute::default();
        attribute.event_type = SPE_EVENT_TYPE as u32;
        attribute.flags = flag::MMAP | flag::COMM | flag::SAMPLE_ID_ALL | flag::MMAP2;
        attribute.sample_type = sample_type::IP | sample_type::TID | sample_type::TIME | sample_type::CPU;
        let mut recording = Self([&MAGIC[..], &PIPE_HEADER_BYTES.to_le_bytes()].concat());
        recording.push(kind::HEADER_ATTR, 0, &attribute.to_bytes());
        recording.push(kind::TIME_CONV, 0, &words(&[0, 1, 0]));
        recording.push(kind::AUXTRACE_INFO, 0, &words(&[&[4], trace_info].concat()));
        recording
    }

    fn push(&mut self, kind: u32, flags: u16, body: &[u8]) {
        let size = u16::try_from(body.len() + 8).unwrap();
        self.0.extend([&kind.to_le_bytes()[..], &flags.to_le_bytes(), &size.to_le_bytes(), body].concat());
    }

    fn stamped(&mut self, kind: u32, flags: u16, body: &[u8], Stamp { process, time, processor }: Stamp) {
        self.push(kind, flags, &[body, &words(&[process << 32 | process, time, processor])].concat());
    }

    fn exec(&mut self, path: &[u8; 16], bias: u64, stamp: Stamp) {
        let ids = stamp.process << 32 | stamp.process;
        self.stamped(kind::COMM, misc::COMM_EXEC, &words(&[ids, 0]), stamp);
        let read_and_execute = 5;
        let place = words(&[ids, bias + CODE, 0x2000, CODE_OFFSET, 0, 0, 0, read_and_execute]);
        self.stamped(kind::MMAP2, misc::USER, &[&place[..], path].concat(), stamp);
    }

    fn buffer(&mut self, processor: u64, packets: &[u8]) {
        let any_thread = u64::from(u32::MAX) << 32;
        self.push(kind::AUXTRACE, 0, &words(&[packets.len() as u64, 0, 0, any_thread, processor]));
        self.0.extend(packets);
    }

    /// How often `stir` was called, and the statistics of the samples.
    fn convert(&self, scratch: &Scratch) -> (u64, serde_json::Value) {
        scratch.write("made.data", &self.0);
        let calls = scratch.converted("- --binary walk.arm --stats-json stats < <(cat made.data)").head("stir");
        assert_eq!(scratch.converted("made.data --binary walk.arm --threads 3").head("stir"), calls);
        (calls, serde_json::from_slice::<serde_json::Value>(&scratch.read("stats")).unwrap()["samples"].take())
    }
}

const OURS: &[u8; 16] = b"/bin/walk.arm\0\0\0";
const OTHER: &[u8; 16] = b"/bin/other\0\0\0\0\0\0";
const LOW: u64 = 0x5500_0000_0000;
const HIGH: u64 = 0x6600_0000_0000;

fn at(time: u64, process: u64, processor: u64) -> Stamp {
    Stamp { process, time, processor }
}

#[test]
fn a_record_is_of_the_process_that_ran_on_its_processor_with_the_mappings_of_its_time() {
    let scratch = with_arm_fixture();
    // These are the first form of the trace's description, and the second with no processors.
    for trace_info in [&[SPE_EVENT_TYPE, 1][..], &[2, 4, SPE_EVENT_TYPE, 0]] {
        let mut recording = Recording::new(trace_info);
        recording.exec(OURS, LOW, at(1, 7, 0));
        recording.exec(OTHER, LOW, at(2, 8, 0));
        recording.exec(OURS, HIGH, at(3, 9, 1));
        recording.stamped(kind::ITRACE_START, 0, &words(&[7 << 32 | 7]), at(1000, 7, 0));
        recording.stamped(kind::SWITCH_CPU_WIDE, misc::SWITCH_OUT, &words(&[8 << 32 | 8]), at(1100, 7, 0));
        recording.stamped(kind::SWITCH, 0, &[], at(1300, 7, 0));
        recording.exec(OTHER, LOW, at(1700, 7, 0));
        recording.buffer(0, &calls(LOW, 990..2500));
        recording.buffer(1, &calls(HIGH, 1000..2600));
        // perf may read one processor's switches only in the round after its trace.
        recording.push(kind::FINISHED_ROUND, 0, &[]);
        recording.stamped(kind::SWITCH, 0, &[], at(1000, 9, 1));

        let (calls, samples) = recording.convert(&scratch);
        assert_eq!(calls, 100 + 400 + 1600);
        assert_eq!(samples["unused"]["unknown_process"], 10);
        assert_eq!(samples["unused"]["outside_binary"], 200 + 800);
    }
}

#[test]
fn a_context_packet_names_a_thread_of_the_process() {
    let mut recording = Recording::new(&[SPE_EVENT_TYPE, 1]);
    recording.exec(OURS, LOW, at(1, 7, 0));
    recording.exec(OTHER, LOW, at(2, 8, 0));
    recording.stamped(kind::FORK, 0, &words(&[7 << 32 | 7, 7 << 32 | 70, 3]), at(3, 7, 0));
    let of_thread = |thread: u8| call(LOW, 1000, &[&[0x65, thread, 0, 0, 0], BRANCH, RETIRED]);
    recording.buffer(0, &[of_thread(7).repeat(20), of_thread(8).repeat(5), of_thread(70).repeat(300)].concat());
    assert_eq!(recording.convert(&with_arm_fixture()).0, 320);
}

#[test]
fn losses_and_other_operations_are_in_the_account_and_pass_through_counters() {
    let scratch = with_arm_fixture();
    let mut recording = Recording::new(&[SPE_EVENT_TYPE, 1]);
    recording.exec(OURS, LOW, at(1, 7, 0));
    for flags in [0, aux::TRUNCATED, aux::PARTIAL | aux::COLLISION] {
        recording.stamped(kind::AUX, 0, &words(&[0, 0, flags]), at(5, 7, 0));
    }
    let others = [call(LOW, 9, &[LOAD, RETIRED]).repeat(3), call(LOW, 9, &[BRANCH, ABANDONED]).repeat(4)].concat();
    recording.buffer(0, &[calls(LOW, 10..510), others, calls(LOW, 600..601)[..12].to_vec()].concat());

    let (calls, samples) = recording.convert(&scratch);
    assert_eq!(calls, 500);
    assert_eq!(
        [&samples["read"], &samples["unused"]["no_retired_branch"], &samples["unused"]["malformed"]],
        [508, 7, 1]
    );
    assert_eq!([&samples["truncated_buffers"], &samples["buffers_with_collisions"]], [2, 1]);
    scratch.must("profgen convert made.data --binary walk.arm --format counters -o counters");
    scratch.profgen("convert counters --binary walk.arm -o out").succeeds().says(&[
        "2 of the trace's buffers were cut short",
        "collided in 1 of",
        "7 of no branch that retired",
    ]);
}
