//! The encodings that SAS names.

use std::borrow::Cow;

use encoding_rs::Encoding;
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;

pub struct Charset {
    pub name: String,
    decoder: Decoder,
}

enum Decoder {
    Standard(&'static Encoding),
    /// The web's standard takes this name for Windows 1252.
    Latin1,
    Dos(&'static TableType),
    /// Of an encoding that we have no table for, only the ASCII part is known.
    Ascii,
}

impl Charset {
    pub fn named(name: &str) -> Self {
        let label = match name {
            "ISO-8859-1" => return Self { name: name.to_owned(), decoder: Decoder::Latin1 },
            "CP932" | "CP942" | "SHIFT_JISX0213" => "shift_jis",
            "CP949" => "euc-kr",
            "CP950" | "BIG-5" => "big5",
            "WINDOWS-936" | "CP1381" => "gbk",
            "CP874" => "windows-874",
            "CP921" => "iso-8859-13",
            "MACROMAN" => "macintosh",
            "MACCYRILLIC" | "MACUKRAINE" => "x-mac-cyrillic",
            other => other,
        };
        let standard = Encoding::for_label_no_replacement(label.as_bytes()).map(Decoder::Standard);
        let dos = || DECODING_TABLE_CP_MAP.get(&name.strip_prefix("CP")?.parse().ok()?).map(Decoder::Dos);
        Self { name: name.to_owned(), decoder: standard.or_else(dos).unwrap_or(Decoder::Ascii) }
    }

    /// `None` if the bytes are not text in this encoding.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        const ESCAPE: u8 = 0x1b;
        match self.decoder {
            Decoder::Standard(encoding) => encoding.decode_without_bom_handling_and_without_replacement(bytes),
            Decoder::Latin1 => Some(encoding_rs::mem::decode_latin1(bytes)),
            Decoder::Dos(table) => table.decode_string_checked(bytes).map(Cow::Owned),
            Decoder::Ascii => {
                str::from_utf8(bytes).ok().filter(|_| bytes.is_ascii() && !bytes.contains(&ESCAPE)).map(Cow::Borrowed)
            }
        }
    }

    /// For a name or a label, where a mark in place of a character is better than a refusal.
    pub fn decode_name(&self, bytes: &[u8]) -> String {
        let bytes = without_padding(bytes);
        self.decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes)).into_owned()
    }
}

pub fn without_padding(mut bytes: &[u8]) -> &[u8] {
    while let Some((rest, _)) = bytes.split_last_chunk::<8>().filter(|(_, last)| **last == [b' '; 8]) {
        bytes = rest;
    }
    &bytes[..bytes.iter().rposition(|byte| !matches!(byte, b' ' | 0)).map_or(0, |last| last + 1)]
}
