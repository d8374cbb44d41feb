//! Expressions over the four machine forms. A truth value is the integer 0 or 1.

use std::sync::Arc;

use super::VariableId;
use crate::missing::MISSING;
use crate::native::Function;
use crate::syntax::ast::Comparison;
use crate::types::{Form, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// The bits of an `f64`, so that equal constants compare equal.
    Float(u64),
    Whole(i64),
    Wide(i128),
    Bytes(Option<Arc<[u8]>>),
    Get(VariableId),
    /// The address of a variable's cell.
    Address(VariableId),
    /// The address of a field's cell in the instance at this address.
    Field(Box<Expr>, VariableId),
    /// The address of a cell of an array, by an index from 0 that has been checked.
    Element {
        array_and_index: Box<[Expr; 2]>,
        form: Form,
        is_list: Option<bool>,
    },
    Load(Form, Box<Expr>),
    /// An input's feed at its current row.
    Feed(usize, usize),
    /// Whether the first input can say if it has another row.
    Ready,
    /// One of these constants, by its index.
    Pick(Vec<Expr>, Box<Expr>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<[Expr; 2]>),
    Call(Box<Call>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    IsAbsent,
    /// Whether a float is `.`, and not a special missing value.
    IsPlainMissing,
    /// Turns an infinity into a missing value.
    Finite,
    /// From an integer, which may be null if it says so.
    ToFloat {
        nullable: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// On two floats, or without any check on two integers.
    Add,
    Subtract,
    Multiply,
    /// Absent values are the lowest. Of two floats, the second is never absent.
    Compare(Comparison),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: &'static Function,
    pub arguments: Vec<Expr>,
    /// What the function is told of each argument. For an address it is the type of what is there.
    pub types: Vec<Type>,
    pub result: Form,
    pub can_fail: bool,
    pub origin: Option<usize>,
    pub inline: Option<Inline>,
    /// What it keeps from one row to the next, if anything.
    pub state: Option<&'static str>,
}

/// Code that gives a call's result for ordinary arguments. For any others the function is called after all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inline {
    /// Integers that are not null and do not overflow.
    Whole(Binary),
    /// Floats that are not missing, here and below.
    Compare(Comparison),
    Maximum,
    Minimum,
    Sum,
    /// By anything but 0.
    Divide,
    /// A float or an integer to an integer of at most this size.
    Fit(i64),
    /// An index, the lower bound and the length, to an index from 0.
    Subscript,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.function, other.function)
            && (&self.arguments, &self.types, self.origin) == (&other.arguments, &other.types, other.origin)
    }
}

impl From<Call> for Expr {
    fn from(call: Call) -> Self {
        Self::Call(Box::new(call))
    }
}

impl Expr {
    pub fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }

    pub fn text(text: &str) -> Self {
        Self::Bytes(Some(text.as_bytes().into()))
    }

    pub fn absent(form: Form) -> Self {
        match form {
            Form::Float => Self::float(MISSING),
            Form::Whole => Self::Whole(i64::MIN),
            Form::Wide => Self::Wide(i128::MIN),
            Form::Bytes => Self::Bytes(None),
        }
    }

    pub fn unary(self, operation: Unary) -> Self {
        Self::Unary(operation, Box::new(self))
    }

    pub fn binary(self, operation: Binary, right: Self) -> Self {
        Self::Binary(operation, Box::new([self, right]))
    }

    pub fn compare(self, comparison: Comparison, right: Self) -> Self {
        self.binary(Binary::Compare(comparison), right)
    }

    pub fn load(self, form: Form) -> Self {
        Self::Load(form, Box::new(self))
    }

    pub fn constant_form(&self) -> Option<Form> {
        match self {
            Self::Float(_) => Some(Form::Float),
            Self::Whole(_) => Some(Form::Whole),
            Self::Wide(_) => Some(Form::Wide),
            Self::Bytes(_) => Some(Form::Bytes),
            _ => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        self.constant_form().is_some()
    }

    /// A float constant that is not missing.
    pub fn as_number(&self) -> Option<f64> {
        if let Self::Float(bits) = self { Some(f64::from_bits(*bits)).filter(|value| !value.is_nan()) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Bytes(Some(bytes)) = self { str::from_utf8(bytes).ok() } else { None }
    }

    /// The integer, if this only makes one a float.
    pub fn without_widening(&self) -> &Self {
        if let Self::Unary(Unary::ToFloat { .. }, integer) = self { integer } else { self }
    }

    pub fn operands(&self) -> &[Self] {
        match self {
            Self::Field(one, _) | Self::Load(_, one) | Self::Pick(_, one) | Self::Unary(_, one) => {
                std::slice::from_ref(one)
            }
            Self::Element { array_and_index: two, .. } | Self::Binary(_, two) => &two[..],
            Self::Call(call) => &call.arguments,
            _ => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Field(one, _) | Self::Load(_, one) | Self::Pick(_, one) | Self::Unary(_, one) => {
                std::slice::from_mut(one)
            }
            Self::Element { array_and_index: two, .. } | Self::Binary(_, two) => &mut two[..],
            Self::Call(call) => &mut call.arguments,
            _ => &mut [],
        }
    }

    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.operands().iter().for_each(|operand| operand.visit(visit));
    }

    pub fn depth(&self) -> usize {
        1 + self.operands().iter().map(Self::depth).max().unwrap_or(0)
    }

    /// Whether working it out changes what later calls give, as drawing a random number does.
    pub fn has_state(&self) -> bool {
        matches!(self, Self::Call(call) if call.state.is_some()) || self.operands().iter().any(Self::has_state)
    }
}
