//! Interest, cash flows, depreciation and option prices.

use libm::{exp, expm1, log, log1p, pow};
use penstock_base::words::clipped;
use penstock_base::{Diagnostic, Result};

use super::Context;
use super::special::probnorm;
use crate::missing::MISSING;
use crate::native::{Parse, Parsed, Rest, functions};

functions! {
    /// Whichever is missing of a loan's amount, its payment, its rate for a period and its number of periods.
    fn mort(amount: f64, payment: f64, rate: f64, periods: f64) -> f64 {
        match [amount, payment, rate, periods].map(f64::is_nan) {
            [true, false, false, false] => payment * annuity(rate, periods),
            [false, true, false, false] => amount / annuity(rate, periods),
            [false, false, true, false] => solve_rate(|rate| payment * annuity(rate, periods) - amount),
            [false, false, false, true] if rate == 0.0 => amount / payment,
            [false, false, false, true] => -log1p(-amount * rate / payment) / log1p(rate),
            _ => MISSING,
        }
    }

    /// Whichever is missing of an amount, what it grows to, the rate for a period and the number of periods.
    fn compound(amount: f64, future: f64, rate: f64, periods: f64) -> f64 {
        match [amount, future, rate, periods].map(f64::is_nan) {
            [true, false, false, false] => future / growth(rate, periods),
            [false, true, false, false] => amount * growth(rate, periods),
            [false, false, true, false] => expm1(log(future / amount) / periods),
            [false, false, false, true] => log(future / amount) / log1p(rate),
            _ => MISSING,
        }
    }

    /// Whichever is missing of a final balance, the deposit at the start of each period, the rate and the periods.
    fn saving(future: f64, payment: f64, rate: f64, periods: f64) -> f64 {
        let factor = |rate| -annuity(rate, -periods) * (1.0 + rate);
        match [future, payment, rate, periods].map(f64::is_nan) {
            [true, false, false, false] => payment * factor(rate),
            [false, true, false, false] => future / factor(rate),
            [false, false, true, false] => solve_rate(|rate| payment * factor(rate) - future),
            [false, false, false, true] if rate == 0.0 => future / payment,
            [false, false, false, true] => log1p(future * rate / (payment * (1.0 + rate))) / log1p(rate),
            _ => MISSING,
        }
    }

    /// The payment for each period that reduces a loan to `future`, 0 by default. If `is_early` is 1, payments are made
    /// at the start of their periods.
    fn pmt(rate: f64, periods: f64, amount: f64, future: Option<f64>, is_early: Option<f64>) -> f64 {
        let owed = amount - or_zero(future) / growth(rate, periods);
        owed / annuity(rate, periods) / (1.0 + rate * or_zero(is_early))
    }

    /// The part of one period's `pmt` that is interest.
    fn ipmt(rate: f64, period: f64, periods: f64, amount: f64, future: Option<f64>, is_early: Option<f64>) -> f64 {
        pmt(rate, periods, amount, future, is_early) - ppmt(rate, period, periods, amount, future, is_early)
    }

    /// The part of one period's `pmt` that repays the loan.
    fn ppmt(rate: f64, period: f64, periods: f64, amount: f64, future: Option<f64>, is_early: Option<f64>) -> f64 {
        repaid(rate, periods, amount, future, is_early, [period, period])
    }

    /// The total of `ipmt` from one period to another, by default the last.
    fn cumipmt(rate: f64, periods: f64, amount: f64, from: f64, to: Option<f64>, is_early: Option<f64>) -> f64 {
        let paid = pmt(rate, periods, amount, None, is_early) * (to.unwrap_or(periods) - from + 1.0);
        paid - cumprinc(rate, periods, amount, from, to, is_early)
    }

    /// The total of `ppmt` from one period to another, by default the last.
    fn cumprinc(rate: f64, periods: f64, amount: f64, from: f64, to: Option<f64>, is_early: Option<f64>) -> f64 {
        repaid(rate, periods, amount, None, is_early, [from, to.unwrap_or(periods)])
    }

    /// The present value of cash flows, the first of which is now. `frequency` of them fall in the time to which the
    /// rate applies. A missing flow is 0.
    fn netpv(rate: f64, frequency: f64, flows: Rest<f64>) -> f64 {
        let discount = if frequency == 0.0 { exp(-rate) } else { growth(rate, -1.0 / frequency) };
        flows.fold((0.0, 1.0), |(sum, factor), flow| (sum + or_zero(Some(flow)) * factor, factor * discount)).0
    }

    /// Like `netpv`, with the rate as a percentage.
    fn npv(percent: f64, frequency: f64, flows: Rest<f64>) -> f64 {
        netpv(percent / 100.0, frequency, flows)
    }

    /// The rate at which `netpv` is 0.
    fn intrr(frequency: f64, flows: Rest<f64>) -> f64 {
        solve_rate(|rate| netpv(rate, frequency, flows.clone()))
    }

    /// Like `intrr`, as a percentage.
    fn irr(frequency: f64, flows: Rest<f64>) -> f64 {
        100.0 * intrr(frequency, flows)
    }

    /// The effective yearly percentage of a nominal one that is compounded each `day`, `semimonth`, `month`, `quarter`,
    /// `semiyear` or `year`, or is `continuous`.
    fn effrate(compounding: Parsed<Compounding>, percent: f64) -> f64 {
        100.0 * expm1(compounding.0.0.map_or(percent / 100.0, |times| times * log1p(percent / 100.0 / times)))
    }

    /// The inverse of `effrate`.
    fn nomrate(compounding: Parsed<Compounding>, percent: f64) -> f64 {
        let continuous = log1p(percent / 100.0);
        100.0 * compounding.0.0.map_or(continuous, |times| times * expm1(continuous / times))
    }

    /// The straight-line depreciation that has built up after some periods.
    fn daccsl(period: f64, value: f64, life: f64) -> f64 {
        if life > 0.0 { value * (period / life).clamp(0.0, 1.0) } else { MISSING }
    }

    /// The straight-line depreciation in one period.
    fn depsl(period: f64, value: f64, life: f64) -> f64 {
        daccsl(period, value, life) - daccsl(period - 1.0, value, life)
    }

    /// The price of a European call option on a share, by Black and Scholes.
    fn blkshclprc(strike: f64, years: f64, price: f64, rate: f64, volatility: f64) -> f64 {
        blackclprc(strike, years, price * exp(rate * years), rate, volatility)
    }

    /// The price of a European put option on a share.
    fn blkshptprc(strike: f64, years: f64, price: f64, rate: f64, volatility: f64) -> f64 {
        blackptprc(strike, years, price * exp(rate * years), rate, volatility)
    }

    /// The price of a European call option on a future, by Black's model.
    fn blackclprc(strike: f64, years: f64, price: f64, rate: f64, volatility: f64) -> f64 {
        let spread = volatility * years.sqrt();
        let upper = log(price / strike) / spread + spread / 2.0;
        let at_expiry = price * probnorm(upper) - strike * probnorm(upper - spread);
        if volatility < 0.0 { MISSING } else { exp(-rate * years) * at_expiry }
    }

    /// The price of a European put option on a future.
    fn blackptprc(strike: f64, years: f64, price: f64, rate: f64, volatility: f64) -> f64 {
        blackclprc(price, years, strike, rate, volatility)
    }
}

