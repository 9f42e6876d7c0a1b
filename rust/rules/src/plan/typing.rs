//! Checks the types of an expression, and compiles it.

use ettflow_values::text;

use super::names::Names;
use crate::{
    error::{Checked, Span},
    expr::{Arithmetic, Comparison, Expr, Function},
    stats::Aggregates,
    syntax::{self, ExprKind},
    value::{Type, Value},
};

#[derive(Debug, Clone)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
}

impl Typed {
    pub fn new(expr: Expr, ty: Type) -> Self {
        Self { expr: expr.folded(), ty }
    }

    pub fn convert(self, to: &Type) -> Expr {
        // An int is held as a long is, and a float as a double.
        if self.ty == *to || matches!((&self.ty, to), (Type::Int, Type::Long) | (Type::Float, Type::Double)) {
            return self.expr;
        }
        Expr::Call(Function::Convert { from: self.ty, to: to.clone() }, vec![self.expr]).folded()
    }
}

pub struct Checker<'a> {
    pub names: Names<'a>,
    /// Those met so far. None where none may stand.
    pub aggregates: Option<Aggregates<Expr>>,
}

impl<'a> Checker<'a> {
    pub fn new(names: Names<'a>) -> Self {
        Self { names, aggregates: None }
    }

    pub fn check(&mut self, expr: &syntax::Expr) -> Checked<Typed> {
        let boolean = |expr| Typed::new(expr, Type::Bool);
        Ok(match &expr.kind {
            ExprKind::Literal(value, ty) => Typed::new(Expr::Constant(value.clone()), ty.clone()),
            ExprKind::Reference { head, index, field } => self.names.value(head, *index, field.as_ref())?,
            ExprKind::Call(name, arguments) => self.call(name, arguments)?,
            ExprKind::Negate(operand) => {
                let zero = Typed::new(Expr::Constant(Value::Integer(0)), Type::Int);
                arithmetic(Arithmetic::Subtract, zero, self.number(operand)?)
            }
            ExprKind::Arithmetic(operator, sides) => {
                arithmetic(*operator, self.number(&sides[0])?, self.number(&sides[1])?)
            }
            ExprKind::Compare(comparison, sides) => {
                boolean(self.comparison(*comparison, sides, expr.span)?)
            }
            ExprKind::Not(operand) => boolean(Expr::Not(Box::new(self.condition(operand)?))),
            ExprKind::And(operands) => boolean(Expr::And(self.conditions(operands)?)),
            ExprKind::Or(operands) => boolean(Expr::Or(self.conditions(operands)?)),
            ExprKind::IsNull(operand) => boolean(Expr::IsNull(Box::new(match self.event_time(operand)? {
                Some(time) => time,
                None => self.check(operand)?.expr,
            }))),
        })
    }

    /// The time of the event, if `expr` stands for one.
    pub fn event_time(&self, expr: &syntax::Expr) -> Checked<Option<Expr>> {
        match &expr.kind {
            ExprKind::Reference { head, index, field: None } => self.names.event_time(head, *index),
            _ => Ok(None),
        }
    }

    pub fn such_that(&mut self, expr: &syntax::Expr, what: &str, fits: fn(&Type) -> bool) -> Checked<Typed> {
        let typed = self.check(expr)?;
        if fits(&typed.ty) {
            return Ok(typed);
        }
        let hint = if typed.ty.is_list() { "; of a count, pick one event, as in `e[last].x`" } else { "" };
        Err(expr.span.mistake(format!("expected {what}, but this has the type {}{hint}", typed.ty)))
    }

    pub fn number(&mut self, expr: &syntax::Expr) -> Checked<Typed> {
        self.such_that(expr, "a number", Type::is_number)
    }

    pub fn scalar(&mut self, expr: &syntax::Expr) -> Checked<Typed> {
        self.such_that(expr, "a single value", |ty| !ty.is_list())
    }

    pub fn condition(&mut self, expr: &syntax::Expr) -> Checked<Expr> {
        Ok(self.such_that(expr, "a condition", |ty| *ty == Type::Bool)?.expr)
    }

    fn conditions(&mut self, exprs: &[syntax::Expr]) -> Checked<Vec<Expr>> {
        exprs.iter().map(|expr| self.condition(expr)).collect()
    }

    fn comparison(&mut self, comparison: Comparison, sides: &[syntax::Expr; 2], span: Span) -> Checked<Expr> {
        let (left, right) = (self.scalar(&sides[0])?, self.scalar(&sides[1])?);
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        let Some(ty) = left.ty.common(&right.ty).filter(|ty| is_equality || *ty != Type::Bool) else {
            return Err(span.mistake(format!("cannot compare {} with {}", left.ty, right.ty)));
        };
        let sides = [left.convert(&ty), right.convert(&ty)];
        Ok(match (comparison, equals_either_spelling(&sides)) {
            (Comparison::Equal, Some(equals)) => equals,
            (Comparison::NotEqual, Some(equals)) => Expr::Not(Box::new(equals)),
            _ => Expr::Compare(comparison, Box::new(sides)),
        })
    }
}

/// The text of an event comes as a name, so one that was sent as `True`, `1.0` or `''` has another spelling by
/// now. Such a constant equals both its own, which a query may have made, and that name.
fn equals_either_spelling(sides: &[Expr; 2]) -> Option<Expr> {
    let ([Expr::Constant(Value::Text(written)), other] | [other, Expr::Constant(Value::Text(written))]) =
        sides
    else {
        return None;
    };
    let equals = |text: &str| {
        Expr::Compare(Comparison::Equal, Box::new([other.clone(), Expr::Constant(Value::Text(text.into()))]))
    };
    match text::name(written) {
        Some(name) if name == written.as_str() => None,
        Some(name) => Some(Expr::Or(vec![equals(written), equals(&name)])),
        None => Some(Expr::Or(vec![equals(written), Expr::IsNull(Box::new(other.clone()))])),
    }
}

pub fn arithmetic(operator: Arithmetic, left: Typed, right: Typed) -> Typed {
    let ty = left.ty.clone().max(right.ty.clone());
    Typed::new(Expr::Arithmetic(operator, ty.clone(), Box::new([left.convert(&ty), right.convert(&ty)])), ty)
}
