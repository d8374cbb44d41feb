//! Random numbers, and waiting. Every stream follows from a seed and the number of the thread's copy.

use std::fmt::Write;
use std::time::{Duration, Instant};

use libm::{log, pow};
use penstock_base::{Diagnostic, Result};

use super::Context;
use super::distributions::{Distribution, inverse};
use super::laws::{self, Law, is_short_for};
use super::special::{Tails, probit};
use crate::missing::MISSING;
use crate::native::{Memo, Parse, Parsed, Rest, Shared, functions};

functions! {
    /// Seeds `rand`, if nothing has been drawn yet and the seed is positive. Otherwise the run's seed is used.
    fn streaminit(seed: f64, stream: Shared<Stream>, context: &Context) -> f64 {
        stream.0.started(seed, context);
        seed
    }

    /// A random value from a distribution. Besides those of `cdf` there are `integer` (from 1 to a number, or between
    /// two), `table` (an index, by a list of probabilities), `triangle` (its peak) and `erlang`. Here `geometric`
    /// counts trials rather than failures.
    fn rand(distribution: Parsed<Draw>, parameters: Rest<f64>, stream: Shared<Stream>, context: &Context) -> Result<f64> {
        let (random, mut parameters) = (stream.0.started(0.0, context), parameters);
        Ok(match *distribution {
            Draw::Law(law) => draw(law, &Distribution::new(law, parameters)?, random),
            Draw::Table => table(parameters, fraction(random)),
            Draw::Triangle => triangle(parameters.next().unwrap_or(MISSING), fraction(random)),
            Draw::Integer => {
                let (first, second) = (parameters.next().unwrap_or(MISSING), parameters.next().unwrap_or(1.0));
                let (low, high) = (first.min(second).ceil() as i64, first.max(second).floor() as i64);
                if (first + second).is_nan() || low > high { MISSING } else { random.i64(low..=high) as f64 }
            }
        })
    }

    /// A uniform value between 0 and 1, from SAS's older generator. The first seed that any of the `ran` functions is
    /// given starts their stream, and one below 1 stands for the run's seed.
    #[names("ranuni", "uniform")]
    fn ranuni(seed: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        stream.0.next(seed, context)
    }

    /// A standard normal value.
    #[names("rannor", "normal")]
    fn rannor(seed: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        let radius = (-2.0 * log(stream.0.next(seed, context))).sqrt();
        radius * libm::cos(std::f64::consts::TAU * stream.0.next(seed, context))
    }

    /// An exponential value with mean 1.
    fn ranexp(seed: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        -log(ranuni(seed, stream, context))
    }

    /// A standard Cauchy value.
    fn rancau(seed: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        libm::tan(std::f64::consts::PI * (ranuni(seed, stream, context) - 0.5))
    }

    /// The number of successes in some trials.
    fn ranbin(seed: f64, trials: f64, p: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        inverse(&laws::BINOMIAL, ranuni(seed, stream, context), &[p, trials])
    }

    /// A Poisson value.
    fn ranpoi(seed: f64, mean: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        inverse(&laws::POISSON, ranuni(seed, stream, context), &[mean])
    }

    /// A gamma value.
    fn rangam(seed: f64, shape: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        inverse(&laws::GAMMA, ranuni(seed, stream, context), &[shape])
    }

    /// A value between 0 and 1 that is likeliest at `peak`.
    fn rantri(seed: f64, peak: f64, stream: Shared<OlderStream>, context: &Context) -> f64 {
        triangle(peak, ranuni(seed, stream, context))
    }

    /// An index from 1, drawn with the listed probabilities.
    fn rantbl(seed: f64, probabilities: Rest<f64>, stream: Shared<OlderStream>, context: &Context) -> f64 {
        table(probabilities, ranuni(seed, stream, context))
    }

    /// A random UUID of 36 characters. It follows from the run's seed and start, and not from `streaminit`.
    fn uuidgen<'a>(stream: Shared<Identifiers>, context: &Context, out: &'a mut String) -> &'a str {
        let seeds = [context.seed, context.copy as u64, context.now_micros as u64];
        let bits = stream.0.0.get_or_insert_with(|| generator(&seeds)).u128(..);
        let version_4 = bits & !(0xF << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
        _ = write!(out, "{version_4:032x}");
        for at in [8, 13, 18, 23] {
            out.insert(at, '-');
        }
        out
    }

    /// Waits for some units of time, and returns their number. A unit is 0.001 seconds unless another is given.
    fn sleep(units: f64, unit: Option<f64>, _in_order: Memo<()>, context: &Context) -> Result<f64> {
        let wait = Duration::try_from_secs_f64(units * unit.unwrap_or(0.001)).ok();
        let Some(wait) = wait.filter(|wait| wait.as_secs() <= 46 * 86_400) else {
            return Err(Diagnostic::data("the time to sleep must be from 0 to 46 days"));
        };
        let start = Instant::now();
        while let Some(left) = wait.checked_sub(start.elapsed()) {
            context.cancel.check()?;
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        Ok(units)
    }
}

