//! Expressions and durations.

use super::{
    Expr, ExprKind, Index, MAX_NESTING,
    cursor::{Cursor, too_deep},
    lexer::Kind,
};
use crate::{
    error::{Checked, Span},
    expr::{Arithmetic, Comparison},
    value::{NANOS_PER_MILLI, Type, Value},
};

/// Each unit's names, which may also end in s, and its milliseconds.
pub const UNITS: [(&[&str], i64); 6] = [
    (&["millisec", "millisecond"], 1),
    (&["sec", "second"], 1000),
    (&["min", "minute"], 60_000),
    (&["hour"], 3_600_000),
    (&["day"], 86_400_000),
    (&["week"], 604_800_000),
];

#[derive(Clone, Copy)]
enum Operator {
    Compare(Comparison),
    Arithmetic(Arithmetic),
}

/// With their precedence: the higher binds tighter.
const OPERATORS: [(&str, u8, Operator); 11] = [
    ("==", 1, Operator::Compare(Comparison::Equal)),
    ("!=", 1, Operator::Compare(Comparison::NotEqual)),
    ("<", 2, Operator::Compare(Comparison::Less)),
    ("<=", 2, Operator::Compare(Comparison::LessOrEqual)),
    (">", 2, Operator::Compare(Comparison::Greater)),
    (">=", 2, Operator::Compare(Comparison::GreaterOrEqual)),
    ("+", 3, Operator::Arithmetic(Arithmetic::Add)),
    ("-", 3, Operator::Arithmetic(Arithmetic::Subtract)),
    ("*", 4, Operator::Arithmetic(Arithmetic::Multiply)),
    ("/", 4, Operator::Arithmetic(Arithmetic::Divide)),
    ("%", 4, Operator::Arithmetic(Arithmetic::Remainder)),
];

