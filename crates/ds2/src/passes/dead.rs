//! Removes what no output depends on. It always runs, since what is not computed must not be able to fail.

use super::effects;
use super::simplify::simplify;
use crate::ir::{FINISH, Program, RUN, START, Statement, VariableId};

pub fn remove_dead_code(program: &mut Program) {
    program.functions.iter_mut().for_each(|function| _ = simplify(function));
    let called = program.called_from([START, RUN, FINISH]);
    program
        .functions
        .iter_mut()
        .zip(called)
        .filter(|(_, called)| !called)
        .for_each(|(function, _)| function.blocks.clear());
    loop {
        let needed = needed_variables(program);
        let mut again = false;
        for function in &mut program.functions {
            for block in &mut function.blocks {
                block.statements.retain(|statement| optional_target(statement).is_none_or(|target| needed[target]));
            }
            again |= simplify(function);
        }
        if !again {
            return;
        }
    }
}

/// The variable without which a statement is pointless.
fn optional_target(statement: &Statement) -> Option<VariableId> {
    match statement {
        Statement::Assign(target, value) | Statement::Bind(target, value) if !value.has_state() => Some(*target),
        _ => None,
    }
}

fn needed_variables(program: &Program) -> Vec<bool> {
    let addressed = program.addressed();
    let mut pending: Vec<VariableId> = (0..addressed.len()).filter(|&variable| addressed[variable]).collect();
    let mut sources = vec![Vec::new(); program.variables.len()];
    for block in program.functions.iter().flat_map(|function| &function.blocks) {
        for statement in &block.statements {
            let list = optional_target(statement).map_or(&mut pending, |target| &mut sources[target]);
            effects::of_statement(program, statement, &mut |variable, _| list.push(variable));
        }
        block
            .exit
            .expression()
            .iter()
            .for_each(|test| effects::of_expression(program, test, &mut |id, _| pending.push(id)));
    }
    let mut needed = vec![false; program.variables.len()];
    while let Some(variable) = pending.pop() {
        if !std::mem::replace(&mut needed[variable], true) {
            pending.append(&mut sources[variable]);
        }
    }
    needed
}
