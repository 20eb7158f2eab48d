//! Turning a panic in a codec library into an error.

use std::{
    cell::Cell,
    panic::{UnwindSafe, catch_unwind},
};

use crate::error::ParseError;

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a codec library. A panic there becomes an error that names the file, so a program's
/// panic hook need not print it.
pub fn is_decoding() -> bool {
    IS_DECODING.get()
}

pub(crate) fn catch_decoder_panic<T>(
    decode: impl FnOnce() -> Result<T, ParseError> + UnwindSafe,
) -> Result<T, ParseError> {
    IS_DECODING.set(true);
    let outcome = catch_unwind(decode);
    IS_DECODING.set(false);
    outcome.unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Err(format!("the decoder failed on it: {}", message.unwrap_or("no reason was given")).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        let error = catch_decoder_panic::<()>(|| panic!("is_decoding: {}", is_decoding())).unwrap_err();
        assert_eq!((error.to_string().as_str(), is_decoding()), ("the decoder failed on it: is_decoding: true", false));
    }
}
