//! What follows `from`: one stream, a pattern or a sequence.

use super::{Handler, Input, Operand, Pattern, Repeat, Role, Source, WrittenStep, cursor::Cursor};
use crate::error::Checked;

const JOINS: [(&str, &str); 7] = [
    ("join", "joins"),
    ("inner", "joins"),
    ("outer", "joins"),
    ("left", "joins"),
    ("right", "joins"),
    ("full", "joins"),
    ("unidirectional", "joins"),
];

impl Cursor<'_> {
    pub fn input(&mut self) -> Checked<Input> {
        let mut pattern = Pattern::default();
        self.chain(&mut pattern)?;
        if self.eat("within") {
            pattern.within = Some(self.duration()?);
            if self.sees("->") || self.sees(",") {
                return Err(self.peek().span.mistake("`within` comes last, after every step"));
            }
        }
        let is_plain = |step: &mut WrittenStep| {
            matches!(step.operands[..], [Operand { name: None, role: Role::One, .. }])
        };
        if pattern.steps.len() == 1
            && pattern.repeats.is_empty()
            && pattern.within.is_none()
            && let Some(mut step) = pattern.steps.pop_if(is_plain)
        {
            return Ok(Input::Stream(step.operands.remove(0).source));
        }
        Ok(Input::Pattern(pattern))
    }

    fn chain(&mut self, pattern: &mut Pattern) -> Checked<()> {
        loop {
            self.link(pattern)?;
            let is_sequence = self.sees(",");
            if !is_sequence && !self.sees("->") {
                return Ok(());
            }
            if *pattern.is_sequence.get_or_insert(is_sequence) != is_sequence {
                return Err(self
                    .peek()
                    .span
                    .mistake("a query joins its steps with `->` or with `,`, not both"));
            }
            self.take();
        }
    }

    fn link(&mut self, pattern: &mut Pattern) -> Checked<()> {
        let (first, span) = (pattern.steps.len(), self.peek().span);
        if !self.eat("every") {
            return self.logical(pattern);
        }
        self.nested(|cursor| cursor.link(pattern))?;
        let last = pattern.steps.len() - 1;
        if pattern.repeats.last().is_none_or(|inner| (inner.first, inner.last) != (first, last)) {
            pattern.repeats.push(Repeat { first, last, span });
        }
        Ok(())
    }

    /// A term, or several that `and` or `or` make into one step.
    fn logical(&mut self, pattern: &mut Pattern) -> Checked<()> {
        let (first, repeats) = (pattern.steps.len(), pattern.repeats.len());
        self.term(pattern)?;
        while self.sees("and") || self.sees("or") {
            let (any, span) = (self.sees("or"), self.peek().span);
            self.eat(if any { "or" } else { "and" });
            self.term(pattern)?;
            let ([left, right], true) = (&mut pattern.steps[first..], pattern.repeats.len() == repeats)
            else {
                return Err(span.mistake("`and` and `or` join single events, not chains of steps or `every`"));
            };
            if [&left, &right].iter().any(|step| step.operands.len() > 1 && step.any != any) {
                return Err(span.mistake("a step joins its events with `and` or with `or`, not both"));
            }
            left.any = any;
            left.operands.append(&mut right.operands);
            pattern.steps.pop();
        }
        Ok(())
    }

    fn term(&mut self, pattern: &mut Pattern) -> Checked<()> {
        if !self.eat("(") {
            pattern.steps.push(WrittenStep { operands: vec![self.operand()?], any: false });
            return Ok(());
        }
        self.refuse(&[("from", "queries inside queries")])?;
        self.nested(|cursor| cursor.chain(pattern))?;
        if self.sees("within") {
            return Err(self.peek().span.mistake("`within` comes last, outside all brackets"));
        }
        self.expect(")")
    }

    fn operand(&mut self) -> Checked<Operand> {
        let start = self.peek().span;
        let absent = self.eat("not");
        let mut name = None;
        if self.sees_at(1, "=") {
            if absent {
                return Err(self.peek().span.mistake("an event that must not come cannot be named"));
            }
            name = Some(self.name("a name for the step")?);
            self.take();
        }
        let source = self.source()?;
        let role = if absent { Role::Absent(self.silence()?) } else { self.count()? };
        Ok(Operand { name, source, role, span: self.since(start) })
    }

    fn silence(&mut self) -> Checked<Option<i64>> {
        if !self.eat("for") {
            return Ok(None);
        }
        let start = self.peek().span;
        match self.duration()? {
            0 => Err(self.since(start).mistake("an absence must last at least 1 millisecond")),
            nanos => Ok(Some(nanos)),
        }
    }

    fn count(&mut self) -> Checked<Role> {
        let start = self.peek().span;
        let signs = [("+", 1, u64::MAX), ("*", 0, u64::MAX), ("?", 0, 1)];
        if let Some((_, min, max)) = signs.into_iter().find(|(sign, ..)| self.eat(sign)) {
            return Ok(Role::Count { min, max });
        }
        if !self.eat("<") {
            return Ok(Role::One);
        }
        let min = if self.sees(":") { 0 } else { self.whole_number()?.into() };
        let max = match self.eat(":") {
            false => min,
            true if self.sees(">") => u64::MAX,
            true => self.whole_number()?.into(),
        };
        self.expect(">")?;
        if max < min.max(1) {
            return Err(self
                .since(start)
                .mistake("a count's maximum must be at least 1, and at least its minimum"));
        }
        Ok(Role::Count { min, max })
    }

    fn source(&mut self) -> Checked<Source> {
        let stream = self.stream_name()?;
        let mut handlers = Vec::new();
        loop {
            let hashed = self.eat("#");
            if self.eat("[") {
                handlers.push(Handler::Filter(self.expression()?));
                self.expect("]")?;
            } else if hashed {
                let name = self.path("a window or a function", &[".", ":"])?;
                handlers.push(Handler::Function(name, self.bracketed(Self::expression)?));
            } else if self.eat("window") {
                let mut name = self.word("a kind of window")?;
                name.text = format!("window.{}", name.text.to_lowercase().trim_start_matches("sliding_"));
                handlers.push(Handler::Function(name, self.bracketed(Self::expression)?));
            } else {
                break;
            }
        }
        if self.eat("as") {
            let alias = self.name("a name")?;
            self.refuse(&JOINS)?;
            return Err(alias.span.mistake("`as` names a stream only in joins, which are not supported"));
        }
        self.refuse(&JOINS)?;
        Ok(Source { stream, handlers })
    }
}
