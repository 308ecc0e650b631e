//! What sets one build apart from another, in terms that hold for every compiler.

use profgen_profile::Profile;
use serde::{Deserialize, Serialize};

use crate::base::Name;
use crate::profile_tools::{names_in, samples_in};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Method {
    pub guidance: Guidance,
    pub marks: Marks,
    pub tuning: Tuning,
    pub layout: Layout,
}

/// What the main compiler goes by. The build's other compilers can only go by samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Guidance {
    /// It is the user's build, with no flag added.
    #[default]
    Plain,
    /// It is the same code, with the marks that a profile takes.
    Marked,
    Samples,
    /// The program counts what it does.
    Instrumenting,
    /// It goes by those counts, and counts again after inlining.
    InstrumentingContexts,
    Counts,
}

/// How a build marks its code. The build that uses a profile must do it as the recorded build did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marks {
    /// Pseudo probes stand in for lines.
    pub probes: bool,
    pub flow_sensitive: bool,
    /// clang adds a hash of the source's path to the names of static functions. Our own builds go without, since such a
    /// profile fits no checkout at another path.
    pub unique_names: bool,
    /// rustc names symbols by its second scheme.
    pub v0_names: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tuning {
    /// rustc compiles each crate in one piece, and inlines by cost and benefit.
    pub one_unit: bool,
    pub lto: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Layout {
    #[default]
    None,
    /// Cold blocks are split off, and the linker orders the functions.
    Split,
    /// The build has the block map that Propeller's layout is made from.
    ForPropeller,
    Propeller,
    /// The build has the relocations that BOLT needs.
    ForBolt,
    Bolt,
}

/// A place in the contest, for which a candidate is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Opener(Opener),
    Topping(Topping),
}

/// A candidate that needs no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opener {
    Samples(Tuning),
    /// Samples with calling contexts, by pseudo probes, after the pre-inliner.
    Probes,
    Instrumented(Tuning),
}

/// A change to the best candidate so far, which has to beat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topping {
    Lto,
    /// The best build is recorded itself. Its hot calls are inlined, so their counts come apart for each caller.
    SecondRound,
    /// The same for instrumented counts.
    Contexts,
    Split,
    Propeller,
    Bolt,
}

impl Marks {
    /// Those of the build that a profile was made from.
    pub fn of(profile: &Profile) -> Self {
        let is_unique = |name: &&Name| memchr::memmem::find(name.as_bytes(), b".__uniq.").is_some();
        let samples_under = |prefix: &[u8]| {
            let functions =
                profile.functions.iter().filter(|(context, _)| context.function().as_bytes().starts_with(prefix));
            functions.map(|(_, function)| samples_in(function)).fold(0, u64::saturating_add)
        };
        Self {
            probes: profile.traits.probe_based,
            flow_sensitive: profile.traits.flow_sensitive,
            unique_names: names_in(profile).iter().any(is_unique),
            v0_names: samples_under(b"_R") > samples_under(b"_ZN"),
        }
    }
}

impl Method {
    pub fn with(self, guidance: Guidance) -> Self {
        Self { guidance, ..self }
    }

    pub fn laid_out(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Only a build with probes that is made to be recorded has the frame pointers for calling contexts.
    pub fn wants_call_stacks(&self) -> bool {
        self.marks.probes && self.guidance == Guidance::Marked
    }

    /// A few words that tell it from the other candidates.
    pub fn title(&self) -> String {
        let guidance = match self.guidance {
            Guidance::Plain => "plain",
            Guidance::Marked if self.marks.probes => "for recording with probes",
            Guidance::Marked => "for recording",
            Guidance::Samples if self.marks.probes => "samples by probes",
            Guidance::Samples => "samples by lines",
            Guidance::Instrumenting => "instrumented",
            Guidance::InstrumentingContexts => "instrumented for contexts",
            Guidance::Counts => "instrumented counts",
        };
        let layout = match self.layout {
            Layout::None => None,
            Layout::Split => Some("split and ordered"),
            Layout::ForPropeller => Some("block map"),
            Layout::Propeller => Some("Propeller"),
            Layout::ForBolt => Some("relocations"),
            Layout::Bolt => Some("BOLT"),
        };
        let parts =
            [Some(guidance), self.tuning.one_unit.then_some("one unit"), self.tuning.lto.then_some("LTO"), layout];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
