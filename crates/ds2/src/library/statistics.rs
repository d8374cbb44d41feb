//! Statistics of a function's own arguments. Missing values are skipped.

use penstock_base::{Diagnostic, Result};

use crate::missing::{self, MISSING};
use crate::native::{BigInt, Rest, functions};

functions! {
    /// The total of the values that are present.
    fn sum(first: f64, others: Rest<f64>) -> f64 {
        present(first, others).reduce(|total, value| total + value).unwrap_or(MISSING)
    }

    /// The same, exact for integers.
    #[names("sum")]
    fn sum_of_integers(first: BigInt, others: Rest<BigInt>) -> Result<BigInt> {
        let total = integers(first, others).map(i128::from).reduce(|total, value| total + value);
        let fitted = total.map(|total| {
            let fitted = i64::try_from(total).ok().filter(|&total| total != i64::MIN);
            fitted.ok_or_else(|| Diagnostic::data(format!("the sum {total} is too large for a bigint")))
        });
        fitted.transpose().map(BigInt)
    }

    /// The largest of the values that are present.
    fn max(first: f64, others: Rest<f64>) -> f64 {
        others.fold(first, |largest, value| if value > largest || largest.is_nan() { value } else { largest }) + 0.0
    }

    /// The same, exact for integers.
    #[names("max")]
    fn max_of_integers(first: BigInt, others: Rest<BigInt>) -> BigInt {
        BigInt(integers(first, others).max())
    }

    /// The smallest of the values that are present.
    fn min(first: f64, others: Rest<f64>) -> f64 {
        others.fold(first, |least, value| if value < least || least.is_nan() { value } else { least }) + 0.0
    }

    /// The same, exact for integers.
    #[names("min")]
    fn min_of_integers(first: BigInt, others: Rest<BigInt>) -> BigInt {
        BigInt(integers(first, others).min())
    }

    /// The largest value minus the smallest.
    fn range(first: f64, others: Rest<f64>) -> f64 {
        max(first, others.clone()) - min(first, others)
    }

    /// How many values are present.
    fn n(first: f64, others: Rest<f64>) -> usize {
        present(first, others).count()
    }

    /// How many values are missing.
    fn nmiss(first: f64, others: Rest<f64>) -> usize {
        others.len() + 1 - n(first, others)
    }

    /// The average of the values that are present.
    fn mean(first: f64, others: Rest<f64>) -> f64 {
        average(present(first, others))
    }

    /// The geometric mean, or missing if a value is negative.
    #[names("geomean", "geomeanz")]
    fn geomean(first: f64, others: Rest<f64>) -> f64 {
        libm::exp2(average(present(first, others).map(libm::log2)))
    }

    /// The harmonic mean, or missing if a value is negative.
    #[names("harmean", "harmeanz")]
    fn harmean(first: f64, others: Rest<f64>) -> f64 {
        1.0 / average(present(first, others).map(|value| if value < 0.0 { MISSING } else { 1.0 / value.abs() }))
    }

    /// The total of the values without their signs.
    fn sumabs(first: f64, others: Rest<f64>) -> f64 {
        total(present(first, others).map(f64::abs))
    }

    /// The sum of squares.
    fn uss(first: f64, others: Rest<f64>) -> f64 {
        total(present(first, others).map(|value| value * value))
    }

    /// The square root of the sum of squares.
    fn euclid(first: f64, others: Rest<f64>) -> f64 {
        uss(first, others).sqrt()
    }

    /// The p-th root of the sum of the p-th powers of the values without their signs. `p` is at least 1.
    fn lpnorm(p: f64, first: f64, others: Rest<f64>) -> f64 {
        let powers = total(present(first, others).map(|value| libm::pow(value.abs(), p)));
        if p >= 1.0 { libm::pow(powers, 1.0 / p) } else { MISSING }
    }

    /// The square root of the average square.
    fn rms(first: f64, others: Rest<f64>) -> f64 {
        average(present(first, others).map(|value| value * value)).sqrt()
    }

    /// The sum of the squared differences from the mean.
    fn css(first: f64, others: Rest<f64>) -> f64 {
        let mean = mean(first, others.clone());
        total(present(first, others).map(|value| (value - mean) * (value - mean)))
    }

    /// The sample variance. It needs two values.
    fn var(first: f64, others: Rest<f64>) -> f64 {
        css(first, others.clone()) / (n(first, others) as f64 - 1.0)
    }

    /// The sample standard deviation. It needs two values.
    #[names("std")]
    fn deviation(first: f64, others: Rest<f64>) -> f64 {
        var(first, others).sqrt()
    }

    /// The standard error of the mean. It needs two values.
    fn stderr(first: f64, others: Rest<f64>) -> f64 {
        (var(first, others.clone()) / n(first, others) as f64).sqrt()
    }

    /// The standard deviation as a percentage of the mean.
    fn cv(first: f64, others: Rest<f64>) -> f64 {
        100.0 * deviation(first, others.clone()) / mean(first, others)
    }

    /// The sample skewness. It needs three values.
    fn skewness(first: f64, others: Rest<f64>) -> f64 {
        let n = n(first, others.clone()) as f64;
        let cubes = total(standardised(first, others).map(|z| z * z * z));
        if n < 3.0 { MISSING } else { cubes * n / ((n - 1.0) * (n - 2.0)) }
    }

    /// The sample excess kurtosis. It needs four values.
    fn kurtosis(first: f64, others: Rest<f64>) -> f64 {
        let n = n(first, others.clone()) as f64;
        let fourths = total(standardised(first, others).map(|z| z * z * z * z));
        let excess = fourths * n * (n + 1.0) / (n - 1.0) - 3.0 * (n - 1.0) * (n - 1.0);
        if n < 4.0 { MISSING } else { excess / ((n - 2.0) * (n - 3.0)) }
    }

    /// The middle value, or the average of the middle two.
    fn median(first: f64, others: Rest<f64>) -> f64 {
        pctl(50.0, first, others)
    }

    /// The median distance from the median.
    fn mad(first: f64, others: Rest<f64>) -> f64 {
        let middle = median(first, others.clone());
        percentile(5, 50.0, present(first, others).map(|value| (value - middle).abs()))
    }

    /// The 75th percentile minus the 25th.
    fn iqr(first: f64, others: Rest<f64>) -> f64 {
        pctl(75.0, first, others.clone()) - pctl(25.0, first, others)
    }

    /// A percentile from 0 to 100: the value at that rank, or the average of two when it falls between them.
    #[names("pctl", "pctl5")]
    fn pctl(percent: f64, first: f64, others: Rest<f64>) -> f64 {
        percentile(5, percent, present(first, others))
    }

    /// A percentile, interpolated at rank np.
    fn pctl1(percent: f64, first: f64, others: Rest<f64>) -> f64 {
        percentile(1, percent, present(first, others))
    }

    /// A percentile: the value whose rank is nearest to np.
    fn pctl2(percent: f64, first: f64, others: Rest<f64>) -> f64 {
        percentile(2, percent, present(first, others))
    }

    /// A percentile: the first value whose rank is at least np.
    fn pctl3(percent: f64, first: f64, others: Rest<f64>) -> f64 {
        percentile(3, percent, present(first, others))
    }

    /// A percentile, interpolated at rank (n + 1)p.
    fn pctl4(percent: f64, first: f64, others: Rest<f64>) -> f64 {
        percentile(4, percent, present(first, others))
    }

    /// The k-th smallest of the values that are present.
    fn smallest(k: f64, first: f64, others: Rest<f64>) -> f64 {
        ranked(k, present(first, others))
    }

    /// The k-th largest of the values that are present.
    fn largest(k: f64, first: f64, others: Rest<f64>) -> f64 {
        0.0 - ranked(k, present(first, others).map(|value| -value))
    }

    /// The k-th smallest value, where missing values count and come first.
    fn ordinal(k: f64, first: f64, others: Rest<f64>) -> f64 {
        ranked(k, others.chain([first]))
    }
}

