//! The functions and aggregates that an expression can call.

use std::{cmp::Ordering, ops::RangeInclusive};

use super::typing::{Checker, Typed, arithmetic};
use crate::{
    error::{Checked, suggest},
    expr::{Arithmetic, Expr, Function, Place},
    stats::Statistic,
    syntax::{self, MAX_FIELDS, Name},
    value::{TIME, Type, Value},
};

enum Callee {
    IfThenElse,
    Coalesce,
    Convert,
    Extreme(Ordering),
    InstanceOf(Type),
    EventTimestamp,
    Abs,
    Contains,
    DateDiff,
    Aggregate(Statistic),
}

/// With the number of arguments that each takes.
static FUNCTIONS: [(&str, RangeInclusive<usize>, Callee); 23] = [
    ("ifThenElse", 3..=3, Callee::IfThenElse),
    ("coalesce", 1..=MAX_FIELDS, Callee::Coalesce),
    ("convert", 2..=2, Callee::Convert),
    ("maximum", 1..=MAX_FIELDS, Callee::Extreme(Ordering::Greater)),
    ("minimum", 1..=MAX_FIELDS, Callee::Extreme(Ordering::Less)),
    ("eventTimestamp", 0..=1, Callee::EventTimestamp),
    ("math:abs", 1..=1, Callee::Abs),
    ("str:contains", 2..=2, Callee::Contains),
    ("time:dateDiff", 2..=2, Callee::DateDiff),
    ("count", 0..=1, Callee::Aggregate(Statistic::Count)),
    ("sum", 1..=1, Callee::Aggregate(Statistic::Sum)),
    ("avg", 1..=1, Callee::Aggregate(Statistic::Mean)),
    ("min", 1..=1, Callee::Aggregate(Statistic::Min)),
    ("max", 1..=1, Callee::Aggregate(Statistic::Max)),
    ("stdDev", 1..=1, Callee::Aggregate(Statistic::Deviation)),
    ("stdDevSample", 1..=1, Callee::Aggregate(Statistic::SampleDeviation)),
    ("collect", 1..=1, Callee::Aggregate(Statistic::Collect)),
    ("instanceOfBoolean", 1..=1, Callee::InstanceOf(Type::Bool)),
    ("instanceOfDouble", 1..=1, Callee::InstanceOf(Type::Double)),
    ("instanceOfFloat", 1..=1, Callee::InstanceOf(Type::Float)),
    ("instanceOfInteger", 1..=1, Callee::InstanceOf(Type::Int)),
    ("instanceOfLong", 1..=1, Callee::InstanceOf(Type::Long)),
    ("instanceOfString", 1..=1, Callee::InstanceOf(Type::String)),
];

const MILLIS_PER_DAY: i64 = 86_400_000;

