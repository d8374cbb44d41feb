//! The keys under which a column's `Field` metadata says how the column is presented. They travel with the column, and
//! Parquet, Arrow and XPT files keep them.

/// What people call the column, such as `Date of birth`.
pub const LABEL: &str = "label";
/// The SAS format in which its values are shown, such as `DATE9.` or `8.2`.
pub const FORMAT: &str = "format";
/// The SAS informat with which its values are read from text.
pub const INFORMAT: &str = "informat";
