//! Which variables a piece of code reads, and which it may change through an address.

use crate::ir::{Expr, Program, Shape, Statement, VariableId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    MayWrite,
}

pub fn of_statement(program: &Program, statement: &Statement, note: &mut impl FnMut(VariableId, Use)) {
    match statement {
        Statement::Output(output) => program.outputs[*output].variables().for_each(|id| note(id, Use::Read)),
        Statement::Access { reads, writes } => {
            contents(program, *reads, Use::Read, note);
            writes.iter().for_each(|&list| contents(program, list, Use::MayWrite, note));
        }
        _ => statement.expressions().for_each(|expr| of_expression(program, expr, note)),
    }
}

pub fn of_expression(program: &Program, expr: &Expr, note: &mut impl FnMut(VariableId, Use)) {
    walk(program, expr, false, note);
}

/// Whoever gets an address may write to it, unless it is `only_loaded` from.
fn walk(program: &Program, expr: &Expr, only_loaded: bool, note: &mut impl FnMut(VariableId, Use)) {
    match expr {
        Expr::Get(variable) | Expr::Address(variable) | Expr::Field(_, variable) => {
            let is_array = matches!(program.variables[*variable].shape, Shape::Array(_) | Shape::List(_));
            contents(program, *variable, Use::Read, note);
            if !only_loaded && (is_array || !matches!(expr, Expr::Get(_))) {
                contents(program, *variable, Use::MayWrite, note);
            }
            expr.operands().iter().for_each(|instance| walk(program, instance, false, note));
        }
        Expr::Element { array_and_index, .. } => {
            walk(program, &array_and_index[0], only_loaded, note);
            walk(program, &array_and_index[1], false, note);
        }
        // Loading a field that is an array gives another address.
        Expr::Load(_, address) => match **address {
            Expr::Field(_, field) if program.variables[field].shape != Shape::Scalar => {
                walk(program, address, only_loaded, note)
            }
            _ => walk(program, address, true, note),
        },
        _ => expr.operands().iter().for_each(|operand| walk(program, operand, false, note)),
    }
}

/// A list stands for its members, and any other array for its own cells.
fn contents(program: &Program, variable: VariableId, how: Use, note: &mut impl FnMut(VariableId, Use)) {
    match &program.variables[variable].shape {
        Shape::List(members) => members.iter().for_each(|&member| note(member, how)),
        _ => note(variable, how),
    }
}
