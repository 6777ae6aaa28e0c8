//! A serde `Deserializer` on top of [`Reader`].
//!
//! `ciborium`'s own decoder is not used, because it takes a fifth of the guest's size and is several times slower.
//! The helpers here are never inlined, so that the many types that are deserialized share one copy of each.

use alloc::{boxed::Box, format, string::ToString};
use core::fmt::Display;

use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor, value::BorrowedStrDeserializer};

use super::{
    Defect, TAGGED,
    reader::{ARRAY, BYTES, FALSE, Fault, MAP, NEGATIVE, NULL, Reader, SIMPLE, TAG, TEXT, TRUE, UNSIGNED},
};

/// What an error calls an item, indexed by its major type.
const ITEM_NAMES: [&str; 8] =
    ["a count", "a negative number", "bytes", "text", "a list", "a map", "a link", "a switch"];

impl de::Error for Fault {
    #[cold]
    fn custom<T: Display>(why: T) -> Self {
        let why = why.to_string();
        // Serde's messages for these cases start with "unknown field" and "unknown variant".
        let defect = if why.starts_with("unknown ") { Defect::Unknown(why) } else { Defect::Shape(why) };
        Self(Box::new(defect))
    }
}

impl<'de> Reader<'de> {
    /// Reads a header of the major type `expected`, and returns its argument.
    #[inline(never)]
    fn expect(&mut self, expected: u8) -> Result<u64, Fault> {
        let (found, argument) = self.header()?;
        if found != expected {
            let why = format!("{} where {} belongs", ITEM_NAMES[found as usize], ITEM_NAMES[expected as usize]);
            return Err(de::Error::custom(why));
        }
        Ok(argument)
    }

    #[inline(never)]
    fn string(&mut self) -> Result<&'de str, Fault> {
        let length = self.expect(TEXT)?;
        self.text(length)
    }

    /// Reads a null if one comes next, and returns whether it did.
    #[inline(never)]
    fn take_null(&mut self) -> bool {
        let mut ahead = *self;
        let is_null = matches!(ahead.header(), Ok((SIMPLE, NULL)));
        if is_null {
            *self = ahead;
        }
        is_null
    }

    /// Reads the start of an enum variant: its name alone, a map from its name to its fields, or the tag of a link.
    #[inline(never)]
    fn variant(&mut self, is_link: bool) -> Result<Variant<'_, 'de>, Fault> {
        let (name, tag, has_fields) = match self.header()? {
            (TEXT, length) if !is_link => (self.text(length)?, None, false),
            (MAP, 1) if !is_link => (self.string()?, None, true),
            (TAG, tag) if is_link => (TAGGED, Some(tag), true),
            _ => return Err(de::Error::custom("something else where a kind or a link belongs")),
        };
        Ok(Variant { reader: self, name, tag, has_fields })
    }
}

// The types in blocks each get a method that reads one kind of item. Going through `deserialize_any` instead would
// compile every visitor with the code for all kinds, and enlarge the guest.
impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Fault;

    fn deserialize_u8<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_u64(self.expect(UNSIGNED)?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_u64(self.expect(UNSIGNED)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_u64(self.expect(UNSIGNED)?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bool(self.expect(SIMPLE)? == TRUE)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_borrowed_str(self.string()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_borrowed_str(self.string()?)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_borrowed_str(self.string()?)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let length = self.expect(BYTES)?;
        visitor.visit_borrowed_bytes(self.take(length)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.take_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let left = self.expect(ARRAY)?;
        visitor.visit_seq(Items { reader: self, left })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        let left = self.expect(ARRAY)?;
        visitor.visit_seq(Items { reader: self, left })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let left = self.expect(MAP)?;
        visitor.visit_map(Items { reader: self, left })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        let left = self.expect(MAP)?;
        visitor.visit_map(Items { reader: self, left })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.skip()?;
        visitor.visit_unit()
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Fault> {
        let is_link = variants.contains(&TAGGED);
        visitor.visit_enum(self.variant(is_link)?)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.header()? {
            (UNSIGNED, number) => visitor.visit_u64(number),
            // CBOR stores a negative integer n as -1 - n.
            (NEGATIVE, number) => visitor.visit_i128(-1 - i128::from(number)),
            (BYTES, length) => visitor.visit_borrowed_bytes(self.take(length)?),
            (TEXT, length) => visitor.visit_borrowed_str(self.text(length)?),
            (ARRAY, left) => visitor.visit_seq(Items { reader: self, left }),
            (MAP, left) => visitor.visit_map(Items { reader: self, left }),
            (TAG, tag) => visitor.visit_enum(Variant { reader: self, name: TAGGED, tag: Some(tag), has_fields: true }),
            (SIMPLE, value @ (FALSE | TRUE)) => visitor.visit_bool(value == TRUE),
            // Null is the only other simple value that `header` accepts.
            _ => visitor.visit_none(),
        }
    }

    serde::forward_to_deserialize_any!(i8 i16 i32 i64 u16 f32 f64 char byte_buf unit unit_struct tuple_struct);

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The unread items of a list, or the unread entries of a map.
struct Items<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: u64,
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Fault;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Fault> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Fault;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Fault> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        seed.deserialize(&mut *self.reader)
    }
}

/// An enum variant or a link, whose fields have not been read yet.
struct Variant<'a, 'de> {
    reader: &'a mut Reader<'de>,
    name: &'de str,
    /// A link's tag, until it has been passed to serde as the first field.
    tag: Option<u64>,
    has_fields: bool,
}

impl<'a, 'de> Variant<'a, 'de> {
    /// Returns the reader, if the encoding and the type agree on whether this variant has fields.
    fn into_reader(self, expects_fields: bool) -> Result<&'a mut Reader<'de>, Fault> {
        if self.has_fields != expects_fields {
            return Err(de::Error::custom("a kind has the wrong form"));
        }
        Ok(self.reader)
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Fault;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self), Fault> {
        seed.deserialize(BorrowedStrDeserializer::new(self.name)).map(|name| (name, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Fault;

    fn unit_variant(self) -> Result<(), Fault> {
        self.into_reader(false).map(drop)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Fault> {
        seed.deserialize(self.into_reader(true)?)
    }

    /// Links are the only tuple variants in a block.
    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_seq(self)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        de::Deserializer::deserialize_map(self.into_reader(true)?, visitor)
    }
}

impl<'de> de::SeqAccess<'de> for Variant<'_, 'de> {
    type Error = Fault;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Fault> {
        match self.tag.take() {
            Some(tag) => seed.deserialize(tag.into_deserializer()).map(Some),
            None => seed.deserialize(&mut *self.reader).map(Some),
        }
    }
}
