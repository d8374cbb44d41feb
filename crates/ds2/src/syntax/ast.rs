//! A program as it was written. Runs of operators and of ELSE IFs are flat lists, so that depth means nesting.

use std::sync::Arc;

use penstock_base::{Diagnostic, Severity};

use crate::source::{Source, Span};
use crate::types::Type;

pub const LINE: &str = "_infile_";

/// Something that a program does, in the order in which it does it.
#[derive(Clone, Debug)]
pub enum Item {
    Block(Arc<Block>),
    /// `drop package p;` or `drop thread t;`
    Drop {
        kind: BlockKind,
        name: TableName,
        source: Arc<Source>,
    },
    Libname {
        name: Name,
        folder: String,
        source: Arc<Source>,
    },
    Print(Print),
    /// A VALUE statement of `proc format`, without its semicolon.
    Format(Arc<Source>, Span),
}

#[derive(Clone, Debug)]
pub struct Print {
    /// It gives the rows, and names no table.
    pub block: Arc<Block>,
    /// All of them if empty.
    pub columns: Vec<Name>,
    pub numbered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlockKind {
    Data,
    Thread,
    Package,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub kind: BlockKind,
    pub source: Arc<Source>,
    pub span: Span,
    /// Its first statement.
    pub heading: Span,
    /// What a data block writes, or the one name of a thread or package.
    pub tables: Vec<Table>,
    pub parameters: Vec<Parameter>,
    pub options: Options,
    pub declarations: Vec<Declaration>,
    pub methods: Vec<Method>,
    /// Every SET and MERGE in its methods.
    pub inputs: Vec<Input>,
    pub has_output: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub ansi: bool,
    /// How to report an undeclared variable.
    pub undeclared: Option<Severity>,
    pub ignore_division_by_zero: bool,
    /// `ds2accel=yes`
    pub accelerate: bool,
    /// A DATA step outside `proc ds2`.
    pub classic: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub library: Option<String>,
    pub name: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: TableName,
    pub keep: Option<Vec<ListItem>>,
    pub drop: Vec<ListItem>,
    pub rename: Vec<(Name, Name)>,
    pub in_flag: Option<Name>,
    /// A DATA step's WHERE.
    pub filter: Option<Expr>,
    pub overwrite: bool,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub kind: InputKind,
    pub by: Vec<ByColumn>,
    /// The variable of `indsname=`.
    pub table_name: Option<Name>,
    /// The variable of a DATA step's `end=`.
    pub end: Option<Name>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum InputKind {
    Set(Vec<Table>),
    Merge {
        tables: Vec<Table>,
        retain: bool,
    },
    Thread {
        variable: Name,
        copies: Option<u32>,
    },
    /// A DATA step's data lines, as a table with the one column [`LINE`].
    Lines(Arc<[String]>),
}

#[derive(Clone, Debug)]
pub struct ByColumn {
    pub name: Name,
    pub descending: bool,
}

#[derive(Clone, Debug)]
pub enum ListItem {
    Name(Name),
    /// `x1-x9`
    Numbered(Name, Name),
    /// `a--f`
    Between(Name, Name),
    /// `amount:`
    Prefix(Name),
    /// `q[*]`
    Elements(Name),
}

#[derive(Clone, Debug)]
pub enum TypeName {
    Plain(Type),
    Package(TableName),
    Thread(TableName),
    Varlist,
}

#[derive(Clone, Debug)]
pub enum Declaration {
    Variables(Variables),
    Vararray {
        of: Option<Type>,
        array: Declared,
        members: Vec<ListItem>,
        having: Having,
        values: Vec<Literal>,
    },
    Varlist(Name, Vec<ListItem>),
    Keep(Vec<ListItem>),
    Drop(Vec<ListItem>),
    Rename(Vec<(Name, Name)>),
    /// No names means every variable, and one value serves for all the names.
    Retain(Vec<ListItem>, Vec<Literal>),
    /// A DATA step's FORMAT or LABEL.
    Attributes(Vec<ListItem>, Having),
}

#[derive(Clone, Debug)]
pub struct Variables {
    pub of: TypeName,
    pub private: bool,
    pub names: Vec<Declared>,
    pub having: Having,
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub name: Name,
    /// Empty for a scalar.
    pub bounds: Vec<Bound>,
    /// For a package's constructor.
    pub arguments: Option<Vec<Expr>>,
}

/// `lower:upper`, or `*` if there is no upper.
#[derive(Clone, Debug)]
pub struct Bound {
    pub lower: Option<Expr>,
    pub upper: Option<Expr>,
}

#[derive(Clone, Debug, Default)]
pub struct Having {
    pub label: Option<String>,
    pub format: Option<Name>,
    pub informat: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct Method {
    pub name: Name,
    pub private: bool,
    pub parameters: Vec<Parameter>,
    pub returns: Option<TypeName>,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub of: TypeName,
    pub declared: Declared,
    pub in_out: bool,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Declare(Box<Variables>),
    Assign(Box<(Expr, Expr)>),
    /// `array := other`
    CopyArray(Box<(Expr, Expr)>),
    /// `array := (1, 2, 3)`
    FillArray(Box<Expr>, Vec<Literal>),
    /// `total + amount`
    Sum(Box<(Expr, Expr)>),
    Call(Box<Expr>),
    If {
        arms: Vec<(Expr, Statement)>,
        otherwise: Option<Box<Statement>>,
    },
    /// `if condition;`
    Subset(Box<Expr>),
    Group(Vec<Statement>),
    Loop(Box<Loop>),
    Select {
        subject: Option<Box<Expr>>,
        arms: Vec<(Vec<Expr>, Vec<Statement>)>,
        otherwise: Option<Vec<Statement>>,
    },
    Labelled(Name, Box<Statement>),
    Goto(Name),
    Leave(Option<Name>),
    Continue(Option<Name>),
    Return(Option<Box<Expr>>),
    Stop,
    /// One of the block's inputs.
    Read(usize),
    Output(Vec<TableName>),
    Put(Vec<PutItem>),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub index: Option<(Option<Type>, Expr)>,
    pub clauses: Vec<Clause>,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug, Default)]
pub struct Clause {
    pub from: Option<Expr>,
    pub to: Option<Expr>,
    pub by: Option<Expr>,
    pub while_true: Option<Expr>,
    pub until_true: Option<Expr>,
}

#[derive(Clone, Debug)]
pub enum PutItem {
    Text(String),
    Value {
        value: Expr,
        named: bool,
        format: Option<Name>,
        trimmed: bool,
    },
    /// `_all_`
    All,
    /// A DATA step's `/`.
    NewLine,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Literal(Literal),
    Name(String),
    Member(Box<Expr>, Name),
    /// No subscripts stands for `[*]`.
    Index(Box<Expr>, Vec<Expr>),
    Call(Box<Call>),
    New(Box<(TableName, Vec<Expr>)>),
    /// `[a b c:]`
    List(Vec<ListItem>),
    /// `of x1-x3`, among a call's arguments.
    Of(Vec<ListItem>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    /// From left to right.
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    /// Each operand is compared with the next.
    Compare(Box<Expr>, Vec<(Comparison, Expr)>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    In(Box<Expr>, Vec<Expr>),
    /// The text, the pattern and perhaps the escape character.
    Like(Vec<Expr>),
    /// An IF or SELECT expression.
    Choice(Box<Choice>),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub target: Option<Expr>,
    pub name: Name,
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub subject: Option<Expr>,
    pub arms: Vec<(Vec<Expr>, Expr)>,
    pub otherwise: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Integer(i64),
    /// Perhaps a missing value.
    Double(f64),
    Decimal {
        digits: i128,
        scale: u8,
    },
    Text(String),
    Binary(Vec<u8>),
    /// A DATE, TIME or TIMESTAMP.
    Temporal(Type, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Maximum,
    Minimum,
    Concatenate,
    /// `..`
    StripAndConcatenate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Default for Options {
    fn default() -> Self {
        let undeclared = Some(Severity::Warning);
        Self { ansi: false, undeclared, ignore_division_by_zero: false, accelerate: false, classic: false }
    }
}

impl Item {
    pub fn span(&self) -> Span {
        match self {
            Self::Block(block) | Self::Print(Print { block, .. }) => block.span,
            Self::Drop { name: TableName { span, .. }, .. }
            | Self::Libname { name: Name { span, .. }, .. }
            | Self::Format(_, span) => *span,
        }
    }

    /// The problem, with the item's statement marked.
    pub fn mark(&self, problem: Diagnostic) -> Diagnostic {
        match self {
            Self::Block(block) | Self::Print(Print { block, .. }) => block.source.mark(problem, block.heading),
            Self::Drop { source, .. } | Self::Libname { source, .. } | Self::Format(source, _) => {
                source.mark(problem, self.span())
            }
        }
    }
}

impl Block {
    /// A block that a program implies: it reads a table, and writes the rows for which `condition` holds.
    pub(crate) fn copying(
        source: &Arc<Source>,
        span: Span,
        input: Table,
        by: Vec<ByColumn>,
        condition: Option<Expr>,
    ) -> Self {
        let subset = condition.map(|condition| StatementKind::Subset(Box::new(condition)));
        let body = [StatementKind::Read(0)].into_iter().chain(subset).map(|kind| Statement { kind, span }).collect();
        let name = Name { text: "run".to_owned(), span };
        Self {
            kind: BlockKind::Data,
            source: source.clone(),
            span,
            heading: span,
            tables: Vec::new(),
            parameters: Vec::new(),
            options: Options { undeclared: Some(Severity::Error), ..Options::CLASSIC },
            declarations: Vec::new(),
            methods: vec![Method { name, private: false, parameters: Vec::new(), returns: None, body }],
            inputs: vec![Input { kind: InputKind::Set(vec![input]), by, table_name: None, end: None, span }],
            has_output: false,
        }
    }
}

impl Options {
    pub(crate) const CLASSIC: Self =
        Self { ansi: false, undeclared: None, ignore_division_by_zero: true, accelerate: false, classic: true };
}

impl BlockKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Data => "data block",
            Self::Thread => "thread",
            Self::Package => "package",
        }
    }
}

impl Name {
    /// What it is looked up by.
    pub fn key(&self) -> String {
        self.text.to_lowercase()
    }
}

impl TableName {
    /// The library and the name, in lower case. No library means `work`.
    pub fn key(&self) -> (String, String) {
        let name = if self.query().is_some() { self.name.clone() } else { self.name.to_lowercase() };
        (self.library.as_deref().unwrap_or("work").to_lowercase(), name)
    }

    /// The SQL, if it is `{select ...}` and no name at all.
    pub fn query(&self) -> Option<&str> {
        self.name.strip_prefix('{').filter(|_| self.library.is_none())?.strip_suffix('}')
    }

    /// Whether it is this one-part name.
    pub fn is(&self, name: &str) -> bool {
        self.library.is_none() && self.name.eq_ignore_ascii_case(name)
    }
}

impl std::fmt::Display for TableName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.library.iter().try_for_each(|library| write!(formatter, "{library}."))?;
        formatter.write_str(if self.query().is_some() { "{select ...}" } else { &self.name })
    }
}

impl From<TableName> for Table {
    fn from(name: TableName) -> Self {
        Self { name, keep: None, drop: Vec::new(), rename: Vec::new(), in_flag: None, filter: None, overwrite: false }
    }
}

impl Comparison {
    pub const ALL: [Self; 6] =
        [Self::Equal, Self::NotEqual, Self::Less, Self::LessOrEqual, Self::Greater, Self::GreaterOrEqual];

    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }

    /// The same test with its sides exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }
}
