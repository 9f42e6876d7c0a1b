//! Checks `select`, `group by` and `having`, and fits the columns to the stream that receives them.

use super::{
    Select, Stream,
    names::Names,
    typing::{Checker, Typed},
};
use crate::{
    error::{Checked, Span},
    expr::{Expr, Place},
    stats::Aggregates,
    syntax::{self, ExprKind, MAX_FIELDS},
    value::{FIRST_FIELD, Field},
};

/// The column that holds each output row's time.
const TIME_COLUMN: &str = "_time";

struct Column {
    value: Typed,
    /// Empty for an expression with no `as`.
    name: String,
    span: Span,
}

/// Also gives the fields of the rows made: those of `target`, if that stream exists already.
pub fn plan(query: &syntax::Query, names: Names, target: Option<&Stream>) -> Checked<(Select, Vec<Field>)> {
    let select = &query.select;
    let mut checker = Checker::new(names);
    let group_by =
        select.group_by.iter().map(|expr| Ok(checker.scalar(expr)?.expr)).collect::<Checked<_>>()?;
    checker.aggregates = Some(Aggregates::default());
    let columns = match &select.columns[..] {
        [] => everything(names, query.target.span),
        listed => listed
            .iter()
            .map(|(expr, alias)| column(&mut checker, expr, alias.as_ref()))
            .collect::<Checked<_>>()?,
    };
    let fields = match target {
        Some(target) => fit(&columns, target, query.target.span)?,
        None => infer(&columns)?,
    };
    let selected: Vec<Field> = columns
        .iter()
        .zip(&fields)
        .map(|(column, field)| Field { name: column.name.clone(), ty: field.ty.clone() })
        .collect();
    checker.names.selected = &selected;
    let having = select.having.as_ref().map(|condition| checker.condition(condition)).transpose()?;
    let columns =
        columns.into_iter().zip(&fields).map(|(column, field)| column.value.convert(&field.ty)).collect();
    let aggregates = checker.aggregates.unwrap_or_default();
    Ok((Select { columns, group_by, having, hold_off: select.hold_off, aggregates }, fields))
}

fn column(checker: &mut Checker, expr: &syntax::Expr, alias: Option<&syntax::Name>) -> Checked<Column> {
    let name = match &expr.kind {
        ExprKind::Reference { head, field, .. } => alias.or(field.as_ref()).or(Some(head)),
        _ => alias,
    };
    let name = name.map(|name| name.text.clone()).unwrap_or_default();
    Ok(Column { value: checker.check(expr)?, name, span: expr.span })
}

/// `select *`. Where steps share a field's name, each gets its step's name in front: `e1_price`.
fn everything(names: Names, span: Span) -> Vec<Column> {
    if let Some((_, fields)) = names.event {
        let column = |(at, field): (usize, &Field)| Column {
            value: Typed::new(Expr::Read(Place::Event, FIRST_FIELD + at), field.ty.clone()),
            name: field.name.clone(),
            span,
        };
        return fields.iter().enumerate().map(column).collect();
    }
    let mut owners = hashbrown::HashMap::<&str, usize>::new();
    for field in names.present().flat_map(|(_, participant)| participant.fields) {
        *owners.entry(&field.name).or_default() += 1;
    }
    let mut columns = Vec::new();
    for (operand, participant) in names.present() {
        let step = participant.name.map_or_else(|| format!("e{}", operand + 1), str::to_owned);
        for (at, Field { name, ty }) in participant.fields.iter().enumerate() {
            let name = if owners[name.as_str()] > 1 { format!("{step}_{name}") } else { name.clone() };
            columns.push(Column {
                value: names.field_of(operand, None, FIRST_FIELD + at, ty.clone()),
                name,
                span,
            });
        }
    }
    columns
}

fn fit(columns: &[Column], target: &Stream, span: Span) -> Checked<Vec<Field>> {
    let Stream { name: stream, fields, .. } = target;
    if columns.len() != fields.len() {
        let counts =
            format!("`{stream}` has {} fields, but the query selects {}", fields.len(), columns.len());
        return Err(span.mistake(counts));
    }
    for (Column { value, span, .. }, Field { name, ty }) in columns.iter().zip(fields) {
        if value.ty.common(ty).as_ref() != Some(ty) {
            let message = format!(
                "this has the type {}, but it fills `{name}` of `{stream}`, which has {ty}",
                value.ty
            );
            return Err(span.mistake(message));
        }
    }
    Ok(fields.clone())
}

fn infer(columns: &[Column]) -> Checked<Vec<Field>> {
    if let Some(column) = columns.iter().find(|column| column.name.is_empty()) {
        return Err(column.span.mistake("this column needs a name; expected `as` and one"));
    }
    check_names(columns.iter().map(|column| (column.name.as_str(), column.span)))?;
    Ok(columns
        .iter()
        .map(|column| Field { name: column.name.clone(), ty: column.value.ty.clone() })
        .collect())
}

/// Checks the names of a new stream's fields.
pub fn check_names<'a>(fields: impl Iterator<Item = (&'a str, Span)>) -> Checked<()> {
    let mut seen = hashbrown::HashSet::new();
    for (name, span) in fields {
        if name == TIME_COLUMN {
            return Err(span.mistake(format!("the name `{TIME_COLUMN}` is kept for the time of each row")));
        }
        if !seen.insert(name) {
            return Err(span.mistake(format!("the stream already has a field named `{name}`")));
        }
        if seen.len() > MAX_FIELDS {
            return Err(span.mistake(format!("a stream may have at most {MAX_FIELDS} fields")));
        }
    }
    Ok(())
}
