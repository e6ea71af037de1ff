//! Joining the shares of a data key, one from each key group.

/// Each share is a value for every byte of the secret, then the point where these were taken.
pub(crate) fn combine(shares: &[Vec<u8>]) -> Option<Vec<u8>> {
    let split = shares.iter().map(|share| share.split_last()).collect::<Option<Vec<_>>>()?;
    let mut secret = vec![0; split.first()?.1.len()];
    for (index, (point, values)) in split.iter().enumerate() {
        // Lagrange's weight of this share at zero.
        let mut weight = 1;
        for (_, (other, _)) in split.iter().enumerate().filter(|(at, _)| *at != index) {
            weight = multiply(weight, multiply(**other, inverse(*other ^ *point)?));
        }
        if values.len() != secret.len() {
            return None;
        }
        secret.iter_mut().zip(*values).for_each(|(byte, value)| *byte ^= multiply(*value, weight));
    }
    Some(secret)
}

/// In AES's field of 256 elements, without a branch on either factor.
fn multiply(mut a: u8, b: u8) -> u8 {
    (0..8).fold(0, |product, bit| {
        let product = product ^ (a & ((b >> bit) & 1).wrapping_neg());
        a = (a << 1) ^ (0x1b & (a >> 7).wrapping_neg());
        product
    })
}

fn inverse(a: u8) -> Option<u8> {
    (1..=u8::MAX).find(|b| multiply(a, *b) == 1)
}
