//! The probability distributions, each described once for every function that takes one by name.

use std::f64::consts::{PI, TAU};

use libm::{exp, expm1, lgamma, log, log1p, pow};
use penstock_base::words::{clipped, list};
use penstock_base::{Diagnostic, Result};

use super::Context;
use super::numbers::is_count;
use super::special::{Tails, beta_tails, gamma_tails, logbeta, probit, probnorm};
use crate::missing::MISSING;
use crate::native::Parse;

pub type Parameters = [f64; 4];

pub struct Law {
    /// Its first four letters are enough.
    pub name: &'static str,
    /// Each parameter's name and its default, which is missing if it must be given.
    pub parameters: &'static [(&'static str, f64)],
    pub is_discrete: bool,
    /// The least and greatest values, or `None` if the parameters are out of range.
    pub support: fn(Parameters) -> Option<(f64, f64)>,
    /// These two are asked only about values within the support, and whole ones if it is discrete.
    pub tails: fn(f64, Parameters) -> Tails,
    pub log_density: fn(f64, Parameters) -> f64,
    /// The quantile, where a formula gives it.
    pub inverse: Option<fn(Tails, Parameters) -> f64>,
}

const NEEDED: f64 = MISSING;
const ANY: (f64, f64) = (f64::MIN, f64::MAX);
const POSITIVE: (f64, f64) = (0.0, f64::MAX);
const LOCATION_SCALE: &[(&str, f64)] = &[("location", 0.0), ("scale", 1.0)];
const SHAPE_SCALE: &[(&str, f64)] = &[("shape", NEEDED), ("scale", 1.0)];

pub const LAWS: &[Law] = &[
    NORMAL,
    Law {
        name: "lognormal",
        support: |[_, scale, ..]| (scale > 0.0).then_some(POSITIVE),
        tails: |x, parameters| (NORMAL.tails)(log(x), parameters),
        log_density: |x, parameters| if x == 0.0 { log(x) } else { (NORMAL.log_density)(log(x), parameters) - log(x) },
        inverse: Some(|tails, [mean, scale, ..]| exp(mean + scale * standard_normal(tails))),
        ..NORMAL
    },
    Law {
        name: "cauchy",
        tails: |x, [at, scale, ..]| symmetric((x - at) / scale, |z| libm::atan2(1.0, z) / PI),
        log_density: |x, [at, scale, ..]| -log(PI * scale) - log1p(square((x - at) / scale)),
        inverse: None,
        ..NORMAL
    },
    Law {
        name: "laplace",
        tails: |x, [at, scale, ..]| symmetric((x - at) / scale, |z| exp(-z) / 2.0),
        log_density: |x, [at, scale, ..]| -(x - at).abs() / scale - log(2.0 * scale),
        inverse: None,
        ..NORMAL
    },
    Law {
        name: "logistic",
        tails: |x, [at, scale, ..]| symmetric((x - at) / scale, |z| 1.0 / (1.0 + exp(z))),
        log_density: |x, [at, scale, ..]| {
            let z = (x - at).abs() / scale;
            -z - 2.0 * log1p(exp(-z)) - log(scale)
        },
        inverse: Some(|tails, [at, scale, ..]| at + scale * log(tails.below / tails.above)),
        ..NORMAL
    },
    Law {
        name: "uniform",
        parameters: &[("low", 0.0), ("high", 1.0)],
        is_discrete: false,
        support: |[low, high, ..]| (low < high).then_some((low, high)),
        tails: |x, [low, high, ..]| Tails::below((x - low) / (high - low)),
        log_density: |_, [low, high, ..]| -log(high - low),
        inverse: Some(|tails, [low, high, ..]| low + tails.below * (high - low)),
    },
    Law {
        name: "exponential",
        parameters: &[("scale", 1.0)],
        is_discrete: false,
        support: |[scale, ..]| (scale > 0.0).then_some(POSITIVE),
        tails: |x, [scale, ..]| decay(x / scale),
        log_density: |x, [scale, ..]| -x / scale - log(scale),
        inverse: Some(|tails, [scale, ..]| scale * hazard(tails)),
    },
    Law {
        name: "weibull",
        tails: |x, [shape, scale, ..]| decay(pow(x / scale, shape)),
        log_density: |x, [shape, scale, ..]| {
            log(shape / scale) + times_log(shape - 1.0, x / scale) - pow(x / scale, shape)
        },
        inverse: Some(|tails, [shape, scale, ..]| scale * pow(hazard(tails), 1.0 / shape)),
        ..GAMMA
    },
    Law {
        name: "pareto",
        support: |[shape, scale, ..]| (shape > 0.0 && scale > 0.0).then_some((scale, f64::MAX)),
        tails: |x, [shape, scale, ..]| decay(shape * log(x / scale)),
        log_density: |x, [shape, scale, ..]| log(shape / x) - shape * log(x / scale),
        inverse: Some(|tails, [shape, scale, ..]| scale * exp(hazard(tails) / shape)),
        ..GAMMA
    },
    GAMMA,
    CHI_SQUARE,
    BETA,
    T,
    F,
    Law {
        name: "bernoulli",
        parameters: &[("p", NEEDED)],
        is_discrete: true,
        support: |[p, ..]| is_probability(p).then_some((0.0, 1.0)),
        tails: |_, [p, ..]| Tails::below(p).swapped(),
        log_density: |x, [p, ..]| log(if x == 1.0 { p } else { 1.0 - p }),
        inverse: None,
    },
    BINOMIAL,
    NEGATIVE_BINOMIAL,
    Law {
        name: "geometric",
        parameters: &[("p", NEEDED)],
        support: |[p, ..]| (p > 0.0 && p <= 1.0).then_some(POSITIVE),
        tails: |x, [p, ..]| decay(-(x + 1.0) * log1p(-p)),
        log_density: |x, [p, ..]| log(p) + times_log(x, 1.0 - p),
        ..BINOMIAL
    },
    POISSON,
    HYPERGEOMETRIC,
];

