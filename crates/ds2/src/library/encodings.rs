//! Digests, and the escapes of addresses and web pages.

use std::fmt::Write;

use hmac::SimpleHmac;
use hmac::digest::core_api::BlockSizeUser;
use hmac::digest::{Digest, Mac};
use penstock_base::words::clipped;
use penstock_base::{Diagnostic, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::characters::trim_end;
use super::informats::bytes_of_digits;
use super::{Context, check_length, write_plain};
use crate::native::{Parse, Parsed, functions};
use crate::value::Value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*');

const ENTITIES: [(char, &str); 5] = [('&', "amp"), ('<', "lt"), ('>', "gt"), ('\'', "apos"), ('"', "quot")];

functions! {
    /// The MD5 digest, as 16 bytes. Write it with `$hex32.`. Text is digested as UTF-8, trailing blanks included.
    #[names("md5")]
    fn md5_bytes(message: Value) -> Vec<u8> {
        digest::<md5::Md5>(None, &bytes(message))
    }

    /// The SHA-256 digest, as 32 bytes.
    fn sha256(message: Value) -> Vec<u8> {
        digest::<sha2::Sha256>(None, &bytes(message))
    }

    /// The SHA-256 digest in hexadecimal. With a flag of 1 the message is in hexadecimal too.
    fn sha256hex<'a>(message: Value, flag: Option<f64>, out: &'a mut String) -> Result<&'a str> {
        hashing(Parsed(&Method::SHA256), message, flag, out)
    }

    /// The HMAC of a message by SHA-256, in hexadecimal. The flag adds 1 if the message is in hexadecimal, and 2 if the
    /// key is.
    fn sha256hmachex<'a>(key: Value, message: Value, flag: Option<f64>, out: &'a mut String) -> Result<&'a str> {
        hashing_hmac(Parsed(&Method::SHA256), key, message, flag, out)
    }

    /// Like `sha256hex`, by the method `md5`, `sha1`, `sha256`, `sha384`, `sha512` or `crc32`.
    fn hashing<'a>(method: Parsed<Method>, message: Value, flag: Option<f64>, out: &'a mut String) -> Result<&'a str> {
        write_plain(Value::Binary(&(method.0.0)(None, &decoded(message, flag, 1)?)), out);
        Ok(out)
    }

    /// Like `sha256hmachex`, by a method of `hashing` other than `crc32`.
    fn hashing_hmac<'a>(
        method: Parsed<Method>, key: Value, message: Value, flag: Option<f64>, out: &'a mut String,
    ) -> Result<&'a str> {
        let code = (method.0.0)(Some(&decoded(key, flag, 2)?), &decoded(message, flag, 1)?);
        if code.is_empty() {
            return Err(Diagnostic::invalid("`crc32` takes no key").hint("use `sha256`"));
        }
        write_plain(Value::Binary(&code), out);
        Ok(out)
    }

    /// The text with each byte that has a meaning in a web address written as `%` and two hexadecimal digits.
    fn urlencode<'a>(text: &str, out: &'a mut String) -> Result<&'a str> {
        out.extend(utf8_percent_encode(text, RESERVED));
        check_length(out.len())?;
        Ok(out)
    }

    /// The inverse of `urlencode`. A `+` becomes a blank.
    fn urldecode(text: &str) -> String {
        percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
    }

    /// The text with `&`, `<` and `>` written as entities. The options list others in their place: `amp`, `lt`, `gt`,
    /// `apos`, `quot`, and `7bit` for all that is not ASCII.
    fn htmlencode<'a>(text: &str, options: Option<&str>, out: &'a mut String) -> Result<&'a str> {
        let wants = |name| options.unwrap_or("amp lt gt").split(' ').any(|option| option.eq_ignore_ascii_case(name));
        for character in trim_end(text).chars() {
            match ENTITIES.iter().find(|(plain, name)| *plain == character && wants(name)) {
                Some((_, name)) => out.extend(["&", name, ";"]),
                None if !character.is_ascii() && wants("7bit") => _ = write!(out, "&#x{:X};", character as u32),
                None => out.push(character),
            }
        }
        check_length(out.len())?;
        Ok(out)
    }

    /// The text with those five entities, and numbered ones, turned back into characters.
    fn htmldecode<'a>(text: &str, out: &'a mut String) -> &'a str {
        let mut pieces = text.split('&');
        out.extend(pieces.next());
        for piece in pieces {
            let known = piece.split_once(';').and_then(|(name, rest)| Some((entity(name)?, rest)));
            let (character, rest) = known.unwrap_or(('&', piece));
            out.push(character);
            out.push_str(rest);
        }
        out
    }
}

/// Takes a key, for an HMAC, and a message.
pub struct Method(fn(Option<&[u8]>, &[u8]) -> Vec<u8>);

impl Method {
    const SHA256: Self = Self(digest::<sha2::Sha256>);
}

impl Parse for Method {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        Ok(Self(match text.trim().to_ascii_lowercase().as_str() {
            "md5" => digest::<md5::Md5>,
            "sha1" => digest::<sha1::Sha1>,
            "sha256" => digest::<sha2::Sha256>,
            "sha384" => digest::<sha2::Sha384>,
            "sha512" => digest::<sha2::Sha512>,
            "crc32" => {
                |key, message| if key.is_some() { vec![] } else { crc32fast::hash(message).to_be_bytes().into() }
            }
            other => {
                return Err(Diagnostic::invalid(format!("there is no digest `{}`", clipped(other)))
                    .hint("use `md5`, `sha1`, `sha256`, `sha384`, `sha512` or `crc32`"));
            }
        }))
    }
}

fn digest<D: Digest + BlockSizeUser>(key: Option<&[u8]>, message: &[u8]) -> Vec<u8> {
    let Some(key) = key else { return D::digest(message).to_vec() };
    let keyed = <SimpleHmac<D> as Mac>::new_from_slice(key).expect("a key may have any length");
    keyed.chain_update(message).finalize().into_bytes().to_vec()
}

fn bytes(value: Value) -> Vec<u8> {
    if let Value::Binary(bytes) = value {
        return bytes.to_vec();
    }
    let mut text = String::new();
    write_plain(value, &mut text);
    text.into_bytes()
}

fn decoded(value: Value, flag: Option<f64>, bit: u8) -> Result<Vec<u8>> {
    match value {
        Value::Text(text) if flag.unwrap_or(0.0) as u8 & bit != 0 => bytes_of_digits(text, 2, 16)
            .ok_or_else(|| Diagnostic::data("the flag says that the text is hexadecimal, but it is not")),
        _ => Ok(bytes(value)),
    }
}

fn entity(name: &str) -> Option<char> {
    let Some(number) = name.strip_prefix('#') else {
        return ENTITIES.iter().find(|(_, known)| *known == name).map(|(character, _)| *character);
    };
    let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
