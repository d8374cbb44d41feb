//! The package `tz`. Its times are SAS datetimes, and a method's own zone takes the place of the instance's.

use chrono::{DateTime, TimeZone};
use chrono_tz::Tz;
use penstock_base::Result;

use super::Package;
use crate::library::{Context, Format, local_offset, universal_offset};
use crate::native::{BigInt, Parse, Parsed, functions};
use crate::runtime::Machine;
use crate::value::Value;

pub const PACKAGE: Package = Package {
    name: "tz",
    methods: FUNCTIONS,
    stateless: &[
        "new",
        "getutctime",
        "getlocaltime",
        "getoffset",
        "getoffsetutc",
        "gettimezoneid",
        "gettimezonename",
        "tolocaltime",
        "toutctime",
        "toiso8601",
        "totimestampz",
    ],
    ..Package::PLAIN
};

functions! {
    fn new(machine: &mut Machine, context: &Context, zone: Option<Parsed<Tz>>) -> Result<BigInt> {
        machine.add_built_in(zone.map_or(context.time_zone, |zone| *zone))
    }

    fn getutctime(machine: &mut Machine, context: &Context, this: BigInt) -> Result<f64> {
        chosen(machine, this, None).map(|_| now(context))
    }

    fn getlocaltime(machine: &mut Machine, context: &Context, this: BigInt, zone: Option<Parsed<Tz>>) -> Result<f64> {
        tolocaltime(machine, this, now(context), zone)
    }

    /// The seconds ahead of UTC now.
    fn getoffset(machine: &mut Machine, context: &Context, this: BigInt, zone: Option<Parsed<Tz>>) -> Result<f64> {
        getoffsetutc(machine, this, now(context), zone)
    }

    /// The seconds ahead of UTC at a local time.
    #[names("getoffset")]
    fn offset_at(machine: &mut Machine, this: BigInt, local: f64, zone: Option<Parsed<Tz>>) -> Result<f64> {
        Ok(local_offset(chosen(machine, this, zone)?, local))
    }

    fn getoffsetutc(machine: &mut Machine, this: BigInt, utc: f64, zone: Option<Parsed<Tz>>) -> Result<f64> {
        Ok(universal_offset(chosen(machine, this, zone)?, utc))
    }

    fn gettimezoneid(machine: &mut Machine, this: BigInt) -> Result<&'static str> {
        chosen(machine, this, None).map(Tz::name)
    }

    /// The short name that is in use now, such as `CET`.
    fn gettimezonename(machine: &mut Machine, context: &Context, this: BigInt) -> Result<String> {
        let now = DateTime::from_timestamp_micros(context.now_micros).unwrap_or_default();
        Ok(chosen(machine, this, None)?.offset_from_utc_datetime(&now.naive_utc()).to_string())
    }

    fn tolocaltime(machine: &mut Machine, this: BigInt, utc: f64, zone: Option<Parsed<Tz>>) -> Result<f64> {
        Ok(utc + getoffsetutc(machine, this, utc, zone)?)
    }

    fn toutctime(machine: &mut Machine, this: BigInt, local: f64, zone: Option<Parsed<Tz>>) -> Result<f64> {
        Ok(local - offset_at(machine, this, local, zone)?)
    }

    /// `2013-03-14T09:05:30.00+01:00`
    fn toiso8601(machine: &mut Machine, context: &Context, this: BigInt, local: f64, zone: Option<Parsed<Tz>>) -> Result<String> {
        let offset = offset_at(machine, this, local, zone)?;
        if offset.is_nan() {
            return Ok(String::new());
        }
        let (sign, minutes) = (if offset < 0.0 { '-' } else { '+' }, offset.abs() as u32 / 60);
        Ok(format!("{}{sign}{:02}:{:02}", written(local, "e8601dt22.2", context)?, minutes / 60, minutes % 60))
    }

    /// `14MAR2013:09:05:30 Europe/Paris`
    fn totimestampz(machine: &mut Machine, context: &Context, this: BigInt, local: f64, zone: Option<Parsed<Tz>>) -> Result<String> {
        let name = chosen(machine, this, zone)?.name();
        Ok(if local.is_nan() { String::new() } else { format!("{} {name}", written(local, "datetime19.", context)?.trim()) })
    }
}

fn chosen(machine: &mut Machine, this: BigInt, zone: Option<Parsed<Tz>>) -> Result<Tz> {
    let own = *machine.instances.built_in::<Tz>(this)?;
    Ok(zone.map_or(own, |zone| *zone))
}

fn now(context: &Context) -> f64 {
    Value::Timestamp(context.now_micros).to_double()
}

fn written(datetime: f64, format: &str, context: &Context) -> Result<String> {
    let mut text = String::new();
    Format::parse(format, context)?.write(Value::Double(datetime), &mut text);
    Ok(text)
}

#[cfg(test)]
mod tests {
    use crate::tests::log_of_init;

    #[test]
    fn times_move_between_zones() {
        let statements = "
            t = dhms(mdy(7, 1, 2020), 12, 0, 0); s = z.toiso8601(t); put s;
            t = z.tolocaltime(z.toutctime(t), 'Asia/Kolkata'); put t tod5.;";
        let log = log_of_init("dcl package tz z('America/New_York'); dcl double t; dcl varchar(40) s;", statements);
        assert_eq!(log, "2020-07-01T12:00:00.00-04:00\n21:30\n");
    }
}
