//! Arrow arrays to values, and back.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array, LargeStringArray,
    ListArray,
    builder::{BooleanBuilder, Float32Builder, Float64Builder, Int32Builder, Int64Builder, StringBuilder},
    cast::AsArray,
};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field};

use crate::{
    error::Error,
    value::{Type, Value},
};

/// The Arrow type in which values of a type are given back.
pub fn data_type(ty: &Type) -> DataType {
    match ty {
        Type::Int => DataType::Int32,
        Type::Long => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Bool => DataType::Boolean,
        Type::String => DataType::Utf8,
        Type::List(item) => DataType::new_list(data_type(item), true),
    }
}

/// A column of input.
#[derive(Debug, Clone)]
pub enum Column {
    Int(Int32Array),
    Long(Int64Array),
    Float(Float32Array),
    Double(Float64Array),
    Bool(BooleanArray),
    String(LargeStringArray),
}

impl Column {
    pub fn new(array: &dyn Array) -> Result<Self, Error> {
        Ok(match array.data_type() {
            DataType::Int32 => Self::Int(array.as_primitive().clone()),
            DataType::Int64 => Self::Long(array.as_primitive().clone()),
            DataType::Float32 => Self::Float(array.as_primitive().clone()),
            DataType::Float64 => Self::Double(array.as_primitive().clone()),
            DataType::Boolean => Self::Bool(array.as_boolean().clone()),
            DataType::LargeUtf8 => Self::String(array.as_string().clone()),
            other => return Err(Error::Data(format!("a column of the type {other} cannot be read"))),
        })
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Int(_) => Type::Int,
            Self::Long(_) => Type::Long,
            Self::Float(_) => Type::Float,
            Self::Double(_) => Type::Double,
            Self::Bool(_) => Type::Bool,
            Self::String(_) => Type::String,
        }
    }

    fn as_array(&self) -> &dyn Array {
        match self {
            Self::Int(array) => array,
            Self::Long(array) => array,
            Self::Float(array) => array,
            Self::Double(array) => array,
            Self::Bool(array) => array,
            Self::String(array) => array,
        }
    }

    pub fn array(&self) -> ArrayRef {
        self.as_array().slice(0, self.len())
    }

    pub(crate) fn len(&self) -> usize {
        self.as_array().len()
    }

    #[inline(always)]
    pub(crate) fn read(&self, row: usize, into: &mut Value) {
        match self {
            Self::Int(array) if array.is_valid(row) => into.set(Value::Integer(array.value(row).into())),
            Self::Long(array) if array.is_valid(row) => into.set(Value::Integer(array.value(row))),
            Self::Float(array) if array.is_valid(row) => into.set(Value::real(array.value(row).into())),
            Self::Double(array) if array.is_valid(row) => into.set(Value::real(array.value(row))),
            Self::Bool(array) if array.is_valid(row) => into.set(Value::Bool(array.value(row))),
            Self::String(array) if array.is_valid(row) => into.set(Value::Text(array.value(row).into())),
            _ => into.set(Value::Null),
        }
    }

    pub(crate) fn value(&self, row: usize) -> Value {
        let mut value = Value::Null;
        self.read(row, &mut value);
        value
    }

    /// A copy that shares no memory with the caller, who may reuse or want to free it.
    pub(crate) fn detached(&self) -> Self {
        match self {
            Self::Int(array) => Self::Int(array.iter().collect()),
            Self::Long(array) => Self::Long(array.iter().collect()),
            Self::Float(array) => Self::Float(array.iter().collect()),
            Self::Double(array) => Self::Double(array.iter().collect()),
            Self::Bool(array) => Self::Bool(array.iter().collect()),
            Self::String(array) => Self::String(array.iter().collect()),
        }
    }

    pub(crate) fn text_bytes(&self) -> usize {
        let Self::String(texts) = self else { return 0 };
        (texts.value_offsets()[texts.len()] - texts.value_offsets()[0]) as usize
    }
}

