//! Compiled expressions: names are positions, and both sides of an operator have one type.

use std::cmp::Ordering;

use crate::value::{NANOS_PER_MILLI, Row, Type, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// Each is the set of orderings that it accepts, as bits: less, equal, greater, and none (a null).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Less = 0b0001,
    Equal = 0b0010,
    LessOrEqual = 0b0011,
    Greater = 0b0100,
    GreaterOrEqual = 0b0110,
    NotEqual = 0b1101,
}

/// Where an expression reads a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The row of the event at hand.
    Event,
    /// What a run has captured of its events.
    Run,
    Aggregates,
    /// The row that `having` judges.
    Selected,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Function {
    IfThenElse,
    Coalesce,
    Extreme(Ordering),
    Convert {
        from: Type,
        to: Type,
    },
    Abs,
    Contains,
    /// Nanoseconds to milliseconds.
    Millis,
    KeyText,
}

#[derive(Debug, Clone, PartialEq)]
// A tag of its own is quicker to test than one folded into a field.
#[repr(u8)]
pub enum Expr {
    Constant(Value),
    Read(Place, usize),
    Arithmetic(Arithmetic, Type, Box<[Expr; 2]>),
    Compare(Comparison, Box<[Expr; 2]>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    Call(Function, Vec<Expr>),
}

/// The values in each [`Place`].
#[derive(Clone, Copy, Default)]
pub struct Context<'a>([&'a [Value]; 4]);

impl<'a> Context<'a> {
    #[inline]
    pub fn of(event: &'a Row) -> Self {
        Self::default().with(Place::Event, event)
    }

    #[inline]
    pub fn with(mut self, place: Place, values: &'a [Value]) -> Self {
        self.0[place as usize] = values;
        self
    }
}

impl Expr {
    /// Whether a condition is true. Null is not.
    #[inline(always)]
    pub fn holds(&self, context: &Context) -> bool {
        if let Expr::Compare(comparison, sides) = self
            && let (Some(left), Some(right)) = (sides[0].stored(context), sides[1].stored(context))
        {
            return comparison.accepts(left, right);
        }
        self.test(context)
    }

    fn test(&self, context: &Context) -> bool {
        match self {
            Expr::Compare(comparison, sides) => {
                comparison.accepts(&sides[0].value(context), &sides[1].value(context))
            }
            Expr::And(operands) => operands.iter().all(|operand| operand.holds(context)),
            Expr::Or(operands) => operands.iter().any(|operand| operand.holds(context)),
            Expr::Not(operand) => !operand.holds(context),
            Expr::IsNull(operand) => operand.with(context, Value::is_null),
            _ => self.with(context, |value| matches!(value, Value::Bool(true))),
        }
    }

    #[inline]
    pub fn value(&self, context: &Context) -> Value {
        self.stored(context).cloned().unwrap_or_else(|| self.compute(context))
    }

    /// Lends the value, which spares a copy when it is a field or a constant.
    #[inline(always)]
    pub fn with<T>(&self, context: &Context, read: impl FnOnce(&Value) -> T) -> T {
        let computed;
        read(match self.stored(context) {
            Some(value) => value,
            None => {
                computed = self.compute(context);
                &computed
            }
        })
    }

    #[inline(always)]
    fn stored<'a>(&'a self, context: &Context<'a>) -> Option<&'a Value> {
        match self {
            Expr::Read(place, at) => Some(&context.0[*place as usize][*at]),
            Expr::Constant(value) => Some(value),
            _ => None,
        }
    }

    fn compute(&self, context: &Context) -> Value {
        match self {
            Expr::Arithmetic(operator, ty, sides) => {
                operator.apply(ty, &sides[0].value(context), &sides[1].value(context))
            }
            Expr::Call(function, arguments) => function.apply(arguments, context),
            Expr::Compare(..) | Expr::And(_) | Expr::Or(_) | Expr::Not(_) | Expr::IsNull(_) => {
                Value::Bool(self.holds(context))
            }
            _ => self.stored(context).cloned().unwrap_or_default(),
        }
    }

    fn children(&self) -> &[Expr] {
        match self {
            Expr::Arithmetic(_, _, two) | Expr::Compare(_, two) => &two[..],
            Expr::And(many) | Expr::Or(many) | Expr::Call(_, many) => many,
            Expr::Not(one) | Expr::IsNull(one) => std::slice::from_ref(one),
            _ => &[],
        }
    }

    /// Whether everything that the expression reads, constants aside, passes `test`.
    pub fn reads_only(&self, test: &impl Fn(Place, usize) -> bool) -> bool {
        match self {
            Expr::Read(place, at) => test(*place, *at),
            _ => self.children().iter().all(|child| child.reads_only(test)),
        }
    }

    /// The expression's value in its place, if all its operands are constants.
    pub fn folded(self) -> Expr {
        let children = self.children();
        if !children.is_empty() && children.iter().all(|child| matches!(child, Expr::Constant(_))) {
            return Expr::Constant(self.value(&Context::default()));
        }
        self
    }
}

impl Comparison {
    /// With no branch on the outcome, which is as good as random.
    #[inline(always)]
    fn accepts(self, left: &Value, right: &Value) -> bool {
        self as u8 >> left.compare(right).map_or(3, |ordering| ordering as i8 + 1) & 1 == 1
    }
}

impl Arithmetic {
    /// Null for a null operand, a division by zero, or a result that does not fit `ty`.
    fn apply(self, ty: &Type, left: &Value, right: &Value) -> Value {
        match (left, right) {
            (&Value::Integer(a), &Value::Integer(b)) => match self {
                Self::Add => a.checked_add(b),
                Self::Subtract => a.checked_sub(b),
                Self::Multiply => a.checked_mul(b),
                Self::Divide => a.checked_div(b),
                Self::Remainder => a.checked_rem(b),
            }
            .map_or(Value::Null, |number| ty.integer(number)),
            (Value::Real(a), Value::Real(b)) => ty.real(match self {
                Self::Add => a + b,
                Self::Subtract => a - b,
                Self::Multiply => a * b,
                Self::Divide => a / b,
                Self::Remainder => a % b,
            }),
            _ => Value::Null,
        }
    }
}

impl Function {
    /// The type checker has counted the arguments.
    fn apply(&self, arguments: &[Expr], context: &Context) -> Value {
        let argument = |index: usize| arguments[index].value(context);
        let mut values = arguments.iter().map(|argument| argument.value(context));
        match self {
            Self::IfThenElse => argument(if arguments[0].holds(context) { 1 } else { 2 }),
            Self::Coalesce => values.find(|value| !value.is_null()).unwrap_or_default(),
            Self::Extreme(side) => values.fold(Value::Null, |mut extreme, value| {
                extreme.keep_extreme(&value, *side);
                extreme
            }),
            Self::Convert { from, to } => argument(0).convert(from, to),
            Self::Abs => argument(0).number().map_or(Value::Null, |number| Value::Real(number.abs())),
            Self::Contains => match (argument(0), argument(1)) {
                (Value::Text(text), Value::Text(part)) => Value::Bool(text.contains(part.as_str())),
                _ => Value::Bool(false),
            },
            Self::Millis => match argument(0) {
                Value::Integer(nanos) => Value::Integer(nanos.div_euclid(NANOS_PER_MILLI)),
                _ => Value::Null,
            },
            Self::KeyText => argument(0).key_text(),
        }
    }
}
