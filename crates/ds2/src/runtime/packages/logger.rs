//! The package `logger`, which writes to the program's log.

use penstock_base::words::clipped;
use penstock_base::{Diagnostic, Result};

use super::Package;
use crate::library::write_plain;
use crate::native::{BigInt, Rest, functions};
use crate::runtime::Machine;
use crate::value::Value;

pub const PACKAGE: Package = Package {
    name: "logger",
    methods: FUNCTIONS,
    stateless: &["new", "log", "islevelactive"],
    logs: &["log"],
    ..Package::PLAIN
};

/// A level is its name, its first letter, or its place here counting from 2.
const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
const LEAST_ACTIVE: usize = 2;

struct Logger {
    name: String,
}

functions! {
    fn new(machine: &mut Machine, name: Option<&str>) -> Result<BigInt> {
        machine.add_built_in(Logger { name: name.unwrap_or("App").trim().to_owned() })
    }

    /// Each `$s` in the message takes the next value.
    fn log(machine: &mut Machine, this: BigInt, level: Value, message: &str, values: Rest<Value>) -> Result<Option<String>> {
        let (logger, level, mut values) = (machine.instances.built_in::<Logger>(this)?, rank(level)?, values);
        Ok((level >= LEAST_ACTIVE).then(|| {
            let mut line = format!("{} {}: ", LEVELS[level], logger.name);
            for piece in message.split_inclusive("$s") {
                match piece.strip_suffix("$s").and_then(|before| Some((before, values.next()?))) {
                    Some((before, value)) => {
                        line.push_str(before);
                        write_plain(value, &mut line);
                    }
                    None => line.push_str(piece),
                }
            }
            line
        }))
    }

    fn islevelactive(machine: &mut Machine, this: BigInt, level: Value) -> Result<bool> {
        machine.instances.built_in::<Logger>(this)?;
        Ok(rank(level)? >= LEAST_ACTIVE)
    }
}

fn rank(level: Value) -> Result<usize> {
    let found = match level {
        Value::Text(text) => LEVELS
            .iter()
            .position(|name| text.trim().get(..1).is_some_and(|letter| letter.eq_ignore_ascii_case(&name[..1]))),
        _ => (level.to_double() as usize).checked_sub(2).filter(|&rank| rank < LEVELS.len()),
    };
    found.ok_or_else(|| {
        let mut written = String::new();
        write_plain(level, &mut written);
        Diagnostic::data(format!("`{}` is not a level of logging", clipped(&written))).hint("use T, D, I, W, E or F")
    })
}

#[cfg(test)]
mod tests {
    use crate::tests::log_of_init;

    #[test]
    fn levels_from_info_up_reach_the_log() {
        let statements =
            "l.log('w', '$s of $s, $s', 1.5, 'é'); l.log('D', 'hidden'); l.log(4, 'by number'); l.log('x', '');";
        assert_eq!(
            log_of_init("dcl package logger l('App.Cars');", statements),
            "WARN App.Cars: 1.5 of é, $s\nINFO App.Cars: by number\nerror: `x` is not a level of logging\n"
        );
    }
}
