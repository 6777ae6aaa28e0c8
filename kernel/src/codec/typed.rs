//! Serde over the reader. `ciborium`'s own decoder takes a fifth of the guest, and is several times slower.

use alloc::{boxed::Box, format, string::ToString};
use core::fmt::Display;

use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor, value::BorrowedStrDeserializer};

use super::{
    Defect,
    reader::{ARRAY, BYTES, Fault, MAP, NEGATIVE, Reader, SIMPLE, TAG, TEXT, UNSIGNED},
};

const FALSE: u64 = 20;
const TRUE: u64 = 21;
const NULL: u64 = 22;
/// `ciborium` gives serde a tagged item as this variant, with the tag and the item as its fields.
const TAGGED: &str = "@@TAGGED@@";

impl de::Error for Fault {
    #[cold]
    fn custom<T: Display>(why: T) -> Self {
        let why = why.to_string();
        Self(Box::new(if why.starts_with("unknown ") { Defect::Unknown(why) } else { Defect::Shape(why) }))
    }
}

impl<'de> Reader<'de> {
    #[inline(never)]
    fn expect(&mut self, major: u8) -> Result<u64, Fault> {
        let names = ["a count", "a negative number", "bytes", "text", "a list", "a map", "a link", "a switch"];
        match self.header()? {
            (found, argument) if found == major => Ok(argument),
            (found, _) => {
                Err(de::Error::custom(format!("{} where {} belongs", names[found as usize], names[major as usize])))
            }
        }
    }

    #[inline(never)]
    fn string(&mut self) -> Result<&'de str, Fault> {
        self.expect(TEXT).and_then(|length| self.text(length))
    }

    #[inline(never)]
    fn takes_null(&mut self) -> bool {
        let mut ahead = *self;
        matches!(ahead.header(), Ok((SIMPLE, NULL))).then(|| *self = ahead).is_some()
    }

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

/// Each type asks for one kind of item, so that no visitor is compiled with the code for all kinds.
macro_rules! read_as {
    ($($($method:ident($($ignored:ty),*))|+ => |$reader:ident, $visitor:ident| $read:expr;)+) => {$($(
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* $visitor: V) -> Result<V::Value, Fault> {
            let $reader = self;
            $read
        }
    )+)+};
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Fault;

    read_as! {
        deserialize_u8() | deserialize_u32() | deserialize_u64() => |it, visitor| visitor.visit_u64(it.expect(UNSIGNED)?);
        deserialize_bool() => |it, visitor| visitor.visit_bool(it.expect(SIMPLE)? == TRUE);
        deserialize_str() | deserialize_string() | deserialize_identifier() => |it, visitor| visitor.visit_borrowed_str(it.string()?);
        deserialize_bytes() => |it, visitor| visitor.visit_borrowed_bytes(it.expect(BYTES).and_then(|length| it.take(length))?);
        deserialize_option() => |it, visitor| if it.takes_null() { visitor.visit_none() } else { visitor.visit_some(it) };
        deserialize_seq() | deserialize_tuple(usize) => |it, visitor| visitor.visit_seq(Items { left: it.expect(ARRAY)?, reader: it });
        deserialize_map() | deserialize_struct(&str, &[&str]) => |it, visitor| visitor.visit_map(Items { left: it.expect(MAP)?, reader: it });
        deserialize_newtype_struct(&str) => |it, visitor| visitor.visit_newtype_struct(it);
        deserialize_ignored_any() => |it, visitor| it.skip().and_then(|()| visitor.visit_unit());
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_enum(self.variant(variants.contains(&TAGGED))?)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.header()? {
            (UNSIGNED, number) => visitor.visit_u64(number),
            (NEGATIVE, number) => visitor.visit_i128(!i128::from(number)),
            (BYTES, length) => visitor.visit_borrowed_bytes(self.take(length)?),
            (TEXT, length) => visitor.visit_borrowed_str(self.text(length)?),
            (ARRAY, left) => visitor.visit_seq(Items { reader: self, left }),
            (MAP, left) => visitor.visit_map(Items { reader: self, left }),
            (TAG, tag) => visitor.visit_enum(Variant { reader: self, name: TAGGED, tag: Some(tag), has_fields: true }),
            (_, switch @ (FALSE | TRUE)) => visitor.visit_bool(switch == TRUE),
            _ => visitor.visit_none(),
        }
    }

    serde::forward_to_deserialize_any!(i8 i16 i32 i64 u16 f32 f64 char byte_buf unit unit_struct tuple_struct);

    fn is_human_readable(&self) -> bool {
        false
    }
}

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

struct Variant<'a, 'de> {
    reader: &'a mut Reader<'de>,
    name: &'de str,
    tag: Option<u64>,
    has_fields: bool,
}

impl<'a, 'de> Variant<'a, 'de> {
    fn shaped(self, has_fields: bool) -> Result<&'a mut Reader<'de>, Fault> {
        (self.has_fields == has_fields)
            .then_some(self.reader)
            .ok_or_else(|| de::Error::custom("a kind has the wrong form"))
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
        self.shaped(false).map(drop)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Fault> {
        seed.deserialize(self.shaped(true)?)
    }

    /// No block has a tuple variant but a link.
    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_seq(self)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        de::Deserializer::deserialize_map(self.shaped(true)?, visitor)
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
