//! DS2's types, and the few machine forms that hold them.

use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};
use penstock_base::ColumnType;

/// The length of text that has no declared limit.
pub const UNLIMITED: u32 = u32::MAX;
pub const MAX_PRECISION: u8 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Double,
    Real,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Padded with blanks to this many characters.
    Char(u32),
    Varchar(u32),
    Binary(u32),
    Varbinary(u32),
    /// Days since 1970.
    Date,
    /// Microseconds since midnight.
    Time,
    /// Microseconds since 1970.
    Timestamp,
    /// A reference to an instance of the package with this number.
    Package(u32),
}

/// How compiled code holds a value. Each form has a spare pattern for "no value", so that no flag travels beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// An `f64`, absent when it is a NaN. See [`crate::missing`].
    Float,
    /// An `i64`, absent when it is `i64::MIN`.
    Whole,
    /// An `i128`, absent when it is `i128::MIN`.
    Wide,
    /// An address and a length, absent when the address is 0.
    Bytes,
}

impl Type {
    pub const TEXT: Self = Self::Varchar(UNLIMITED);

    pub fn form(self) -> Form {
        match self {
            Self::Double | Self::Real => Form::Float,
            Self::Decimal { .. } => Form::Wide,
            Self::Char(_) | Self::Varchar(_) | Self::Binary(_) | Self::Varbinary(_) => Form::Bytes,
            _ => Form::Whole,
        }
    }

    pub fn is_float(self) -> bool {
        self.form() == Form::Float
    }

    pub fn is_integer(self) -> bool {
        self.largest().is_some()
    }

    pub fn is_decimal(self) -> bool {
        self.form() == Form::Wide
    }

    pub fn is_number(self) -> bool {
        self.is_float() || self.is_integer() || self.is_decimal()
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Char(_) | Self::Varchar(_))
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Binary(_) | Self::Varbinary(_))
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp)
    }

    /// The largest value of an integer type.
    pub fn largest(self) -> Option<i64> {
        match self {
            Self::TinyInt => Some(i8::MAX.into()),
            Self::SmallInt => Some(i16::MAX.into()),
            Self::Int => Some(i32::MAX.into()),
            Self::BigInt => Some(i64::MAX),
            _ => None,
        }
    }

    pub fn length(self) -> Option<u32> {
        match self {
            Self::Char(length) | Self::Varchar(length) | Self::Binary(length) | Self::Varbinary(length) => Some(length),
            _ => None,
        }
    }

    /// The same without its length and padding.
    pub fn unlimited(self) -> Self {
        match self {
            _ if self.is_text() => Self::TEXT,
            _ if self.is_binary() => Self::Varbinary(UNLIMITED),
            other => other,
        }
    }

    /// The type of a column that holds these values. A package reference has none.
    pub fn arrow(self) -> Option<DataType> {
        let column = match self {
            Self::Double => ColumnType::Float,
            Self::Real => return Some(DataType::Float32),
            Self::TinyInt => ColumnType::Int8,
            Self::SmallInt => ColumnType::Int16,
            Self::Int => ColumnType::Int32,
            Self::BigInt => ColumnType::Integer,
            Self::Decimal { precision, scale } => ColumnType::Decimal { precision, scale: scale as i8 },
            Self::Char(_) | Self::Varchar(_) => ColumnType::Text,
            Self::Binary(_) | Self::Varbinary(_) => ColumnType::Binary,
            Self::Date => ColumnType::Date,
            Self::Time => ColumnType::Time,
            Self::Timestamp => ColumnType::Timestamp,
            Self::Package(_) => return None,
        };
        Some(column.arrow())
    }

    /// The type that a column has in a program. Columns that have none, such as lists, can only pass through.
    pub fn of_column(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Float64 | DataType::Null => Self::Double,
            DataType::Float16 | DataType::Float32 => Self::Real,
            DataType::Int8 => Self::TinyInt,
            DataType::Int16 | DataType::UInt8 => Self::SmallInt,
            DataType::Int32 | DataType::UInt16 | DataType::Boolean => Self::Int,
            DataType::Int64 | DataType::UInt32 => Self::BigInt,
            DataType::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            DataType::Decimal128(precision, scale) => {
                Self::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? }
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::TEXT,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Self::Varbinary(UNLIMITED)
            }
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) => Self::Time,
            DataType::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, _)
            | DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _) => Self::Timestamp,
            _ => return None,
        })
    }

    /// Without its sizes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Double => "double",
            Self::Real => "real",
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "integer",
            Self::BigInt => "bigint",
            Self::Decimal { .. } => "decimal",
            Self::Char(_) => "char",
            Self::Varchar(_) => "varchar",
            Self::Binary(_) => "binary",
            Self::Varbinary(_) => "varbinary",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Package(_) => "package",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.length()) {
            (Self::Decimal { precision, scale }, _) => write!(formatter, "decimal({precision},{scale})"),
            (_, Some(length)) if length != UNLIMITED => write!(formatter, "{}({length})", self.name()),
            _ => formatter.write_str(self.name()),
        }
    }
}
