//! Probabilities, densities and quantiles.

use penstock_base::{Diagnostic, Result};

use super::laws::{self, Law, Parameters};
use super::special::Tails;
use crate::missing::MISSING;
use crate::native::{Parsed, Rest, functions};

functions! {
    /// The probability of a value at most x.
    fn cdf(distribution: Parsed<&'static Law>, x: f64, parameters: Rest<f64>) -> Result<f64> {
        Ok(Distribution::new(&distribution, parameters)?.tails(x).below)
    }

    /// The probability of a value above x.
    fn sdf(distribution: Parsed<&'static Law>, x: f64, parameters: Rest<f64>) -> Result<f64> {
        Ok(Distribution::new(&distribution, parameters)?.tails(x).above)
    }

    /// The density at x, or for a discrete distribution the probability of x.
    #[names("pdf", "pmf")]
    fn pdf(distribution: Parsed<&'static Law>, x: f64, parameters: Rest<f64>) -> Result<f64> {
        logpdf(distribution, x, parameters).map(libm::exp)
    }

    /// The natural logarithm of `cdf`.
    fn logcdf(distribution: Parsed<&'static Law>, x: f64, parameters: Rest<f64>) -> Result<f64> {
        Ok(log_below(Distribution::new(&distribution, parameters)?.tails(x)))
    }

    /// The natural logarithm of `sdf`.
    fn logsdf(distribution: Parsed<&'static Law>, x: f64, parameters: Rest<f64>) -> Result<f64> {
        Ok(log_below(Distribution::new(&distribution, parameters)?.tails(x).swapped()))
    }

    /// The natural logarithm of `pdf`.
    #[names("logpdf", "logpmf")]
    fn logpdf(distribution: Parsed<&'static Law>, x: f64, parameters: Rest<f64>) -> Result<f64> {
        Ok(Distribution::new(&distribution, parameters)?.log_density(x))
    }

    /// The least value whose `cdf` is at least p.
    fn quantile(distribution: Parsed<&'static Law>, p: f64, parameters: Rest<f64>) -> Result<f64> {
        Ok(Distribution::new(&distribution, parameters)?.quantile(Tails::below(p)))
    }

    /// The least value whose `sdf` is at most p.
    fn squantile(distribution: Parsed<&'static Law>, p: f64, parameters: Rest<f64>) -> Result<f64> {
        Ok(Distribution::new(&distribution, parameters)?.quantile(Tails::below(p).swapped()))
    }

    /// The `cdf` of the chi-square distribution.
    fn probchi(x: f64, freedom: f64) -> f64 {
        below(&laws::CHI_SQUARE, x, &[freedom])
    }

    /// The `cdf` of Student's t distribution.
    fn probt(x: f64, freedom: f64) -> f64 {
        below(&laws::T, x, &[freedom])
    }

    /// The `cdf` of the F distribution.
    fn probf(x: f64, numerator_freedom: f64, denominator_freedom: f64) -> f64 {
        below(&laws::F, x, &[numerator_freedom, denominator_freedom])
    }

    /// The `cdf` of the beta distribution.
    fn probbeta(x: f64, a: f64, b: f64) -> f64 {
        below(&laws::BETA, x, &[a, b])
    }

    /// The `cdf` of the gamma distribution.
    fn probgam(x: f64, shape: f64) -> f64 {
        below(&laws::GAMMA, x, &[shape])
    }

    /// The probability of at most x successes in some trials.
    fn probbnml(p: f64, trials: f64, x: f64) -> f64 {
        below(&laws::BINOMIAL, x, &[p, trials])
    }

    /// The probability of at most x failures before some successes.
    fn probnegb(p: f64, successes: f64, x: f64) -> f64 {
        below(&laws::NEGATIVE_BINOMIAL, x, &[p, successes])
    }

    /// The probability of drawing at most x marked things.
    fn probhypr(population: f64, marked: f64, drawn: f64, x: f64) -> f64 {
        below(&laws::HYPERGEOMETRIC, x, &[population, marked, drawn])
    }

    /// The `cdf` of the Poisson distribution.
    fn poisson(mean: f64, x: f64) -> f64 {
        below(&laws::POISSON, x, &[mean])
    }

    /// The inverse of `probchi`.
    fn cinv(p: f64, freedom: f64) -> f64 {
        inverse(&laws::CHI_SQUARE, p, &[freedom])
    }

    /// The inverse of `probt`.
    fn tinv(p: f64, freedom: f64) -> f64 {
        inverse(&laws::T, p, &[freedom])
    }

    /// The inverse of `probf`.
    fn finv(p: f64, numerator_freedom: f64, denominator_freedom: f64) -> f64 {
        inverse(&laws::F, p, &[numerator_freedom, denominator_freedom])
    }

    /// The inverse of `probbeta`.
    fn betainv(p: f64, a: f64, b: f64) -> f64 {
        inverse(&laws::BETA, p, &[a, b])
    }

    /// The inverse of `probgam`.
    fn gaminv(p: f64, shape: f64) -> f64 {
        inverse(&laws::GAMMA, p, &[shape])
    }
}

