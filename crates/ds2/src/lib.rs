//! The DS2 language: parse, check, compile to machine code, run.
