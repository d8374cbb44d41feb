//! The Rust types that a native function may return.

use penstock_base::Result;

use super::{BigInt, Date, Site, Slot, Time, Timestamp};
use crate::missing::MISSING;
use crate::types::{Type, UNLIMITED};

pub trait Outcome: Sized {
    const TYPE: Option<Type>;
    const CAN_FAIL: bool = false;

    /// Leaves the result in the first slot.
    ///
    /// # Safety
    /// The pointers are those of the call that gave this result.
    unsafe fn finish_with(self, site: *mut Site, slots: *mut Slot) -> Result<()>;
}

impl Slot {
    #[inline(always)]
    pub(crate) fn of_float(value: f64) -> Self {
        Self([value.to_bits(), 0])
    }

    #[inline(always)]
    pub(crate) fn of_whole(value: Option<i64>) -> Self {
        Self([value.unwrap_or(i64::MIN) as u64, 0])
    }

    #[inline(always)]
    pub(crate) fn of_wide(value: Option<i128>) -> Self {
        let value = value.unwrap_or(i128::MIN);
        Self([value as u64, (value >> 64) as u64])
    }

    #[inline(always)]
    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self([bytes.as_ptr() as u64, bytes.len() as u64])
    }
}

macro_rules! outcome {
    ($($type:ty, $of:expr, |$value:ident, $site:pat_param| $slot:expr;)*) => {$(
        impl Outcome for $type {
            const TYPE: Option<Type> = $of;

            #[inline(always)]
            unsafe fn finish_with(self, $site: *mut Site, slots: *mut Slot) -> Result<()> {
                let $value = self;
                // SAFETY: the caller's promise; a call always has a first slot.
                unsafe { *slots = $slot };
                Ok(())
            }
        }
    )*};
}

outcome! {
    (), None, |_nothing, _| Slot::default();
    Slot, None, |slot, _| slot;
    f64, Some(Type::Double), |value, _| Slot::of_float(if value.is_infinite() { MISSING } else { value });
    bool, Some(Type::Int), |value, _| Slot::of_whole(Some(value.into()));
    usize, Some(Type::Int), |value, _| Slot::of_whole(value.try_into().ok());
    BigInt, Some(Type::BigInt), |value, _| Slot::of_whole(value.0);
    Date, Some(Type::Date), |value, _| Slot::of_whole(value.0);
    Time, Some(Type::Time), |value, _| Slot::of_whole(value.0);
    Timestamp, Some(Type::Timestamp), |value, _| Slot::of_whole(value.0);
    &str, Some(Type::TEXT), |value, _| Slot::of_bytes(value.as_bytes());
    String, Some(Type::TEXT), |value, site| keep(&mut (*site).result, value.into_bytes());
    Option<String>, Some(Type::TEXT), |value, site| {
        value.map_or(Slot::default(), |text| keep(&mut (*site).result, text.into_bytes()))
    };
    Vec<u8>, Some(Type::Varbinary(UNLIMITED)), |value, site| keep(&mut (*site).result, value);
}

fn keep(home: &mut Vec<u8>, bytes: Vec<u8>) -> Slot {
    *home = bytes;
    Slot::of_bytes(home)
}

impl<T: Outcome> Outcome for Result<T> {
    const TYPE: Option<Type> = T::TYPE;
    const CAN_FAIL: bool = true;

    #[inline(always)]
    unsafe fn finish_with(self, site: *mut Site, slots: *mut Slot) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self?.finish_with(site, slots) }
    }
}
