//! What became of the recorded work, from the recording to the output file.
//!
//! Each phase draws up a [`Balance`] of its own input: how much it passed on, and how much it lost to which [`Loss`].
//! The phases count in different units, so a balance is carried to the next by its shares. The [`WorkAccount`] is what
//! comes of that for all binaries together.

mod balance;
mod loss;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

pub(crate) use balance::Balance;
pub(crate) use loss::Loss;

/// What the work of an input is measured in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum WorkUnit {
    /// A taken branch stands for the run of code that it leads to.
    #[default]
    Branches,
    /// The samples have addresses and no branches.
    Samples,
    /// The input is an unsymbolized profile.
    Ranges,
    /// The input is a finished profile.
    Counts,
}

impl fmt::Display for WorkUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Branches => "branches",
            Self::Samples => "samples",
            Self::Ranges => "ranges",
            Self::Counts => "counts",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WorkAccount {
    pub unit: WorkUnit,
    pub balance: Balance,
    /// The work that is lost to [`Loss::OtherObjects`], by the object's path.
    other_objects: BTreeMap<String, u64>,
}

/// A program or library that is no target binary, and how much work was done in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ObjectWork {
    pub path: String,
    pub work: u64,
}

impl WorkAccount {
    pub fn new(unit: WorkUnit, balance: Balance) -> Self {
        Self { unit, balance, other_objects: BTreeMap::new() }
    }

    pub fn lose_to_object(&mut self, path: &str, work: u64) {
        self.balance.lose(Loss::OtherObjects, work);
        self.note_object(path, work);
    }

    pub fn add(&mut self, other: &Self) {
        self.balance = self.balance.plus(other.balance);
        for (path, &work) in &other.other_objects {
            self.note_object(path, work);
        }
    }

    fn note_object(&mut self, path: &str, work: u64) {
        let sum = self.other_objects.entry(path.to_owned()).or_default();
        *sum = sum.saturating_add(work);
    }

    /// The busiest comes first.
    pub fn other_objects(&self) -> Vec<ObjectWork> {
        let mut objects: Vec<_> =
            self.other_objects.iter().map(|(path, &work)| ObjectWork { path: path.clone(), work }).collect();
        objects.sort_by_key(|object| Reverse(object.work));
        objects
    }
}
