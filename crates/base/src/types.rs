//! Column types: what users call them, and which Arrow types hold them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use arrow::datatypes::{DataType, TimeUnit};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Diagnostic, words};

/// All text between steps has this type. Readers convert the others.
pub const TEXT: DataType = DataType::Utf8View;

/// A type that a user can ask for. Files may bring others, such as lists or time zones, which pass through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ColumnType {
    Boolean,
    Int8,
    Int16,
    Int32,
    Integer,
    Float,
    Decimal { precision: u8, scale: i8 },
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Duration,
}

impl ColumnType {
    /// Every type but `decimal(p,s)`, the most used first.
    pub const NAMED: [(&str, Self); 12] = [
        ("text", Self::Text),
        ("integer", Self::Integer),
        ("float", Self::Float),
        ("boolean", Self::Boolean),
        ("date", Self::Date),
        ("timestamp", Self::Timestamp),
        ("time", Self::Time),
        ("duration", Self::Duration),
        ("binary", Self::Binary),
        ("int32", Self::Int32),
        ("int16", Self::Int16),
        ("int8", Self::Int8),
    ];

    /// What SQL and other tools call them.
    const ALIASES: [(&str, Self); 8] = [
        ("string", Self::Text),
        ("varchar", Self::Text),
        ("int", Self::Integer),
        ("int64", Self::Integer),
        ("bigint", Self::Integer),
        ("double", Self::Float),
        ("bool", Self::Boolean),
        ("datetime", Self::Timestamp),
    ];

    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale),
            Self::Text => TEXT,
            Self::Binary => DataType::BinaryView,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Duration => DataType::Duration(TimeUnit::Microsecond),
        }
    }

    /// The type that an Arrow type is a form of.
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Decimal128(precision, scale) => Self::Decimal { precision: *precision, scale: *scale },
            DataType::Float16 | DataType::Float32 => Self::Float,
            DataType::Utf8 | DataType::LargeUtf8 => Self::Text,
            DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_) => Self::Binary,
            DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Duration(_) => Self::Duration,
            other => Self::NAMED.into_iter().map(|(_, known)| known).find(|known| known.arrow() == *other)?,
        })
    }
}

/// What messages and the designer call a column's type.
pub fn name(data_type: &DataType) -> String {
    match data_type {
        DataType::Null => "empty".to_owned(),
        DataType::Timestamp(_, Some(zone)) => format!("timestamp({zone})"),
        DataType::Decimal256(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            format!("list of {}", name(item.data_type()))
        }
        DataType::Struct(_) => "record".to_owned(),
        DataType::Map(..) => "map".to_owned(),
        other => ColumnType::of(other).map_or_else(|| other.to_string().to_lowercase(), |known| known.to_string()),
    }
}

/// The type in which a file's column travels between steps, so that operators meet one form of each kind.
pub fn canonical(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 => TEXT,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Float16 => DataType::Float32,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::Dictionary(_, values) => canonical(values),
        DataType::RunEndEncoded(_, values) => canonical(values.data_type()),
        other => other.clone(),
    }
}

/// The type that holds the values of both, as a union or a pair of keys needs. Text and a number have none.
pub fn common(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::{Date32, Decimal128, Duration, Float64, Int64, Null, Time32, Time64, Timestamp, UInt64};
    let digits = |exact: &DataType| match exact {
        Decimal128(precision, scale) => Some((*precision as i8 - scale, *scale)),
        UInt64 => Some((20, 0)),
        other => other.is_integer().then_some((19, 0)),
    };
    // Microseconds span every date, and nanoseconds are only taken where a side has them.
    let finer = |left: &TimeUnit, right: &TimeUnit| *left.max(right).max(&TimeUnit::Microsecond);
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if left.is_integer() && right.is_integer() && *left != UInt64 && *right != UInt64 => Int64,
        _ if left.is_numeric() && right.is_numeric() && (left.is_floating() || right.is_floating()) => Float64,
        (Date32, Timestamp(unit, None)) | (Timestamp(unit, None), Date32) => Timestamp(finer(unit, unit), None),
        (Timestamp(one, zone), Timestamp(other, other_zone)) if zone.is_some() == other_zone.is_some() => {
            Timestamp(finer(one, other), zone.clone())
        }
        (Time32(one) | Time64(one), Time32(other) | Time64(other)) => Time64(finer(one, other)),
        (Duration(one), Duration(other)) => Duration(finer(one, other)),
        _ => {
            let ((left_whole, left_scale), (right_whole, right_scale)) = (digits(left)?, digits(right)?);
            let scale = left_scale.max(right_scale);
            Decimal128((left_whole.max(right_whole) + scale).min(38) as u8, scale)
        }
    })
}

impl FromStr for ColumnType {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let spelled = text.replace(' ', "").to_lowercase();
        if let Some((_, known)) = Self::NAMED.iter().chain(&Self::ALIASES).find(|(name, _)| *name == spelled) {
            return Ok(*known);
        }
        let names = Self::NAMED.map(|(name, _)| name);
        let Some(size) = spelled.strip_prefix("decimal").or_else(|| spelled.strip_prefix("numeric")) else {
            let known = format!("the types are {} and `decimal(12,2)`", words::list(names));
            return Err(Diagnostic::invalid(format!("there is no type `{text}`")).hint(known).suggest(text, names));
        };
        let decimal = || {
            let size = size.strip_prefix('(')?.strip_suffix(')')?;
            let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
            let (precision, scale) = (precision.parse::<u8>().ok()?, scale.parse::<u8>().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal { precision, scale: scale as i8 })
        };
        decimal().ok_or_else(|| {
            Diagnostic::invalid(format!("`{text}` is not a decimal type"))
                .hint("give up to 38 digits in all, then those after the point, as in `decimal(12,2)`")
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(formatter, "decimal({precision},{scale})"),
            _ => formatter.write_str(Self::NAMED.iter().find(|(_, known)| known == self).map_or("", |(name, _)| name)),
        }
    }
}

impl TryFrom<String> for ColumnType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|error: Diagnostic| error.headline())
    }
}

impl From<ColumnType> for String {
    fn from(column_type: ColumnType) -> Self {
        column_type.to_string()
    }
}

impl JsonSchema for ColumnType {
    fn schema_name() -> Cow<'static, str> {
        "ColumnType".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "type"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_survives_its_name_and_its_arrow_form() {
        let money = ColumnType::Decimal { precision: 12, scale: 2 };
        for known in ColumnType::NAMED.map(|(_, known)| known).into_iter().chain([money]) {
            assert_eq!(known.to_string().parse(), Ok(known));
            assert_eq!(ColumnType::of(&known.arrow()), Some(known));
        }
        assert!("decimal(40,2)".parse::<ColumnType>().is_err());
    }

    #[test]
    fn numbers_meet_in_a_type_that_holds_both_and_never_meet_text() {
        assert_eq!(common(&DataType::Int32, &DataType::UInt8), Some(DataType::Int64));
        assert_eq!(common(&DataType::Int64, &DataType::Decimal128(5, 2)), Some(DataType::Decimal128(21, 2)));
        assert_eq!(common(&DataType::Null, &TEXT), Some(TEXT));
        assert_eq!(common(&DataType::Int64, &TEXT), None);
    }
}