fn below(law: &'static Law, x: f64, parameters: &[f64]) -> f64 {
    Distribution::new(law, parameters.iter().copied()).map_or(MISSING, |distribution| distribution.tails(x).below)
}

pub fn inverse(law: &'static Law, p: f64, parameters: &[f64]) -> f64 {
    Distribution::new(law, parameters.iter().copied()).map_or(MISSING, |found| found.quantile(Tails::below(p)))
}

fn log_below(tails: Tails) -> f64 {
    if tails.below < 0.5 { libm::log(tails.below) } else { libm::log1p(-tails.above) }
}

/// A law with its parameters.
pub struct Distribution {
    law: &'static Law,
    pub parameters: Parameters,
    /// `None` if a parameter is missing or out of range, which makes every answer missing.
    pub support: Option<(f64, f64)>,
}

impl Distribution {
    pub fn new(law: &'static Law, mut given: impl ExactSizeIterator<Item = f64>) -> Result<Self> {
        let needed = law.parameters.iter().filter(|(_, default)| default.is_nan()).count();
        if !(needed..=law.parameters.len()).contains(&given.len()) {
            let count = penstock_base::words::count(given.len() as u64, "parameter");
            return Err(Diagnostic::invalid(format!("the {} distribution cannot take {count}", law.name))
                .hint(format!("it takes `{}`", law.signature())));
        }
        let mut parameters = Parameters::default();
        for (parameter, (_, default)) in parameters.iter_mut().zip(law.parameters) {
            *parameter = given.next().unwrap_or(*default);
        }
        let support = (law.support)(parameters).filter(|_| parameters.iter().all(|parameter| parameter.is_finite()));
        Ok(Self { law, parameters, support })
    }

    fn tails(&self, x: f64) -> Tails {
        let x = if self.law.is_discrete { x.floor() } else { x };
        match self.support.filter(|_| !x.is_nan()) {
            None => Tails::below(MISSING),
            Some((least, _)) if x < least => Tails::below(0.0),
            Some((_, greatest)) if x >= greatest => Tails::below(1.0),
            Some(_) => (self.law.tails)(x, self.parameters),
        }
    }

    fn log_density(&self, x: f64) -> f64 {
        match self.support.filter(|_| !x.is_nan()) {
            None => MISSING,
            Some((least, most)) if x < least || x > most || self.law.is_discrete && x.fract() != 0.0 => -f64::INFINITY,
            Some(_) => (self.law.log_density)(x, self.parameters),
        }
    }

    pub fn quantile(&self, wanted: Tails) -> f64 {
        let Some((least, greatest)) = self.support.filter(|_| (0.0..=1.0).contains(&wanted.below)) else {
            return MISSING;
        };
        let found = match self.law.inverse {
            _ if wanted.below == 0.0 => least,
            _ if wanted.above == 0.0 => greatest,
            Some(inverse) => inverse(wanted, self.parameters),
            None => self.search(wanted, least, greatest).unwrap_or(MISSING),
        };
        if found.abs() < f64::MAX { found + 0.0 } else { MISSING }
    }

    /// Bisects the whole numbers, or else the doubles in the order of their bits, which takes at most 64 steps.
    fn search(&self, wanted: Tails, least: f64, greatest: f64) -> Option<f64> {
        let is_discrete = self.law.is_discrete;
        // A step of a discrete distribution counts as reached despite rounding error.
        let slack = if is_discrete { 1e-12 } else { 0.0 };
        let is_reached = |x| {
            let tails = Some(self.tails(x)).filter(|tails| !tails.below.is_nan())?;
            Some(match wanted.below <= 0.5 {
                true => tails.below >= wanted.below * (1.0 - slack),
                false => tails.above <= wanted.above * (1.0 + slack),
            })
        };
        if least < 0.0 && greatest > 0.0 && self.tails(0.0).below == wanted.below {
            return Some(0.0);
        }
        let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
        let rank = |x: f64| if is_discrete { x as i64 } else { flip(x.to_bits() as i64) };
        let value = |rank: i64| if is_discrete { rank as f64 } else { f64::from_bits(flip(rank) as u64) };
        let (mut short, mut reached) = (rank(least) - 1, rank(greatest));
        while short + 1 < reached {
            // Small counts are the likely ones, so those are tried first.
            let middle = short.midpoint(reached);
            let middle = if is_discrete { middle.min(short.saturating_mul(2).saturating_add(2)) } else { middle };
            if is_reached(value(middle))? { reached = middle } else { short = middle }
        }
        Some(value(reached))
    }
}

impl Law {
    /// As the manual writes it: `shape, scale = 1`.
    pub fn signature(&self) -> String {
        let parameters = self.parameters.iter().map(|&(name, default)| match default.is_nan() {
            true => name.to_owned(),
            false => format!("{name} = {default}"),
        });
        parameters.collect::<Vec<_>>().join(", ")
    }
}
