//! As much of Protocol Buffers as SPIFFE's messages need: every field in them is a run of bytes.

use crate::Error;

const LENGTH_DELIMITED: u64 = 2;

/// A message of these fields. A repeated field is given once for each value.
pub fn encode<'a>(fields: impl IntoIterator<Item = (u64, &'a [u8])>) -> Vec<u8> {
    let mut message = Vec::new();
    for (number, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        for mut integer in [number << 3 | LENGTH_DELIMITED, value.len() as u64] {
            while integer >= 0x80 {
                message.push(integer as u8 | 0x80);
                integer >>= 7;
            }
            message.push(integer as u8);
        }
        message.extend_from_slice(value);
    }
    message
}

/// The fields of a message that are strings, bytes or messages. Others are passed over.
pub struct Message<'a>(Vec<(u64, &'a [u8])>);

impl<'a> Message<'a> {
    pub fn decode(mut bytes: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let (tag, value) = field(&mut bytes).ok_or(Error::Malformed("message"))?;
            fields.extend((tag & 7 == LENGTH_DELIMITED).then_some((tag >> 3, value)));
        }
        Ok(Self(fields))
    }

    pub fn all(&self, number: u64) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |field| field.0 == number).map(|field| field.1)
    }

    /// A field that is not repeated. An absent one is empty.
    pub fn get(&self, number: u64) -> &'a [u8] {
        self.all(number).last().unwrap_or_default()
    }

    /// The first of a repeated message, which in SPIFFE's answers is the default identity.
    pub fn first(&self, number: u64, what: &'static str) -> Result<Self, Error> {
        Self::decode(self.all(number).next().ok_or(Error::Malformed(what))?)
    }

    pub fn text(&self, number: u64, what: &'static str) -> Result<&'a str, Error> {
        let text = str::from_utf8(self.get(number)).ok().filter(|text| !text.is_empty());
        text.ok_or(Error::Malformed(what))
    }
}

fn field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let tag = varint(bytes)?;
    let length = match tag & 7 {
        0 => varint(bytes).map(|_| 0)?,
        1 => 8,
        LENGTH_DELIMITED => usize::try_from(varint(bytes)?).ok()?,
        5 => 4,
        _ => return None,
    };
    Some((tag, bytes.split_off(..length)?))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    let groups = bytes.split_off(..=last)?.iter().rev();
    Some(groups.fold(0, |integer, byte| integer << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_of_other_types_are_passed_over() {
        let bytes = b"\x08\x96\x01\x1d1234\x2112345678\x12\x07testing";
        assert_eq!(Message::decode(bytes).unwrap().text(2, "text"), Ok("testing"));
        assert_eq!(encode([(2, &b"testing"[..])]), bytes[17..]);
    }

    #[test]
    fn a_field_comes_back_whole_or_is_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (number, value) = (random.u64(1..1 << 29), vec![7; random.usize(1..40_000)]);
            let bytes = encode([(number, &*value)]);
            assert_eq!(Message::decode(&bytes).unwrap().get(number), value);
            assert!(Message::decode(&bytes[..random.usize(1..bytes.len())]).is_err());
        }
    }
}
