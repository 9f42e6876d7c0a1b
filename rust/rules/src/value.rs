//! The values that rules compute with, and their types.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arcstr::ArcStr;
use ettflow_store::latest::rules as stored;
use ettflow_values::{number, text};

pub(crate) const NANOS_PER_MILLI: i64 = 1_000_000;

/// The numeric types come first, from narrow to wide.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Int,
    Long,
    Float,
    Double,
    Bool,
    String,
    /// Never of lists.
    List(Box<Type>),
}

impl Type {
    pub(crate) const NAMES: [(&str, Type); 6] = [
        ("int", Type::Int),
        ("long", Type::Long),
        ("float", Type::Float),
        ("double", Type::Double),
        ("bool", Type::Bool),
        ("string", Type::String),
    ];

    pub(crate) fn named(name: &str) -> Option<Type> {
        Self::NAMES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, ty)| ty)
    }

    pub(crate) fn is_number(&self) -> bool {
        *self <= Type::Double
    }

    pub(crate) fn is_integer(&self) -> bool {
        *self <= Type::Long
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self, Type::List(_))
    }

    /// The type that holds values of both, if there is one.
    pub(crate) fn common(&self, other: &Type) -> Option<Type> {
        (self == other || self.is_number() && other.is_number()).then(|| self.max(other).clone())
    }

    /// A whole number as a value of this type: null if it does not fit.
    pub(crate) fn integer(&self, number: i64) -> Value {
        if *self == Type::Int && i32::try_from(number).is_err() {
            Value::Null
        } else {
            Value::Integer(number)
        }
    }

    /// A number rounded to this type: null if it does not fit.
    pub(crate) fn real(&self, number: f64) -> Value {
        Value::real(if matches!(self, Type::Float) { f64::from(number as f32) } else { number })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::List(item) => write!(f, "list of {item}"),
            _ => f.write_str(Self::NAMES.iter().find(|(_, ty)| ty == self).map_or("", |(name, _)| name)),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

#[derive(Debug, Clone, Default)]
// A whole word for the tag: a value written in odd pieces and then read at once stalls the processor.
#[repr(u64)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// An int or a long.
    Integer(i64),
    /// A float or a double. Always finite: see [`Value::real`].
    Real(f64),
    Text(ArcStr),
    List(Arc<Vec<Value>>),
}

impl From<&Value> for stored::Value {
    fn from(value: &Value) -> Self {
        let item = |item: &Value| match item {
            Value::Null | Value::List(_) => stored::Item::Null,
            Value::Bool(flag) => stored::Item::Bool(*flag),
            Value::Integer(number) => stored::Item::Integer(*number),
            Value::Real(number) => stored::Item::Real(*number),
            Value::Text(text) => stored::Item::Text(text.to_string()),
        };
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Integer(number) => Self::Integer(*number),
            Value::Real(number) => Self::Real(*number),
            Value::Text(text) => Self::Text(text.to_string()),
            Value::List(items) => Self::List(items.iter().map(item).collect()),
        }
    }
}

impl From<stored::Value> for Value {
    fn from(value: stored::Value) -> Self {
        let item = |item| match item {
            stored::Item::Null => Self::Null,
            stored::Item::Bool(flag) => Self::Bool(flag),
            stored::Item::Integer(number) => Self::Integer(number),
            stored::Item::Real(number) => Self::real(number),
            stored::Item::Text(text) => Self::Text(text.into()),
        };
        match value {
            stored::Value::Null => Self::Null,
            stored::Value::Bool(flag) => Self::Bool(flag),
            stored::Value::Integer(number) => Self::Integer(number),
            stored::Value::Real(number) => Self::real(number),
            stored::Value::Text(text) => Self::Text(text.into()),
            stored::Value::List(items) => Self::list(items.into_iter().map(item)),
        }
    }
}

