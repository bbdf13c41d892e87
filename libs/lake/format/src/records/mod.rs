//! Files and filters as protobuf. Calls carry both, and a commit stores the filter of an overwrite.

mod file;
mod filter;

use tarn_error::{Error, Result};

pub use file::{decode_file, encode_file};
pub use filter::{decode_filter, encode_filter};

/// The protobuf number of a value, from a table of pairs.
pub fn encode_enum<T: PartialEq, P: Into<i32> + Copy>(pairs: &[(T, P)], value: T) -> i32 {
    pairs.iter().find(|(own, _)| *own == value).map_or(0, |(_, encoded)| (*encoded).into())
}

/// The value of a protobuf number, from the same table. `what` names the enum in the error.
pub fn decode_enum<T: Copy, P: Into<i32> + Copy>(pairs: &[(T, P)], number: i32, what: &str) -> Result<T> {
    let found = pairs.iter().find(|(_, encoded)| (*encoded).into() == number);
    found.map(|(own, _)| *own).ok_or_else(|| Error::invalid(format!("{number} is not a {what}")))
}
