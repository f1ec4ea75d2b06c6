//! Turns rows into an Arrow batch, one named column at a time.

use std::sync::Arc;

use arrow_array::builder::{
    BinaryBuilder, FixedSizeBinaryBuilder, ListBuilder, PrimitiveBuilder, StringBuilder,
};
use arrow_array::types::{
    Float32Type, Float64Type, Int64Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray, RecordBatch, StringArray};

use crate::{Result, StoreError};

pub(crate) trait Number: Sized {
    type Arrow: ArrowPrimitiveType<Native = Self>;
}

macro_rules! numbers {
    ($($native:ty => $arrow:ty),*) => {$(
        impl Number for $native {
            type Arrow = $arrow;
        }
    )*};
}

numbers!(u8 => UInt8Type, u16 => UInt16Type, u32 => UInt32Type, u64 => UInt64Type, i64 => Int64Type, f32 => Float32Type, f64 => Float64Type);

pub(crate) struct Columns<'a, Row> {
    rows: &'a [Row],
    arrays: Vec<(&'static str, ArrayRef)>,
}

impl<'a, Row> Columns<'a, Row> {
    pub fn new(rows: &'a [Row]) -> Self {
        Self { rows, arrays: Vec::new() }
    }

    fn with(mut self, name: &'static str, array: impl arrow_array::Array + 'static) -> Self {
        self.arrays.push((name, Arc::new(array)));
        self
    }

    pub fn number<N: Number>(self, name: &'static str, value: impl Fn(&'a Row) -> N) -> Self {
        let array = PrimitiveArray::<N::Arrow>::from_iter_values(self.rows.iter().map(value));
        self.with(name, array)
    }

    pub fn number_or_null<N: Number>(self, name: &'static str, value: impl Fn(&'a Row) -> Option<N>) -> Self {
        let mut builder = PrimitiveBuilder::<N::Arrow>::new();
        builder.extend(self.rows.iter().map(value));
        self.with(name, builder.finish())
    }

    pub fn flag(self, name: &'static str, value: impl Fn(&'a Row) -> bool) -> Self {
        self.number(name, |row| u8::from(value(row)))
    }

    pub fn text(self, name: &'static str, value: impl Fn(&'a Row) -> &'a str) -> Self {
        let array = StringArray::from_iter_values(self.rows.iter().map(value));
        self.with(name, array)
    }

    pub fn text_owned(self, name: &'static str, value: impl Fn(&'a Row) -> String) -> Self {
        let array = StringArray::from_iter_values(self.rows.iter().map(value));
        self.with(name, array)
    }

    pub fn text_or_empty(self, name: &'static str, value: impl Fn(&'a Row) -> &'a Option<String>) -> Self {
        self.text(name, |row| value(row).as_deref().unwrap_or_default())
    }

    pub fn bytes(self, name: &'static str, value: impl Fn(&'a Row) -> &'a [u8]) -> Self {
        let length = self.rows.iter().map(|row| value(row).len()).sum();
        let mut builder = BinaryBuilder::with_capacity(self.rows.len(), length);
        self.rows.iter().for_each(|row| builder.append_value(value(row)));
        self.with(name, builder.finish())
    }

    /// A trace id or a content hash.
    pub fn id(self, name: &'static str, value: impl Fn(&'a Row) -> [u8; 16]) -> Self {
        let mut builder = FixedSizeBinaryBuilder::with_capacity(self.rows.len(), 16);
        self.rows.iter().for_each(|row| append_id(&mut builder, value(row)));
        self.with(name, builder.finish())
    }

    pub fn ids<I: IntoIterator<Item = [u8; 16]>>(
        self,
        name: &'static str,
        values: impl Fn(&'a Row) -> I,
    ) -> Self {
        let mut builder = ListBuilder::new(FixedSizeBinaryBuilder::new(16));
        for row in self.rows {
            values(row).into_iter().for_each(|id| append_id(builder.values(), id));
            builder.append(true);
        }
        self.with(name, builder.finish())
    }

    pub fn texts<I: IntoIterator<Item: AsRef<str>>>(
        self,
        name: &'static str,
        values: impl Fn(&'a Row) -> I,
    ) -> Self {
        let mut builder = ListBuilder::new(StringBuilder::new());
        self.rows.iter().for_each(|row| builder.append_value(values(row).into_iter().map(Some)));
        self.with(name, builder.finish())
    }

    pub fn numbers<N: Number, I: IntoIterator<Item = N>>(
        self,
        name: &'static str,
        values: impl Fn(&'a Row) -> I,
    ) -> Self {
        let mut builder = ListBuilder::new(PrimitiveBuilder::<N::Arrow>::new());
        self.rows.iter().for_each(|row| builder.append_value(values(row).into_iter().map(Some)));
        self.with(name, builder.finish())
    }

    pub fn attributes(self, attributes: impl Fn(&'a Row) -> &'a [(String, String)]) -> Self {
        self.texts("attribute_keys", |row| attributes(row).iter().map(|(key, _)| key.as_str()))
            .texts("attribute_values", |row| attributes(row).iter().map(|(_, value)| value.as_str()))
    }

    pub fn finish(self) -> Result<RecordBatch> {
        RecordBatch::try_from_iter(self.arrays).map_err(|error| StoreError::Internal(error.to_string()))
    }
}

fn append_id(builder: &mut FixedSizeBinaryBuilder, id: [u8; 16]) {
    builder.append_value(id).expect("the builder's width is that of an id");
}
