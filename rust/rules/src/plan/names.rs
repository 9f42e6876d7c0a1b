//! What a name means, which depends on where it stands.

use std::cell::RefCell;

use indexmap::IndexSet;

use super::typing::Typed;
use crate::{
    error::{Checked, suggest},
    expr::{Expr, Function, Place},
    matcher::{Capture, Pick},
    syntax::{Index, Name, Role},
    value::{FIRST_FIELD, Field, TIME, Type, Value},
};

pub const MAX_CAPTURES: usize = 4096;

/// An operand of a pattern, as expressions see it.
pub struct Participant<'a> {
    pub name: Option<&'a str>,
    pub stream: &'a str,
    pub fields: &'a [Field],
    pub role: Role,
    pub step: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Names<'a> {
    /// The stream and fields of the event at hand. A pattern's `select` has none.
    pub event: Option<(&'a str, &'a [Field])>,
    pub participants: &'a [Participant<'a>],
    /// What the expressions checked so far read of the participants' events.
    pub captures: Option<&'a RefCell<IndexSet<Capture>>>,
    /// The participant whose filter this is.
    pub own: Option<usize>,
    /// In `having`, the selected columns, which hide fields of the same name.
    pub selected: &'a [Field],
    pub parameters: &'a [(String, Value, Type)],
    /// The row of a lone expression has no time.
    pub is_timeless: bool,
}

impl<'a> Names<'a> {
    pub fn of_stream(stream: &'a str, fields: &'a [Field]) -> Self {
        Self { event: Some((stream, fields)), ..Self::default() }
    }

    pub fn value(&self, head: &Name, index: Option<Index>, field: Option<&Name>) -> Checked<Typed> {
        let Some(field) = field else {
            return if index.is_none() { self.bare(head) } else { Err(head.span.mistake(needs_field(head))) };
        };
        let unknown = |stream: &str, fields: &[Field]| {
            let hint = suggest(&field.text, names(fields));
            field.span.mistake(format!("`{stream}` has no field `{}`{hint}", field.text))
        };
        if let Some((stream, fields)) = self.event
            && stream == head.text
            && index.is_none()
            && !self.is_step(head)
        {
            let (at, ty) = find(fields, &field.text).ok_or_else(|| unknown(stream, fields))?;
            return Ok(Typed::new(Expr::Read(Place::Event, at), ty));
        }
        let operand = self.participant(head)?;
        let Participant { stream, fields, .. } = self.participants[operand];
        let (at, ty) = find(fields, &field.text).ok_or_else(|| unknown(stream, fields))?;
        Ok(self.field_of(operand, index, at, ty))
    }

    /// The time of the event that `e` or `e[i]` stands for, if that is what the reference is.
    pub fn event_time(&self, head: &Name, index: Option<Index>) -> Checked<Option<Expr>> {
        let is_field = |fields| find(fields, &head.text).is_some();
        let hidden = is_field(self.selected) || self.event.is_some_and(|(_, fields)| is_field(fields));
        if index.is_none() && (hidden || !self.is_step(head)) {
            return Ok(None);
        }
        Ok(Some(self.one_event(self.participant(head)?, index, TIME)))
    }

    fn bare(&self, name: &Name) -> Checked<Typed> {
        if let Some((at, ty)) = find(self.selected, &name.text) {
            return Ok(Typed::new(Expr::Read(Place::Selected, at), ty));
        }
        if let Some((_, value, ty)) = self.parameters.iter().find(|(known, ..)| *known == name.text) {
            return Ok(Typed::new(Expr::Constant(value.clone()), ty.clone()));
        }
        let mut known: Vec<&str> = names(self.selected).collect();
        if let Some((_, fields)) = self.event {
            if let Some((at, ty)) = find(fields, &name.text) {
                return Ok(Typed::new(Expr::Read(Place::Event, at), ty));
            }
            known.extend(names(fields).chain(self.parameters.iter().map(|(name, ..)| name.as_str())));
        } else {
            let mut owners =
                self.present().filter_map(|(operand, p)| Some((operand, find(p.fields, &name.text)?)));
            match (owners.next(), owners.next()) {
                (Some((operand, (at, ty))), None) => return Ok(self.field_of(operand, None, at, ty)),
                (Some((operand, _)), Some(_)) => {
                    let step = self.participants[operand].name.unwrap_or("e1");
                    let message = format!("two steps have `{0}`; say whose, as in `{step}.{0}`", name.text);
                    return Err(name.span.mistake(message));
                }
                _ => known.extend(self.present().flat_map(|(_, participant)| names(participant.fields))),
            }
        }
        Err(name.span.mistake(if self.is_step(name) {
            needs_field(name)
        } else if name.text.eq_ignore_ascii_case("null") {
            "null is not a value; test for it with `is null`".to_owned()
        } else {
            format!("unknown field `{}`{}", name.text, suggest(&name.text, known))
        }))
    }

