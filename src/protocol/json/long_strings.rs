//! serde_json's output, but with long strings escaped in blocks. It looks at them a byte at a time,
//! which would be half the cost of a large call.

use std::{cell::RefCell, io, mem};

use serde::{
    Serialize, Serializer,
    ser::{SerializeMap, SerializeSeq, SerializeStruct},
};

use super::escapes::{ROOM, escape};
use crate::util::buffer_pool;

/// Below this, a byte at a time is faster.
const LONG_BYTES: usize = 32;
/// Room for what follows a long string: further arguments, `_meta` and the id.
const TAIL_BYTES: usize = 1 << 10;

/// Appends what `serde_json::to_writer` would.
pub(in crate::protocol) fn write_json(
    buffer: &mut Vec<u8>,
    value: &impl Serialize,
) -> serde_json::Result<()> {
    let output = Output { buffer: RefCell::new(buffer) };
    serde_json::to_writer(&output, &Via(value, &output))
}

struct Output<'a> {
    buffer: RefCell<&'a mut Vec<u8>>,
}

impl io::Write for &Output<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output<'_> {
    /// Lets serde_json write an empty string, and puts `text` in its place.
    fn write_long<S: Serializer>(&self, inner: S, text: &str) -> Result<S::Ok, S::Error> {
        let start = self.buffer.borrow().len();
        let done = inner.serialize_str("")?;
        let buffer = &mut **self.buffer.borrow_mut();
        // Even JSON in a string grows by less than a quarter.
        let needed = buffer.len() + text.len() + text.len() / 4 + ROOM;
        if needed > buffer.capacity() {
            let larger = buffer_pool::take((needed + TAIL_BYTES).max(2 * buffer.len()));
            let old = mem::replace(buffer, larger);
            buffer.extend_from_slice(&old);
        }
        // Without quotes, it is the text of a `RawValue`.
        if buffer.len() == start {
            buffer.extend_from_slice(text.as_bytes());
        } else {
            buffer.pop();
            escape(text, buffer);
            buffer.push(b'"');
        }
        Ok(done)
    }
}

/// A value, or one of serde_json's serialisers, with the way to the output. Tuples and enums are
/// left to serde_json alone.
struct Via<'a, 'b, T>(T, &'a Output<'b>);

impl<T: Serialize + ?Sized> Serialize for Via<'_, '_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Via(serializer, self.1))
    }
}

macro_rules! unchanged {
    ($($method:ident($($argument:ident: $type:ty),*) -> $output:ident;)*) => {$(
        fn $method(self, $($argument: $type),*) -> Result<S::$output, S::Error> {
            self.0.$method($($argument),*)
        }
    )*};
}

type Name = &'static str;

impl<'a, 'b, S: Serializer> Serializer for Via<'a, 'b, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = Via<'a, 'b, S::SerializeSeq>;
    type SerializeMap = Via<'a, 'b, S::SerializeMap>;
    type SerializeStruct = Via<'a, 'b, S::SerializeStruct>;
    type SerializeTuple = S::SerializeTuple;
    type SerializeTupleStruct = S::SerializeTupleStruct;
    type SerializeTupleVariant = S::SerializeTupleVariant;
    type SerializeStructVariant = S::SerializeStructVariant;

    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        match text.len() {
            ..LONG_BYTES => self.0.serialize_str(text),
            _ => self.1.write_long(self.0, text),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.serialize_some(&Via(value, self.1))
    }

    fn serialize_newtype_struct<T>(self, name: Name, value: &T) -> Result<S::Ok, S::Error>
    where
        T: Serialize + ?Sized,
    {
        self.0.serialize_newtype_struct(name, &Via(value, self.1))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.0.serialize_newtype_variant(name, index, variant, value)
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        Ok(Via(self.0.serialize_seq(length)?, self.1))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        Ok(Via(self.0.serialize_map(length)?, self.1))
    }

    fn serialize_struct(self, name: Name, size: usize) -> Result<Self::SerializeStruct, S::Error> {
        Ok(Via(self.0.serialize_struct(name, size)?, self.1))
    }

    unchanged! {
        serialize_bool(value: bool) -> Ok;
        serialize_i8(value: i8) -> Ok;
        serialize_i16(value: i16) -> Ok;
        serialize_i32(value: i32) -> Ok;
        serialize_i64(value: i64) -> Ok;
        serialize_i128(value: i128) -> Ok;
        serialize_u8(value: u8) -> Ok;
        serialize_u16(value: u16) -> Ok;
        serialize_u32(value: u32) -> Ok;
        serialize_u64(value: u64) -> Ok;
        serialize_u128(value: u128) -> Ok;
        serialize_f32(value: f32) -> Ok;
        serialize_f64(value: f64) -> Ok;
        serialize_char(value: char) -> Ok;
        serialize_bytes(value: &[u8]) -> Ok;
        serialize_none() -> Ok;
        serialize_unit() -> Ok;
        serialize_unit_struct(name: Name) -> Ok;
        serialize_unit_variant(name: Name, index: u32, variant: Name) -> Ok;
        serialize_tuple(size: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, size: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, size: usize) -> SerializeTupleVariant;
        serialize_struct_variant(name: Name, index: u32, variant: Name, size: usize) -> SerializeStructVariant;
    }
}

impl<S: SerializeSeq> SerializeSeq for Via<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        self.0.serialize_element(&Via(value, self.1))
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.0.end()
    }
}

impl<S: SerializeMap> SerializeMap for Via<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        self.0.serialize_key(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        self.0.serialize_value(&Via(value, self.1))
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.0.end()
    }
}

impl<S: SerializeStruct> SerializeStruct for Via<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<T>(&mut self, key: Name, value: &T) -> Result<(), S::Error>
    where
        T: Serialize + ?Sized,
    {
        self.0.serialize_field(key, &Via(value, self.1))
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.0.end()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{json, value::to_raw_value};

    use super::*;

    #[derive(Serialize)]
    struct Arguments<'a, T> {
        borrowed: &'a str,
        optional: Option<Wrapper<'a>>,
        tuple: (u128, Result<&'a str, ()>),
        others: Vec<T>,
    }

    #[derive(Serialize)]
    struct Wrapper<'a>(&'a str);

    fn assert_same(value: &impl Serialize) {
        let mut ours = b"before".to_vec();
        write_json(&mut ours, value).unwrap();
        let theirs = format!("before{}", serde_json::to_string(value).unwrap());
        assert_eq!(String::from_utf8(ours).unwrap(), theirs);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_output_is_that_of_serde_json(
            runs in prop::collection::vec((0..100_usize, any::<char>()), 0..20),
        ) {
            let text: String = runs.iter().map(|(plain, odd)| format!("{:x>plain$}{odd}", "")).collect();
            let tree = json!({ text.clone(): [text, 1.5, null, { "inner": text }] });
            assert_same(&tree);
            assert_same(&Arguments {
                borrowed: &text,
                optional: Some(Wrapper(&text)),
                tuple: (u128::MAX, Ok(&text)),
                others: vec![to_raw_value(&tree).unwrap(), to_raw_value(&text).unwrap()],
            });
        }
    }
}