impl Value {
    /// NaN and infinity are null.
    #[inline]
    pub fn real(number: f64) -> Value {
        if number.is_finite() { Value::Real(number) } else { Value::Null }
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Value>) -> Value {
        Value::List(Arc::new(items.into_iter().collect()))
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    #[inline]
    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Value::Integer(number) => Some(number as f64),
            Value::Real(number) => Some(number),
            _ => None,
        }
    }

    /// None unless both are of one kind, and not null.
    #[inline(always)]
    pub(crate) fn compare(&self, other: &Value) -> Option<Ordering> {
        if let (Value::Real(a), Value::Real(b)) = (self, other) {
            return Some((a > b).cmp(&(a < b)));
        }
        if let (Value::Integer(a), Value::Integer(b)) = (self, other) {
            return Some(a.cmp(b));
        }
        self.compare_others(other)
    }

    #[inline(never)]
    fn compare_others(&self, other: &Value) -> Option<Ordering> {
        match (self, other) {
            (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    #[inline(never)]
    fn equals_other(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Null, Value::Null) => true,
            (Value::Text(a), Value::Text(b)) => a == b,
            (Value::List(a), Value::List(b)) => a == b,
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    /// Assigns without a detour through the stack, which plain `=` takes in case dropping the old value unwinds.
    #[inline(always)]
    pub(crate) fn set(&mut self, new: Value) {
        let old = std::mem::replace(self, new);
        if matches!(old, Value::Text(_) | Value::List(_)) { drop(old) } else { std::mem::forget(old) }
    }

    /// As `clone_from`, and quicker for numbers.
    #[inline(always)]
    pub(crate) fn set_to(&mut self, other: &Value) {
        match *other {
            Value::Real(number) => self.set(Value::Real(number)),
            Value::Integer(number) => self.set(Value::Integer(number)),
            _ => self.clone_from(other),
        }
    }

    /// Replaces this value by `other` if that lies further to `side`. Nulls are skipped.
    pub(crate) fn keep_extreme(&mut self, other: &Value, side: Ordering) {
        if self.is_null() || other.compare(self) == Some(side) {
            self.clone_from(other);
        }
    }

    /// As a partition key is shown: 5 and 5.0 are both "5".
    pub(crate) fn key_text(&self) -> Value {
        match self {
            Value::Real(number) => {
                text::of_float(*number).map_or(Value::Null, |name| Value::Text(name.into()))
            }
            _ => self.convert(&Type::Long, &Type::String),
        }
    }

    /// Null where the value has no counterpart in `to`.
    pub(crate) fn convert(&self, from: &Type, to: &Type) -> Value {
        let text = |text: String| Value::Text(text.into());
        match (self, to) {
            (Value::Null, _) => Value::Null,
            (Value::List(_), _) | (Value::Text(_), Type::String) | (Value::Bool(_), Type::Bool) => {
                self.clone()
            }
            (Value::Bool(flag), Type::String) => text(flag.to_string()),
            (Value::Integer(number), Type::String) => text(number.to_string()),
            (Value::Real(number), Type::String) if *from == Type::Float => {
                text(format!("{:?}", *number as f32))
            }
            (Value::Real(number), Type::String) => text(format!("{number:?}")),
            (Value::Text(word), Type::Bool) => Value::Bool(word.trim().eq_ignore_ascii_case("true")),
            (_, Type::Bool) => Value::Bool(self.number() == Some(1.0)),
            (Value::Bool(flag), _) => Value::Integer(i64::from(*flag)).convert(&Type::Int, to),
            (Value::Text(digits), Type::Int | Type::Long) => {
                number::integer(digits).ok().flatten().map_or(Value::Null, |number| to.integer(number))
            }
            (Value::Text(digits), _) => {
                number::float(digits).ok().flatten().map_or(Value::Null, |number| to.real(number))
            }
            (Value::Integer(number), Type::Int | Type::Long) => to.integer(*number),
            (Value::Integer(number), _) => to.real(*number as f64),
            (Value::Real(number), Type::Int | Type::Long) => {
                i64::try_from(*number as i128).map_or(Value::Null, |number| to.integer(number))
            }
            (Value::Real(number), _) => to.real(*number),
        }
    }
}

// Written out so that it is inlined where a key is looked up.
impl PartialEq for Value {
    #[inline(always)]
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Integer(a), Value::Integer(b)) => a == b,
            _ => self.equals_other(other),
        }
    }
}

// Sound because a `Real` is never NaN.
impl Eq for Value {}

impl Hash for Value {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Null => state.write_u8(2),
            Value::Bool(flag) => flag.hash(state),
            Value::Integer(number) => number.hash(state),
            // Adding zero turns -0.0 into 0.0, which it equals.
            Value::Real(number) => (number + 0.0).to_bits().hash(state),
            Value::Text(text) => text.hash(state),
            Value::List(items) => items.hash(state),
        }
    }
}

/// An event's values: its time in nanoseconds at [`TIME`], then its stream's fields.
pub(crate) type Row = [Value];
pub(crate) const TIME: usize = 0;
pub(crate) const FIRST_FIELD: usize = 1;
