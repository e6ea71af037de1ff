//! Arithmetic on floats, which Sprig does in decimal: `addf 0.1 0.2` is `0.3`.

use num_bigint::BigInt;

use super::Param::Any;
use super::numbers::to_float;
use super::{Function, function};
use crate::{Result, Value, budget};

/// A quotient is rounded to this many decimal places.
const QUOTIENT_PLACES: i64 = 16;

pub(super) const FUNCTIONS: &[Function] = &[
    function("add1f", &[Any], |a| fold(&[a[0].clone(), Value::int(1)], add)),
    function("addf", &[], |a| fold(&a, add)).and_more(Any),
    function("subf", &[Any], |a| fold(&a, |a, b| add(a, Decimal { digits: -b.digits, ..b })))
        .and_more(Any),
    function("mulf", &[Any], |a| fold(&a, multiply)).and_more(Any),
    function("divf", &[Any], |a| fold(&a, divide)).and_more(Any),
];

/// `digits` times ten to the power of `exponent`.
struct Decimal {
    digits: BigInt,
    exponent: i64,
}

impl Decimal {
    fn of(value: &Value) -> Option<Self> {
        let text = format!("{:e}", to_float(value));
        let (mantissa, exponent) = text.split_once('e')?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse::<i64>().ok()? - fraction.len() as i64;
        Some(Self { digits: format!("{whole}{fraction}").parse().ok()?, exponent })
    }

    /// The digits that it has under a lower exponent.
    fn scaled_to(self, exponent: i64) -> BigInt {
        self.digits * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }
}

fn fold(values: &[Value], combine: fn(Decimal, Decimal) -> Result<Decimal>) -> Result<Value> {
    let read = |value| Decimal::of(value).ok_or("infinity and NaN have no decimal form");
    let mut result = read(values.first().unwrap_or(&Value::Nil))?;
    for value in values.iter().skip(1) {
        result = combine(result, read(value)?)?;
        budget::spend((result.digits.bits() + result.exponent.unsigned_abs()) as usize / 8)?;
    }
    Ok(format!("{}e{}", result.digits, result.exponent).parse().unwrap_or(f64::NAN).into())
}

fn add(a: Decimal, b: Decimal) -> Result<Decimal> {
    let exponent = a.exponent.min(b.exponent);
    Ok(Decimal { digits: a.scaled_to(exponent) + b.scaled_to(exponent), exponent })
}

fn multiply(a: Decimal, b: Decimal) -> Result<Decimal> {
    Ok(Decimal { digits: a.digits * b.digits, exponent: a.exponent + b.exponent })
}

/// Halves are rounded away from zero.
fn divide(mut a: Decimal, b: Decimal) -> Result<Decimal> {
    a.exponent += QUOTIENT_PLACES;
    let exponent = a.exponent.min(b.exponent);
    let (a, b) = (a.scaled_to(exponent), b.scaled_to(exponent));
    let twice = (a * 2_u8).checked_div(&b).ok_or("division by zero")?;
    Ok(Decimal { digits: &twice / 2 + &twice % 2, exponent: -QUOTIENT_PLACES })
}
