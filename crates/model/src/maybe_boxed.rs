//! A `Cow` is as large as its value. Lists of spans and calls are long, and nearly all of them are borrowed.

use std::ops::Deref;

pub enum MaybeBoxed<'a, T> {
    Borrowed(&'a T),
    Boxed(Box<T>),
}

impl<T> Deref for MaybeBoxed<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Borrowed(value) => value,
            Self::Boxed(value) => value,
        }
    }
}
