//! Writes the text format.

use rayon::prelude::*;

use crate::model::{Context, FunctionProfile, Location, Name, Profile, Traits};

pub(crate) fn write(profile: &Profile) -> Vec<u8> {
    let write_some = |functions: &[(&Context, &FunctionProfile)]| {
        let mut writer = Writer { out: Vec::new(), traits: profile.traits };
        functions.iter().for_each(|(context, function)| writer.top_level(context, function));
        writer.out
    };
    profile.hottest_first().par_chunks(16).map(write_some).collect::<Vec<_>>().concat()
}

/// Appends `a:3 @ b:2.1 @ c`.
pub fn push_context(out: &mut Vec<u8>, context: &Context) {
    for caller in context.callers() {
        out.extend_from_slice(caller.name.as_bytes());
        out.push(b':');
        push_location(out, caller.location);
        out.extend_from_slice(b" @ ");
    }
    out.extend_from_slice(context.function().as_bytes());
}

fn push_number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn push_location(out: &mut Vec<u8>, location: Location) {
    push_number(out, location.offset);
    if location.discriminator != 0 {
        out.push(b'.');
        push_number(out, location.discriminator);
    }
}

struct Writer {
    out: Vec<u8>,
    traits: Traits,
}

impl Writer {
    fn top_level(&mut self, context: &Context, function: &FunctionProfile) {
        if self.traits.full_context {
            self.out.push(b'[');
            push_context(&mut self.out, context);
            self.out.push(b']');
        } else {
            push_context(&mut self.out, context);
        }
        for number in [function.total, function.head] {
            self.out.push(b':');
            push_number(&mut self.out, number);
        }
        self.out.push(b'\n');
        self.contents(function, 1);
    }

    fn contents(&mut self, function: &FunctionProfile, depth: usize) {
        for (&location, record) in function.body.iter() {
            self.start_line(depth, location);
            push_number(&mut self.out, record.count);
            for (target, count) in record.hottest_targets() {
                self.out.push(b' ');
                self.named_count(target, count);
            }
            self.out.push(b'\n');
            self.vtables(function, depth, location);
        }
        let mut inlinees = function.inlinees.iter().peekable();
        while let Some((site, inlinee)) = inlinees.next() {
            self.start_line(depth, site.location);
            self.named_count(&site.callee, inlinee.total);
            self.out.push(b'\n');
            self.contents(inlinee, depth + 1);
            let is_last_at_location = inlinees.peek().is_none_or(|(next, _)| next.location != site.location);
            if is_last_at_location {
                self.vtables(function, depth, site.location);
            }
        }
        if self.traits.probe_based {
            self.metadata(depth, "!CFGChecksum: ", function.checksum);
        }
        if function.attributes.0 != 0 {
            self.metadata(depth, "!Attributes: ", function.attributes.0.into());
        }
    }

    fn vtables(&mut self, function: &FunctionProfile, depth: usize, location: Location) {
        let Some(vtables) = function.vtables.get(&location) else { return };
        self.start_line(depth, location);
        self.out.extend_from_slice(b"vtables ");
        for (vtable, &count) in vtables.iter() {
            self.named_count(vtable, count);
            self.out.push(b' ');
        }
        self.out.push(b'\n');
    }

    fn metadata(&mut self, depth: usize, key: &str, value: u64) {
        self.out.extend(std::iter::repeat_n(b' ', depth).chain(key.bytes()));
        push_number(&mut self.out, value);
        self.out.push(b'\n');
    }

    fn start_line(&mut self, depth: usize, location: Location) {
        self.out.extend(std::iter::repeat_n(b' ', depth));
        push_location(&mut self.out, location);
        self.out.extend_from_slice(b": ");
    }

    fn named_count(&mut self, name: &Name, count: u64) {
        self.out.extend_from_slice(name.as_bytes());
        self.out.push(b':');
        push_number(&mut self.out, count);
    }
}

#[cfg(test)]
mod tests {
    use super::super::read::read;
    use super::*;

    #[test]
    fn the_hottest_come_first_and_the_total_stands_before_the_head() {
        let profile = read(b"cool:3:1\n 1: 3\nhot:9:2\n 2.1: 9 rare:1 cool:8\n").unwrap();
        assert_eq!(write(&profile), b"hot:9:2\n 2.1: 9 cool:8 rare:1\ncool:3:1\n 1: 3\n");
    }
}