/// How often interest is added in a year, unless that is all the time.
pub struct Compounding(Option<f64>);

impl Parse for Compounding {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        Ok(Self(Some(match text.trim().to_ascii_lowercase().as_str() {
            "continuous" => return Ok(Self(None)),
            "day" => 365.0,
            "semimonth" => 24.0,
            "month" => 12.0,
            "quarter" => 4.0,
            "semiyear" => 2.0,
            "year" => 1.0,
            other => return Err(Diagnostic::invalid(format!("interest cannot be compounded by `{}`", clipped(other)))),
        })))
    }
}

fn or_zero(value: Option<f64>) -> f64 {
    value.filter(|value| !value.is_nan()).unwrap_or(0.0)
}

fn growth(rate: f64, periods: f64) -> f64 {
    if (rate + periods).is_nan() { MISSING } else { pow(1.0 + rate, periods) }
}

/// The present value of 1 at the end of each period.
fn annuity(rate: f64, periods: f64) -> f64 {
    if rate == 0.0 { periods } else { -expm1(-periods * log1p(rate)) / rate }
}

/// How far the balance falls over the payments `from` to `to`.
fn repaid(
    rate: f64,
    periods: f64,
    amount: f64,
    future: Option<f64>,
    is_early: Option<f64>,
    [from, to]: [f64; 2],
) -> f64 {
    let payment = pmt(rate, periods, amount, future, is_early);
    let balance = |payments: f64| match payments {
        0.0 => amount,
        _ => amount * growth(rate, payments - or_zero(is_early)) + payment * annuity(rate, -payments),
    };
    if 1.0 <= from && from <= to && to <= periods { balance(from - 1.0) - balance(to) } else { MISSING }
}

/// A rate at which a function is 0: brackets are widened from 0, upwards first, and then halved.
fn solve_rate(function: impl Fn(f64) -> f64) -> f64 {
    let at_zero = function(0.0);
    if at_zero == 0.0 {
        return 0.0;
    }
    let has_crossed = |rate: f64| function(rate) * at_zero.signum() <= 0.0;
    let widths = (-24..20).map(|step| libm::exp2(f64::from(step) / 4.0));
    let Some(far) = widths.clone().map(expm1).chain(widths.map(|width| expm1(-width))).find(|&rate| has_crossed(rate))
    else {
        return MISSING;
    };
    let halve = |(near, far): (f64, f64), _| match near.midpoint(far) {
        middle if has_crossed(middle) => (near, middle),
        middle => (middle, far),
    };
    (0..128).fold((0.0, far), halve).1
}