const NORMAL: Law = Law {
    name: "normal",
    parameters: LOCATION_SCALE,
    is_discrete: false,
    support: |[_, scale, ..]| (scale > 0.0).then_some(ANY),
    tails: |x, [mean, scale, ..]| symmetric((x - mean) / scale, |z| probnorm(-z)),
    log_density: |x, [mean, scale, ..]| -square((x - mean) / scale) / 2.0 - log(scale * TAU.sqrt()),
    inverse: Some(|tails, [mean, scale, ..]| mean + scale * standard_normal(tails)),
};

pub const GAMMA: Law = Law {
    name: "gamma",
    parameters: SHAPE_SCALE,
    is_discrete: false,
    support: |[shape, scale, ..]| (shape > 0.0 && scale > 0.0).then_some(POSITIVE),
    tails: |x, [shape, scale, ..]| gamma_tails(x / scale, shape),
    log_density: |x, [shape, scale, ..]| times_log(shape - 1.0, x / scale) - x / scale - lgamma(shape) - log(scale),
    inverse: None,
};

pub const CHI_SQUARE: Law = Law {
    name: "chisquare",
    parameters: &[("freedom", NEEDED)],
    support: |[freedom, ..]| (freedom > 0.0).then_some(POSITIVE),
    tails: |x, [freedom, ..]| gamma_tails(x / 2.0, freedom / 2.0),
    log_density: |x, [freedom, ..]| (GAMMA.log_density)(x, [freedom / 2.0, 2.0, 0.0, 0.0]),
    ..GAMMA
};

pub const BETA: Law = Law {
    name: "beta",
    parameters: &[("a", NEEDED), ("b", NEEDED), ("low", 0.0), ("high", 1.0)],
    support: |[a, b, low, high]| (a > 0.0 && b > 0.0 && low < high).then_some((low, high)),
    tails: |x, [a, b, low, high]| beta_tails((x - low) / (high - low), (high - x) / (high - low), a, b),
    log_density: |x, [a, b, low, high]| {
        times_log(a - 1.0, x - low) + times_log(b - 1.0, high - x) - logbeta(a, b) - (a + b - 1.0) * log(high - low)
    },
    ..GAMMA
};

pub const T: Law = Law {
    name: "t",
    support: |[freedom, ..]| (freedom > 0.0).then_some(ANY),
    tails: |x, [freedom, ..]| symmetric(x, |t| odds_tails(t * t / freedom, 0.5, freedom / 2.0).above / 2.0),
    log_density: |x, [freedom, ..]| {
        -(freedom + 1.0) / 2.0 * log1p(x * x / freedom) - logbeta(0.5, freedom / 2.0) - log(freedom) / 2.0
    },
    ..CHI_SQUARE
};

pub const F: Law = Law {
    name: "f",
    parameters: &[("numerator_freedom", NEEDED), ("denominator_freedom", NEEDED)],
    tails: |x, [m, n, ..]| odds_tails(x * m / n, m / 2.0, n / 2.0),
    log_density: |x, [m, n, ..]| {
        let odds = x * m / n;
        log(m / n) + times_log(m / 2.0 - 1.0, odds) - (m + n) / 2.0 * log1p(odds) - logbeta(m / 2.0, n / 2.0)
    },
    ..GAMMA
};

