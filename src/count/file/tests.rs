//! A file whose checksum is right may still be wrong in any field.

use super::write::framed;
use super::*;
use crate::base::bytes::{Cursor, push_uleb};
use crate::base::testing::for_seeds;
use crate::base::{Address, BuildId};
use crate::count::testing::Fixture;
use crate::count::{Caller, RawSum};

/// A file with an empty account, and these tables after it.
fn file_with(tables: &[u8]) -> Vec<u8> {
    let body = [&[1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], tables].concat();
    let mut contents = b"\x01\x02\xab\xcd\x04/app\x05\x09\x03".to_vec();
    push_uleb(&mut contents, body.len() as u64);
    contents.extend(zstd::bulk::compress(&body, 1).unwrap());
    framed(1, &contents)
}

/// The tables as the manual describes them: two steps, two paths, one count in a context, and nothing else.
#[rustfmt::skip]
const TABLES: [u8; 32] = [
    2,  40, 0, 20, 0, 7,  4, 60, 1, 0, 9,
    2,  0, 20,  2, 17,
    1,  4, 2, 2, 9,
    0,
    0,
    0, 0, 0, 0, 0, 0, 0, 0,  0,
];

#[test]
fn a_file_put_together_by_the_manual_is_read() {
    let file = CountersFile::decode(&mut Cursor::new(&file_with(&TABLES))).unwrap();
    assert_eq!(file.provenance.build, Build::Id(BuildId([0xab, 0xcd].into())));
    assert_eq!(file.provenance.period, Period { dates: Some(5..=9), duration: 3 });
    let steps: Vec<_> = file
        .counters
        .steps
        .iter()
        .map(|(step, count)| (step.source.0, step.target.0, step.next_source, *count))
        .collect();
    assert_eq!(steps, [(10, 20, None, 7), (9, 22, Some(Address(30)), 9)]);
    let (in_context, _) = file.counters.contexts.steps[0];
    let callers: Vec<_> = file.counters.contexts.paths.outwards(in_context.callers_in_run).collect();
    assert_eq!(callers, [Caller::External, Caller::Call(Address(10))]);
    assert!(
        CountersFile::decode(&mut Cursor::new(&file_with(&[&TABLES[..], &[0]].concat()))).is_err(),
        "a byte is left over"
    );
}

#[test]
fn changed_tables_are_refused_or_can_be_used() {
    let walk = Fixture::lines();
    let mut refused = 0;
    for_seeds(2000, |rng| {
        let mut tables = TABLES.to_vec();
        tables[rng.usize(..32)] = rng.u8(..) >> rng.u32(..8);
        let Ok(file) = CountersFile::decode(&mut Cursor::new(&file_with(&tables))) else { return refused += 1 };
        let mut sum = RawSum::default();
        sum.add(file.counters);
        let counters = sum.finish().interpret(&walk.binary.image, true);
        assert!(
            counters
                .contexts
                .iter()
                .flat_map(|contexts| &contexts.steps)
                .all(|(key, _)| (key.step as usize) < counters.steps.len())
        );
    });
    assert!((300..1700).contains(&refused), "{refused}");
}
