//! A serde `Serializer` on top of [`Writer`]. Each of serde's types has the form that `ciborium` gives it.
//!
//! `ciborium`'s own encoder is not used, because it cannot sort keys, and sorting its output means reading it all again.

use alloc::{boxed::Box, string::ToString};
use core::fmt::Display;

use serde::{Serialize, ser};

use super::{
    Defect, TAGGED, UNTAGGED,
    reader::{ARRAY, BYTES, FALSE, Fault, NEGATIVE, NULL, SIMPLE, TAG, TEXT, TRUE, UNSIGNED},
    writer::{OpenMap, Writer},
};

impl ser::Error for Fault {
    #[cold]
    fn custom<T: Display>(why: T) -> Self {
        Self(Box::new(Defect::Shape(why.to_string())))
    }
}

impl Writer {
    #[cold]
    fn refuse(&self, why: &'static str) -> Fault {
        Fault(Box::new(Defect::Encoding { offset: self.bytes.len(), why }))
    }

    fn known_length(&self, length: Option<usize>) -> Result<usize, Fault> {
        length.ok_or_else(|| self.refuse("an indefinite or reserved length"))
    }

    fn list(&mut self, count: usize) -> Result<List<'_>, Fault> {
        self.header(ARRAY, count as u64);
        Ok(List { writer: self, starts_with_tag: false })
    }

    fn map(&mut self, count: usize) -> Result<Map<'_>, Fault> {
        Ok(Map { open: self.open_map(count), key_start: 0, writer: self })
    }
}

/// Defines methods that pass their value to another, which takes a wider type.
macro_rules! widen {
    ($wider:ident: $($method:ident($type:ty)),+) => {$(
        fn $method(self, value: $type) -> Result<(), Fault> {
            self.$wider(value.into())
        }
    )+};
}

impl<'a> ser::Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = List<'a>;
    type SerializeTuple = List<'a>;
    type SerializeTupleStruct = List<'a>;
    type SerializeTupleVariant = List<'a>;
    type SerializeMap = Map<'a>;
    type SerializeStruct = Map<'a>;
    type SerializeStructVariant = Map<'a>;

    widen!(serialize_u64: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32));
    widen!(serialize_i128: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    widen!(serialize_f64: serialize_f32(f32));

    fn serialize_u64(self, value: u64) -> Result<(), Fault> {
        self.header(UNSIGNED, value);
        Ok(())
    }

    fn serialize_u128(self, value: u128) -> Result<(), Fault> {
        self.serialize_i128(value.try_into().unwrap_or(i128::MAX))
    }

    fn serialize_i128(self, value: i128) -> Result<(), Fault> {
        // CBOR stores a negative integer n as -1 - n.
        let (major_type, argument) = if value < 0 { (NEGATIVE, -1 - value) } else { (UNSIGNED, value) };
        let argument = u64::try_from(argument).map_err(|_| self.refuse("an integer of more than 64 bits"))?;
        self.header(major_type, argument);
        Ok(())
    }

    fn serialize_f64(self, _: f64) -> Result<(), Fault> {
        Err(self.refuse("a float or an unknown simple value"))
    }

    fn serialize_bool(self, value: bool) -> Result<(), Fault> {
        self.header(SIMPLE, if value { TRUE } else { FALSE });
        Ok(())
    }

    fn serialize_char(self, value: char) -> Result<(), Fault> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Result<(), Fault> {
        self.string(TEXT, value.as_bytes());
        Ok(())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<(), Fault> {
        self.serialize_str(&value.to_string())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Fault> {
        self.string(BYTES, value);
        Ok(())
    }

    fn serialize_none(self) -> Result<(), Fault> {
        self.header(SIMPLE, NULL);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Fault> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Fault> {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Fault> {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Fault> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<(), Fault> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Result<(), Fault>
    where
        T: Serialize + ?Sized,
    {
        if variant != UNTAGGED {
            self.variant(variant);
        }
        value.serialize(self)
    }

    fn serialize_seq(self, count: Option<usize>) -> Result<List<'a>, Fault> {
        self.list(self.known_length(count)?)
    }

    fn serialize_tuple(self, count: usize) -> Result<List<'a>, Fault> {
        self.list(count)
    }

    fn serialize_tuple_struct(self, _: &str, count: usize) -> Result<List<'a>, Fault> {
        self.list(count)
    }

    #[inline(always)]
    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, count: usize) -> Result<List<'a>, Fault> {
        if variant == TAGGED {
            return Ok(List { writer: self, starts_with_tag: true });
        }
        self.variant(variant);
        self.list(count)
    }

    fn serialize_map(self, count: Option<usize>) -> Result<Map<'a>, Fault> {
        self.map(self.known_length(count)?)
    }

    fn serialize_struct(self, _: &str, count: usize) -> Result<Map<'a>, Fault> {
        self.map(count)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, count: usize) -> Result<Map<'a>, Fault> {
        self.variant(variant);
        self.map(count)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// A list, or a tag and its item.
pub(super) struct List<'a> {
    writer: &'a mut Writer,
    /// Whether the next value is the number of a tag.
    starts_with_tag: bool,
}

impl List<'_> {
    #[inline(always)]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
        let start = self.writer.bytes.len();
        value.serialize(&mut *self.writer)?;
        if core::mem::take(&mut self.starts_with_tag) {
            // A tag differs from the count of the same number only in its major type.
            self.writer.set_major_type(start, TAG);
        }
        Ok(())
    }
}

macro_rules! serialize_as_list {
    ($($trait:ident::$method:ident),+) => {$(
        impl ser::$trait for List<'_> {
            type Ok = ();
            type Error = Fault;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
                self.item(value)
            }

            fn end(self) -> Result<(), Fault> {
                Ok(())
            }
        }
    )+};
}

serialize_as_list!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

/// A map, or the fields of a struct.
pub(super) struct Map<'a> {
    writer: &'a mut Writer,
    open: OpenMap,
    key_start: usize,
}

impl ser::SerializeMap for Map<'_> {
    type Ok = ();
    type Error = Fault;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Fault> {
        self.key_start = self.writer.bytes.len();
        key.serialize(&mut *self.writer)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
        value.serialize(&mut *self.writer)?;
        self.writer.end_entry(self.open, self.key_start);
        Ok(())
    }

    fn end(self) -> Result<(), Fault> {
        self.writer.close_map(self.open);
        Ok(())
    }
}

macro_rules! serialize_as_map {
    ($($trait:ident),+) => {$(
        impl ser::$trait for Map<'_> {
            type Ok = ();
            type Error = Fault;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> Result<(), Fault> {
                ser::SerializeMap::serialize_entry(self, key, value)
            }

            fn end(self) -> Result<(), Fault> {
                ser::SerializeMap::end(self)
            }
        }
    )+};
}

serialize_as_map!(SerializeStruct, SerializeStructVariant);
