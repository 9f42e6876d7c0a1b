//! An expression over the columns of a table, with named parameters.
//!
//! No definition declares the columns, and they may come as text. So their types are taken from how the
//! expression uses them.

use arrow_array::ArrayRef;
use indexmap::IndexMap;

use crate::{
    columns::{Builder, Column},
    error::Error,
    expr::{Comparison, Context},
    plan,
    syntax::{self, Expr, ExprKind},
    value::{Field, Type, Value},
};

pub type Parameter = (String, Value, Type);

pub struct Formula {
    text: String,
    parameters: Vec<Parameter>,
    result: Type,
    /// None where any type would do, as in `a == b`.
    columns: IndexMap<String, Option<Type>>,
}

impl Formula {
    pub fn new(text: &str, parameters: Vec<Parameter>, result: Type) -> Result<Self, Error> {
        let parsed = syntax::parse_expression(text).map_err(|mistake| mistake.shown_in(text))?;
        let mut formula = Self { text: text.to_owned(), parameters, result, columns: IndexMap::new() };
        formula.infer(&parsed, Some(formula.result.clone()));
        // A second look, now that each name can tell the type of those that it is compared with.
        formula.infer(&parsed, Some(formula.result.clone()));
        if formula.columns.values().all(Option::is_some) {
            formula.compile(formula.columns.values().flatten().cloned())?;
        }
        Ok(formula)
    }

    /// The columns that it reads, with the type that each must be given in.
    pub fn columns(&self) -> impl Iterator<Item = (&str, Option<&Type>)> {
        self.columns.iter().map(|(name, ty)| (name.as_str(), ty.as_ref()))
    }

    /// Takes an array of so many rows for each of [`Formula::columns`].
    pub fn evaluate(&self, columns: &[Column], rows: usize) -> Result<ArrayRef, Error> {
        if columns.len() != self.columns.len() || columns.iter().any(|column| column.len() != rows) {
            return Err(Error::Data("the columns differ from those expected in number or length".to_owned()));
        }
        let expr = self.compile(columns.iter().map(Column::ty))?;
        let mut builder = Builder::new(&self.result);
        let mut values = vec![Value::Null; 1 + columns.len()];
        for row in 0..rows {
            values[1..].iter_mut().zip(columns).for_each(|(value, column)| column.read(row, value));
            let context = Context::of(&values);
            match &mut builder {
                Builder::Bool(flags) => flags.append_value(expr.holds(&context)),
                other => other.push(&expr.value(&context))?,
            }
        }
        Ok(builder.finish())
    }

    fn compile(&self, types: impl Iterator<Item = Type>) -> Result<crate::expr::Expr, Error> {
        let fields: Vec<Field> =
            self.columns.keys().zip(types).map(|(name, ty)| Field { name: name.clone(), ty }).collect();
        plan::expression(&self.text, &fields, &self.parameters, &self.result)
    }

    fn infer(&mut self, expr: &Expr, wanted: Option<Type>) {
        let operands = expr.kind.children();
        let shared = operands.iter().find_map(|operand| self.evident(operand));
        let of_operands = match &expr.kind {
            ExprKind::Reference { head, .. } if self.parameter(&head.text).is_none() => {
                let known = self.columns.entry(head.text.clone()).or_default();
                *known = known.take().or(wanted);
                return;
            }
            ExprKind::And(_) | ExprKind::Or(_) | ExprKind::Not(_) => Some(Type::Bool),
            ExprKind::Compare(Comparison::Equal | Comparison::NotEqual, _) => shared,
            ExprKind::Compare(..) => shared.or(Some(Type::Double)),
            ExprKind::IsNull(_) => None,
            ExprKind::Call(name, _) => match name.text.to_lowercase().as_str() {
                "ifthenelse" if !operands.is_empty() => {
                    self.infer(&operands[0], Some(Type::Bool));
                    return operands[1..].iter().for_each(|operand| self.infer(operand, wanted.clone()));
                }
                "coalesce" => shared.or(wanted),
                "str:contains" => Some(Type::String),
                "time:datediff" => Some(Type::Long),
                "math:abs" | "maximum" | "minimum" => Some(Type::Double),
                _ => None,
            },
            _ => Some(Type::Double),
        };
        operands.iter().for_each(|operand| self.infer(operand, of_operands.clone()));
    }

    /// The type of an expression, where that is plain to see. Every number counts as a double.
    fn evident(&self, expr: &Expr) -> Option<Type> {
        let ty = match &expr.kind {
            ExprKind::Literal(_, ty) => ty,
            ExprKind::Reference { head, .. } => {
                self.parameter(&head.text).or_else(|| self.columns.get(&head.text)?.as_ref())?
            }
            ExprKind::Arithmetic(..) | ExprKind::Negate(_) => &Type::Double,
            ExprKind::Call(..) => return None,
            _ => &Type::Bool,
        };
        Some(ty.clone().max(Type::Double))
    }

    fn parameter(&self, name: &str) -> Option<&Type> {
        self.parameters.iter().find(|(known, ..)| known == name).map(|(.., ty)| ty)
    }
}
