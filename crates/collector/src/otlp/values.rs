//! Attributes and the other values that every OTLP message is made of.

use spanledger_model::{Attributes, Timestamp, Value};

use super::outcome::{Decoded, Meter};
use super::reader::{FieldNames, Read, Reader, WireNumber};

/// Bounds the recursion here and in all that walks a [`Value`] later.
const MAX_DEPTH: usize = 64;
const TOO_DEEP: &str = "a value was nested over 64 levels deep, and the deeper part was dropped";
const BAD_TIME: &str = "a timestamp was not in nanoseconds between 1970 and 2100, and was ignored";

const KEY_VALUE: &FieldNames = &[(1, "key"), (2, "value")];
const LIST: &FieldNames = &[(1, "values")];
const ANY_VALUE: &FieldNames = &[
    (1, "stringValue"),
    (2, "boolValue"),
    (3, "intValue"),
    (4, "doubleValue"),
    (5, "arrayValue"),
    (6, "kvlistValue"),
    (7, "bytesValue"),
];

pub(super) fn lossy_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

pub(super) fn read_count(reader: &mut impl Reader) -> Read<u32> {
    Ok(reader.number()?.and_then(WireNumber::to).unwrap_or(0))
}

pub(super) struct Decoder<'a> {
    pub decoded: Decoded,
    pub meter: Meter<'a>,
}

impl Decoder<'_> {
    pub fn text(&mut self, reader: &mut impl Reader) -> Read<String> {
        let text = reader.text()?;
        self.meter.charge(text.len())?;
        Ok(text)
    }

    /// Zero stands for an unknown time.
    pub fn time(&mut self, reader: &mut impl Reader) -> Read<Timestamp> {
        let time = reader.number()?.and_then(WireNumber::to).map(Timestamp);
        Ok(time.filter(|time| (Timestamp::MIN..Timestamp::MAX).contains(time)).unwrap_or_else(|| {
            self.decoded.warn(BAD_TIME);
            Timestamp::MIN
        }))
    }

    pub fn attributes(&mut self, reader: &mut impl Reader, into: &mut Attributes) -> Read {
        self.entries(reader, into, 0)
    }

    fn entries(&mut self, reader: &mut impl Reader, into: &mut Attributes, depth: usize) -> Read {
        reader.repeated(|reader| {
            self.meter.charge(2 * size_of::<(String, Value)>())?;
            let (mut key, mut value) = Default::default();
            reader.message(KEY_VALUE, |reader, field| {
                match field {
                    "key" => key = self.text(reader)?,
                    _ => value = self.value(reader, depth)?,
                }
                Ok(())
            })?;
            into.push((key, value));
            Ok(())
        })
    }

    pub fn value(&mut self, reader: &mut impl Reader, depth: usize) -> Read<Value> {
        if depth >= MAX_DEPTH {
            self.decoded.warn(TOO_DEEP);
            return reader.skip().map(|()| Value::Empty);
        }
        let mut value = Value::Empty;
        reader.message(ANY_VALUE, |reader, field| {
            value = match field {
                "stringValue" => Value::String(self.text(reader)?),
                "boolValue" => reader.flag()?.map_or(Value::Empty, Value::Bool),
                "intValue" => reader.number()?.map_or(Value::Empty, |number| {
                    number.to().map_or(Value::Double(number.to_f64()), Value::Int)
                }),
                "doubleValue" => reader.double()?.map_or(Value::Empty, Value::Double),
                "arrayValue" => self.array(reader, depth + 1)?,
                "kvlistValue" => {
                    let mut entries = Vec::new();
                    reader.message(LIST, |reader, _| self.entries(reader, &mut entries, depth + 1))?;
                    entries.shrink_to_fit();
                    Value::Map(entries)
                }
                _ => {
                    let bytes = reader.bytes()?;
                    self.meter.charge(bytes.as_ref().map_or(0, Vec::len))?;
                    bytes.map_or(Value::Empty, Value::Bytes)
                }
            };
            Ok(())
        })?;
        Ok(value)
    }

    fn array(&mut self, reader: &mut impl Reader, depth: usize) -> Read<Value> {
        let mut items = Vec::new();
        reader.message(LIST, |reader, _| {
            reader.repeated(|reader| {
                self.meter.charge(size_of::<Value>())?;
                items.push(self.value(reader, depth)?);
                Ok(())
            })
        })?;
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }
}