    /// The participants that take events.
    pub fn present(&self) -> impl Iterator<Item = (usize, &'a Participant<'a>)> {
        self.participants.iter().enumerate().filter(|(_, p)| !matches!(p.role, Role::Absent(_)))
    }

    fn is_step(&self, name: &Name) -> bool {
        self.participants.iter().any(|participant| participant.name == Some(&name.text))
    }

    /// The participant of that name, or else the only one of that stream.
    fn participant(&self, name: &Name) -> Checked<usize> {
        let by_name = self.present().find(|(_, p)| p.name == Some(&name.text));
        let mut by_stream = self.present().filter(|(_, p)| p.stream == name.text);
        let Some((operand, participant)) =
            by_name.or(by_stream.next().filter(|_| by_stream.next().is_none()))
        else {
            let steps = self.participants.iter().filter_map(|participant| participant.name);
            let hint = suggest(&name.text, steps.chain(self.event.map(|(stream, _)| stream)));
            return Err(name.span.mistake(format!("`{}` does not name a step{hint}", name.text)));
        };
        if self.own.is_some_and(|own| participant.step > self.participants[own].step) {
            return Err(name
                .span
                .mistake(format!("`{}` is a later step, so it has no event yet", name.text)));
        }
        Ok(operand)
    }

    pub fn field_of(&self, operand: usize, index: Option<Index>, field: usize, ty: Type) -> Typed {
        let participant = &self.participants[operand];
        let is_count = matches!(participant.role, Role::Count { .. });
        if is_count && index.is_none() && self.own.is_none() && !ty.is_list() {
            let all = vec![self.capture(operand, Pick::All, field), Expr::Constant(Value::list([]))];
            return Typed::new(Expr::Call(Function::Coalesce, all), Type::List(Box::new(ty)));
        }
        Typed::new(self.one_event(operand, index, field), ty)
    }

    fn one_event(&self, operand: usize, index: Option<Index>, field: usize) -> Expr {
        let (is_own, candidate) = (self.own == Some(operand), Expr::Read(Place::Event, field));
        let at = match index {
            None if is_own => return candidate,
            None => return self.capture(operand, Pick::FromLast(0), field),
            Some(Index::FromLast(back)) => return self.capture(operand, Pick::FromLast(back), field),
            Some(Index::FromFirst(at)) => at,
        };
        let held = self.capture(operand, Pick::FromFirst(at), field);
        if !is_own {
            return held;
        }
        // The candidate counts as the event after those that the run holds.
        let lacks = |at| Expr::IsNull(Box::new(self.capture(operand, Pick::FromFirst(at), TIME)));
        let mut is_next = vec![lacks(at)];
        is_next.extend(at.checked_sub(1).map(|previous| Expr::Not(Box::new(lacks(previous)))));
        Expr::Call(Function::IfThenElse, vec![Expr::And(is_next), candidate, held])
    }

    fn capture(&self, operand: usize, pick: Pick, field: usize) -> Expr {
        // Past the limit the query will be refused, so there is no need to note more.
        let captures =
            self.captures.map(RefCell::borrow_mut).filter(|captures| captures.len() <= MAX_CAPTURES);
        let Some(mut captures) = captures else { return Expr::Constant(Value::Null) };
        if let Pick::FromLast(back) = pick {
            // A value gets so far back by way of each place before it.
            captures.extend((0..back).map(|back| Capture { operand, pick: Pick::FromLast(back), field }));
        }
        Expr::Read(Place::Run, captures.insert_full(Capture { operand, pick, field }).0)
    }
}

/// A field's place in a row, and its type. Of two with one name, the later was added by a function.
fn find(fields: &[Field], name: &str) -> Option<(usize, Type)> {
    let at = fields.iter().rposition(|field| field.name == name)?;
    Some((FIRST_FIELD + at, fields[at].ty.clone()))
}

fn names(fields: &[Field]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| field.name.as_str())
}

fn needs_field(step: &Name) -> String {
    format!("`{}` stands for an event here; expected `.` and one of its fields", step.text)
}
