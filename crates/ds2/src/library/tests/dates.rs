use super::check;
use crate::library::calendar::civil;

#[test]
fn dates_are_built_and_taken_apart() {
    check(
        "
        mdy(2, 29, 2023) => .
        mdy(1, 1, 1581) => .
        year(mdy(1, 1, 25)) => 2025
        year(mdy(1, 1, 26)) => 1926
        day(-0.5) => 31
        weekday(0) => 6
        year(1e9) => .
        datepart(-1) => -1
        hour(-1) => 23
        second(61.5) => 1.5
        yyq(1960, 2) => 91
        datejul(1961366) => .
        juldate(mdy(2, 1, 2003)) => 3032
        juldate(mdy(2, 1, 1903)) => 1903032
        week(mdy(1, 1, 2021)) => 0
        week(mdy(1, 1, 2021), 'v') => 53
        day(nwkdom(5, 2, 2, 2021)) => 22
        put(holiday('easter', 2025), 'date9.') => [20APR2025]
        put(holiday('victoria', 2021), 'date9.') => [24MAY2021]
        datdif(mdy(1, 31, 2020), mdy(3, 31, 2020), '30/360') => 60
        yrdif(mdy(6, 1, 1999), mdy(6, 1, 2020)) => 21
        yrdif(mdy(7, 2, 2020), mdy(1, 1, 2021), 'act/act') => 0.5
        put(datetime(), 'e8601dt.') => [2013-03-14T13:00:00]
        tzoneoff('america/new_york', dhms(mdy(7, 1, 2020), 0, 0, 0)) => -14400
        hour(tzones2u(dhms(mdy(3, 29, 2020), 2, 30, 0))) => 1
        tzoneu2s(0, 'Asia/Tokyo') => 32400
    ",
    );
}

#[test]
fn ansi_types_convert_by_year_month_and_day() {
    check(
        "
        to_date(0) => 1960-01-01
        to_date(.) => null
        to_date(mdy(12, 31, 3999)) => 3999-12-31
        mdy(12, 31, 9999) => 2936547
        mdy(2, 29, 4000) => .
        to_double(to_date(2936547)) => 2936547
        to_date('9999-12-31') => 9999-12-31
        to_timestamp('9999-12-31 23:59:59') => 9999-12-31 23:59:59
        to_timestamp(86400.25) => 1960-01-02 00:00:00.25
        to_date(mdy(12, 31, 9999)) => 9999-12-31
        to_double(to_date('9999-12-31')) => 2936547
        to_timestamp(253717747199) => 9999-12-31 23:59:59
        to_date(intdt(to_date('4000-02-28'), 1)) => 4000-02-29
        to_time(-90000) => -25:00:00
        intdt(to_date(0), 31) => 1960-02-01
        intdt(to_date(0), 1e9) => null
        intts(to_timestamp(0), -1) => 1959-12-31 23:59:59
    ",
    );
    for date in (745_000..745_300).chain(2_206_000..2_206_300) {
        assert!(!civil(date as f64).unwrap().to_string().ends_with("02-29"));
    }
}

#[test]
fn intervals_count_boundaries() {
    check(
        "
        intck('month', mdy(1, 31, 2020), mdy(2, 1, 2020)) => 1
        intck('month', mdy(1, 31, 2020), mdy(2, 28, 2020), 'c') => 0
        intck('month', mdy(3, 15, 2020), mdy(1, 20, 2020), 'c') => -1
        intck('week', mdy(1, 2, 2021), mdy(1, 3, 2021)) => 1
        intck('week.2', mdy(1, 2, 2021), mdy(1, 3, 2021)) => 0
        intck('weekday', mdy(1, 1, 2021), mdy(1, 11, 2021)) => 6
        intck('weekday67w', mdy(1, 1, 2021), mdy(1, 3, 2021)) => 1
        intck('year.4', mdy(3, 31, 2020), mdy(4, 1, 2020)) => 1
        intck('dtday', -1, 0) => 1
        intck('hour', 3599, 7200) => 2
        intck('day', ., 1) => .
        intck('fortnight', 0, 1) => !`fortnight` is not an interval
        inttest('month2.3') => 0
        put(intnx('month', mdy(1, 31, 2020), 1, 's'), 'date9.') => [29FEB2020]
        put(intnx('qtr', mdy(5, 31, 2020), -1, 'same'), 'date9.') => [29FEB2020]
        put(intnx('month', mdy(1, 31, 2021), 3, 'm'), 'date9.') => [15APR2021]
        put(intnx('semiyear', mdy(1, 31, 2020), 0, 'e'), 'date9.') => [30JUN2020]
        put(intnx('tenday', mdy(1, 31, 2020), -1), 'date9.') => [11JAN2020]
        put(intnx('semimonth', mdy(1, 15, 2020), 1), 'date9.') => [16JAN2020]
        put(intnx('week', mdy(1, 1, 2021), 0), 'date9.') => [27DEC2020]
        put(intnx('weekday', mdy(1, 2, 2021), 1), 'date9.') => [04JAN2021]
        put(intnx('dtmonth', 3600, 1, 'e'), 'datetime.') => [29FEB60:23:59:59]
        put(intnx('dtyear', 3600.5, 1, 's'), 'datetime18.1') => [01JAN61:01:00:00.5]
        intnx('minute15', 1000, 1) => 1800
        intnx('year', 0, 1e6) => .
    ",
    );
}

#[test]
fn informats_read_dates_and_times() {
    check(
        "
        inputn('2-jan-60', 'date9.') => 1
        inputn('02JAN1960', 'date7.') => 21551
        inputn('30FEB1960', 'date9.') => .
        inputn('1/2/1960', 'mmddyy10.') => 1
        inputn('020160', 'ddmmyy6.') => 1
        inputn('19600102', 'yymmdd8.') => 1
        inputn('1960-01-02x', 'yymmdd.') => .
        inputn('feb60', 'monyy.') => 31
        inputn('196002', 'yymmn6.') => 31
        inputn('1960q2', 'yyq.') => 91
        inputn('60032', 'julian5.') => 31
        inputn('12:01 am', 'time8.') => 60
        inputn('-25:00:00.5', 'time.') => -90000.5
        inputn('1:60', 'time.') => .
        inputn('1:30', 'stimer.') => 90
        inputn('02jan1960:1:00 PM', 'datetime.') => 133200
        inputn('19600102T000001', 'b8601dt.') => 86401
        inputn('1960-01-02T01:00:00+01:00', 'e8601dz.') => 86400
        inputn('Saturday, January 2, 1960', 'anydtdte.') => 1
        inputn('13/01/1960', 'anydtdte.') => 12
        inputn('1960-01-02 00:00:01.5', 'anydtdtm26.') => 86401.5
        inputn('02jan60 0:01', 'anydttme.') => 60
    ",
    );
}