impl Cursor<'_> {
    pub fn expression(&mut self) -> Checked<Expr> {
        self.nested(|cursor| {
            cursor.joined("or", ExprKind::Or, |cursor| cursor.joined("and", ExprKind::And, Self::negation))
        })
    }

    fn joined(
        &mut self,
        keyword: &str,
        join: fn(Vec<Expr>) -> ExprKind,
        operand: fn(&mut Self) -> Checked<Expr>,
    ) -> Checked<Expr> {
        let first = operand(self)?;
        if !self.sees(keyword) {
            return Ok(first);
        }
        let start = first.span;
        let mut operands = vec![first];
        while self.eat(keyword) {
            operands.push(operand(self)?);
        }
        self.node(start, join(operands))
    }

    fn negation(&mut self) -> Checked<Expr> {
        let start = self.peek().span;
        if self.eat("not") {
            let operand = self.nested(Self::negation)?;
            return self.node(start, ExprKind::Not(Box::new(operand)));
        }
        let expression = self.binary(0)?;
        self.refuse(&[("in", "tables, and `in`,")])?;
        if self.sees("=") {
            return Err(self.expected("`==` to compare"));
        }
        Ok(expression)
    }

    /// Operators that bind tighter than `floor`, from left to right.
    fn binary(&mut self, floor: u8) -> Checked<Expr> {
        let mut left = self.unary()?;
        while let Some(&(_, precedence, operator)) =
            OPERATORS.iter().find(|(symbol, precedence, _)| *precedence > floor && self.sees(symbol))
        {
            self.take();
            let start = left.span;
            let sides = Box::new([left, self.nested(|cursor| cursor.binary(precedence))?]);
            let kind = match operator {
                Operator::Compare(comparison) => ExprKind::Compare(comparison, sides),
                Operator::Arithmetic(arithmetic) => ExprKind::Arithmetic(arithmetic, sides),
            };
            left = self.node(start, kind)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Checked<Expr> {
        let start = self.peek().span;
        if self.eat("+") {
            return self.nested(Self::unary);
        }
        if self.eat("-") {
            let operand = self.nested(Self::unary)?;
            return self.node(start, ExprKind::Negate(Box::new(operand)));
        }
        let operand = self.primary()?;
        if !self.eat("is") {
            return Ok(operand);
        }
        let negated = self.eat("not");
        self.expect("null")?;
        let test = self.node(start, ExprKind::IsNull(Box::new(operand)))?;
        if negated { self.node(start, ExprKind::Not(Box::new(test))) } else { Ok(test) }
    }

    fn primary(&mut self) -> Checked<Expr> {
        let token = self.peek();
        if self.eat("(") {
            let inner = self.expression()?;
            self.expect(")")?;
            return Ok(Expr { span: self.since(token.span), ..inner });
        }
        let kind = match token.kind {
            Kind::Number if self.unit_at(1).is_some() => {
                ExprKind::Literal(Value::Integer(self.duration()? / NANOS_PER_MILLI), Type::Long)
            }
            Kind::Number => self.number()?,
            Kind::String => ExprKind::Literal(Value::Text(self.take().value().into()), Type::String),
            _ if self.eat("true") => ExprKind::Literal(Value::Bool(true), Type::Bool),
            _ if self.eat("false") => ExprKind::Literal(Value::Bool(false), Type::Bool),
            Kind::Word if self.sees_at(1, "(") || self.sees_at(1, ":") => {
                ExprKind::Call(self.path("a function's name", &[":"])?, self.bracketed(Self::expression)?)
            }
            _ => self.reference()?,
        };
        self.node(token.span, kind)
    }

    fn number(&mut self) -> Checked<ExprKind> {
        let token = self.take();
        let digits = token.text.trim_end_matches(char::is_alphabetic);
        let ty = match &token.text[digits.len()..] {
            "l" | "L" => Type::Long,
            "f" | "F" => Type::Float,
            "" if digits.parse::<i32>().is_ok() => Type::Int,
            "" if digits.bytes().all(|byte| byte.is_ascii_digit()) => Type::Long,
            _ => Type::Double,
        };
        match Value::Text(digits.into()).convert(&Type::String, &ty) {
            Value::Null => Err(token.span.mistake(format!("this number does not fit a {ty}"))),
            value => Ok(ExprKind::Literal(value, ty)),
        }
    }

    fn reference(&mut self) -> Checked<ExprKind> {
        let head = if self.sees("#") { self.stream_name()? } else { self.name("a value")? };
        let index = if self.eat("[") { Some(self.index()?) } else { None };
        let field = if self.eat(".") { Some(self.word("a field's name")?) } else { None };
        Ok(ExprKind::Reference { head, index, field })
    }

    fn index(&mut self) -> Checked<Index> {
        let start = self.peek().span;
        let index = if self.eat("last") {
            let back = if self.eat("-") { self.whole_number()? } else { 0 };
            let too_far =
                |_| self.since(start).mistake(format!("an index may count back at most {}", u8::MAX));
            Index::FromLast(back.try_into().map_err(too_far)?)
        } else {
            Index::FromFirst(self.whole_number().map_err(|_| self.expected("a whole number or `last`"))?)
        };
        self.expect("]")?;
        Ok(index)
    }

    /// A sum such as `1 min 30 sec`, in nanoseconds.
    pub fn duration(&mut self) -> Checked<i64> {
        let start = self.peek().span;
        let mut millis = 0.0;
        loop {
            let amount = self.peek().text.parse::<f64>().ok().filter(|_| self.peek().kind == Kind::Number);
            let amount = amount.ok_or_else(|| self.expected("a duration, such as `10 sec`"))?;
            self.take();
            let units = "a unit: millisec, sec, min, hour, day or week";
            millis += amount * self.unit_at(0).ok_or_else(|| self.expected(units))? as f64;
            self.eat(&self.peek().text.to_ascii_lowercase());
            if self.peek().kind != Kind::Number {
                break;
            }
        }
        if (millis - millis.round()).abs() > 1e-3 {
            return Err(self.since(start).mistake("a duration must be a whole number of milliseconds"));
        }
        let nanos = (millis.round() as i64).checked_mul(NANOS_PER_MILLI);
        nanos.ok_or_else(|| self.since(start).mistake("a duration may be at most 292 years"))
    }

    fn unit_at(&self, distance: usize) -> Option<i64> {
        let token = self.ahead(distance);
        let word = token.text.strip_suffix(['s', 'S']).unwrap_or(token.text);
        let unit = UNITS.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(word)));
        unit.filter(|_| token.kind == Kind::Word).map(|&(_, millis)| millis)
    }

    /// A long chain such as `a + b + c + ...` needs no recursion to parse, but makes a deep tree.
    fn node(&self, start: Span, kind: ExprKind) -> Checked<Expr> {
        let depth = 1 + kind.children().iter().map(|child| child.depth).max().unwrap_or(0);
        let span = self.since(start);
        if depth > MAX_NESTING { Err(too_deep(span)) } else { Ok(Expr { kind, span, depth }) }
    }
}
