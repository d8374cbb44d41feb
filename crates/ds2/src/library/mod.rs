//! The built-in functions, formats and informats. Each function is plain Rust, declared once with
//! [`functions!`](crate::native::functions); `crate::native` says which Rust types stand for what.

mod formats;
mod numbers;
mod text;

use std::sync::LazyLock;

use foldhash::HashMap;
pub use formats::{Format, write_plain};

use crate::native::Function;

/// The most bytes that one text value may hold. A function that could be asked for more fails first.
pub const MAX_TEXT_BYTES: usize = 256 << 20;

const GROUPS: &[&[Function]] = &[numbers::FUNCTIONS, text::FUNCTIONS, formats::FUNCTIONS];

/// What a function may know of the run.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The run's clock, in microseconds since 1970, UTC.
    pub now_micros: i64,
    pub time_zone: chrono_tz::Tz,
    pub seed: u64,
    /// Which copy of a thread this is, from 0, so that each can draw its own random numbers.
    pub copy: usize,
}

pub fn all() -> impl Iterator<Item = &'static Function> + Clone {
    GROUPS.iter().copied().flatten()
}

/// The functions of this lower-case name. The first that needs the least conversion of its arguments is called.
pub fn overloads(name: &str) -> &'static [&'static Function] {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&Function>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for function in all() {
            for name in function.names {
                by_name.entry(*name).or_default().push(function);
            }
        }
        by_name
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}
