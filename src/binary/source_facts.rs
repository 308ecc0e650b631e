//! What a binary shows of its source: at which lines and columns each function has code, what that does, and what it calls.

use rayon::prelude::*;

use super::functions::FunctionId;
use super::indexed::Binary;
use super::inline_stacks::InlineStacks;
use super::isa::{Flow, Kinds, Shape};
use super::scope::Position;
use crate::base::{Address, Name, Result};

/// What one instruction, or one inlined call, shows.
#[derive(Clone)]
pub(crate) struct SourceFact {
    /// The number of lines below the function's declaration, modulo 65536.
    pub offset: u16,
    pub column: u16,
    /// This is the part that a profile has.
    pub discriminator: u32,
    pub shape: Shape,
    pub callee: Option<Name>,
}

impl Binary {
    /// Calls `visit` with a function and a fact, for the code of `functions` and all that is inlined there. A function
    /// that the compiler knows by another name than the debug information is visited under both, as profiles have either.
    pub fn for_each_source_fact(
        &self,
        functions: &[FunctionId],
        mut visit: impl FnMut(&Name, SourceFact),
    ) -> Result<()> {
        let ranges = self.functions.ranges_of(functions).collect();
        let mut stacks = self.unless_changed(InlineStacks::build(&self.image, &self.debug_info, ranges, Vec::new()))?;
        let plain_names: Vec<Name> = stacks.scopes().map(|id| stacks[id].name.clone()).collect();
        self.give_compilers_names(&mut stacks);
        let rows = self.unless_changed(self.debug_info.columns())?;
        let mut rows = rows.iter().peekable();
        let mut visit_at = |at: Position, column, shape, callee| {
            let discriminator = at.discriminator.base(self.scheme);
            let fact = SourceFact { offset: at.offset, column, discriminator, shape, callee };
            let (name, plain_name) = (&stacks[at.scope].name, &plain_names[at.scope.index()]);
            if plain_name != name {
                visit(plain_name, fact.clone());
            }
            visit(name, fact)
        };
        let mut is_scope_seen = vec![false; stacks.scope_count()];
        let mut column = None;
        for located in stacks.within(Address(0)..Address(u64::MAX)) {
            while let Some(&(_, next)) = rows.next_if(|&&(start, _)| start <= located.address) {
                column = next;
            }
            let Some(position) = located.position else { continue };
            for inner in stacks.outwards(position) {
                let scope = &stacks[inner.scope];
                let was_seen = std::mem::replace(&mut is_scope_seen[inner.scope.index()], true);
                let Some(call) = scope.caller.filter(|_| !was_seen) else { break };
                visit_at(call, scope.call_column, Shape::default(), Some(scope.name.clone()));
            }
            let (shape, callee) = self.work_at(located.address);
            visit_at(position, column.unwrap_or(0), shape, callee);
        }
        Ok(())
    }

    /// A call of code without a name, such as a retpoline, counts as indirect. So does any indirect jump.
    fn work_at(&self, address: Address) -> (Shape, Option<Name>) {
        let code = &self.image.code;
        let mut shape = code.isa().shape(code.bytes_at(address), address);
        let instruction = code.locate(address);
        let flow = code.flow(instruction);
        if matches!(flow, Flow::Straight | Flow::Return) {
            return (shape, None);
        }
        let callee = code.static_target(instruction).and_then(|target| match self.functions.entered_at(target) {
            Some(entered) => Some(self.functions[entered.function].canonical_name()),
            None => self.image.import_at(target).map(|import| import.name.clone()),
        });
        if callee.is_none() && matches!(flow, Flow::Call | Flow::IndirectJump) {
            shape.kinds |= Kinds::INDIRECT;
        }
        (shape, callee)
    }
}
