//! Syntax tree to checked plan: names are resolved, types agree, and each stream knows its readers.

mod app;
mod division;
mod functions;
mod names;
mod pattern;
mod select;
mod stages;
mod typing;

pub(crate) use self::division::Division;
use crate::{
    error::Error,
    expr::{Expr, Place},
    matcher::Pattern,
    stats::{Aggregates, Extent, Regression},
    syntax,
    value::{FIRST_FIELD, Field, Type, Value},
};

#[derive(Debug, Default)]
pub struct Plan {
    pub streams: Vec<Stream>,
    /// In the order written.
    pub queries: Vec<Query>,
    /// The queries of each partition.
    pub(crate) partitions: Vec<Vec<usize>>,
    /// None if all events must go through one engine.
    pub(crate) division: Option<Division>,
    /// What is legal, but likely to hurt in a service that never stops.
    pub warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Stream {
    /// An inner stream's begins with `#`.
    pub name: String,
    pub fields: Vec<Field>,
    pub is_inner: bool,
    pub is_inserted_into: bool,
    pub is_output: bool,
    /// The JSON of each `@step`. The caller takes events through these, to get the fields.
    pub steps: Vec<String>,
    /// In the order written.
    pub(crate) routes: Vec<Route>,
}

/// The queries of one partition that read a stream, or a query outside any.
#[derive(Debug)]
pub(crate) struct Route {
    pub keying: Keying,
    pub queries: Vec<usize>,
}

/// Which keys an event goes to.
#[derive(Debug)]
pub(crate) enum Keying {
    /// Outside a partition there is only key 0.
    Single,
    Computed {
        partition: usize,
        key: Expr,
    },
    /// A stream that the partition does not list goes to all its keys.
    All {
        partition: usize,
    },
    /// An inner stream keeps the key of the query that inserted the row.
    Inherited,
}

#[derive(Debug)]
pub struct Query {
    /// From `@info`, or else "query 1", "query 2" and so on. Unique in the app.
    pub name: String,
    /// The name, line and target, for messages.
    pub(crate) description: String,
    /// Equal for two queries if the state of one is right for the other.
    pub(crate) identity: String,
    pub(crate) partition: Option<usize>,
    pub(crate) input: Input,
    pub(crate) select: Select,
    pub(crate) target: usize,
}

#[derive(Debug)]
pub(crate) enum Input {
    Stream(Vec<Stage>),
    Pattern(Pattern),
}

#[derive(Debug)]
pub(crate) enum Stage {
    Filter(Expr),
    /// At most one in a query. The condition says which events give a row.
    Window(Extent, Expr),
    /// Appends its results to the row.
    Regression(Box<Regression>, Vec<Expr>),
}

#[derive(Debug)]
pub(crate) struct Select {
    pub columns: Vec<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    /// After a row, its key and group give no other for so many nanoseconds.
    pub hold_off: Option<i64>,
    pub aggregates: Aggregates<Expr>,
}

impl Plan {
    pub fn has_partitions(&self) -> bool {
        !self.partitions.is_empty()
    }

    pub fn new(text: &str) -> Result<Plan, Error> {
        let plan = syntax::parse_app(text).and_then(|app| app::plan(&app, text));
        let plan = plan.map_err(|mistake| mistake.shown_in(text))?;
        Ok(Plan { division: Division::of(&plan), ..plan })
    }

    /// The fields of a stream whose values are kept as the keys of partitions or groups.
    pub fn key_fields(&self, stream: usize) -> impl Iterator<Item = &Field> {
        let Stream { routes, fields, .. } = &self.streams[stream];
        let keys = routes.iter().flat_map(|Route { keying, queries }| {
            let of_partition = if let Keying::Computed { key, .. } = keying { Some(key) } else { None };
            queries.iter().flat_map(|&query| &self.queries[query].select.group_by).chain(of_partition)
        });
        keys.filter_map(|key| match key {
            Expr::Read(Place::Event, at) => fields.get(at.checked_sub(FIRST_FIELD)?),
            _ => None,
        })
    }

    pub(crate) fn outside_partitions(&self) -> Vec<usize> {
        (0..self.queries.len()).filter(|&number| self.queries[number].partition.is_none()).collect()
    }
}

impl Stream {
    /// Whether the app expects this stream's events from outside.
    pub fn is_input(&self) -> bool {
        !self.is_inserted_into && (self.is_output || !self.routes.is_empty())
    }

    /// Whether its rows are handed back to the caller.
    pub fn is_reported(&self) -> bool {
        self.is_output || self.is_inserted_into && !self.is_inner
    }
}

/// Compiles a lone condition or number over the fields of a row and some named constants.
pub(crate) fn expression(
    text: &str,
    fields: &[Field],
    parameters: &[(String, Value, Type)],
    result: &Type,
) -> Result<Expr, Error> {
    let mut checker = typing::Checker::new(names::Names {
        parameters,
        is_timeless: true,
        ..names::Names::of_stream("", fields)
    });
    let compiled = syntax::parse_expression(text).and_then(|parsed| match result {
        Type::Bool => checker.condition(&parsed),
        _ => Ok(checker.number(&parsed)?.convert(result)),
    });
    compiled.map_err(|mistake| mistake.shown_in(text))
}
