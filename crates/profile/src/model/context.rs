//! Places in a function, and calling contexts.

use std::fmt;

use super::name::Name;

/// A place in a function. It shows as `3`, or as `3.1` with a discriminator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The number of lines below the function's declaration or, in a probe-based profile, the probe's index.
    pub offset: u32,
    /// Tells apart the blocks that share a line.
    pub discriminator: u32,
}

impl Location {
    /// Makes a location from its two fields.
    #[inline]
    pub fn new(offset: u32, discriminator: u32) -> Self {
        Self { offset, discriminator }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.discriminator {
            0 => write!(f, "{}", self.offset),
            discriminator => write!(f, "{}.{discriminator}", self.offset),
        }
    }
}

/// One level of a calling context.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    /// The function.
    pub name: Name,
    /// Where it calls the next frame's function.
    pub location: Location,
}

/// What a top-level profile describes: a function under its callers, such as `main:3 @ parse:1 @ lex`.
///
/// Only the contexts of a [full-context](crate::Traits::full_context) profile have callers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(Vec<Frame>);

impl Context {
    /// The context of `function` under `callers`, which are outermost first.
    #[inline]
    pub fn new(mut callers: Vec<Frame>, function: Name) -> Self {
        callers.push(Frame { name: function, location: Location::default() });
        Self(callers)
    }

    /// The context of a function by itself.
    #[inline]
    pub fn base(function: Name) -> Self {
        Self(vec![Frame { name: function, location: Location::default() }])
    }

    /// The callers, outermost first, and then the function itself at location 0.
    #[inline]
    pub fn frames(&self) -> &[Frame] {
        &self.0
    }

    /// The callers alone, outermost first.
    #[inline]
    pub fn callers(&self) -> &[Frame] {
        &self.0[..self.0.len() - 1]
    }

    /// The function whose samples the context holds.
    #[inline]
    pub fn function(&self) -> &Name {
        &self.0[self.0.len() - 1].name
    }
}
