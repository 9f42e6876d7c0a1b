//! A query, in either spelling.

use super::{Expr, Handler, Input, Name, Query, Select, cursor::Cursor};
use crate::error::{Checked, Span};

const OTHER_CLAUSES: [(&str, &str); 7] = [
    ("output", "but for `output first every T`, output rate limits"),
    ("order", "`order by` clauses"),
    ("limit", "`limit` clauses"),
    ("offset", "`offset` clauses"),
    ("update", "tables, and `update`,"),
    ("delete", "tables, and `delete`,"),
    ("return", "`return` clauses"),
];

struct Target {
    stream: Name,
    /// Where `insert all events` says so.
    all_events: Option<Span>,
}

impl Cursor<'_> {
    pub fn query(&mut self, name: Option<String>) -> Checked<Query> {
        self.refuse(&OTHER_CLAUSES)?;
        let span = self.peek().span;
        let ((input, select, target), wording) = self.worded(|cursor| {
            if cursor.sees("insert") { cursor.macrometa_query() } else { cursor.siddhi_query() }
        })?;
        let is_window = |handler: &Handler| matches!(handler, Handler::Function(name, _) if name.text.to_lowercase().starts_with("window."));
        // With no window nothing expires, so all events are the current ones.
        if let (Some(all), Input::Stream(source)) = (target.all_events, &input)
            && source.handlers.iter().any(is_window)
        {
            return Err(all.mistake("expired events, which `all events` includes, are not supported"));
        }
        Ok(Query { name, span, wording, input, select, target: target.stream })
    }

    fn siddhi_query(&mut self) -> Checked<(Input, Select, Target)> {
        self.expect("from")?;
        let input = self.input()?;
        let selects = self.eat("select");
        let columns = if selects { self.columns()? } else { Vec::new() };
        let select = self.grouping(columns)?;
        if !self.sees("insert") {
            return Err(self.expected(if selects { "`insert into`" } else { "`select` or `insert into`" }));
        }
        Ok((input, select, self.target()?))
    }

    fn macrometa_query(&mut self) -> Checked<(Input, Select, Target)> {
        let target = self.target()?;
        let columns = if self.eat("select") { self.columns()? } else { Vec::new() };
        self.expect("from")?;
        let mut input = self.input()?;
        if let Input::Stream(source) = &mut input
            && self.eat("where")
        {
            source.handlers.push(Handler::Filter(self.expression()?));
        }
        Ok((input, self.grouping(columns)?, target))
    }

    fn target(&mut self) -> Checked<Target> {
        self.expect("insert")?;
        self.refuse(&[("expired", "expired events")])?;
        let span = self.peek().span;
        let all_events = (!self.eat("current") && self.eat("all")).then_some(span);
        self.eat("events");
        self.expect("into")?;
        Ok(Target { stream: self.stream_name()?, all_events })
    }

    fn columns(&mut self) -> Checked<Vec<(Expr, Option<Name>)>> {
        if self.eat("*") {
            return Ok(Vec::new());
        }
        self.list(|cursor| {
            let value = cursor.expression()?;
            Ok((value, if cursor.eat("as") { Some(cursor.name("a name for the column")?) } else { None }))
        })
    }

    fn grouping(&mut self, columns: Vec<(Expr, Option<Name>)>) -> Checked<Select> {
        let mut select = Select { columns, ..Select::default() };
        if self.eat("group") {
            self.expect("by")?;
            select.group_by = self.list(Self::expression)?;
        }
        if self.eat("having") {
            select.having = Some(self.expression()?);
        }
        if ["output", "first", "every"].iter().enumerate().all(|(at, word)| self.sees_at(at, word)) {
            self.expect("output")?;
            self.expect("first")?;
            self.expect("every")?;
            select.hold_off = Some(self.duration()?);
        }
        self.refuse(&OTHER_CLAUSES)?;
        Ok(select)
    }
}
