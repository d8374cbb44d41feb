//! SAS's dates: days since 1960, in a calendar that is Gregorian but for 4000, 8000 and so on, which are not leap years.

/// From 1960 to 1970.
const EPOCH_DAYS: i64 = 3653;
const DAY_SECONDS: i64 = 86_400;
/// The SAS date of 1 March 4000, and the days in 4,000 of SAS's years.
const FIRST_SKIP: i64 = 745_154;
const SKIP_PERIOD: i64 = 1_460_969;

/// Days since 1970 of the day that has the same year, month and day as a SAS date.
#[inline]
pub fn to_epoch_days(date: i64) -> i64 {
    let skipped = if date < FIRST_SKIP { 0 } else { (date - FIRST_SKIP) / SKIP_PERIOD + 1 };
    date.saturating_add(skipped - EPOCH_DAYS)
}

/// The inverse of [`to_epoch_days`], or `None` for a 29 February that SAS does not have.
#[inline]
pub fn from_epoch_days(days: i64) -> Option<i64> {
    let counted = days.checked_add(EPOCH_DAYS)?;
    if counted < FIRST_SKIP {
        return Some(counted);
    }
    let (periods, rest) = ((counted - FIRST_SKIP) / (SKIP_PERIOD + 1), (counted - FIRST_SKIP) % (SKIP_PERIOD + 1));
    (rest > 0).then_some(counted - periods - 1)
}

/// A SAS datetime as a count from 1970. Both are in units of which a second has `per_second`.
#[inline]
pub fn to_epoch_time(datetime: i64, per_second: i64) -> Option<i64> {
    let date = datetime.div_euclid(per_second * DAY_SECONDS);
    datetime.checked_add((to_epoch_days(date) - date) * per_second * DAY_SECONDS)
}

/// The inverse of [`to_epoch_time`].
#[inline]
pub fn from_epoch_time(time: i64, per_second: i64) -> Option<i64> {
    let days = time.div_euclid(per_second * DAY_SECONDS);
    time.checked_add((from_epoch_days(days)? - days) * per_second * DAY_SECONDS)
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    use super::*;

    #[test]
    fn every_day_but_two_has_the_next_number() {
        let mut date = 0;
        for day in NaiveDate::from_ymd_opt(1960, 1, 1).unwrap().iter_days().take_while(|day| day.year() < 10_000) {
            let days = day.to_epoch_days().into();
            if day.year() % 4000 == 0 && (day.month(), day.day()) == (2, 29) {
                assert_eq!((from_epoch_days(days), from_epoch_time(days * DAY_SECONDS + 1, 1)), (None, None));
            } else {
                assert_eq!((from_epoch_days(days), to_epoch_days(date)), (Some(date), days));
                date += 1;
            }
        }
        assert_eq!(date - 1, 2_936_547);
    }

    #[test]
    fn a_datetime_keeps_its_time_of_day() {
        for (datetime, time) in [(253_717_747_199_500, 253_402_300_799_500), (-1, -315_619_200_001)] {
            assert_eq!((to_epoch_time(datetime, 1000), from_epoch_time(time, 1000)), (Some(time), Some(datetime)));
        }
    }
}