impl Checker<'_> {
    pub fn call(&mut self, name: &Name, arguments: &[syntax::Expr]) -> Checked<Typed> {
        let Some((_, arity, callee)) =
            FUNCTIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(&name.text))
        else {
            let hint = suggest(&name.text, FUNCTIONS.iter().map(|(known, ..)| *known));
            return Err(name.span.mistake(format!("the function `{}` is not supported{hint}", name.text)));
        };
        check_arity(name, arity, arguments.len())?;
        let call = |function, arguments, ty| Typed::new(Expr::Call(function, arguments), ty);
        Ok(match callee {
            Callee::IfThenElse => {
                let condition = self.condition(&arguments[0])?;
                let (mut operands, ty) = self.alike(&arguments[1..], Self::check)?;
                operands.insert(0, condition);
                call(Function::IfThenElse, operands, ty)
            }
            Callee::Coalesce => {
                let (operands, ty) = self.alike(arguments, Self::check)?;
                call(Function::Coalesce, operands, ty)
            }
            Callee::Extreme(side) => {
                let (operands, ty) = self.alike(arguments, Self::number)?;
                call(Function::Extreme(*side), operands, ty)
            }
            Callee::Convert => {
                let to = self.type_name(&arguments[1])?;
                Typed::new(self.scalar(&arguments[0])?.convert(&to), to)
            }
            Callee::InstanceOf(wanted) => {
                let Typed { expr, ty } = self.check(&arguments[0])?;
                let present = Expr::Not(Box::new(Expr::IsNull(Box::new(expr))));
                Typed::new(
                    if ty == *wanted { present } else { Expr::Constant(Value::Bool(false)) },
                    Type::Bool,
                )
            }
            Callee::EventTimestamp if self.names.is_timeless => {
                return Err(name
                    .span
                    .mistake("only rules know an event's time; name the time column instead"));
            }
            Callee::EventTimestamp => {
                let time = match arguments.first() {
                    Some(step) => {
                        self.event_time(step)?.ok_or_else(|| step.span.mistake("expected a step's name"))?
                    }
                    None => Expr::Read(Place::Event, TIME),
                };
                call(Function::Millis, vec![time], Type::Long)
            }
            // A double whatever it is given, as in Siddhi, so that dividing it does not truncate.
            Callee::Abs => {
                call(Function::Abs, vec![self.number(&arguments[0])?.convert(&Type::Double)], Type::Double)
            }
            Callee::Contains => {
                let text =
                    |this: &mut Self, expr: &_| this.such_that(expr, "a string", |ty| *ty == Type::String);
                call(Function::Contains, self.alike(arguments, text)?.0, Type::Bool)
            }
            Callee::DateDiff => {
                let mut millis =
                    |at| self.such_that(&arguments[at], "milliseconds as a long", Type::is_integer);
                let later = Typed::new(millis(0)?.expr, Type::Long);
                let difference = arithmetic(Arithmetic::Subtract, later, millis(1)?);
                let day = Typed::new(Expr::Constant(Value::Integer(MILLIS_PER_DAY)), Type::Long);
                Typed::new(arithmetic(Arithmetic::Divide, difference, day).convert(&Type::Int), Type::Int)
            }
            Callee::Aggregate(statistic) => self.aggregate(name, *statistic, arguments.first())?,
        })
    }

    /// The arguments, all converted to their widest type.
    fn alike(
        &mut self,
        arguments: &[syntax::Expr],
        check: impl Fn(&mut Self, &syntax::Expr) -> Checked<Typed>,
    ) -> Checked<(Vec<Expr>, Type)> {
        let operands = arguments.iter().map(|argument| check(self, argument)).collect::<Checked<Vec<_>>>()?;
        let mut widest = operands[0].ty.clone();
        for (argument, Typed { ty, .. }) in arguments.iter().zip(&operands) {
            let clash =
                || argument.span.mistake(format!("expected the type {widest}, but this has the type {ty}"));
            widest = widest.common(ty).ok_or_else(clash)?;
        }
        Ok((operands.into_iter().map(|operand| operand.convert(&widest)).collect(), widest))
    }

    fn type_name(&mut self, argument: &syntax::Expr) -> Checked<Type> {
        let named = match self.check(argument)?.expr {
            Expr::Constant(Value::Text(name)) => Type::named(&name),
            _ => None,
        };
        named.ok_or_else(|| {
            argument.span.mistake("expected 'int', 'long', 'float', 'double', 'string' or 'bool'")
        })
    }

    fn aggregate(
        &mut self,
        name: &Name,
        statistic: Statistic,
        argument: Option<&syntax::Expr>,
    ) -> Checked<Typed> {
        let Some(aggregates) = &mut self.aggregates else {
            let message =
                "is an aggregate, which may stand only in `select` and `having`, and not inside another";
            return Err(name.span.mistake(format!("`{}` {message}", name.text)));
        };
        // Its argument is read before any column is selected.
        let mut inner = Checker::new(super::names::Names { selected: &[], ..self.names });
        let input = match argument {
            Some(argument) if statistic.takes_any_type() => inner.scalar(argument)?,
            Some(argument) => inner.number(argument)?,
            None => Typed::new(Expr::Constant(Value::Bool(true)), Type::Bool),
        };
        if aggregates.statistics.len() == MAX_FIELDS {
            return Err(name.span.mistake(format!("a query may have at most {MAX_FIELDS} aggregates")));
        }
        let index = aggregates.add(statistic, input.expr, &input.ty);
        Ok(Typed::new(Expr::Read(Place::Aggregates, index), statistic.result_type(&input.ty)))
    }
}

pub fn check_arity(name: &Name, arity: &RangeInclusive<usize>, given: usize) -> Checked<()> {
    let wanted = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&given) => return Ok(()),
        (1, 1) => "1 argument".to_owned(),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(name.span.mistake(format!("`{}` takes {wanted}, not {given}", name.text)))
}
