//! The steps that users put on the canvas. Each is a settings struct, from which its RON form, its form in the designer
//! and its page in the manual derive, and a function that turns those settings into operations.

mod context;
mod kind;

pub use context::{Facts, Outputs, StepContext};
pub use kind::{Configured, Family, Inputs, Step, StepKind};
pub use limit::RowRange;

/// Declares each step's module, and lists it in the order of the palette.
macro_rules! steps {
    ($($visibility:vis $module:ident::$step:ident,)*) => {
        $($visibility mod $module;)*
        $(pub use $module::$step;)*
        pub static KINDS: &[StepKind] = &[$(StepKind::of::<$step>(stringify!($step))),*];
    };
}

steps! {
    read::Read,
    pub rows::Rows,
    write::Write,
    filter::Filter,
    sort::Sort,
    distinct::Distinct,
    limit::Limit,
    split_to_rows::SplitToRows,
    abort::Abort,
    calculate::Calculate,
    select::Select,
    map_values::MapValues,
    strings::Strings,
    add_sequence::AddSequence,
    lookup::Lookup,
    join::Join,
    union::Union,
    group_by::GroupBy,
    pub ds2::Ds2,
    pub sql::Sql,
}

pub fn kind(name: &str) -> Option<&'static StepKind> {
    KINDS.iter().find(|kind| kind.name == name)
}