#[inline]
fn present(first: f64, others: Rest<f64>) -> impl Iterator<Item = f64> {
    [first].into_iter().chain(others).filter(|value| !value.is_nan())
}

#[inline]
fn integers(first: BigInt, others: Rest<BigInt>) -> impl Iterator<Item = i64> {
    [first].into_iter().chain(others).filter_map(|value| value.0)
}

fn total(values: impl Iterator<Item = f64>) -> f64 {
    values.reduce(|total, value| total + value).unwrap_or(MISSING)
}

fn average(values: impl Iterator<Item = f64>) -> f64 {
    let (total, count) = values.fold((0.0, 0.0), |(total, count), value| (total + value, count + 1.0));
    total / count
}

fn standardised(first: f64, others: Rest<f64>) -> impl Iterator<Item = f64> {
    let (mean, deviation) = (mean(first, others.clone()), deviation(first, others.clone()));
    present(first, others).map(move |value| (value - mean) / deviation)
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(|&left, &right| missing::compare(left, right));
    values
}

fn ranked(k: f64, values: impl Iterator<Item = f64>) -> f64 {
    sorted(values).get((k as usize).wrapping_sub(1)).copied().unwrap_or(MISSING)
}

fn percentile(definition: u8, percent: f64, values: impl Iterator<Item = f64>) -> f64 {
    let values = sorted(values);
    if values.is_empty() || !(0.0..=100.0).contains(&percent) {
        return MISSING;
    }
    let rank = super::numbers::fuzz((values.len() + usize::from(definition == 4)) as f64 * percent / 100.0);
    let at = |rank: f64| values[(rank as usize).clamp(1, values.len()) - 1];
    match definition {
        1 | 4 => at(rank) + rank.fract() * (at(rank + 1.0) - at(rank)),
        2 => at(rank.round_ties_even()),
        5 if rank.fract() == 0.0 => at(rank).midpoint(at(rank + 1.0)),
        _ => at(rank.ceil()),
    }
}
