//! The package `json`: a parser that gives one token at a time, and a writer.

#![expect(clippy::too_many_arguments, reason = "`getnexttoken` sets six variables")]

mod parser;
mod writer;

use penstock_base::{Diagnostic, Result};

use self::parser::{Parser, Token, flags, kinds};
use self::writer::Writer;
use super::Package;
use crate::library::write_plain;
use crate::native::{BigInt, functions};
use crate::runtime::Machine;
use crate::runtime::cells::Cell;
use crate::value::Value;

pub const PACKAGE: Package = Package {
    name: "json",
    methods: FUNCTIONS,
    state: "it reads or writes JSON a token at a time",
    stateless: &["new"],
    ..Package::PLAIN
};

const TRUNCATED: usize = 100;
const END_OF_TEXT: usize = 101;
const INVALID_TEXT: usize = 300;
/// A method was called without its parser or writer.
const MISUSE: usize = 301;

/// Flags of `writestring`.
const TRIM_START: u32 = 16;
const TRIM_END: u32 = 32;

#[derive(Default)]
struct Json {
    parser: Option<Parser>,
    writer: Option<Writer>,
}

macro_rules! methods {
    ([$($test:ident $kind:ident;)*] [$($flag_test:ident $flag:ident;)*] [$($write:ident $step:expr;)*] $($others:tt)*) => {
        functions! {
            $($others)*
            $(fn $test(this: BigInt, kind: f64) -> bool {
                this.0.is_some() && kind == f64::from(kinds::$kind)
            })*
            $(fn $flag_test(this: BigInt, first: f64, flags: Option<f64>) -> bool {
                this.0.is_some() && flags.unwrap_or(first) as u32 & flags::$flag != 0
            })*
            $(fn $write(machine: &mut Machine, this: BigInt) -> Result<usize> {
                write(machine, this, $step)
            })*
        }
    };
}

methods! {
    [
        isbooleantrue TRUE;
        isbooleanfalse FALSE;
        isleftbracket LEFT_BRACKET;
        isrightbracket RIGHT_BRACKET;
        isleftbrace LEFT_BRACE;
        isrightbrace RIGHT_BRACE;
        isstring STRING;
        isnumeric NUMBER;
        isnull NULL;
    ]
    [
        islabel LABEL;
        ispartial PARTIAL;
        isinteger INTEGER;
        isfloat FLOAT;
    ]
    [
        writeobjopen |writer| writer.open('{', '}');
        writearrayopen |writer| writer.open('[', ']');
        writeclose Writer::close;
        writebooleantrue |writer| writer.literal("true");
        writebooleanfalse |writer| writer.literal("false");
        writenull |writer| writer.literal("null");
    ]

    fn new(machine: &mut Machine) -> Result<BigInt> {
        machine.add_built_in(Json::default())
    }

    /// A second argument, SAS's size for partial tokens, is not needed, since a token is always whole.
    #[names("createparser", "setparserinput")]
    fn start_parser(machine: &mut Machine, this: BigInt, text: Option<&str>, _size: Option<f64>) -> Result<usize> {
        get(machine, this)?.parser.get_or_insert_default().start(text.unwrap_or(""));
        Ok(0)
    }

    fn resetparser(machine: &mut Machine, this: BigInt) -> Result<usize> {
        Ok(get(machine, this)?.parser.as_mut().map(Parser::rewind).map_or(MISUSE, |()| 0))
    }

    fn destroyparser(machine: &mut Machine, this: BigInt) -> Result<usize> {
        Ok(get(machine, this)?.parser.take().map_or(MISUSE, |_| 0))
    }

    #[names("getnexttoken")]
    fn next_kind(machine: &mut Machine, this: BigInt, code: Cell, kind: Cell, flags: Cell) -> Result<()> {
        advance(get(machine, this)?, code, None, [kind, flags])
    }

    fn getnexttoken(machine: &mut Machine, this: BigInt, code: Cell, token: Cell, kind: Cell, flags: Cell) -> Result<()> {
        advance(get(machine, this)?, code, Some(token), [kind, flags])
    }

    #[names("getnexttoken")]
    fn next_placed_token(
        machine: &mut Machine, this: BigInt, code: Cell, token: Cell, kind: Cell, flags: Cell, line: Cell, column: Cell,
    ) -> Result<()> {
        let json = get(machine, this)?;
        advance(json, code, Some(token), [kind, flags])?;
        let place = json.parser.as_mut().map_or((0, 0), Parser::place);
        set(line, place.0).and_then(|()| set(column, place.1))
    }

    /// With `PRETTY`, each value gets a line of its own.
    fn createwriter(machine: &mut Machine, this: BigInt, style: Option<&str>) -> Result<usize> {
        let is_pretty = style.is_some_and(|style| style.trim().eq_ignore_ascii_case("pretty"));
        get(machine, this)?.writer = Some(Writer::new(is_pretty));
        Ok(0)
    }

    fn destroywriter(machine: &mut Machine, this: BigInt) -> Result<usize> {
        Ok(get(machine, this)?.writer.take().map_or(MISUSE, |_| 0))
    }

    /// A member's name or a value. The flags may trim it, but it is always escaped.
    fn writestring(machine: &mut Machine, this: BigInt, text: &str, flags: Option<f64>) -> Result<usize> {
        let flags = flags.unwrap_or(0.0) as u32;
        let text = if flags & TRIM_START == 0 { text } else { text.trim_start_matches(' ') };
        let text = if flags & TRIM_END == 0 { text } else { text.trim_end_matches(' ') };
        write(machine, this, |writer| writer.string(text))
    }

    fn writeinteger(machine: &mut Machine, this: BigInt, number: BigInt, out: &mut String) -> Result<usize> {
        write_plain(number.0.map_or(Value::Text("null"), Value::Integer), out);
        write(machine, this, |writer| writer.literal(out))
    }

    /// With all its digits, or with so many decimals. A missing value is `null`.
    fn writedouble(machine: &mut Machine, this: BigInt, number: f64, _width: Option<f64>, decimals: Option<f64>) -> Result<usize> {
        let text = match decimals.filter(|&decimals| decimals > 0.0) {
            _ if !number.is_finite() => "null".to_owned(),
            Some(decimals) => format!("{number:.*}", decimals.min(31.0) as usize),
            None => zmij::Buffer::new().format_finite(number).trim_end_matches(".0").to_owned(),
        };
        write(machine, this, |writer| writer.literal(&text))
    }

    fn writergettext(machine: &mut Machine, this: BigInt, code: Cell, text: Cell) -> Result<()> {
        let writer = get(machine, this)?.writer.as_ref();
        set(code, writer.map_or(Ok(MISUSE), |writer| set_text(text, &writer.text))?)
    }
}

