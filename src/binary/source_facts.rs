//! What a binary shows of its source: which lines of each function have code, at which columns, and what they call.

use super::functions::FunctionId;
use super::indexed::Binary;
use super::isa::Flow;
use super::scope::Position;
use crate::base::{Address, Name, Result};

/// Something that is known of one line.
pub(crate) enum LineFact {
    CodeAt {
        column: u16,
    },
    /// The call may have been inlined.
    Calls(Name),
    CallsIndirectly,
}

impl Binary {
    /// Calls `visit` with a function, the offset of a line in it, and a fact, for the code of `functions` and all that is
    /// inlined there.
    /// A fact may come many times.
    pub fn for_each_line_fact(
        &self,
        functions: &[FunctionId],
        mut visit: impl FnMut(&Name, u16, LineFact),
    ) -> Result<()> {
        let stacks = self.inline_stacks(self.functions.ranges_of(functions).collect(), Vec::new())?;
        let rows = self.unless_changed(self.debug_info.columns())?;
        let mut rows = rows.iter().peekable();
        let mut visit_at = |at: Position, fact| visit(&stacks[at.scope].name, at.offset, fact);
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
                visit_at(call, LineFact::Calls(scope.name.clone()));
            }
            if let Some(column) = column {
                visit_at(position, LineFact::CodeAt { column });
                if let Some(call) = self.call_at(located.address) {
                    visit_at(position, call);
                }
            }
        }
        Ok(())
    }

    /// A call of code without a name, such as a retpoline, counts as indirect. So does any indirect jump.
    fn call_at(&self, address: Address) -> Option<LineFact> {
        let code = &self.image.code;
        let instruction = code.locate(address);
        let flow = code.flow(instruction);
        if matches!(flow, Flow::Straight | Flow::Return) {
            return None;
        }
        let callee = code.static_target(instruction).and_then(|target| match self.functions.entered_at(target) {
            Some(entered) => Some(self.functions[entered.function].canonical_name()),
            None => self.image.import_at(target).map(|import| import.name.clone()),
        });
        let is_indirect = matches!(flow, Flow::Call | Flow::IndirectJump);
        callee.map(LineFact::Calls).or(is_indirect.then_some(LineFact::CallsIndirectly))
    }
}
