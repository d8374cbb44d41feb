//! Tidies a function's graph, and leaves its blocks in reverse postorder.

use crate::ir::{Block, BlockId, Exit, Expr, Function};

/// Gives whether a test was dropped, which may leave more code dead.
pub fn simplify(function: &mut Function) -> bool {
    if function.blocks.is_empty() {
        return false;
    }
    let mut dropped_test = false;
    // Going backwards, a block's targets are mostly final by the time that it is seen.
    for block in postorder(function) {
        let mut exit = std::mem::take(&mut function.blocks[block].exit);
        exit.targets_mut().iter_mut().for_each(|target| *target = destination(function, *target, block));
        function.blocks[block].exit = match exit {
            Exit::Branch(Expr::Whole(constant), targets) => Exit::Jump(targets[usize::from(constant == 0)]),
            Exit::Branch(test, [yes, no]) if yes == no && !test.has_state() => {
                dropped_test = true;
                Exit::Jump(yes)
            }
            other => other,
        };
    }
    join_runs(function);
    renumber(function);
    dropped_test
}

/// Where a jump from `from` ends up, past empty blocks. Every cycle has a poll in it, so this ends.
fn destination(function: &Function, mut block: BlockId, from: BlockId) -> BlockId {
    while let Block { statements, exit: Exit::Jump(next) } = &function.blocks[block]
        && statements.is_empty()
        && block != 0
        && block != from
    {
        block = *next;
    }
    block
}

/// Appends a block to the one that jumps to it, if nothing else does.
fn join_runs(function: &mut Function) {
    let order = postorder(function);
    let mut entries = vec![0; function.blocks.len()];
    entries[0] = 2;
    order.iter().flat_map(|&block| function.blocks[block].exit.targets()).for_each(|&target| entries[target] += 1);
    for &block in order.iter().rev() {
        while let Exit::Jump(next) = function.blocks[block].exit
            && entries[next] == 1
        {
            let next = std::mem::take(&mut function.blocks[next]);
            function.blocks[block].statements.extend(next.statements);
            function.blocks[block].exit = next.exit;
        }
    }
}

fn renumber(function: &mut Function) {
    let mut order = postorder(function);
    order.reverse();
    let mut numbers = vec![0; function.blocks.len()];
    order.iter().enumerate().for_each(|(number, &block)| numbers[block] = number);
    function.blocks = order.iter().map(|&block| std::mem::take(&mut function.blocks[block])).collect();
    function.blocks.iter_mut().flat_map(|block| block.exit.targets_mut()).for_each(|target| *target = numbers[*target]);
}

fn postorder(function: &Function) -> Vec<BlockId> {
    let mut seen = vec![false; function.blocks.len()];
    let (mut order, mut path) = (Vec::new(), vec![0]);
    seen[0] = true;
    while let Some(&block) = path.last() {
        match function.blocks[block].exit.targets().iter().rev().find(|&&target| !seen[target]) {
            Some(&next) => {
                seen[next] = true;
                path.push(next);
            }
            None => order.extend(path.pop()),
        }
    }
    order
}
