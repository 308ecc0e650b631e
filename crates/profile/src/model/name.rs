//! Function names, which are bytes and cheap to copy and compare.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use md5::{Digest, Md5};

/// LLVM's 64-bit stand-in for a name: the start of its MD5 digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    /// The GUID of the function that is called `name`.
    pub fn of(name: &[u8]) -> Self {
        let digest = Md5::digest(name);
        Self(u64::from_le_bytes(std::array::from_fn(|i| digest[i])))
    }
}

/// A function's linkage name, which need not be UTF-8. Cloning one is cheap, and names order bytewise.
#[derive(Clone)]
pub struct Name(Arc<Shared>);

struct Shared {
    text: Box<[u8]>,
    /// The hash of `text`, which makes hashing and most comparisons for equality take constant time.
    hash: u64,
    guid: OnceLock<Guid>,
    guid_only: bool,
}

impl Name {
    /// Makes a name from a copy of `text`.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        Self::build(text.as_ref(), None)
    }

    /// A name of which a profile kept only the GUID. It reads as that number in decimal, as in LLVM's tools.
    pub fn from_guid(guid: Guid) -> Self {
        Self::build(guid.0.to_string().as_bytes(), Some(guid))
    }

    fn build(text: &[u8], bare_guid: Option<Guid>) -> Self {
        let guid = bare_guid.map_or_else(OnceLock::new, OnceLock::from);
        let hash = foldhash::fast::FixedState::default().hash_one(text);
        Self(Arc::new(Shared { text: text.into(), hash, guid, guid_only: bare_guid.is_some() }))
    }

    /// The name's text.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.text
    }

    /// The name's GUID, which is computed once.
    #[inline]
    pub fn guid(&self) -> Guid {
        *self.0.guid.get_or_init(|| Guid::of(&self.0.text))
    }

    /// Whether the name came from [`Self::from_guid`], so that its real text is unknown.
    #[inline]
    pub fn is_guid_only(&self) -> bool {
        self.0.guid_only
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.0.hash == other.0.hash && self.0.text == other.0.text)
    }
}

impl Eq for Name {}

impl Ord for Name {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        // LLVM orders bare GUIDs by value, which for decimals is by length first.
        let rank = |name: &Self| if name.0.guid_only { name.0.text.len() } else { 0 };
        rank(self).cmp(&rank(other)).then_with(|| self.0.text.cmp(&other.0.text))
    }
}

impl PartialOrd for Name {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(self.as_bytes()))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.as_bytes().escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guid_is_the_start_of_the_md5_digest() {
        // `printf main | md5sum` starts with fad58de7366495db.
        assert_eq!(Name::new("main").guid(), Guid(0xdb95_6436_e78d_d5fa));
    }

    #[test]
    fn bare_guids_order_by_value() {
        assert!(Name::from_guid(Guid(9)) < Name::from_guid(Guid(10)));
    }
}
