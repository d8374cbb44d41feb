//! Testing for absent values, choosing among values, and looking back at earlier ones.

use std::collections::VecDeque;

use super::characters::trim_end;
use crate::missing::{self, MISSING};
use crate::native::{Memo, Rest, functions};
use crate::value::Value;

macro_rules! with_lags {
    ([$($depth:literal $lag:literal $dif:literal $lag_number:ident $lag_text:ident $dif_number:ident;)*] $($others:tt)*) => {
        functions! {
            $($others)*
            $(
                #[names($lag)]
                fn $lag_number(value: f64, earlier: Memo<VecDeque<f64>>) -> f64 {
                    delay(value, $depth, earlier.0).unwrap_or(MISSING)
                }

                #[names($lag)]
                fn $lag_text(value: &str, earlier: Memo<VecDeque<String>>) -> String {
                    delay(value.to_owned(), $depth, earlier.0).unwrap_or_default()
                }

                #[names($dif)]
                fn $dif_number(value: f64, earlier: Memo<VecDeque<f64>>) -> f64 {
                    value - $lag_number(value, earlier)
                }
            )*
        }
    };
}

with_lags! {
    [
        2 "lag2" "dif2" lag2 lag2_of_text dif2;
        3 "lag3" "dif3" lag3 lag3_of_text dif3;
        4 "lag4" "dif4" lag4 lag4_of_text dif4;
        5 "lag5" "dif5" lag5 lag5_of_text dif5;
        6 "lag6" "dif6" lag6 lag6_of_text dif6;
        7 "lag7" "dif7" lag7 lag7_of_text dif7;
        8 "lag8" "dif8" lag8 lag8_of_text dif8;
        9 "lag9" "dif9" lag9 lag9_of_text dif9;
        10 "lag10" "dif10" lag10 lag10_of_text dif10;
        11 "lag11" "dif11" lag11 lag11_of_text dif11;
        12 "lag12" "dif12" lag12 lag12_of_text dif12;
    ]

    /// 1 if the value is null, a missing number or blank text, else 0.
    #[names("missing")]
    fn is_missing(value: Value) -> bool {
        value.is_missing()
    }

    /// How many of the values, of any type, are missing.
    fn cmiss(first: Value, others: Rest<Value>) -> usize {
        others.chain([first]).filter(|value| value.is_missing()).count()
    }

    /// The first number that is not missing.
    fn coalesce(first: f64, others: Rest<f64>) -> f64 {
        [first].into_iter().chain(others).find(|value| !value.is_nan()).unwrap_or(MISSING)
    }

    /// The first text that is not blank.
    #[names("coalescec", "coalesce")]
    fn coalescec<'a>(first: &'a str, others: Rest<&'a str>) -> &'a str {
        [first].into_iter().chain(others).find(|text| !trim_end(text).is_empty()).unwrap_or("")
    }

    /// One of two numbers, by a condition. A missing condition counts as false unless it has a number of its own.
    fn ifn(condition: f64, if_true: f64, if_false: f64, if_missing: Option<f64>) -> f64 {
        pick(condition, if_true, if_false, if_missing)
    }

    /// Like `ifn`, for text.
    fn ifc<'a>(condition: f64, if_true: &'a str, if_false: &'a str, if_missing: Option<&'a str>) -> &'a str {
        pick(condition, if_true, if_false, if_missing)
    }

    /// The number at an index, counting from the right if it is negative.
    fn choosen(index: f64, values: Rest<f64>) -> f64 {
        choose(index, values).unwrap_or(MISSING)
    }

    /// The text at an index, counting from the right if it is negative.
    fn choosec<'a>(index: f64, values: Rest<&'a str>) -> &'a str {
        choose(index, values).unwrap_or("")
    }

    /// The index of the first number that equals `wanted`, or 0. It is missing if `wanted` is.
    fn whichn(wanted: f64, values: Rest<f64>) -> f64 {
        let index = values.into_iter().position(|value| missing::compare(value, wanted).is_eq());
        if wanted.is_nan() { MISSING } else { index.map_or(0.0, |index| index as f64 + 1.0) }
    }

    /// The index of the first text that equals `wanted` but for trailing blanks, or 0.
    fn whichc(wanted: &str, values: Rest<&str>) -> usize {
        values.into_iter().position(|value| trim_end(value) == trim_end(wanted)).map_or(0, |index| index + 1)
    }

    /// The value that this call was given the last time that it ran. `lag2` to `lag12` look further back.
    #[names("lag", "lag1")]
    fn lag(value: f64, earlier: Memo<VecDeque<f64>>) -> f64 {
        delay(value, 1, earlier.0).unwrap_or(MISSING)
    }

    /// The same, for text.
    #[names("lag", "lag1")]
    fn lag_of_text(value: &str, earlier: Memo<VecDeque<String>>) -> String {
        delay(value.to_owned(), 1, earlier.0).unwrap_or_default()
    }

    /// The value minus its `lag`. `dif2` to `dif12` look further back.
    #[names("dif", "dif1")]
    fn dif(value: f64, earlier: Memo<VecDeque<f64>>) -> f64 {
        value - lag(value, earlier)
    }
}

fn pick<T>(condition: f64, if_true: T, if_false: T, if_missing: Option<T>) -> T {
    match condition {
        _ if condition.is_nan() => if_missing.unwrap_or(if_false),
        0.0 => if_false,
        _ => if_true,
    }
}

fn choose<T>(index: f64, mut values: impl ExactSizeIterator<Item = T>) -> Option<T> {
    let index = index as i64;
    values.nth(usize::try_from(if index < 0 { index + values.len() as i64 } else { index - 1 }).ok()?)
}

fn delay<T>(value: T, depth: usize, earlier: &mut VecDeque<T>) -> Option<T> {
    earlier.push_back(value);
    if earlier.len() > depth { earlier.pop_front() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lag_gives_what_its_own_call_was_given_before() {
        let mut earlier = VecDeque::new();
        let differences = [1.0, 4.0, 9.0, 16.0].map(|value| dif2(value, Memo(&mut earlier)).to_string());
        assert_eq!(differences, ["NaN", "NaN", "8", "12"]);
    }
}