pub const BINOMIAL: Law = Law {
    name: "binomial",
    parameters: &[("p", NEEDED), ("trials", NEEDED)],
    is_discrete: true,
    support: |[p, trials, ..]| (is_probability(p) && is_count(trials)).then_some((0.0, trials)),
    tails: |x, [p, trials, ..]| beta_tails(1.0 - p, p, trials - x, x + 1.0),
    log_density: |x, [p, trials, ..]| log_choose(trials, x) + times_log(x, p) + times_log(trials - x, 1.0 - p),
    inverse: None,
};

pub const NEGATIVE_BINOMIAL: Law = Law {
    name: "negbinomial",
    parameters: &[("p", NEEDED), ("successes", NEEDED)],
    support: |[p, successes, ..]| (p > 0.0 && p <= 1.0 && successes > 0.0).then_some(POSITIVE),
    tails: |x, [p, successes, ..]| beta_tails(p, 1.0 - p, successes, x + 1.0),
    log_density: |x, [p, wins, ..]| log_choose(wins + x - 1.0, x) + wins * log(p) + times_log(x, 1.0 - p),
    ..BINOMIAL
};

pub const POISSON: Law = Law {
    name: "poisson",
    parameters: &[("mean", NEEDED)],
    support: |[mean, ..]| (mean >= 0.0).then_some(POSITIVE),
    tails: |x, [mean, ..]| gamma_tails(mean, x + 1.0).swapped(),
    log_density: |x, [mean, ..]| times_log(x, mean) - mean - lgamma(x + 1.0),
    ..BINOMIAL
};

pub const HYPERGEOMETRIC: Law = Law {
    name: "hypergeometric",
    parameters: &[("population", NEEDED), ("marked", NEEDED), ("drawn", NEEDED)],
    support: |[all, marked, drawn, _]| {
        // The tails are sums, so the sample is kept to a size that is soon added up.
        let is_valid = [marked, drawn, all - marked, all - drawn].into_iter().all(is_count) && marked.min(drawn) <= 1e6;
        is_valid.then_some(((drawn + marked - all).max(0.0), marked.min(drawn)))
    },
    tails: |x, parameters @ [all, marked, drawn, _]| {
        let terms = ((drawn + marked - all).max(0.0) as u32..=x as u32).map(f64::from);
        Tails::below(terms.map(|x| exp(log_hypergeometric(x, parameters))).sum::<f64>().min(1.0))
    },
    log_density: log_hypergeometric,
    ..BINOMIAL
};

impl Parse for &'static Law {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase();
        let name = if name.starts_with("gaus") { "normal" } else { &name };
        LAWS.iter().find(|law| is_short_for(name, law.name)).ok_or_else(|| {
            Diagnostic::invalid(format!("there is no distribution `{}`", clipped(name)))
                .hint(format!("use one of {}", list(LAWS.iter().map(|law| law.name))))
        })
    }
}

pub fn is_short_for(name: &str, full: &str) -> bool {
    name.bytes().take(4).eq(full.bytes().take(4))
}

fn square(x: f64) -> f64 {
    x * x
}

fn is_probability(p: f64) -> bool {
    (0.0..=1.0).contains(&p)
}

/// Zero times the logarithm of zero is zero here.
fn times_log(factor: f64, x: f64) -> f64 {
    if factor == 0.0 { 0.0 } else { factor * log(x) }
}

fn log_choose(n: f64, r: f64) -> f64 {
    lgamma(n + 1.0) - lgamma(r + 1.0) - lgamma(n - r + 1.0)
}

fn log_hypergeometric(x: f64, [all, marked, drawn, _]: Parameters) -> f64 {
    log_choose(marked, x) + log_choose(all - marked, drawn - x) - log_choose(all, drawn)
}

fn symmetric(z: f64, beyond: impl Fn(f64) -> f64) -> Tails {
    let tails = Tails::below(beyond(z.abs()));
    if z > 0.0 { tails.swapped() } else { tails }
}

fn decay(hazard: f64) -> Tails {
    Tails { below: -expm1(-hazard), above: exp(-hazard) }
}

fn hazard(tails: Tails) -> f64 {
    if tails.below < 0.5 { -log1p(-tails.below) } else { -log(tails.above) }
}

fn odds_tails(odds: f64, a: f64, b: f64) -> Tails {
    beta_tails(1.0 / (1.0 + 1.0 / odds), 1.0 / (1.0 + odds), a, b)
}

fn standard_normal(tails: Tails) -> f64 {
    if tails.below <= 0.5 { probit(tails.below) } else { -probit(tails.above) }
}