/// Fails unless the columns have the types, and all have so many rows.
pub(crate) fn check_shape<'a>(
    columns: &[Column],
    types: impl Iterator<Item = &'a Type>,
    rows: usize,
) -> Result<(), Error> {
    if columns.iter().map(Column::ty).eq(types.cloned()) && columns.iter().all(|column| column.len() == rows)
    {
        return Ok(());
    }
    Err(Error::Data("the columns differ from those expected in number, type or length".to_owned()))
}

/// A list for each event grows with the square of a window, so this limit on a column is met first.
pub(crate) const MAX_ITEMS: i32 = 200_000_000;

/// A column of output. A value of another type is written as null.
#[derive(Debug)]
pub(crate) enum Builder {
    Int(Int32Builder),
    Long(Int64Builder),
    Float(Float32Builder),
    Double(Float64Builder),
    Bool(BooleanBuilder),
    String(StringBuilder),
    List { offsets: Vec<i32>, present: NullBufferBuilder, items: Box<Builder> },
}

impl Builder {
    pub fn new(ty: &Type) -> Self {
        match ty {
            Type::Int => Self::Int(Int32Builder::with_capacity(0)),
            Type::Long => Self::Long(Int64Builder::with_capacity(0)),
            Type::Float => Self::Float(Float32Builder::with_capacity(0)),
            Type::Double => Self::Double(Float64Builder::with_capacity(0)),
            Type::Bool => Self::Bool(BooleanBuilder::with_capacity(0)),
            Type::String => Self::String(StringBuilder::with_capacity(0, 0)),
            Type::List(item) => Self::List {
                offsets: vec![0],
                present: NullBufferBuilder::new(0),
                items: Box::new(Self::new(item)),
            },
        }
    }

    #[inline(always)]
    pub fn push(&mut self, value: &Value) -> Result<(), Error> {
        match (&mut *self, value) {
            (Self::Double(builder), Value::Real(number)) => builder.append_value(*number),
            (Self::Long(builder), Value::Integer(number)) => builder.append_value(*number),
            _ => return self.push_any(value),
        }
        Ok(())
    }

    fn push_any(&mut self, value: &Value) -> Result<(), Error> {
        let integer = || if let Value::Integer(number) = *value { Some(number) } else { None };
        match (self, value) {
            (Self::Int(builder), _) => builder.append_option(integer().map(|number| number as i32)),
            (Self::Long(builder), _) => builder.append_option(integer()),
            (Self::Float(builder), _) => builder.append_option(value.number().map(|number| number as f32)),
            (Self::Double(builder), _) => builder.append_option(value.number()),
            (Self::Bool(builder), Value::Bool(flag)) => builder.append_value(*flag),
            (Self::Bool(builder), _) => builder.append_null(),
            (Self::String(builder), Value::Text(text)) => {
                offset(builder.values_slice().len() + text.len(), i32::MAX, "bytes of text")?;
                builder.append_value(text);
            }
            (Self::String(builder), _) => builder.append_null(),
            (Self::List { offsets, present, items }, _) => {
                let list = if let Value::List(list) = value { &list[..] } else { &[] };
                let start = offsets.last().map_or(0, |&end| end as usize);
                offsets.push(offset(start + list.len(), MAX_ITEMS, "items of lists")?);
                present.append(!value.is_null());
                list.iter().try_for_each(|item| items.push(item))?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> ArrayRef {
        match self {
            Self::Int(mut builder) => Arc::new(builder.finish()),
            Self::Long(mut builder) => Arc::new(builder.finish()),
            Self::Float(mut builder) => Arc::new(builder.finish()),
            Self::Double(mut builder) => Arc::new(builder.finish()),
            Self::Bool(mut builder) => Arc::new(builder.finish()),
            Self::String(mut builder) => Arc::new(builder.finish()),
            Self::List { offsets, mut present, items } => {
                let items = items.finish();
                let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                Arc::new(ListArray::new(item, OffsetBuffer::new(offsets.into()), items, present.finish()))
            }
        }
    }
}

fn offset(end: usize, limit: i32, unit: &str) -> Result<i32, Error> {
    i32::try_from(end).ok().filter(|&end| end <= limit).ok_or_else(|| {
        Error::Limit(format!(
            "a column of one call's result would hold over {limit} {unit}: pass fewer events at once"
        ))
    })
}
