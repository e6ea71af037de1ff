//! Go's strings, which are bytes: charts pass binary files and decoded secrets through them.

use std::borrow::Borrow;
use std::ops::Deref;
use std::sync::Arc;

use crate::budget;

const OVERHEAD: usize = 16;

/// An immutable string that is cheap to clone, and usually UTF-8.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<[u8]>);

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        budget::hold(OVERHEAD + bytes.len());
        Self(bytes.into())
    }
}

impl From<Vec<u8>> for Text {
    fn from(bytes: Vec<u8>) -> Self {
        bytes.as_slice().into()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_bytes().into()
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) == 1 {
            budget::release(OVERHEAD + self.0.len());
        }
    }
}

impl Deref for Text {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}
