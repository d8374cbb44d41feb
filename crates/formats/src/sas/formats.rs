//! SAS's formats, which are all that tells a date or a time from a number.

use std::fmt;

use penstock_base::ColumnType;

/// Such as `DATE9.` or `8.2`. A width or a number of decimals of 0 is one that was not given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SasFormat {
    pub name: String,
    pub width: u16,
    pub decimals: u16,
}

const DATES: &str = "B8601DA DATE DAY DOWNAME E8601DA HDATE HEBDATE IS8601DA JULDAY JULIAN MINGUO MONNAME MONTH MONYY \
    ND8601DA NENGO PDJULG PDJULI QTR QTRR WEEKDATE WEEKDATX WEEKDAY WEEKU WEEKV WEEKW WORDDATE WORDDATX YEAR YYMON YYWEEKU \
    YYWEEKV YYWEEKW EURDFDD EURDFDE EURDFDN EURDFDWN EURDFMN EURDFMY EURDFWDX EURDFWKX";
/// These may be followed by a letter that stands for the separator.
const SEPARATED_DATES: &str = "DDMMYY MMDDYY MMYY YYMM YYMMDD YYQ YYQR";
const TIMESTAMPS: &str = "B8601DN B8601DT B8601DX B8601DZ B8601LX DATEAMPM DATETIME DTDATE DTMONYY DTWKDATX DTYEAR DTYYQC \
    E8601DN E8601DT E8601DX E8601DZ E8601LX EURDFDT IS8601DN IS8601DT IS8601DZ MDYAMPM ND8601DT";
const DURATIONS: &str = "B8601LZ B8601TM B8601TX B8601TZ E8601LZ E8601TM E8601TX E8601TZ HHMM HOUR IS8601LZ IS8601TM \
    IS8601TZ MMSS ND8601TM NLTIMAP NLTIME TIME TIMEAMPM TOD";

impl SasFormat {
    pub fn parse(text: &str) -> Option<Self> {
        let (before, decimals) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
        let name = before.trim_end_matches(|character: char| character.is_ascii_digit());
        let number = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse().ok() };
        Some(Self { name: name.to_uppercase(), width: number(&before[name.len()..])?, decimals: number(decimals)? })
    }

    pub fn is_given(&self) -> bool {
        !self.name.is_empty() || self.width > 0
    }

    /// What a number with this format stands for. A time may be negative or pass 24 hours, so it is a duration.
    pub fn meaning(&self) -> ColumnType {
        let name = self.name.to_uppercase();
        let is_among = |names: &str, name: &str| names.split(' ').any(|known| known == name);
        let unseparated = name.strip_suffix(['B', 'C', 'D', 'N', 'P', 'S']).unwrap_or(&name);
        let is_separated_date = is_among(SEPARATED_DATES, &name) || is_among(SEPARATED_DATES, unseparated);
        if is_among(DATES, &name) || is_separated_date || name.starts_with("NLDATE") {
            ColumnType::Date
        } else if is_among(TIMESTAMPS, &name) || name.starts_with("NLDATM") {
            ColumnType::Timestamp
        } else if is_among(DURATIONS, &name) {
            ColumnType::Duration
        } else {
            ColumnType::Float
        }
    }
}

impl fmt::Display for SasFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = |number: u16| if number == 0 { String::new() } else { number.to_string() };
        write!(formatter, "{}{}.{}", self.name, given(self.width), given(self.decimals))
    }
}
