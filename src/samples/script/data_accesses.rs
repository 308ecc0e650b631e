//! The text of `perf report -D`, for recordings of memory loads.

use std::collections::BTreeMap;
use std::path::Path;

use super::events::{self, ids, prefixed_hex};
use crate::base::bytes::split_once;
use crate::base::{FileOffset, HashMap, Pid, Result, RuntimeAddress};
use crate::files::Input;
use crate::samples::event::{Event, MapEvent};

/// An instruction, and the memory that it read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DataAccess {
    pub instruction: RuntimeAddress,
    pub data: RuntimeAddress,
    /// Where the data is in the binary's file, if it is mapped from there.
    pub data_offset: Option<FileOffset>,
}

/// Counts the accesses. `is_binary` picks the paths whose data mappings matter.
pub(crate) fn read_data_accesses(
    path: &Path,
    pid: Option<Pid>,
    is_binary: impl Fn(&[u8]) -> bool,
) -> Result<HashMap<DataAccess, u64>> {
    let input = Input::open(path).map_err(|error| error.prefixed("Failed to open perf trace file: "))?;
    if input.is_binary() || input.head.is_empty() {
        return Err(input.wrong_kind("not the text of `perf report -D`; the file"));
    }
    let (mut mappings, mut accesses) = (BTreeMap::<RuntimeAddress, MapEvent>::new(), HashMap::default());
    input.for_each_recorded_line(|_, line| {
        let Some(record) = events::record_in(line) else { return Ok(()) };
        if let Some(Load { process, instruction, data }) = parse_load(record) {
            let data_offset = match mappings.range(..=data).next_back() {
                Some((start, mapping)) if data.0 - start.0 < mapping.size => {
                    Some(FileOffset((data.0 - start.0).wrapping_add(mapping.offset.0)))
                }
                _ => None,
            };
            if pid.is_none_or(|wanted| wanted == process) {
                *accesses.entry(DataAccess { instruction, data, data_offset }).or_default() += 1;
            }
        }
        for event in events::parse(record).unwrap_or_default() {
            if let Event::Map(mapping) = event
                && !mapping.executable
                && is_binary(&mapping.file.path)
            {
                mappings.insert(mapping.start, mapping);
            }
        }
        Ok(())
    })?;
    Ok(accesses)
}

struct Load {
    process: Pid,
    instruction: RuntimeAddress,
    data: RuntimeAddress,
}

/// Parses `SAMPLE(IP, 0x4002): PID/TID: 0xINSTRUCTION period: N addr: 0xDATA`
fn parse_load(record: &[u8]) -> Option<Load> {
    let (task, rest) = split_once(split_once(record.strip_prefix(b"SAMPLE(")?, b"): ")?.1, b": ")?;
    let (instruction, rest) = split_once(rest, b" period: ")?;
    let data = split_once(rest, b" addr: ")?.1.split(|&byte| byte == b' ').next()?;
    let (process, _) = ids(task, b'/')?;
    Some(Load {
        process,
        instruction: RuntimeAddress(prefixed_hex(instruction)?),
        data: RuntimeAddress(prefixed_hex(data)?),
    })
}
