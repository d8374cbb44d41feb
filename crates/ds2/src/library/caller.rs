//! Calls a function from Rust, as `%sysfunc` does.

use std::cell::UnsafeCell;

use penstock_base::{Diagnostic, Result};

use super::Context;
use crate::native::{Common, Function, Role, Site, Slot};
use crate::types::Type;
use crate::value::Value;

/// Its calls share a random stream and their parsed patterns, as those of one program do.
pub struct Caller(Common);

impl Caller {
    pub fn new(context: Context) -> Self {
        let (shared, failure) = (UnsafeCell::default(), UnsafeCell::new(None));
        Self(Common { context, machine: std::ptr::null_mut(), shared, failure })
    }

    /// Passes the result of one of the library's functions to `take`. Numbers are converted to doubles as needed, and
    /// any other argument must have its parameter's type.
    pub fn call(&mut self, function: &Function, values: &[Value], take: impl FnOnce(Value)) -> Result<()> {
        let mismatch = || Diagnostic::internal(format!("`{}` was called with the wrong arguments", function.names[0]));
        let wanted = argument_types(function, values.len()).ok_or_else(mismatch)?;
        let passed = wanted.into_iter().zip(values).map(|(of, &value)| slot(of, value).ok_or_else(mismatch));
        let (types, mut slots): (Vec<Type>, Vec<Slot>) = passed.collect::<Result<_>>()?;
        slots.push(Slot::default());
        let mut site = Site::new(&raw const self.0, &types, 0);
        // SAFETY: there is a slot of the right form for each type, and one for the result. The library's functions
        // never use the machine.
        unsafe { (function.entry)(&raw mut site, slots.as_mut_ptr()) };
        if let Some((failure, _)) = self.0.failure.get_mut().take() {
            return Err(failure);
        }
        // SAFETY: the result has the declared type, and borrows from the site or the arguments, which are still live.
        take(function.result.map_or(Value::Null, |of| unsafe { slots[0].value(of) }));
        Ok(())
    }
}

/// What each argument is converted to, if the function takes this many.
pub fn argument_types(function: &Function, count: usize) -> Option<Vec<Option<Type>>> {
    let parameters = function.arguments().map(|(_, parameter)| parameter);
    let required = parameters.clone().filter(|parameter| parameter.role == Role::Required).count();
    let rest = parameters.clone().find(|parameter| parameter.role == Role::Rest);
    let types: Vec<_> = parameters.chain(rest.into_iter().cycle()).take(count).map(|parameter| parameter.of).collect();
    (count >= required && types.len() == count).then_some(types)
}

fn slot(wanted: Option<Type>, value: Value) -> Option<(Type, Slot)> {
    let (of, slot) = match (wanted, value) {
        (Some(Type::Double), _) | (_, Value::Double(_) | Value::Null) => {
            (Type::Double, Slot::of_float(value.to_double()))
        }
        (_, Value::Text(text)) => (Type::TEXT, Slot::of_bytes(text.as_bytes())),
        (_, Value::Binary(bytes)) => (Type::Varbinary(crate::types::UNLIMITED), Slot::of_bytes(bytes)),
        (_, Value::Integer(whole)) => (Type::BigInt, Slot::of_whole(Some(whole))),
        (_, Value::Date(days)) => (Type::Date, Slot::of_whole(Some(days))),
        (_, Value::Time(micros)) => (Type::Time, Slot::of_whole(Some(micros))),
        (_, Value::Timestamp(micros)) => (Type::Timestamp, Slot::of_whole(Some(micros))),
        (_, Value::Decimal { .. }) => return None,
    };
    wanted.is_none_or(|wanted| wanted == of).then_some((of, slot))
}
