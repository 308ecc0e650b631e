//! Gives a unit's scopes their names. As in LLVM, an inline stack ends before its outermost frame without a name:
//!
//! ```text
//! main:3 @ f:1 @ (no name):7 @ g:2       counts as       main:3 @ f:1
//! ```

use super::pool::{PendingName, PooledNames};
use crate::binary::scope::{Position, Scope, ScopeId};

/// What has become of a scope whose name was pending.
#[derive(Clone, Copy)]
enum Fate {
    /// This is its index among the unit's named scopes.
    Named(usize),
    /// It or one of its callers has no name. Its code counts as that of this call, if there is any.
    CutAt(Option<Position>),
}

/// The scopes of one unit that have names. Their callers are still given by the ids of the pending scopes.
pub(super) struct NamedScopes {
    scopes: Vec<Scope>,
    fates: Vec<Fate>,
}

impl NamedScopes {
    /// In `pending`, callers come before their callees.
    pub fn of(pending: Vec<Scope<PendingName>>, names: &PooledNames) -> Self {
        let mut scopes = Vec::with_capacity(pending.len());
        let mut fates = Vec::with_capacity(pending.len());
        for Scope { name, caller, call_column, unlinked } in pending {
            let fate = match (caller.map(|call| fates[call.scope.index()]), names.resolve(name)) {
                (Some(cut @ Fate::CutAt(_)), _) => cut,
                (_, None) => Fate::CutAt(caller),
                (_, Some(name)) => {
                    scopes.push(Scope { name, caller, call_column, unlinked });
                    Fate::Named(scopes.len() - 1)
                }
            };
            fates.push(fate);
        }
        Self { scopes, fates }
    }

    /// Moves them to the end of `all`. Returns a function that says where a position in a pending scope is now.
    pub fn append_to(self, all: &mut Vec<Scope>) -> impl Fn(Position) -> Option<Position> + use<> {
        let Self { scopes, fates } = self;
        let first = all.len();
        let renumber = move |mut position: Position| loop {
            match fates[position.scope.index()] {
                Fate::Named(index) => return Some(Position { scope: ScopeId::new(first + index), ..position }),
                Fate::CutAt(call) => position = call?,
            }
        };
        all.extend(scopes.into_iter().map(|scope| Scope { caller: scope.caller.and_then(&renumber), ..scope }));
        renumber
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Name;
    use crate::binary::discriminator::Discriminator;

    fn line(scope: usize, offset: u16) -> Position {
        Position { scope: ScopeId::new(scope), offset, discriminator: Discriminator(0) }
    }

    fn scope(name: PendingName, caller: Option<Position>) -> Scope<PendingName> {
        Scope { name, caller, call_column: 0, unlinked: None }
    }

    #[test]
    fn a_stack_ends_before_its_outermost_nameless_frame() {
        let known = |name| PendingName::Known(Name::new(name));
        let pending = vec![
            scope(PendingName::Absent, None),
            scope(known("lost"), Some(line(0, 5))),
            scope(known("main"), None),
            scope(known("f"), Some(line(2, 3))),
            // The pool turns out to have no name there.
            scope(PendingName::Pooled { offset: 9 }, Some(line(3, 1))),
            scope(known("g"), Some(line(4, 7))),
        ];
        let mut all = vec![Scope { name: Name::new("earlier"), caller: None, call_column: 0, unlinked: None }];
        let renumber = NamedScopes::of(pending, &PooledNames::default()).append_to(&mut all);

        let listed: Vec<_> = all.iter().map(|scope| (scope.name.to_string(), scope.caller)).collect();
        assert_eq!(listed, [("earlier".into(), None), ("main".into(), None), ("f".into(), Some(line(1, 3)))]);
        assert_eq!(renumber(line(5, 2)), Some(line(2, 1)));
        assert_eq!(renumber(line(3, 8)), Some(line(2, 8)));
        assert_eq!(renumber(line(1, 1)), None);
    }
}
