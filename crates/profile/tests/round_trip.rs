//! Every format gives back what it can hold of a random profile, and no damage makes a reader panic.

use fastrand::Rng;
use profgen_profile::{
    Attributes, Context, Encoding, Format, Frame, FunctionProfile, GcovVersion, Location, Name, Profile,
};

const SEEDS: u64 = 150;
/// GCC cuts names at a dot, so none of these has one.
const NAMES: [&[u8]; 7] = [b"main", b"_Z3fooi", b"abc", b"abcd", b"ns::f", b"operator new", b"caf\xe9"];
const GCOV_VERSIONS: [GcovVersion; 4] = [GcovVersion::One, GcovVersion::Two, GcovVersion::Three, GcovVersion::Google];

/// Makes random profiles, with only the features that are switched on.
struct Generator {
    rng: Rng,
    profile: Profile,
    vtables: bool,
}

impl Generator {
    /// The generator of a flat profile by lines, which every format holds.
    fn plain(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), profile: Profile::default(), vtables: false }
    }

    fn with_any_traits(seed: u64) -> Self {
        let mut generator = Self::plain(seed);
        generator.profile.traits.full_context = generator.rng.bool();
        generator.profile.traits.probe_based = generator.rng.bool();
        generator.profile.traits.preinlined = generator.rng.bool();
        generator.vtables = generator.rng.bool();
        generator
    }

    fn generate(mut self) -> Profile {
        let full_context = self.profile.traits.full_context;
        for _ in 0..self.rng.usize(1..6) {
            let callers = if full_context { self.rng.usize(..3) } else { 0 };
            let callers = (0..callers).map(|_| Frame { name: self.name(), location: self.location() }).collect();
            let context = Context::new(callers, self.name());
            let mut function = self.function(if full_context { 0 } else { 3 });
            function.head = self.count();
            self.profile.functions.insert(context, function);
        }
        self.profile
    }

    /// The total is the sum of the counts, since GCC's format stores no other.
    fn function(&mut self, levels_below: usize) -> FunctionProfile {
        let mut function = FunctionProfile::default();
        for _ in 0..self.rng.usize(..5) {
            let location = self.location();
            let record = function.record(location);
            record.add(self.count());
            for _ in 0..self.rng.usize(..3) {
                record.add_target(&self.name(), self.count());
            }
            if self.vtables && self.rng.bool() {
                function.add_vtable(location, &self.name(), self.count());
            }
        }
        for _ in 0..self.rng.usize(..=levels_below) {
            *function.inlinee(self.location(), &self.name()) = self.function(levels_below - 1);
        }
        let own_samples: u64 = function.body.values().map(|record| record.count).sum();
        function.total = own_samples + function.inlinees.values().map(|inlinee| inlinee.total).sum::<u64>();
        if self.profile.traits.probe_based {
            function.checksum = self.rng.u64(1..);
        }
        if self.profile.traits.preinlined {
            function.attributes.insert(Attributes::SHOULD_INLINE);
        }
        if self.profile.traits.full_context && self.rng.bool() {
            function.attributes.insert(Attributes::WAS_INLINED);
        }
        function
    }

    fn name(&mut self) -> Name {
        Name::new(NAMES[self.rng.usize(..NAMES.len())])
    }

    fn location(&mut self) -> Location {
        let mut field = || u32::from(self.rng.u16(..)) >> self.rng.u32(..=16);
        Location::new(field(), field())
    }

    /// Counts have every length in LEB128, short of sums that overflow.
    fn count(&mut self) -> u64 {
        self.rng.u64(..) >> self.rng.u32(10..64)
    }
}

fn round_trip(profile: &Profile, encoding: impl Into<Encoding>) -> Profile {
    Profile::decode(&profile.encode(encoding).unwrap()).unwrap()
}

fn gcov(version: GcovVersion) -> Encoding {
    let mut encoding = Encoding::from(Format::Gcc);
    encoding.gcov_version = version;
    encoding
}

fn extensible_with_vtables() -> Encoding {
    let mut encoding = Encoding::from(Format::ExtBinary);
    encoding.vtables = true;
    encoding
}

#[test]
fn text() {
    let mut compared = 0;
    for seed in 0..SEEDS {
        let profile = Generator::with_any_traits(seed).generate();
        if !repeats_vtables_in_text(&profile) {
            assert_eq!(round_trip(&profile, Format::Text), profile, "seed {seed}");
            compared += 1;
        }
    }
    assert!(compared > SEEDS / 2);
}

/// As LLVM's does, the text lists the vtables of a location after its record, and again after its inlinees.
fn repeats_vtables_in_text(profile: &Profile) -> bool {
    let mut repeats = false;
    for top_level in profile.functions.values() {
        top_level.for_each(&mut |function| {
            repeats |= function.inlinees.keys().any(|site| function.vtables.get(&site.location).is_some());
        });
    }
    repeats
}

#[test]
fn plain_binary() {
    for seed in 0..SEEDS {
        let profile = Generator::plain(seed).generate();
        assert_eq!(round_trip(&profile, Format::Binary), profile, "seed {seed}");
    }
}

#[test]
fn extensible_binary() {
    for seed in 0..SEEDS {
        let mut profile = Generator::with_any_traits(seed).generate();
        profile.traits.flow_sensitive = seed % 2 == 0;
        profile.symbol_list = ["cold", "main"].map(Name::new)[..seed as usize % 3].to_vec();
        assert_eq!(round_trip(&profile, extensible_with_vtables()), profile, "seed {seed}");
    }
}

#[test]
fn extensible_binary_with_hashed_names() {
    for seed in 0..SEEDS {
        let mut profile = Generator::with_any_traits(seed).generate();
        let mut encoding = extensible_with_vtables();
        encoding.md5_names = true;
        let hashed = round_trip(&profile, encoding);
        profile.rename(|name| Name::from_guid(name.guid()));
        assert_eq!(hashed, profile, "seed {seed}");
        assert_eq!(round_trip(&hashed, extensible_with_vtables()), profile, "seed {seed}");
    }
}

#[test]
fn gcc_in_every_version() {
    for seed in 0..SEEDS {
        let profile = Generator::plain(seed).generate();
        for version in GCOV_VERSIONS {
            assert_eq!(round_trip(&profile, gcov(version)), profile, "seed {seed}, {version:?}");
        }
    }
}

#[test]
fn formats_refuse_what_they_cannot_hold() {
    for seed in 0..SEEDS {
        let profile = Generator::with_any_traits(seed).generate();
        let is_too_rich = profile.traits.probe_based || profile.traits.full_context;
        for format in [Format::Binary, Format::Gcc] {
            assert_eq!(profile.encode(format).is_err(), is_too_rich, "seed {seed}, {format:?}");
        }
    }
}

#[test]
fn a_damaged_file_gives_an_error_or_a_profile_that_can_be_written() {
    for seed in 0..SEEDS {
        let profile = Generator::plain(seed).generate();
        let mut rng = Rng::with_seed(seed);
        for encoding in [Format::Text.into(), Format::Binary.into(), Format::ExtBinary.into(), gcov(GcovVersion::Three)]
        {
            let mut bytes = profile.encode(encoding).unwrap();
            let at = rng.usize(..bytes.len());
            if rng.bool() {
                bytes.truncate(at);
            } else {
                bytes[at] = rng.u8(..);
            }
            match Profile::decode(&bytes) {
                Ok(read) => assert!(read.encode(Format::ExtBinary).is_ok(), "seed {seed}"),
                Err(error) => assert!(!error.to_string().is_empty(), "seed {seed}"),
            }
        }
    }
}
