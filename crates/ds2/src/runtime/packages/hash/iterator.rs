//! The `hiter` package, which goes through a hash's items.

use penstock_base::{Diagnostic, Result};

use super::{ENDS, Hash, Mark, Package, copy_out, defined};
use crate::native::{BigInt, functions};
use crate::runtime::Machine;
use crate::runtime::arrays::Array;

pub const PACKAGE: Package = Package {
    name: "hiter",
    methods: FUNCTIONS,
    state: "it goes through a hash",
    binds_variables: true,
    ..Package::PLAIN
};

pub struct Cursor {
    pub hash: BigInt,
    /// `None` before the first item and after the last.
    at: Option<Mark>,
}

functions! {
    /// An iterator over a hash, or over the one whose variable has this name.
    fn new(machine: &mut Machine, hash: BigInt) -> Result<BigInt> {
        machine.instances.built_in::<Hash>(hash)?;
        machine.instances.retain(hash);
        machine.add_built_in(Cursor { hash, at: None })
    }

    /// Copies out the first item.
    fn first(machine: &mut Machine, this: BigInt, targets: Option<&Array>) -> Result<usize> {
        machine.instances.built_in::<Cursor>(this)?.at = None;
        next(machine, this, targets)
    }

    /// Copies out the last item.
    fn last(machine: &mut Machine, this: BigInt, targets: Option<&Array>) -> Result<usize> {
        machine.instances.built_in::<Cursor>(this)?.at = None;
        prev(machine, this, targets)
    }

    /// Copies out the next item.
    fn next(machine: &mut Machine, this: BigInt, targets: Option<&Array>) -> Result<usize> {
        step(machine, this, true, targets)
    }

    /// Copies out the previous item.
    fn prev(machine: &mut Machine, this: BigInt, targets: Option<&Array>) -> Result<usize> {
        step(machine, this, false, targets)
    }

    /// Goes to the key, and copies out its first item.
    fn setcur(machine: &mut Machine, this: BigInt, key: Option<&Array>) -> Result<usize> {
        let hash = machine.instances.built_in::<Cursor>(this)?.hash;
        let item = defined(machine, hash)?.search(key)?;
        go_to(machine, this, item, None)
    }
}

fn step(machine: &mut Machine, this: BigInt, forwards: bool, targets: Option<&Array>) -> Result<usize> {
    let &mut Cursor { hash, at } = machine.instances.built_in(this)?;
    let table = &defined(machine, hash)?.table;
    let removed = || {
        Diagnostic::data("the iterator's item has been removed").hint("move the iterator on before removing its item")
    };
    let item = table.neighbour(at.map_or(Some(ENDS), |mark| table.marked(mark)).ok_or_else(removed)?, forwards);
    go_to(machine, this, item, targets)
}

fn go_to(machine: &mut Machine, this: BigInt, item: Option<u32>, targets: Option<&Array>) -> Result<usize> {
    let hash = machine.instances.built_in::<Cursor>(this)?.hash;
    let table = &defined(machine, hash)?.table;
    machine.instances.built_in::<Cursor>(this)?.at = item.map(|item| table.mark(item));
    copy_out(machine, hash, item, targets)
}
