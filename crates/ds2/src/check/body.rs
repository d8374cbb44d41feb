//! Writing a function's blocks, and making variables.

use foldhash::HashMap;

use super::typed::{Absent, Typed};
use super::{Checker, Facts, Role};
use crate::ir::{
    Block, BlockId, Call, Exit, Expr, Function, FunctionId, Home, Invoke, Shape, Statement, Variable, VariableId,
};
use crate::native;
use crate::runtime::helper;
use crate::source::Span;
use crate::syntax::ast::Name;
use crate::types::{Form, Type};

/// The function being written.
#[derive(Default)]
pub struct Body {
    pub function: FunctionId,
    pub current: BlockId,
    pub locals: HashMap<String, VariableId>,
    /// Scalars that start each call with no value.
    pub fresh: Vec<VariableId>,
    /// Package variables, which let go of their instances at the end.
    pub references: Vec<VariableId>,
    pub may_free_instances: bool,
    /// Where RETURN goes, and the variable in which it leaves the result.
    pub exit: BlockId,
    pub result: Option<VariableId>,
    /// Where a subsetting IF goes.
    pub next_iteration: Option<BlockId>,
    pub enclosing: Vec<Enclosing>,
    /// Each label's block, and its name where it is used but not yet defined.
    pub labels: HashMap<String, (BlockId, Option<Name>)>,
}

/// A loop or a labelled statement.
pub struct Enclosing {
    pub label: Option<String>,
    pub after: BlockId,
    pub next_turn: Option<BlockId>,
}

impl Checker<'_> {
    pub(super) fn add_function(&mut self, name: &str, span: Span) -> FunctionId {
        let origin = Some(self.origin(span));
        self.program.functions.push(Function { name: name.to_owned(), origin, ..Function::default() });
        self.program.functions.len() - 1
    }

    pub(super) fn begin(&mut self, function: FunctionId) {
        self.body = Body { function, ..Body::default() };
        self.body.current = self.new_block();
    }

    pub(super) fn new_block(&mut self) -> BlockId {
        let blocks = &mut self.program.functions[self.body.function].blocks;
        blocks.push(Block::default());
        blocks.len() - 1
    }

    pub(super) fn push(&mut self, statement: Statement) {
        self.program.functions[self.body.function].blocks[self.body.current].statements.push(statement);
    }

    /// Ends the current block, and goes on in `next`.
    pub(super) fn end(&mut self, exit: Exit, next: BlockId) {
        self.program.functions[self.body.function].blocks[self.body.current].exit = exit;
        self.body.current = next;
    }

    /// Ends the current block. What follows is reached only by a label.
    pub(super) fn leave(&mut self, exit: Exit) {
        let next = self.new_block();
        self.end(exit, next);
    }

    pub(super) fn flow_into(&mut self, next: BlockId) {
        self.end(Exit::Jump(next), next);
    }

    /// Goes to `target` if the test holds, and else on.
    pub(super) fn jump_if(&mut self, test: Expr, target: BlockId) {
        let next = self.new_block();
        self.end(Exit::Branch(test, [target, next]), next);
    }

    pub(super) fn when(&mut self, test: Expr, then: impl FnOnce(&mut Self)) {
        let (yes, after) = (self.new_block(), self.new_block());
        self.end(Exit::Branch(test, [yes, after]), yes);
        then(self);
        self.flow_into(after);
    }

    pub(super) fn invoke(&mut self, function: FunctionId, instance: Option<Expr>) {
        self.push(Statement::Invoke(Box::new(Invoke { function, instance, arguments: Vec::new(), result: None })));
    }

    pub(super) fn add_variable(&mut self, name: &str, of: Type, home: Home, role: Role) -> VariableId {
        let ansi = self.options().ansi;
        self.program.variables.push(Variable { name: name.to_owned(), of, home, shape: Shape::Scalar, ansi });
        self.facts.push(Facts { absent: Absent::of(of, ansi), role, ..Facts::default() });
        self.facts.len() - 1
    }

    pub(super) fn temporary(&mut self, of: Type) -> VariableId {
        self.add_variable("", of, Home::Local(self.body.function), Role::Hidden)
    }

    /// The value as it is now, whatever happens later.
    pub(super) fn hold(&mut self, value: Typed) -> Typed {
        if value.expr.is_constant() {
            return value;
        }
        let held = self.temporary(value.of.unlimited());
        self.push(Statement::Assign(held, value.expr));
        Typed { expr: Expr::Get(held), ..value }
    }

    /// The value, in a form that can be used twice in a row.
    pub(super) fn share(&mut self, value: Typed) -> Typed {
        if let Expr::Get(_) = value.expr.without_widening() { value } else { self.hold(value) }
    }

    pub(super) fn origin(&mut self, span: Span) -> usize {
        self.program.origins.push((self.block().source.clone(), span));
        self.program.origins.len() - 1
    }

    /// A call whose arguments have been converted.
    pub(super) fn native(
        &mut self,
        function: &'static native::Function,
        arguments: Vec<Typed>,
        result: Form,
        span: Span,
    ) -> Call {
        let can_fail =
            function.can_fail || function.parameters.iter().any(|(_, parameter)| parameter.validate.is_some());
        let (arguments, types) = arguments.into_iter().map(|argument| (argument.expr, argument.of)).unzip();
        let (origin, state) = (can_fail.then(|| self.origin(span)), function.has_state().then_some(""));
        Call { function, arguments, types, result, origin, inline: None, state, can_fail }
    }

    pub(super) fn helper(&mut self, name: &str, arguments: Vec<Typed>, span: Span) -> Call {
        let function = helper(name);
        self.native(function, arguments, function.result.map_or(Form::Whole, Type::form), span)
    }

    /// Calls a helper for what it does.
    pub(super) fn perform(&mut self, name: &str, arguments: Vec<Typed>, span: Span) {
        let call = self.helper(name, arguments, span);
        self.push(Statement::Evaluate(call.into()));
    }

    /// Calls a helper here and now, for what it does and what it gives.
    pub(super) fn obtain(&mut self, name: &str, arguments: Vec<Typed>, span: Span) -> Typed {
        let call = Call { state: Some("it makes or deletes package instances"), ..self.helper(name, arguments, span) };
        self.hold(Typed::whole(call.into()))
    }
}
