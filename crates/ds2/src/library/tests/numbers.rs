use super::{check, evaluate};
use crate::library::{Caller, Context, numbers};

#[test]
fn arithmetic_allows_for_rounding_error() {
    check(
        "
        int(2.9999999999999) => 3
        intz(2.9999999999999) => 2
        ceil(-0.5) => 0
        floor(4503599627370497) => 4503599627370497
        floor(.a) => .
        round(1.005, 0.01) => 1.01
        round(-2.5) => -3
        round(-0.2) => 0
        round(17, 5) => 15
        round(1, 0) => .
        rounde(0.125, 0.01) => 0.12
        roundz(2.5) => 2
        mod(-9, 4) => -1
        mod(0.7, 0.1) => 0
        modz(1, 0.1) => 0
        modz(0.7, 0.1) => ~0.1
        mod(5.5, 2) => 1.5
        mod(1, 0) => .
        mod(9007199254740993L, 2L) => 1
        divide(1, 0) => I
        divide(1, .m) => 0
        divide(0, 0) => .
        log(0) => .
        sqrt(-1) => .
        exp(1000) => .
        power(., 0) => .
        trunc(0.1, 3) => ~0.0999908447266
        gcd(12, -18, 27) => 3
        lcm(4, 6, 10) => 60
        gcd(1.5, 3) => .
        comb(52, 5) => 2598960
        comb(6, 2, 2) => 90
        perm(6, 2) => 30
        fact(171) => .
        band(12, 10) => 8
        bnot(0) => 4294967295
        blshift(1, 32) => .
        constant('exactint') => 9007199254740992
    ",
    );
}

#[test]
fn rounding_gives_the_double_of_the_decimal_result() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..20_000 {
        let (digits, scale, step) =
            (random.i64(0..1_000_000_000), random.u8(1..8), [10, 20, 30, 50, 250][random.usize(..5)]);
        let decimal = |digits: i64| format!("{digits}e-{scale}").parse::<f64>().unwrap();
        let expected = decimal((digits + step / 2) / step * step);
        assert_eq!(numbers::round(decimal(digits), Some(decimal(step))), expected, "{digits} {step} {scale}");
    }
}

#[test]
fn statistics_skip_missing_values() {
    check(
        "
        sum(., .a) => .
        sum(1, ., 2) => 3
        sum(9223372036854775807L, 1L) => !the sum 9223372036854775808 is too large for a bigint
        max(., -1, .z) => -1
        min(9007199254740993L, 9007199254740995L) => 9007199254740993
        n(1, ., 2) => 2
        nmiss(1, ., 2) => 1
        var(1, .) => .
        std(1, 3, 5) => 2
        geomean(2, 8, .) => 4
        geomean(0, 8) => 0
        harmean(2, -1) => .
        harmean(2, 6) => 3
        median(4, ., 1, 3, 2) => 2.5
        mad(1, 2, 4, 9, 15) => 3
        iqr(1, 2, 4, 9, 15) => 7
        pctl1(30, 1, 2, 4, 9, 15) => 1.5
        pctl4(75, 1, 2, 4, 9, 15) => 12
        pctl(101, 1) => .
        largest(2, 1, ., 5, 3) => 3
        ordinal(2, 1, .b, .a) => B
        skewness(1, 2, 4, ., 9, 15) => ~1.0182267043
        kurtosis(1, 2, 4, 9, 15) => ~-0.15875811181
        stderr(1, 2, 4, 9, 15) => ~2.5961509971
        cv(1, 2, 4, 9, 15) => ~93.631775959
    ",
    );
}

