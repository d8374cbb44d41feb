//! The special functions that distributions are built from.

use std::f64::consts::{PI, SQRT_2, TAU};

use libm::{exp, lgamma, log, log1p};

use crate::missing::MISSING;
use crate::native::functions;

/// A series or continued fraction needs about the square root of its parameters in terms.
const MOST_TERMS: u32 = 100_000;

functions! {
    /// The beta function.
    fn beta(a: f64, b: f64) -> f64 {
        exp(logbeta(a, b))
    }

    /// The natural logarithm of the beta function.
    pub fn logbeta(a: f64, b: f64) -> f64 {
        if a > 0.0 && b > 0.0 { lgamma(a) + lgamma(b) - lgamma(a + b) } else { MISSING }
    }

    /// The derivative of `lgamma`.
    fn digamma(x: f64) -> f64 {
        if x <= 0.0 {
            return if x.fract() == 0.0 { MISSING } else { digamma(1.0 - x) - PI / libm::tan(PI * x.fract()) };
        }
        let (far, near) = (x + 20.0, (0..20).map(|step| 1.0 / (x + f64::from(step))).sum::<f64>());
        let tail = in_inverse_squares(far, [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0]);
        log(far) - 0.5 / far - tail - near
    }

    /// The derivative of `digamma`.
    fn trigamma(x: f64) -> f64 {
        if x <= 0.0 {
            let cosecant = PI / libm::sin(PI * x.fract());
            return cosecant * cosecant - trigamma(1.0 - x);
        }
        let far = x + 20.0;
        let near: f64 = (0..20).map(|step| x + f64::from(step)).map(|x| 1.0 / (x * x)).sum();
        let tail = in_inverse_squares(far, [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0]);
        (1.0 + 0.5 / far + tail) / far + near
    }

    /// The probability that a standard normal value is at most x.
    pub fn probnorm(x: f64) -> f64 {
        0.5 * libm::erfc(-x / SQRT_2)
    }

    /// The inverse of `probnorm`.
    pub fn probit(p: f64) -> f64 {
        if !(p > 0.0 && p < 1.0) {
            return MISSING;
        }
        // A rough rational guess for the lower tail, which each of Halley's steps makes three times as exact.
        let tail = p.min(1.0 - p);
        let t = (-2.0 * log(tail)).sqrt();
        let guess = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t;
        let x = (0..4).fold(guess, |x, _| {
            let error = if tail > 0.25 { 0.5 * libm::erf(x / SQRT_2) - (tail - 0.5) } else { probnorm(x) - tail };
            let step = error * TAU.sqrt() / exp(-x * x / 2.0);
            x - step / (1.0 + x * step / 2.0)
        });
        if p == 0.5 { 0.0 } else { x.copysign(p - 0.5) }
    }
}

fn in_inverse_squares(x: f64, coefficients: [f64; 5]) -> f64 {
    coefficients.into_iter().rfold(0.0, |sum, coefficient| (sum + coefficient) / (x * x))
}

/// The probabilities at or below a value and above it. The smaller is exact, rather than 1 minus the other.
#[derive(Clone, Copy)]
pub struct Tails {
    pub below: f64,
    pub above: f64,
}

impl Tails {
    pub fn below(below: f64) -> Self {
        Self { below, above: 1.0 - below }
    }

    pub fn swapped(self) -> Self {
        Self { below: self.above, above: self.below }
    }
}

/// The regularised incomplete gamma function.
pub fn gamma_tails(x: f64, shape: f64) -> Tails {
    if x.is_infinite() {
        return Tails::below(1.0);
    }
    let front = exp(shape * log(x) - x - lgamma(shape));
    if x >= shape + 1.0 {
        let fraction = continued_fraction(x + 1.0 - shape, |n| (-n * (n - shape), x + 2.0 * n + 1.0 - shape));
        return Tails::below(front / fraction).swapped();
    }
    let (mut term, mut sum) = (1.0 / shape, 1.0 / shape);
    let converged = (1..MOST_TERMS).any(|n| {
        term *= x / (shape + f64::from(n));
        sum += term;
        term <= sum * f64::EPSILON
    });
    Tails::below(if converged { front * sum } else { MISSING })
}

/// The regularised incomplete beta function. `rest` is 1 - x, which the caller may know more exactly.
pub fn beta_tails(x: f64, rest: f64, a: f64, b: f64) -> Tails {
    let direct = |x: f64, rest: f64, a: f64, b: f64| {
        let logarithm = |x: f64, rest: f64| if x > 0.5 { log1p(-rest) } else { log(x) };
        let front = exp(a * logarithm(x, rest) + b * logarithm(rest, x) - logbeta(a, b)) / a;
        let fraction = continued_fraction(1.0, |n| {
            let m = (n / 2.0).floor();
            let product = if n == 2.0 * m { m * (b - m) } else { -(a + m) * (a + b + m) };
            (product * x / ((a + n - 1.0) * (a + n)), 1.0)
        });
        Tails::below(front / fraction)
    };
    if x * (a + b + 2.0) < a + 1.0 { direct(x, rest, a, b) } else { direct(rest, x, b, a).swapped() }
}

/// `first + a1 / (b1 + a2 / (b2 + ...))`, by Lentz's method.
fn continued_fraction(first: f64, terms: impl Fn(f64) -> (f64, f64)) -> f64 {
    let not_zero = |x: f64| if x == 0.0 { 1e-300 } else { x };
    let (mut value, mut upper, mut lower) = (first, first, 0.0);
    let converged = (1..MOST_TERMS).any(|n| {
        let (a, b) = terms(n.into());
        (upper, lower) = (not_zero(b + a / upper), 1.0 / not_zero(b + a * lower));
        value *= upper * lower;
        value.is_nan() || (upper * lower - 1.0).abs() <= 2.0 * f64::EPSILON
    });
    if converged { value } else { MISSING }
}