#[derive(Default)]
pub struct Stream(Option<fastrand::Rng>);

#[derive(Default)]
pub struct Identifiers(Option<fastrand::Rng>);

impl Stream {
    fn started(&mut self, seed: f64, context: &Context) -> &mut fastrand::Rng {
        self.0.get_or_insert_with(|| seeded(seed, context))
    }
}

fn seeded(seed: f64, context: &Context) -> fastrand::Rng {
    match seed as u64 {
        0 => generator(&[context.seed, context.copy as u64]),
        seed => generator(&[seed, context.copy as u64]),
    }
}

/// Seeds that differ by little still give unrelated streams.
fn generator(seeds: &[u64]) -> fastrand::Rng {
    fastrand::Rng::with_seed(seeds.iter().fold(0, |mixed, seed| fastrand::Rng::with_seed(mixed ^ seed).u64(..)))
}

/// Never 0 or 1.
fn fraction(random: &mut fastrand::Rng) -> f64 {
    ((random.u64(..) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
}

/// Fishman and Moore's generator. The state is 0 until it is seeded.
#[derive(Default)]
pub struct OlderStream(u64);

impl OlderStream {
    const MODULUS: u64 = (1 << 31) - 1;

    fn next(&mut self, seed: f64, context: &Context) -> f64 {
        if self.0 == 0 {
            let is_as_given = context.copy == 0 && (1..Self::MODULUS).contains(&(seed as u64));
            self.0 = if is_as_given { seed as u64 } else { seeded(seed, context).u64(1..Self::MODULUS) };
        }
        self.0 = self.0 * 397_204_094 % Self::MODULUS;
        self.0 as f64 / Self::MODULUS as f64
    }
}

#[derive(Clone, Copy)]
pub enum Draw {
    Law(&'static Law),
    Integer,
    Table,
    Triangle,
}

impl Parse for Draw {
    fn parse(text: &str, context: &Context) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase();
        let others = [
            ("integer", Self::Integer),
            ("table", Self::Table),
            ("triangle", Self::Triangle),
            ("erlang", Self::Law(&laws::GAMMA)),
        ];
        let other = others.into_iter().find(|(full, _)| is_short_for(&name, full));
        other.map_or_else(|| Parse::parse(text, context).map(Self::Law), |(_, draw)| Ok(draw))
    }
}

/// By the quantile, but for the gamma's relatives, whose quantiles are slow.
fn draw(law: &Law, distribution: &Distribution, random: &mut fastrand::Rng) -> f64 {
    let [a, b, low, high] = distribution.parameters;
    match law.name {
        _ if distribution.support.is_none() => MISSING,
        "gamma" => gamma(a, random) * b,
        "chisquare" => gamma(a / 2.0, random) * 2.0,
        "t" => probit(fraction(random)) / (gamma(a / 2.0, random) * 2.0 / a).sqrt(),
        "f" => gamma(a / 2.0, random) * b / (gamma(b / 2.0, random) * a),
        "beta" => low + (high - low) / (1.0 + gamma(b, random) / gamma(a, random)),
        name => distribution.quantile(Tails::below(fraction(random))) + f64::from(u8::from(name == "geometric")),
    }
}

/// Marsaglia and Tsang's method.
fn gamma(shape: f64, random: &mut fastrand::Rng) -> f64 {
    if shape < 1.0 {
        return gamma(shape + 1.0, random) * pow(fraction(random), 1.0 / shape);
    }
    let centre = shape - 1.0 / 3.0;
    loop {
        let normal = probit(fraction(random));
        let root = 1.0 + normal / (9.0 * centre).sqrt();
        let cube = root * root * root;
        if cube > 0.0 && log(fraction(random)) < normal * normal / 2.0 + centre * (1.0 - cube + log(cube)) {
            return centre * cube;
        }
    }
}

fn table(probabilities: Rest<f64>, mut fraction: f64) -> f64 {
    let passed = probabilities.take_while(|probability| {
        fraction -= probability;
        fraction > 0.0
    });
    let index = passed.count() as f64 + 1.0;
    if fraction.is_nan() { MISSING } else { index }
}

fn triangle(peak: f64, fraction: f64) -> f64 {
    match peak {
        0.0..=1.0 if fraction < peak => (fraction * peak).sqrt(),
        0.0..=1.0 => 1.0 - ((1.0 - fraction) * (1.0 - peak)).sqrt(),
        _ => MISSING,
    }
}