fn get<'a>(machine: &'a mut Machine, this: BigInt) -> Result<&'a mut Json> {
    machine.instances.built_in(this)
}

fn advance(json: &mut Json, code: Cell, target: Option<Cell>, [kind, flags]: [Cell; 2]) -> Result<()> {
    let (outcome, token) = match json.parser.as_mut().map(Parser::next_token) {
        Some(Ok(Some(token))) => (0, token),
        Some(Ok(None)) => (END_OF_TEXT, Token::default()),
        Some(Err(parser::Invalid)) => (INVALID_TEXT, Token::default()),
        None => (MISUSE, Token::default()),
    };
    let fitted = target.map_or(Ok(0), |target| set_text(target, &token.text))?;
    set(code, outcome.max(fitted))?;
    set(kind, token.kind as usize)?;
    set(flags, token.flags as usize)
}

fn set(variable: Cell, number: usize) -> Result<()> {
    variable.set(Value::Integer(number as i64))
}

/// Gives the code that says whether the text was cut.
fn set_text(variable: Cell, text: &str) -> Result<usize> {
    variable.set(Value::Text(text))?;
    let is_cut =
        variable.of.length().is_some_and(|limit| text.len() > limit as usize && text.chars().count() > limit as usize);
    Ok(if is_cut { TRUNCATED } else { 0 })
}

fn write(machine: &mut Machine, this: BigInt, step: impl FnOnce(&mut Writer) -> Option<()>) -> Result<usize> {
    let Some(writer) = &mut get(machine, this)?.writer else { return Ok(MISUSE) };
    // Most programs ignore the code, and would pass on JSON that lacks a value.
    step(writer).ok_or_else(|| {
        Diagnostic::data("JSON does not allow this here")
            .hint("in an object, write each value's name first with `writestring`, and close only what is open")
    })?;
    crate::library::check_length(writer.text.len()).map(|()| 0)
}

#[cfg(test)]
mod tests {
    use crate::tests::log_of_init;

    const GLOBALS: &str = "dcl package json j(); dcl int rc kind flags named; dcl bigint line col; dcl varchar(60) s;";

    #[test]
    fn tokens_come_with_their_kind_and_place() {
        let statements = r#"
            j.createparser('{"é": [2.5,' || byte(10) || '"a\"b"]} x');
            do until (rc > 0);
                j.getnexttoken(rc, s, kind, flags, line, col); named = j.islabel(kind, flags);
                put rc kind named line col s;
            end;"#;
        let expected = "0 64 0 1 1 {\n0 256 1 1 2 é\n0 16 0 1 7 [\n0 512 0 1 8 2.5\n0 256 0 2 1 a\"b\n0 32 0 2 7 ]\n\
                        0 128 0 2 8 }\n300 0 0 2 10 \n";
        assert_eq!(log_of_init(GLOBALS, statements), expected);
    }

    #[test]
    fn a_cut_token_and_the_end_have_their_own_codes() {
        let next = "j.getnexttoken(rc, s, kind, flags); put rc;";
        let statements = format!("{next} j.createparser(quote(repeat('a', 60))); {next} {next}");
        assert_eq!(log_of_init(GLOBALS, &statements), "301\n100\n101\n");
    }

    #[test]
    fn the_writer_only_writes_json() {
        let statements = r#"
            j.createwriter(); j.writeobjopen(); j.writestring('a"  ', 32); j.writearrayopen(); j.writedouble(100);
            j.writedouble(.); j.writeinteger(7); j.writeclose(); j.writeclose(); j.writergettext(rc, s); put s;
            j.writeobjopen(); j.writenull();"#;
        assert_eq!(
            log_of_init(GLOBALS, statements),
            "{\"a\\\"\":[100,null,7]}\nerror: JSON does not allow this here\n"
        );
    }
}