/// The values were computed with SciPy.
#[test]
fn distributions_agree_with_another_implementation() {
    check(
        "
        digamma(-1.5) => ~0.70315664065
        trigamma(0.3) => ~12.245364546
        beta(2.5, 4) => ~0.027705627706
        probnorm(-7) => ~1.2798125439e-12
        probit(1e-200) => ~-30.20559418
        probit(0.51) => ~0.025068908259
        probchi(3, 7) => ~0.11499776836
        probt(-2, 4.5) => ~0.054128953591
        probf(2, 3, 9) => ~0.81539268159
        probbnml(0.3, 20, 4) => ~0.23750777888
        probnegb(0.4, 3, 5) => ~0.68460544
        probhypr(60, 20, 9, 3) => ~0.65815249191
        poisson(900, 870) => ~0.16275626426
        tinv(0.01, 3) => ~-4.5407028586
        cinv(0.999, 40) => ~73.401957519
        finv(0.9, 2, 7) => ~3.2574420511
        betainv(0.2, 0.5, 3) => ~0.011554488148
        gaminv(1e-9, 2) => ~4.472202623e-05
        pdf('lognormal', 3, 1, 2) => ~0.066409606925
        sdf('lognormal', 3, 1, 2) => ~0.4803376615
        quantile('lognormal', 0.8, 1, 2) => ~14.632461736
        pdf('cauchy', 4, 1, 2) => ~0.048970751721
        sdf('cauchy', 4, 1, 2) => ~0.18716704181
        quantile('cauchy', 0.8, 1, 2) => ~3.7527638409
        pdf('laplace', -1, 1, 2) => ~0.091969860293
        sdf('laplace', -1, 1, 2) => ~0.81606027941
        quantile('laplace', 0.8, 1, 2) => ~2.8325814637
        pdf('logistic', 2, 1, 2) => ~0.1175018561
        sdf('logistic', 2, 1, 2) => ~0.3775406688
        quantile('logistic', 0.8, 1, 2) => ~3.7725887222
        pdf('exponential', 2, 3) => ~0.17113903968
        sdf('exponential', 2, 3) => ~0.51341711903
        quantile('exponential', 0.8, 3) => ~4.8283137373
        pdf('weibull', 2, 2, 3) => ~0.28496906152
        sdf('weibull', 2, 2, 3) => ~0.64118038843
        quantile('weibull', 0.8, 2, 3) => ~3.8059087235
        pdf('pareto', 4, 2, 3) => ~0.28125
        sdf('pareto', 4, 2, 3) => ~0.5625
        quantile('pareto', 0.8, 2, 3) => ~6.7082039325
        pdf('gamma', 90, 2, 3) => ~9.3576229688e-13
        sdf('gamma', 90, 2, 3) => ~2.9008631203e-12
        quantile('gamma', 0.8, 2, 3) => ~8.982925041
        pdf('beta', 2, 2, 3, 1, 5) => ~0.421875
        sdf('beta', 2, 2, 3, 1, 5) => ~0.73828125
        quantile('beta', 0.8, 2, 3, 1, 5) => ~3.3298142981
        pdf('t', 2, 5) => ~0.065090310326
        sdf('t', 2, 5) => ~0.050969739415
        quantile('t', 0.8, 5) => ~0.91954378024
        pdf('f', 2, 4, 6) => ~0.15422145535
        sdf('f', 2, 4, 6) => ~0.21366097459
        quantile('f', 0.8, 4, 6) => ~2.0924148992
        pdf('geometric', 2, 0.3) => ~0.147
        sdf('geometric', 2, 0.3) => ~0.343
        quantile('geometric', 0.8, 0.3) => ~4
        pdf('negbinomial', 2, 0.3, 4) => ~0.03969
        sdf('negbinomial', 2, 0.3, 4) => ~0.92953
        quantile('negbinomial', 0.8, 0.3, 4) => ~14
        pdf('poisson', 2, 6) => ~0.04461753918
        sdf('poisson', 2, 6) => ~0.93803119558
        quantile('poisson', 0.8, 6) => ~8
        pdf('binomial', 9, 0.3, 40) => ~0.084916248527
        sdf('binomial', 9, 0.3, 40) => ~0.80407457622
        quantile('binomial', 0.8, 0.3, 40) => ~14
    ",
    );
}

#[test]
fn distributions_have_edges() {
    check(
        "
        cdf('uniform', 2) => 1
        pdf('binomial', 1.5, 0.5, 3) => 0
        cdf('normal', 0, 0, -1) => .
        quantile('bernoulli', 0.5, 0.5) => 0
        tinv(0.5, 3) => 0
        probit(1) => .
        cdf('t', 1, 2, 3) => !the t distribution cannot take 2 parameters
    ",
    );
}

#[test]
fn money_adds_up() {
    check(
        "
        mort(1000, ., 0.1, 2) => ~576.19047619
        mort(1000, 576.19047619047, ., 2) => ~0.1
        mort(1000, 576.19047619047, 0.1, .) => ~2
        compound(100, 121, ., 2) => ~0.1
        saving(., 100, 0.1, 2) => ~231
        ipmt(0.1, 2, 2, 1000) => ~52.380952381
        cumprinc(0.1, 2, 1000, 1, 2, 1) => ~1000
        npv(10, 1, -100, 55, 121) => ~50
        irr(1, -100, 0, 121) => ~10
        intrr(1, -100, 50) => ~-0.5
        effrate('semiyear', 10) => ~10.25
        nomrate('semiyear', 10.25) => ~10
        depsl(3, 100, 2.5) => ~20
        blkshclprc(100, 1, 100, 0.05, 0.2) => ~10.450583572
    ",
    );
}

fn draws(call: &'static str, context: Context, seed: &'static str) -> Vec<f64> {
    let mut caller = Caller::new(context);
    evaluate(&mut { seed }, &mut caller).unwrap();
    (0..2000).map(|_| evaluate(&mut { call }, &mut caller).unwrap().to_double()).collect()
}

#[test]
fn random_numbers_follow_their_seed() {
    let run = |seed, copy, start| draws("rand('uniform')", Context { seed, copy, ..Context::default() }, start);
    let first = run(1, 0, "0");
    assert_eq!(first, run(1, 0, "0"));
    for other in [run(2, 0, "0"), run(1, 1, "0"), run(1, 0, "streaminit(9)")] {
        assert!(first.iter().all(|value| !other[..10].contains(value)));
    }
    assert_eq!(run(1, 0, "streaminit(9)"), run(2, 0, "streaminit(9)"));
    check("ranuni(1) => ~0.184962569822\nlength(uuidgen()) => 36\nsleep(1) => 1");
}

#[test]
fn random_numbers_have_the_right_mean() {
    let cases = [
        ("rand('normal', 5, 2)", 5.0),
        ("rand('gamma', 0.5, 4)", 2.0),
        ("rand('beta', 2, 6)", 0.25),
        ("rand('f', 8, 12)", 1.2),
        ("rand('poisson', 7)", 7.0),
        ("rand('geometric', 0.25)", 4.0),
        ("rand('bernoulli', 0.7)", 0.7),
        ("rand('integer', 3, 6)", 4.5),
        ("rand('table', 0.2, 0.3)", 2.3),
        ("rand('triangle', 0.2)", 0.4),
        ("ranbin(3, 10, 0.4)", 4.0),
    ];
    for (call, expected) in cases {
        let mean = draws(call, Context::default(), "0").iter().sum::<f64>() / 2000.0;
        assert!((mean / expected - 1.0).abs() < 0.08, "{call} has mean {mean}");
    }
}
