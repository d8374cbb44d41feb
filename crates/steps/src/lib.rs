//! The steps that users put on the canvas. Each is a settings struct, from which its RON form, its form in the designer
//! and its page in the manual derive, and a function that turns those settings into operations.

mod context;
mod kind;

pub use context::{Facts, Outputs, StepContext};
pub use kind::{Configured, Family, Inputs, Step, StepKind};
pub use limit::RowRange;

/// Declares each step's module, and lists it in the order of the palette.
macro_rules! steps {
    ($($module:ident::$step:ident,)*) => {
        $(mod $module;)*
        $(pub use $module::$step;)*
        pub static KINDS: &[StepKind] = &[$(StepKind::of::<$step>(stringify!($step))),*];
    };
}

steps! {
    read::Read,
    write::Write,
    sort::Sort,
    distinct::Distinct,
    limit::Limit,
    lookup::Lookup,
    join::Join,
    group_by::GroupBy,
}

pub fn kind(name: &str) -> Option<&'static StepKind> {
    KINDS.iter().find(|kind| kind.name == name)
}
