//! Macro text as it was written.

use std::rc::Rc;

use crate::source::Span;

pub type Nodes = Vec<Node>;

pub struct Node {
    pub kind: Kind,
    pub span: Span,
}

pub enum Kind {
    Text,
    /// A `/* comment */`, which stands for a blank.
    Comment,
    /// Text that is taken literally: that of `%nrstr`, or a mark after a `%` in `%str`.
    Masked(String),
    /// `&name.`, or a run of them such as `&&row&i`.
    Reference,
    /// `&=name`, in `%put`.
    NamedReference,
    Call(Call),
    Let {
        name: Nodes,
        value: Nodes,
    },
    Put(Nodes),
    Global(Nodes),
    Local(Nodes),
    Delete(Nodes),
    Include(Nodes),
    Define(Rc<Macro>),
    /// Each condition with its action, and the action of the last `%else`.
    If(Vec<(Nodes, Nodes)>, Nodes),
    Do(Repetition, Nodes),
    Label(String),
    Goto(Nodes),
    Return,
    /// `%abort`, or a statement that we do not have. Either is an error only if it is reached.
    Refused(String),
}

/// Of a macro or a macro function.
pub struct Call {
    /// In lower case.
    pub name: String,
    /// From the end of the name to just after the `(`, and what is inside the parentheses.
    pub arguments: Option<(Span, Nodes)>,
    pub is_in_quotes: bool,
}

pub enum Repetition {
    Once,
    Counted { name: Nodes, from: Nodes, to: Nodes, by: Option<Nodes> },
    While(Nodes),
    Until(Nodes),
}

pub struct Macro {
    pub name: String,
    /// `None` if it has no parentheses, so that those after a call are ordinary text.
    pub parameters: Option<Vec<Parameter>>,
    /// Whether `in` is an operator in its conditions.
    pub has_in_operator: bool,
    pub body: Nodes,
}

pub struct Parameter {
    pub name: String,
    /// A keyword parameter has one, though it may be empty.
    pub default: Option<Nodes>,
}
